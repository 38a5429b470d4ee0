"""The tensor dialect: makes, slices, reshapes and pads immutable arrays."""

from tilery.dialects.tensor.builders import *
from tilery.dialects.tensor.elements import *
from tilery.dialects.tensor.extents import *
from tilery.dialects.tensor.parts import *
from tilery.dialects.tensor.shapes import *
