"""Stacks ops that differ only in their weights, such as the Q, K and V of attention, into one op."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from tilery.affine import AffineMap, dim
from tilery.analysis.loop_roles import writes_each_element_once
from tilery.dialects import linalg, tensor
from tilery.ir import Value, is_effect_free, program_order, types_of
from tilery.rewrite import Rewriter
from tilery.transforms.cleanup.cse import fingerprint
from tilery.transforms.graph.constant_arrays import array_constant, constant_array
from tilery.transforms.structured.loop_order import generic_like


def likeness(op: linalg.StructuredOp) -> Hashable:
    """Equal for ops that do the same to operands of the same types."""
    block = op.body.block
    defined = (*block.args, *(result for nested in block for result in nested.results))
    numbers: dict[object, int] = {value: number for number, value in enumerate(defined)}
    body = tuple(fingerprint(nested, numbers) for nested in block)
    return op.parent, types_of(op.operands), tuple(op.indexing_maps), tuple(op.iterator_types), body


def check_siblings(ops: Sequence[linalg.StructuredOp]) -> None:
    first = ops[0]
    if len(set(ops)) < max(len(ops), 2):
        raise first.refusal("it takes two or more different ops")
    if len(set(map(likeness, ops))) > 1:
        raise first.refusal("the ops must be in one block, and have the same body, maps and types")
    if not first.on_tensors or len(first.results) != 1 or not first.result.type.is_static:
        raise first.refusal("each op must have one result, a tensor of static shape")
    if first.uses_index or not is_effect_free(first):
        raise first.refusal("the body uses its indices, or has effects")
    for position, values in enumerate(zip(*(op.inputs for op in ops))):
        if len(set(values)) > 1 and not _whole_of(values) and any(constant_array(v) is None for v in values):
            raise first.refusal(
                f"input #{position} must be one value, constants, or the layers of one tensor"
            )
    inits = [op.inits[0].op for op in ops]
    starts = {
        (init.value.constant or init.value) if isinstance(init, linalg.Fill) else None for init in inits
    }
    overwrites = writes_each_element_once(first) and not first.reads(len(first.inputs))
    if not overwrites and (len(starts) > 1 or None in starts):
        raise first.refusal("the ops must start from fills with one value")


def stack_siblings(rewriter: Rewriter, ops: Sequence[linalg.StructuredOp]) -> linalg.Generic:
    """The new op's first loop runs over the old ones, whose users get the layers of its result."""
    check_siblings(ops)
    first = min(ops, key=program_order)
    here, type, count = rewriter.before(first), first.result.type, first.num_loops
    inner = AffineMap.projection(count + 1, range(1, count + 1))
    operands, maps = [], []
    for values, map in zip(zip(*(op.inputs for op in ops)), first.input_maps):
        is_shared = len(set(values)) == 1
        operands.append(values[0] if is_shared else _whole_of(values) or _stacked(here, values))
        maps.append(map.compose(inner) if is_shared else _with_layers(map.compose(inner)))
    init = tensor.empty(here, [len(ops), *type.shape], type.element)
    if fill := first.inits[0].defined_by(linalg.Fill):
        init = linalg.fill(here, fill.value, init).result
    maps.append(_with_layers(first.init_maps[0].compose(inner)))
    stacked = generic_like(here, first, [*operands, init], maps, [linalg.PARALLEL, *first.iterator_types])
    zeros = [0] * type.rank
    layers = [
        tensor.extract_slice(here, stacked.result, [layer, *zeros], [1, *type.shape], type=type)
        for layer in range(len(ops))
    ]
    for op, layer in zip(ops, layers):
        sources = [value.op for value in op.operands]
        rewriter.replace(op, [layer])
        rewriter.erase_if_dead(*sources)
    return stacked


def _with_layers(map: AffineMap) -> AffineMap:
    return map.with_results([dim(0), *map.results])


def _whole_of(values: Sequence[Value]) -> Value | None:
    """The tensor whose layers they are, in this order."""
    slices = [value.op for value in values if isinstance(value.op, tensor.ExtractSlice)]
    if len(slices) < len(values) or len({each.source for each in slices}) > 1:
        return None
    shape, whole = values[0].type.shape, slices[0].source
    are_layers = all(
        (list(each.mixed_offsets), list(each.mixed_sizes)) == ([layer, *[0] * len(shape)], [1, *shape])
        and set(each.mixed_strides) == {1}
        for layer, each in enumerate(slices)
    )
    return whole if are_layers and whole.type.shape == (len(values), *shape) else None


def _stacked(rewriter: Rewriter, constants: Sequence[Value]) -> Value:
    import numpy as np

    arrays = [array for array in map(constant_array, constants) if array is not None]
    return array_constant(rewriter, np.stack(arrays), constants[0], "stacked")
