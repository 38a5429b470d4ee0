"""The passes that lower the shape dialect."""

from __future__ import annotations

from tilery.ir import Operation
from tilery.passes import register_pass


@register_pass("convert-shape-to-scf")
def convert_shape_to_scf(root: Operation) -> None:
    """Turns shape.reduce, shape.shape_eq and the shape_of an unranked tensor into scf.for loops."""
    from tilery.lowering import shape

    shape.convert_shape_to_scf(root)


@register_pass("convert-shape-to-std")
def convert_shape_to_std(root: Operation) -> None:
    """Turns shape ops on extent tensors and indices into arith, scf and tensor ops."""
    from tilery.lowering import shape

    shape.convert_shape_to_std(root)


@register_pass("shape-to-shape-lowering")
def shape_to_shape_lowering(root: Operation) -> None:
    """Writes shape.num_elements as a shape.reduce."""
    from tilery.lowering import shape

    shape.lower_shape_to_shape(root)


@register_pass("convert-shape-constraints")
def convert_shape_constraints(root: Operation) -> None:
    """Turns each shape constraint into a cf.assert and a witness that holds."""
    from tilery.lowering import shape

    shape.convert_shape_constraints(root)


@register_pass("remove-shape-constraints")
def remove_shape_constraints(root: Operation) -> None:
    """Takes shape.cstr_broadcastable and shape.cstr_eq to hold, without checking."""
    from tilery.lowering import shape

    shape.remove_shape_constraints(root)


@register_pass("lower-all-shapes")
def lower_all_shapes(root: Operation) -> None:
    """Removes every op and type of the shape dialect, and keeps its errors, as compiling does."""
    from tilery.lowering import shape

    shape.lower_all_shapes(root)
