"""Arrays, and the compiled loops that NumPy and SciPy run too slowly."""
