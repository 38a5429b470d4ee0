"""`tilery.jit` for NumPy: runs a function on traced arrays, and compiles the tape of what it did."""

from tilery.frontends.numpy import operators  # noqa: F401 (importing it fills the tables)
from tilery.frontends.numpy.function import NumPyFunction as NumPyFunction
