"""Folds and canonical forms of the memref dialect. Those of dims and reshapes are the tensor dialect's."""

from tilery.dialects.memref.canonical import buffers, views
from tilery.dialects.tensor.canonical import dims, reshapes

__all__ = ["buffers", "dims", "reshapes", "views"]
