"""How NumPy values cross into and out of a program, compiled or interpreted."""
