"""The Plots tab."""
