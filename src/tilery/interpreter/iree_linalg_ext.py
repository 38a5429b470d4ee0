"""The iree_linalg_ext dialect."""

from tilery.dialects import iree_linalg_ext
from tilery.interpreter import tm_tensor
from tilery.interpreter.machine import evaluates

evaluates(iree_linalg_ext.Scan)(tm_tensor.scan)
evaluates(iree_linalg_ext.Sort)(tm_tensor.sort)
