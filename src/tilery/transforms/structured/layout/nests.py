"""Former home of these names, until their last callers have moved."""

from tilery.transforms.structured.layout.before_loops import enclosing_loops

__all__ = ["enclosing_loops"]
