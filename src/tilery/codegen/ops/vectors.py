"""The vector ops that work in registers."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from tilery.codegen import arithmetic, lanes, offsets
from tilery.codegen.arithmetic import LaneBuilder
from tilery.codegen.buffers import load_word
from tilery.codegen.cells import Held
from tilery.codegen.function import Function, emits
from tilery.codegen.offsets import ZERO, Offset, Point, moved, register
from tilery.codegen.ops.constants import constant_pointer
from tilery.codegen.ops.transfers import mask_axes
from tilery.codegen.vectors import views
from tilery.codegen.vectors.dot_products import Factor, dot_product
from tilery.codegen.vectors.recipe import CONTIGUOUS, SCATTERED, Vec, pieces, uniform
from tilery.codegen.vectors.reduction import combine, reduce
from tilery.codegen.vectors.storage import evaluated, scratch_window
from tilery.codegen.vectors.window import Window, address, box_mask
from tilery.codegen.writer import Code
from tilery.dialects import arith, vector
from tilery.ir import I32, I64, INDEX, DenseElements, Index, Op, Type, Value, VectorType, row_major_strides
from tilery.transforms.vector.vectorize.dot_products import FLUSHES_DENORMALS

_MOST_SHUFFLED_LANES = 64  # of the sources of one instruction


def _as_vector(f: Function, value: Value) -> Vec:
    held = f[value]
    return held if isinstance(held, Vec) else uniform((), value.type, f.scalar(value))


def _as_result(f: Function, op: Op, result: Vec) -> Held:
    return result if isinstance(op.result.type, VectorType) else result.fetch(f.code, ())


def _origin(f: Function, positions: Sequence[Index], shape: Sequence[int]) -> Point:
    """A position out of range gives poison, so any element will do, but not one from outside the vector."""
    builder = arithmetic.index_builder(f.code)

    def clamped(position: Offset, size: int) -> Offset:
        if position.static is not None:
            return Offset(min(max(position.static, 0), size - 1))
        return Offset.of(builder.intrinsic("umin", register(f.code, position), str(size - 1)))

    return (*map(clamped, f.offsets(positions), shape), *[ZERO] * (len(shape) - len(positions)))


@emits(vector.Mask)
def emit_mask(f: Function, op: vector.Mask) -> list[Held]:
    block, mask = op.body.block, f.vector(op.mask)
    f.mask = mask
    for masked in block.without_terminator():
        f.emit(masked)
    f.mask = None
    results = f.all(block.terminator.operands)
    if op.passthru is not None and isinstance(results[0], Vec):
        if isinstance(op.masked_op, vector.TransferRead):
            mask = views.view(mask, results[0].shape, mask_axes(op.masked_op))
        return [views.blend(mask, results[0], f.vector(op.passthru))]
    return results


@emits(vector.CreateMask, vector.ConstantMask)
def emit_box_mask(f: Function, op: vector.CreateMask | vector.ConstantMask) -> Held:
    bounds = f.offsets(op.operands if isinstance(op, vector.CreateMask) else op.mask_dim_sizes)
    type = op.result.type
    if not type.rank:
        return uniform((), type.element, offsets.less(f.code, ZERO, bounds[0]))
    fitted = [Offset(min(b.constant, size)) if not b.terms else b for b, size in zip(bounds, type.shape)]
    return box_mask(f.code, type.shape, fitted)


@emits(vector.Broadcast)
def emit_broadcast(f: Function, op: vector.Broadcast) -> Held:
    return views.broadcast(_as_vector(f, op.source), op.result.type.shape)


@emits(vector.Transpose)
def emit_transpose(f: Function, op: vector.Transpose) -> Held:
    return views.permuted(f.vector(op.operands[0]), op.permutation)


@emits(vector.ShapeCast)
def emit_shape_cast(f: Function, op: vector.ShapeCast) -> Held:
    return views.reshaped(f.vector(op.source), op.result.type.shape)


@emits(vector.Step)
def emit_step(f: Function, op: vector.Step) -> Held:
    def compute(code: Code, at: Point, axis: int, count: int) -> str:
        if not at[0].terms:
            return lanes.pack(code, INDEX, [str(at[0].constant + i) for i in range(count)])
        first = lanes.splat(code, INDEX, register(code, at[0]), count)
        return LaneBuilder(code, count, INDEX, INDEX).binary(
            "add", first, compute(code, (ZERO,), axis, count)
        )

    return Vec(op.result.type.shape, INDEX, [CONTIGUOUS], compute, is_view=True)


@emits(vector.Extract)
def emit_extract(f: Function, op: vector.Extract) -> Held:
    source, positions = f.vector(op.source), op.position
    axes = range(len(positions), len(source.shape))
    result = views.view(source, source.shape[len(positions) :], axes, _origin(f, positions, source.shape))
    return _as_result(f, op, result)


@emits(vector.ExtractStridedSlice)
def emit_extract_slice(f: Function, op: vector.ExtractStridedSlice) -> Held:
    source, shape = f.vector(op.source), op.result.type.shape
    return views.view(source, shape, range(len(shape)), _origin(f, op.offsets, source.shape))


@emits(vector.Insert, vector.InsertStridedSlice)
def emit_insert(f: Function, op: vector.Insert | vector.InsertStridedSlice) -> Held:
    dest, piece = f.vector(op.dest), _as_vector(f, op.value_to_store)
    positions = op.position if isinstance(op, vector.Insert) else op.offsets
    piece = views.broadcast(piece, (1,) * (len(dest.shape) - len(piece.shape)) + piece.shape)
    origin = _origin(f, positions, dest.shape)
    if not any(position.terms for position in origin):
        return views.inserted(dest, piece, origin)
    # One store at a computed address is far less code than a test in every lane.
    copy = scratch_window(f.code, dest.shape, dest.element)
    copy.write(f.code, dest)
    start = address(f.code, copy.base, dest.element, offsets.dot(f.code, origin, copy.strides))
    Window(start, dest.element, piece.shape, copy.strides).write(f.code, piece)
    return copy.read(private=True)


@emits(vector.FromElements)
def emit_from_elements(f: Function, op: vector.FromElements) -> Held:
    type, scalars = op.result.type, list(map(f.scalar, op.operands))
    strides = row_major_strides(type.shape)

    def compute(code: Code, at: Point, axis: int, count: int) -> str:
        first = sum(position.constant * stride for position, stride in zip(at, strides))
        return lanes.pack(code, type.element, scalars[first : first + count])

    return evaluated(f.code, Vec(type.shape, type.element, [CONTIGUOUS] * type.rank, compute), unrolled=True)


@emits(vector.ToElements)
def emit_to_elements(f: Function, op: vector.ToElements) -> list[Held]:
    source = f.vector(op.source)
    return [
        source.fetch(f.code, tuple(map(Offset, at))) for at in itertools.product(*map(range, source.shape))
    ]


@emits(vector.Shuffle)
def emit_shuffle(f: Function, op: vector.Shuffle) -> Held:
    type = op.result.type
    picks = [max(pick, 0) for pick in op.mask]
    first, second = (views.broadcast(v, v.shape or (1,)) for v in map(f.vector, op.operands))
    both = uniform(
        (first.shape[0] + second.shape[0], *type.shape[1:]), type.element, lanes.constant(0, type.element)
    )
    for part, row in ((first, 0), (second, first.shape[0])):
        both = views.inserted(both, part, (Offset(row), *[ZERO] * (type.rank - 1)))
    is_one_instruction = first.shape == second.shape and 1 < first.shape[0] <= _MOST_SHUFFLED_LANES
    table = DenseElements.of(picks, VectorType((len(picks),), I64))

    def compute(code: Code, at: Point, axis: int, count: int) -> str:
        if count > 1 and not at[0].terms and type.rank == 1 and is_one_instruction:
            a, b = (each.fetch(code, (ZERO,), 0, first.shape[0]) for each in (first, second))
            run = picks[at[0].constant : at[0].constant + count]
            return lanes.shuffle(code, lanes.llvm_type(type.element, first.shape[0]), a, b, run)
        if count > 1 and axis == 0:
            return result.fetch_by_lane(code, at, axis, count)
        if at[0].terms:
            row = load_word(code, address(code, constant_pointer(f, table, table.type, table), I64, at[0]))
        else:
            row = Offset(picks[at[0].constant])
        return both.fetch(code, (row, *at[1:]), axis, count)

    costs = [CONTIGUOUS if type.rank == 1 and is_one_instruction else SCATTERED, *both.costs[1:]]
    result = Vec(type.shape, type.element, costs, compute, [both])
    return result


@emits(vector.Interleave)
def emit_interleave(f: Function, op: vector.Interleave) -> Held:
    even, odd = map(f.vector, op.operands)
    rank = len(even.shape)
    pairs = views.inserted(
        views.placed(even, (*even.shape, 2), range(rank)),
        views.placed(odd, (*odd.shape, 1), range(rank)),
        (*[ZERO] * rank, Offset(1)),
    )
    return views.reshaped(pairs, op.result.type.shape)


@emits(vector.Deinterleave)
def emit_deinterleave(f: Function, op: vector.Deinterleave) -> list[Held]:
    shape = op.results[0].type.shape
    pairs = views.reshaped(f.vector(op.source), (*shape, 2))
    return [views.view(pairs, shape, range(len(shape)), (*[ZERO] * len(shape), Offset(i))) for i in (0, 1)]


@emits(vector.BitCast)
def emit_bitcast(f: Function, op: vector.BitCast) -> Held:
    """`taken` lanes of the source make `given` lanes of the result."""
    element = op.result.type.element
    shape = op.result.type.shape or (1,)
    source, last = views.broadcast(f.vector(op.source), op.source.type.shape or (1,)), len(shape) - 1
    group = math.lcm(source.element.bits, element.bits)
    taken, given = group // source.element.bits, group // element.bits

    def compute(code: Code, at: Point, axis: int, count: int) -> str:
        position, lane = offsets.divide(code, at[last], given)
        is_whole = lane == ZERO and count % given == 0
        if count > 1 and not (axis == last and is_whole):
            return result.fetch_by_lane(code, at, axis, count)
        groups = count // given if is_whole else 1
        run = source.fetch(code, (*at[:last], position.times(taken)), last, groups * taken)
        after = lanes.llvm_type(element, groups * given)
        cast = code.pure(f"bitcast {lanes.llvm_type(source.element, groups * taken)} {run} to {after}")
        return cast if is_whole else code.pure(f"extractelement {after} {cast}, i64 {register(code, lane)}")

    result = Vec(shape, element, [*[SCATTERED] * last, CONTIGUOUS], compute, [source])
    return views.reshaped(result, op.result.type.shape)


@emits(vector.Reduction)
def emit_reduction(f: Function, op: vector.Reduction) -> Held:
    source = f.vector(op.operands[0])
    start = None if op.acc is None else _as_vector(f, op.acc)
    return reduce(f.code, op.kind, source, range(len(source.shape)), start, f.mask).fetch(f.code, ())


@emits(vector.MultiDimReduction)
def emit_multi_reduction(f: Function, op: vector.MultiDimReduction) -> Held:
    result = reduce(f.code, op.kind, f.vector(op.source), op.reduction_dims, _as_vector(f, op.acc), f.mask)
    return _as_result(f, op, result)


def _product(element: Type, lhs: Vec, rhs: Vec) -> Vec:
    def promoted(source: Vec) -> Vec:
        def convert(code: Code, count: int, value: str) -> str:
            return arithmetic.converted(LaneBuilder(code, count, source.element, element), value)

        return source if source.element is element else views.elementwise(element, [source], convert)

    factors = [promoted(lhs), promoted(rhs)]
    return views.elementwise(element, factors, lambda code, n, a, b: combine(code, "mul", element, n, a, b))


def _may_use_dot_products(f: Function, op: vector.Contraction) -> bool:
    """Those on integers are exact. Those on bf16 take denormals for zero, so they must be asked for."""
    is_allowed = op.result.type.element is I32 or (FLUSHES_DENORMALS in op.attrs and not f.code.unit.strict)
    return is_allowed and op.kind == "add" and f.mask is None


def _before_widening(value: Value, held: Vec) -> Factor:
    """A recipe that has been evaluated has no source any more."""
    if isinstance(value.op, arith.ExtSI | arith.ExtUI | arith.ExtF) and held.sources:
        return Factor(held.sources[0], isinstance(value.op, arith.ExtUI))
    return Factor(held, False)


@emits(vector.Contraction)
def emit_contraction(f: Function, op: vector.Contraction) -> Held:
    operands = [_as_vector(f, value) for value in op.operands]
    maps = [map.positions for map in op.indexing_maps]
    sizes = {dim: size for operand, dims in zip(operands, maps) for dim, size in zip(dims, operand.shape)}
    # Loops go in the result's order, then the reduced ones, so that the result needs no transposing.
    order = [*maps[2], *(dim for dim in sorted(sizes) if dim not in maps[2])]
    shape = [sizes[dim] for dim in order]
    places = [[order.index(dim) for dim in dims] for dims in maps[:2]]
    if _may_use_dot_products(f, op):
        narrow = map(_before_widening, op.operands, operands)
        factors = [
            Factor(views.placed(v, shape, at), is_unsigned) for (v, is_unsigned), at in zip(narrow, places)
        ]
        if result := dot_product(f.code, factors, operands[2]):
            return result
    lhs, rhs = (views.placed(operand, shape, at) for operand, at in zip(operands, places))
    mask = f.mask and views.permuted(f.mask, order)
    terms = _product(operands[2].element, lhs, rhs)
    return _as_result(
        f, op, reduce(f.code, op.kind, terms, range(len(maps[2]), len(order)), operands[2], mask)
    )


@emits(vector.OuterProduct)
def emit_outer_product(f: Function, op: vector.OuterProduct) -> Held:
    type = op.result.type
    lhs = views.placed(f.vector(op.lhs), type.shape, [0])
    rhs = views.broadcast(_as_vector(f, op.rhs), type.shape)
    terms = _product(type.element, lhs, rhs)
    return terms if op.acc is None else reduce(f.code, op.kind, terms, (), f.vector(op.acc), f.mask)


@emits(vector.Scan)
def emit_scan(f: Function, op: vector.Scan) -> list[Held]:
    code = f.code
    source = f.vector(op.source)
    axis = op.reduction_dim
    element, initial = source.element, f.vector(op.initial_value)
    results = scratch_window(code, source.shape, element)
    total = code.scratch(lanes.byte_size(element))
    for line, _ in pieces(code, initial.shape, 0, 1, 1):

        def at(position: Offset, line: Point = line) -> Point:
            return (*line[:axis], position, *line[axis:])

        first = source.fetch(code, at(ZERO)) if op.inclusive else initial.fetch(code, line)
        lanes.store(code, element, 1, first, total)
        results.store(code, first, at(ZERO), 0, 1)
        with offsets.counted_loop(code, Offset(1), Offset(source.shape[axis])) as position:
            term = source.fetch(code, at(position if op.inclusive else position.plus(-1)))
            value = combine(code, op.kind, element, 1, lanes.load(code, element, 1, total), term)
            lanes.store(code, element, 1, value, total)
            results.store(code, value, at(position), 0, 1)
    scanned = results.read(private=True)
    last = moved((ZERO,) * len(source.shape), axis, source.shape[axis] - 1)
    return [
        scanned,
        views.view(scanned, initial.shape, [i for i in range(len(source.shape)) if i != axis], last),
    ]
