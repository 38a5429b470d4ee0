"""Drops dimensions of size 1 from vector ops, with shape casts around them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import takewhile

from tilery.affine import AffineMap
from tilery.dialects import memref, tensor, ub, vector
from tilery.dialects.vector import windows
from tilery.ir import MemRefType, Operation, Trait, Type, Value, VectorType, constant_int, strided_layout
from tilery.rewrite import Patterns, Rewriter
from tilery.transforms.vector.lowering.pieces import part, unit_dims, without_dims

LEADING_UNIT_DIMS = Patterns()
ALL_UNIT_DIMS = Patterns()
UNIT_DIMS_OF_MEMREFS = Patterns()
TRAILING_UNIT_DIMS_OF_MEMREFS = Patterns()


def _droppable(type: Type) -> list[int]:
    """One dimension always stays."""
    return unit_dims(type)[: type.rank - 1]


def _leading(type: Type) -> list[int]:
    return [d for i, d in enumerate(_droppable(type)) if i == d]


def _squeezed(rewriter: Rewriter, value: Value, dropped: Sequence[int]) -> Value:
    is_vector = isinstance(value.type, VectorType)
    return vector.shape_cast(rewriter, value, without_dims(value.type, dropped)) if is_vector else value


def _replace(rewriter: Rewriter, op: Operation, values: Sequence[Value]) -> None:
    here = rewriter.before(op)
    rewriter.replace(op, [vector.shape_cast(here, new, old.type) for new, old in zip(values, op.results)])


def _renumbered(dims: Sequence[int], dropped: Sequence[int]) -> list[int]:
    return [d - sum(gone < d for gone in dropped) for d in dims if d not in dropped]


def _elementwise_pattern(choose: Callable[[Type], list[int]]) -> Callable[[Operation, Rewriter], None]:
    def squeeze_an_elementwise_op(op: Operation, rewriter: Rewriter) -> None:
        if op.has(Trait.ELEMENTWISE) and (dropped := choose(op.results[0].type)):
            operands = [_squeezed(rewriter, operand, dropped) for operand in op.operands]
            types = [without_dims(result.type, dropped) for result in op.results]
            _replace(rewriter, op, rewriter.insert(op.create(operands, types, dict(op.attrs))).results)

    return squeeze_an_elementwise_op


LEADING_UNIT_DIMS.on(Operation)(_elementwise_pattern(_leading))
ALL_UNIT_DIMS.on(Operation)(_elementwise_pattern(_droppable))


@ALL_UNIT_DIMS.on(vector.Transpose)
def squeeze_a_transpose(op: vector.Transpose, rewriter: Rewriter) -> None:
    if dropped := _droppable(op.vector.type):
        source = _squeezed(rewriter, op.vector, dropped)
        _replace(rewriter, op, [vector.transpose(rewriter, source, _renumbered(op.permutation, dropped))])


@LEADING_UNIT_DIMS.on(vector.CreateMask, vector.ConstantMask)
def squeeze_a_mask(op: Operation, rewriter: Rewriter) -> None:
    sizes, type = windows.mask_sizes(op.result), op.result.type
    if not sizes:
        return
    dropped = list(takewhile(lambda d: (constant_int(sizes[d]) or 0) > 0, _leading(type)))
    if dropped:
        _replace(
            rewriter, op, [vector.create_mask(rewriter, sizes[len(dropped) :], without_dims(type, dropped))]
        )


@LEADING_UNIT_DIMS.on(vector.Insert)
def squeeze_an_insertion(op: vector.Insert, rewriter: Rewriter) -> None:
    """But not one into poison, which is what lowering a shape cast gives."""
    dropped, position = _leading(op.dest.type), op.position
    if dropped and not ub.is_poison(op.dest) and not any(position[: len(dropped)]):
        piece = _squeezed(rewriter, op.value_to_store, range(len(dropped) - len(position)))
        dest = _squeezed(rewriter, op.dest, dropped)
        _replace(rewriter, op, [vector.insert(rewriter, piece, dest, position[len(dropped) :])])


@LEADING_UNIT_DIMS.on(vector.ExtractStridedSlice)
def squeeze_a_slice(op: vector.ExtractStridedSlice, rewriter: Rewriter) -> None:
    dropped = _leading(op.source.type)
    if 0 < len(dropped) < len(op.offsets):
        lists = (values[len(dropped) :] for values in (op.offsets, op.sizes, op.strides))
        source = _squeezed(rewriter, op.source, dropped)
        _replace(rewriter, op, [rewriter.value(vector.ExtractStridedSlice(source, *lists))])


@LEADING_UNIT_DIMS.on(vector.InsertStridedSlice)
def squeeze_an_inserted_slice(op: vector.InsertStridedSlice, rewriter: Rewriter) -> None:
    inner, outer = _leading(op.value_to_store.type), _leading(op.dest.type)
    if inner or outer:
        piece, dest = _squeezed(rewriter, op.value_to_store, inner), _squeezed(rewriter, op.dest, outer)
        new = vector.InsertStridedSlice(piece, dest, op.offsets[len(outer) :], op.strides[len(inner) :])
        _replace(rewriter, op, [rewriter.value(new)])


@LEADING_UNIT_DIMS.on(vector.Contraction)
def squeeze_a_contraction(op: vector.Contraction, rewriter: Rewriter) -> None:
    """Drops the accumulator's first dimension from the iteration space."""
    if unit_dims(op.acc.type)[:1] != [0]:
        return
    here, maps = rewriter.before(op.outer), [map.positions for map in op.indexing_maps]
    gone, iterators = maps[2][0], list(op.iterator_types)
    others = [d for d in range(len(iterators)) if d != gone]
    is_dot = all(d in maps[0] and d in maps[1] and d in op.reduction_dims for d in others)
    if iterators.pop(gone) != "parallel" or is_dot != (op.acc.type.rank == 1):  # only a dot gives a scalar
        return
    lhs, rhs = (
        _squeezed(here, factor, [i for i, d in enumerate(dims) if d == gone])
        for factor, dims in zip(op.operands, maps[:2])
    )
    smaller = [AffineMap.projection(len(iterators), _renumbered(dims, [gone])) for dims in maps]
    new = vector.Contraction(lhs, rhs, part(here, op.acc, [0]), smaller, iterators, op.kind)
    total = vector.masked(here, new, op.region_mask and _squeezed(here, op.region_mask, [gone])).result
    rewriter.replace(
        op.outer, (vector.shape_cast if total.type.rank else vector.broadcast)(here, total, op.result.type)
    )


