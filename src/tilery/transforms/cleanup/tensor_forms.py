"""Former home of these names, until their last callers have moved."""

from tilery.transforms.cleanup.tensor_patterns import contents, slices

__all__ = ["contents", "slices"]
