"""The arith dialect: integer and floating-point arithmetic on scalars, vectors and tensors."""

from tilery.dialects.arith.builders import *
from tilery.dialects.arith.ops import *