def _squeeze_transfer(
    rewriter: Rewriter, op: vector.Transfer, dropped: Sequence[int], from_base: Sequence[int]
) -> None:
    """Drops dimensions, which must be in bounds, from the vector and from the memref."""
    here, rank = rewriter.before(op.outer), op.base.type.rank
    kept = [i for i in range(op.vector_type.rank) if i not in dropped]
    if op.active_mask is not None and all(op.base_dims[i] is None for i in kept):
        return
    base, remaining = op.base, [d for d in range(rank) if d not in from_base]
    if from_base:
        base = memref.subview(here, base, [0] * rank, tensor.sizes(here, base), dropped=from_base)
    dims = dict(zip(remaining, AffineMap.identity(len(remaining)).results))
    results = [0 if (d := op.base_dims[i]) is None else dims[d] for i in kept]
    mask = op.active_mask and _squeezed(
        here, op.active_mask, [m for m, i in enumerate(op.mask_dims) if i in dropped]
    )
    new = op.copy_with(
        base=base,
        indices=[op.indices[d] for d in remaining],
        permutation_map=AffineMap(len(remaining), 0, results),
        in_bounds=[op.in_bounds[i] for i in kept],
        mask=op.mask and mask,
        **(
            {"result": without_dims(op.vector_type, dropped)}
            if isinstance(op, vector.TransferRead)
            else {"value_to_store": _squeezed(here, op.vector, dropped)}
        ),
    )
    _replace(rewriter, op.outer, vector.masked(here, new, op.region_mask and mask).results)


@LEADING_UNIT_DIMS.on(vector.Transfer)
def squeeze_the_vector(op: vector.Transfer, rewriter: Rewriter) -> None:
    """It leaves no gap among the dimensions, which the patterns for permutations would fill again."""
    dropped = _leading(op.vector_type)
    if dropped and windows.is_plain(op):
        unbounded = windows.unbounded_dims(op)
        if dropped := list(takewhile(lambda i: i not in unbounded, dropped)):
            _squeeze_transfer(rewriter, op, dropped, ())


def _unit_dims_of_the_memref(op: vector.Transfer) -> list[int]:
    type = op.base.type
    if not isinstance(type, MemRefType) or strided_layout(type) is None or not windows.is_plain(op):
        return []
    longer = [d for i, d in enumerate(op.base_dims) if i not in unit_dims(op.vector_type)]
    return [
        d
        for d, size in enumerate(type.shape)
        if size == 1 and d not in longer and constant_int(op.indices[d]) == 0
    ]


def _squeeze_the_memref(rewriter: Rewriter, op: vector.Transfer, dropped: Sequence[int]) -> None:
    if dropped:
        _squeeze_transfer(rewriter, op, [i for i, d in enumerate(op.base_dims) if d in dropped], dropped)


@UNIT_DIMS_OF_MEMREFS.on(vector.Transfer)
def squeeze_the_whole_memref(op: vector.Transfer, rewriter: Rewriter) -> None:
    _squeeze_the_memref(rewriter, op, _unit_dims_of_the_memref(op))


@TRAILING_UNIT_DIMS_OF_MEMREFS.on(vector.Transfer)
def squeeze_the_end_of_the_memref(op: vector.Transfer, rewriter: Rewriter) -> None:
    units, rank = _unit_dims_of_the_memref(op), op.base.type.rank
    last = range(rank - 1, max(rank - op.vector_type.rank, 0), -1)
    _squeeze_the_memref(rewriter, op, sorted(takewhile(units.__contains__, last)))
