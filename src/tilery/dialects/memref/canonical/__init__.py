"""Folds and canonical forms of the memref dialect. Those of memref.dim are the tensor dialect's."""

from tilery.dialects.memref.canonical import buffers, views
from tilery.dialects.tensor.canonical import dims

__all__ = ["buffers", "dims", "views"]
