"""Large constants as NumPy arrays and back, for the rewrites that prepare weights while compiling."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tilery.analysis.graph_roles import free_ops, only_moves_data
from tilery.dialects import arith
from tilery.ir import DenseElements, DenseResource, Operation, Value
from tilery.ir.attributes import Resource
from tilery.rewrite import Rewriter

if TYPE_CHECKING:
    from tilery.arrays.dtypes import Array


def constant_array(value: Value) -> Array | None:
    """None unless the value is a constant whose data is at hand, in elements of whole bytes."""
    constant = value.constant
    if not isinstance(constant, DenseElements | DenseResource) or value.type.bits not in (8, 16, 32, 64):
        return None
    if isinstance(constant, DenseResource) and constant.resource.data is None:
        return None
    from tilery.arrays.constants import to_array

    return to_array(constant)


def array_constant(rewriter: Rewriter, array: Array, origin: Value, purpose: str) -> Value:
    """A constant that was computed from `origin`, and has its element type."""
    import numpy as np

    type, source = origin.type.with_shape(array.shape), origin.constant
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
    if not isinstance(source, DenseResource):
        return rewriter.value(arith.Constant(DenseElements(bytes(data), type)))
    resource = Resource(f"{source.resource.name}.{purpose}")
    resource.data = data
    return rewriter.value(arith.Constant(DenseResource(resource, type)))


def fold_rearranged_constants(root: Operation) -> None:
    """The copies that pick from a constant or transpose it, and that no reader has taken into its maps."""
    rewriter = Rewriter()
    for number, op in enumerate(free_ops(root)):
        if len(op.operands) != 2 or not op.inputs or not only_moves_data(op):
            continue
        source, type, (read, written) = op.inputs[0], op.results[0].type, op.indexing_maps
        if op.yielded[0] is not op.body.block.args[0] or not written.is_permutation or not type.is_static:
            continue
        array = constant_array(source) if type.num_elements > 0 else None
        if array is not None and type.num_elements <= array.size and array.ndim:
            import numpy as np

            loops = dict(zip(written.positions, np.indices(type.shape, sparse=True)))
            picked = np.broadcast_to(
                array[tuple(read.evaluate([loops[d] for d in sorted(loops)]))], type.shape
            )
            rewriter.replace(op, array_constant(rewriter.before(op), picked, source, f"rearranged{number}"))
            rewriter.erase_if_dead(source.op)
