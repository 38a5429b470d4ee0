"""Races Tilery against NumPy, PyTorch, JAX and IREE. Run it with `make bench`."""
