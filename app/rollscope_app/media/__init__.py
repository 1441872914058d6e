"""The Media tab."""
