"""Turns ops on tensors and memrefs into ops on vectors."""

from tilery.transforms.vector.vectorize.children import vectorize_children
from tilery.transforms.vector.vectorize.single import vectorize

__all__ = ["vectorize", "vectorize_children"]
