"""The Throughput tab."""
