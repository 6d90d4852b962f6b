"""The mathematics: pure NumPy on arrays, finished in float64."""
