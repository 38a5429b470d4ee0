"""NumPy's functions for traced arrays. Each row takes NumPy's parameters, under their names."""

from tilery.frontends.numpy.operators import (  # noqa: F401
    creation,
    elementwise,
    indexing,
    joining,
    ordering,
    products,
    reductions,
    ufuncs,
    views,
)
