"""Turns ops on tensors and memrefs into ops on vectors."""

from tilery.transforms.vectorize.children import vectorize_children
from tilery.transforms.vectorize.single import vectorize

__all__ = ["vectorize", "vectorize_children"]
