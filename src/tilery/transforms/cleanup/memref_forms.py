"""Former home of these names, until their last callers have moved."""

from tilery.transforms.cleanup.memref_patterns import RESOLVED_DIMS, VIEWS_INTO_ACCESSES, allocations_to_stack

__all__ = ["RESOLVED_DIMS", "VIEWS_INTO_ACCESSES", "allocations_to_stack"]
