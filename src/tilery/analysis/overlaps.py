"""Former home of these names, until their last callers have moved."""

from tilery.analysis.aliasing.overlaps import check_no_overlap, find_overlap

__all__ = ["check_no_overlap", "find_overlap"]
