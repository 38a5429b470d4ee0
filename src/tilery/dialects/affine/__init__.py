"""The affine dialect: index arithmetic, loops and memory accesses that affine maps describe."""

from tilery.dialects.affine.builders import *
from tilery.dialects.affine.control import *
from tilery.dialects.affine.indices import *
from tilery.dialects.affine.memory import *
