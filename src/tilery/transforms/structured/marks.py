"""Former home of these names, until their last callers have moved."""

from tilery.transforms.structured.schedule_attributes import (
    ASSUMED,
    GROUP,
    GROUP_TILE,
    NUMBER,
    SIZES,
    VERSIONS,
    number_ops,
    schedulable_ops,
)

__all__ = ["ASSUMED", "GROUP", "GROUP_TILE", "NUMBER", "SIZES", "VERSIONS", "number_ops", "schedulable_ops"]
