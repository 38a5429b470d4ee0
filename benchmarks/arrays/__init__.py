"""Array programs as people write them, in `tilery.jit`, NumPy, `jax.jit` and Numba."""
