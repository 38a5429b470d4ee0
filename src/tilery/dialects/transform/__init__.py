"""The transform dialect: schedules, written as IR. `tilery.schedule` applies them."""

from tilery.dialects.transform.base import *
from tilery.dialects.transform.buffers import *
from tilery.dialects.transform.control import *
from tilery.dialects.transform.handles import *
from tilery.dialects.transform.kernels import *
from tilery.dialects.transform.layout import *
from tilery.dialects.transform.loops import *
from tilery.dialects.transform.matchers import *
from tilery.dialects.transform.patterns import *
from tilery.dialects.transform.rescaling import *
from tilery.dialects.transform.structured import *
from tilery.dialects.transform.tiling import *
from tilery.dialects.transform.types import *
from tilery.dialects.transform.utilities import *
from tilery.dialects.transform.vector_patterns import *
