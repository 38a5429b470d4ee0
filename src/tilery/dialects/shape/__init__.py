"""The shape dialect: computing with shapes, where a failure is a value that later ops pass on."""

from tilery.dialects.shape.ops import *
from tilery.dialects.shape.regions import *
from tilery.dialects.shape.types import *
