"""Recognizes a nest of loops whose tiles replace every element of a tensor, which is then not read."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilery.affine import Kind
from tilery.analysis.aliasing.boxes import Boxes, Span
from tilery.analysis.linear_forms.index_sums import Sum, number
from tilery.dialects import affine, scf, tensor
from tilery.ir import DYNAMIC, Index, Operation, Value, as_static

Range = tuple[Index, Index, Index]


def is_tiled_over(
    loop: scf.For | scf.Forall, slot: int, boxes: Boxes, readers: Callable[[Value], Sequence[Operation]]
) -> bool:
    """Whether the nest only inserts tiles into what it carries, and those leave no element out."""
    init, nest = loop.inits[slot], [loop]
    while True:
        argument = nest[-1].iter_args[slot]
        reader, *others = readers(argument) or [loop]
        if others or reader is loop or not _gives_the_next_value(reader, nest[-1], slot):
            return False
        if isinstance(reader, tensor.InsertsSlice):
            return reader.dest is argument and _tiles_cover(init, reader, nest, boxes)
        if not isinstance(reader, scf.For) or not isinstance(nest[-1], scf.For):
            return False
        inner_slot = nest[-1].yielded[slot].index
        if reader.inits[inner_slot] is not argument:
            return False
        nest.append(reader)
        slot = inner_slot


def _gives_the_next_value(op: Operation, loop: scf.For | scf.Forall, slot: int) -> bool:
    if isinstance(loop, scf.Forall):
        return isinstance(op, tensor.ParallelInsertSlice)
    return loop.yielded[slot].op is op and loop.yielded[slot].has_one_use and not loop.unsigned_cmp


def _tiles_cover(init: Value, insertion: tensor.InsertsSlice, nest: Sequence[scf.Loop], boxes: Boxes) -> bool:
    """Each loop must step through a dimension of its own, and each other dimension be taken whole."""
    unused = {variable: bounds for loop in nest for variable, bounds in zip(loop.induction_vars, loop.ranges)}
    box = boxes.of(insertion) or ()
    for dim, (span, size) in enumerate(zip(box, insertion.mixed_sizes)):
        if span.stride != number(1) or span.offset.constant or len(span.offset.terms) > 1:
            return False
        if not span.offset.terms and not tensor.has_size(init, dim, size):
            return False
        for variable, weight in span.offset.terms:
            if variable not in unused or not _steps_through(
                init, dim, span, size, weight, unused.pop(variable), boxes
            ):
                return False
    return all(list(map(as_static, bounds)) == [0, 1, 1] for bounds in unused.values())


def _steps_through(
    init: Value, dim: int, span: Span, size: Index, weight: int, bounds: Range, boxes: Boxes
) -> bool:
    lower, upper, step = map(as_static, bounds)
    if lower != 0 or not isinstance(step, int) or min(step, weight) < 1:
        return False
    extent = _extent_reached(init, dim, upper, weight, boxes)
    if extent is None:
        return False
    least = size.defined_by(affine.Min) if isinstance(size, Value) else None
    candidates = [boxes.sums.of_expr(expr, least) for expr in least.map.results] if least else [span.size]
    enough = (number(step * weight), extent.plus(span.offset, -1))
    return all(each is not None and any(bound.is_at_most(each) for bound in enough) for each in candidates)


def _extent_reached(init: Value, dim: int, upper: Index, weight: int, boxes: Boxes) -> Sum | None:
    """The size of the dimension, if `upper` times `weight` is at least that."""
    static = init.type.shape[dim]
    if static != DYNAMIC and isinstance(upper, int):
        return number(static) if upper * weight >= static else None
    count = upper.defined_by(affine.Apply) if isinstance(upper, Value) else None
    if weight > 1 and count and len(count.operands) == 1:
        (expr,) = count.map.results
        if (
            expr.kind is Kind.CEILDIV
            and not expr.lhs.depth
            and expr.rhs.is_constant
            and expr.rhs.value <= weight
        ):
            upper = count.operands[0]
    return boxes.sums.of(upper) if tensor.has_size(init, dim, upper) else None
