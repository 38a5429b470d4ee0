"""The memref dialect: buffers, views of them, and accesses to them."""

from tilery.dialects.memref.accesses import *
from tilery.dialects.memref.builders import *
from tilery.dialects.memref.layouts import *
from tilery.dialects.memref.storage import *
from tilery.dialects.memref.views import *
