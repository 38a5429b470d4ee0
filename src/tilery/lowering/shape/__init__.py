"""Lowerings of the shape dialect: MLIR's partial conversions, and the complete one that `compile` uses."""

from tilery.lowering.shape.complete import lower_all_shapes
from tilery.lowering.shape.conversions import (
    convert_shape_constraints,
    convert_shape_to_scf,
    convert_shape_to_std,
    lower_shape_to_shape,
    remove_shape_constraints,
)

__all__ = [
    "convert_shape_constraints",
    "convert_shape_to_scf",
    "convert_shape_to_std",
    "lower_all_shapes",
    "lower_shape_to_shape",
    "remove_shape_constraints",
]
