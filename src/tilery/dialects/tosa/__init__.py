"""The TOSA dialect, version 1.0: the operators of exported networks. `frontends.tosa` lowers them."""

from tilery.dialects.tosa.base import *
from tilery.dialects.tosa.control import *
from tilery.dialects.tosa.elementwise import *
from tilery.dialects.tosa.layout import *
from tilery.dialects.tosa.windows import *
