"""Former home of these names, until their last callers have moved."""

from tilery.transforms.structured.elementwise import fuse_elementwise_ops
from tilery.transforms.structured.unit_dims import fold_unit_extent_dims, unit_dim_patterns

__all__ = ["fold_unit_extent_dims", "fuse_elementwise_ops", "unit_dim_patterns"]
