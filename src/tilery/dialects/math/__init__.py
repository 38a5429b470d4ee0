"""The math dialect: elementary functions on scalars, vectors and tensors."""

from tilery.dialects.math.ops import *
