"""The linalg dialect: loop nests given by indexing maps and a scalar body, and changes of data layout."""

from tilery.dialects.linalg.aggregates import *
from tilery.dialects.linalg.builders import *
from tilery.dialects.linalg.named import *
from tilery.dialects.linalg.primitives import *
from tilery.dialects.linalg.relayout import *
from tilery.dialects.linalg.structured import *
from tilery.dialects.linalg.table import *
