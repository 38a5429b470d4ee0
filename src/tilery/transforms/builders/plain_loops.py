"""Former home of these names, until their last callers have moved."""

from tilery.transforms.linalg_to_loops import convert_to_loops, linalg_to_loops

__all__ = ["convert_to_loops", "linalg_to_loops"]
