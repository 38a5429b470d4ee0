"""The vector dialect: values of many lanes, and the ops that move, mask, reduce, load and store them."""

from tilery.dialects.vector.builders import *
from tilery.dialects.vector.common import *
from tilery.dialects.vector.lanes import *
from tilery.dialects.vector.masks import *
from tilery.dialects.vector.memory import *
from tilery.dialects.vector.reductions import *
from tilery.dialects.vector.transfers import *
