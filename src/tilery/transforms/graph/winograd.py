"""Computes a 3x3 convolution, or a tile of one, by Winograd's F(2x2, 3x3): 16 products where it had 36.

With these small tiles each result is computed from its own window alone, so a huge value, an infinity or a
NaN reaches no other result. But differences of infinities are NaNs where a sum of products would be infinite,
so the convolution is done again, directly, if any result isn't finite.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial, reduce
from itertools import product
from typing import NamedTuple

from tilery import ir
from tilery.affine import AffineMap, Expr, const, dim, dims
from tilery.analysis.bounds.multiples import known_divisor
from tilery.analysis.contractions import plain_factors
from tilery.analysis.windows import windows_of
from tilery.analysis.winograd import Matrix, matrices
from tilery.dialects import affine, arith, linalg, scf, tensor
from tilery.ir import F32, F64, Index, Operation, Refusal, Value
from tilery.ir.remarks import Missed, remark
from tilery.rewrite import Rewriter
from tilery.transforms.builders.loop_indices import loop_index
from tilery.transforms.builders.views import corner
from tilery.transforms.graph.constant_arrays import array_constant, constant_array
from tilery.transforms.structured.kernel import PLAN, Plan
from tilery.transforms.structured.loop_order import generic_like
from tilery.transforms.sums.policy import wants_accurate_sums

WINOGRAD = "tilery.winograd"  # on a convolution that is to be computed so
RESULTS, TAPS, POINTS = 2, 3, 4  # along each side of a tile
_DIRECT_COLUMNS = 4  # of the direct convolution's register tile: it seldom runs, so its code is kept short
_WEIGHTS_PER_TASK = 2048  # pairs of channels whose weights a thread transforms at a time


class Convolution(NamedTuple):
    """An image (*batch, rows, columns, channels), and weights that have the loops below in any order."""

    image: Value
    weights: Value
    weight_loops: list[int]  # the taps down and across, the input channels, and the output channels


def as_convolution(op: linalg.StructuredOp) -> Convolution:
    """Refuses an op that the algorithm doesn't suit."""
    windows, factors = windows_of(op), plain_factors(op) if len(op.inits) == 1 else None
    if windows is None or factors is None or len(op.inputs) != 2 or not op.on_tensors:
        raise op.refusal("it is not a convolution of two tensors")
    if any(factor.conversions for factor in factors) or op.results[0].type.element not in (F32, F64):
        raise op.refusal("its operands are not all f32, or all f64")
    if factors[0].position == factors[1].position:
        raise op.refusal("it is not a convolution of two tensors")
    slides, sizes = windows.slides, op.static_loop_sizes
    if len(slides) != 2 or any((sizes[s.tap], s.stride, s.dilation) != (TAPS, 1, 1) for s in slides):
        raise op.refusal("its window is not 3x3, with strides and dilations of 1")
    written, weights = op.init_maps[0].results, op.input_maps[1 - windows.image]
    loops = [*(slide.tap for slide in slides), *windows.input_channels, *windows.output_channels]
    if len(windows.input_channels) != 1 or len(windows.output_channels) != 1 or len(weights.results) != 4:
        raise op.refusal("it doesn't mix all its channels")
    read = (*written[:-3], *(dim(s.position) + dim(s.tap) for s in slides), dim(loops[2]))
    if (
        written[-3:] != (*(dim(slide.position) for slide in slides), dim(loops[3]))
        or op.input_maps[windows.image].simplified() is not op.init_maps[0].with_results(read).simplified()
        or set(weights.results) != set(map(dim, loops))
    ):
        raise op.refusal("its image and its result don't have their channels last")
    if not wants_accurate_sums(op):
        raise op.refusal("strict mode keeps the order of floating-point arithmetic")
    return Convolution(op.inputs[windows.image], op.inputs[1 - windows.image], loops)


def use_winograd_where_marked(root: Operation, vector_bytes: int) -> None:
    for op in root.walk(linalg.StructuredOp):
        if op.attrs.pop(WINOGRAD, None) is not None:
            try:
                use_winograd(Rewriter().before(op), op, vector_bytes)
            except Refusal as refusal:
                remark(op, Missed.WINOGRAD, refusal.message)


def use_winograd(rewriter: Rewriter, op: linalg.StructuredOp, vector_bytes: int) -> None:
    """Weights are transformed outside the loops that only take slices of them, and constant ones now."""
    image, weights, loops = as_convolution(op)
    init, element = op.inits[0], image.type.element
    lanes = max(vector_bytes * 8 // element.bits, 1)
    *batch, rows, columns, channels = sizes = tensor.sizes(rewriter, init)
    tiles = [affine.ceildiv(rewriter, size, RESULTS) for size in (rows, columns)]
    image = _padded_to_whole_tiles(rewriter, image, [rows, columns])

    order = [op.input_maps[op.inputs.index(weights)].positions.index(loop) for loop in loops]
    left = _transformed_image(rewriter, image, [*batch, *tiles], lanes)
    right = _transformed_weights(rewriter, weights, order, lanes)
    groups = [[0, 1], list(range(2, left.type.rank - 1)), [left.type.rank - 1]]
    products = _multiplied(rewriter, tensor.collapse_shape(rewriter, left, groups), right)
    products = tensor.expand_shape(rewriter, products, groups, [POINTS, POINTS, *batch, *tiles, channels])
    result = corner(rewriter, _transformed_back(rewriter, products, lanes), sizes)

    def directly(here: Rewriter) -> Sequence[Value]:
        inputs = [weights if value is weights else image for value in op.inputs]
        zeros = linalg.fill(here, arith.constant(here, 0, element), result).result
        direct = generic_like(here, op, [*inputs, zeros], op.indexing_maps)
        steps = {op.init_maps[0].positions[-2]: _DIRECT_COLUMNS, loops[3]: lanes}
        registers = tuple(steps.get(loop, 1) for loop in range(op.num_loops))
        direct.attrs[PLAN] = Plan(tuple(range(op.num_loops)), registers, loops[3]).attribute()
        return direct.results

    is_finite = _is_finite(rewriter, result)
    (result,) = scf.branch(rewriter, is_finite, [result.type], lambda _: [result], directly)
    start = linalg.uniform_constant(init)
    if start is None or start.value != 0:
        maps, kinds = [AffineMap.identity(len(sizes))] * 2, [linalg.PARALLEL] * len(sizes)
        add = linalg.generic(
            rewriter, [result], [init], maps, kinds, lambda at, x: [at.value(arith.AddF(*x))]
        )
        result = add.result
    sources = [value.op for value in op.operands]
    tensor.replace_through_cast(rewriter, op, result)
    rewriter.erase_if_dead(*sources)


def _padded_to_whole_tiles(rewriter: Rewriter, image: Value, sides: Sequence[Index]) -> Value:
    """What is added reaches only results that are dropped."""
    odd = [
        0 if known_divisor(n) % RESULTS == 0 else affine.apply(rewriter, dim(0) % RESULTS, n) for n in sides
    ]
    if odd == [0, 0]:
        return image
    rank, pad = image.type.rank, image.defined_by(tensor.Pad)
    extra = [*[0] * (rank - 3), *odd, 0]
    if pad is None or pad.padding_value is None:
        return tensor.pad(rewriter, image, [0] * rank, extra, arith.constant(rewriter, 0, image.type.element))
    high = [affine.add(rewriter, *pair) for pair in zip(pad.mixed_high, extra)]
    static = ir.split_mixed(extra)[1]
    type = image.type.with_shape(tensor.padded_shape(image.type.shape, [0] * rank, static))
    return tensor.pad(
        rewriter, pad.source, pad.mixed_low, high, tensor.outer_padding_value(rewriter, pad), type=type
    )


def _transformed_image(rewriter: Rewriter, image: Value, tiles: Sequence[Index], lanes: int) -> Value:
    """(point, point, *batch, tile, tile, channel)."""
    *batch, down, across, a, b, channel = dims(len(tiles) + 3)
    sizes = [POINTS, POINTS, *tiles, tensor.dim(rewriter, image, image.type.rank - 1)]
    return _transformed(
        rewriter,
        matrices(RESULTS, TAPS).input,
        (image, lambda i, j: [*batch, down * RESULTS + i, across * RESULTS + j, channel]),
        (sizes, [a, b, *batch, down, across, channel]),
        lanes,
    ).result


def _transformed_back(rewriter: Rewriter, products: Value, lanes: int) -> Value:
    """(*batch, row, column, channel), with an even number of rows and of columns."""
    *batch, down, across, i, j, channel = dims(products.type.rank)
    _, _, *batch_sizes, rows, columns, channels = tensor.sizes(rewriter, products)
    tiles = _transformed(
        rewriter,
        matrices(RESULTS, TAPS).output,
        (products, lambda a, b: [const(a), const(b), *batch, down, across, channel]),
        ([*batch_sizes, rows, RESULTS, columns, RESULTS, channels], [*batch, down, i, across, j, channel]),
        lanes,
    ).result
    first = len(batch)
    groups = [*([d] for d in range(first)), [first, first + 1], [first + 2, first + 3], [first + 4]]
    return tensor.collapse_shape(rewriter, tiles, groups)


def _transformed_weights(rewriter: Rewriter, weights: Value, order: Sequence[int], lanes: int) -> Value:
    """(point, input channel, output channel). `order` has the dimensions of the taps and the channels."""
    part = weights.defined_by(tensor.ExtractSlice)
    if (
        part
        and part.has_unit_strides
        and not part.dropped_dims
        and all(part.source.type.shape[d] == TAPS for d in order[:2])
    ):
        whole = _transformed_weights(rewriter, part.source, order, lanes)
        offsets, sizes = ([indices[d] for d in order[2:]] for indices in part.mixed_lists[:2])
        return tensor.extract_slice(rewriter, whole, [0, *offsets], [POINTS**2, *sizes])
    here, matrix = _before_loops(rewriter, weights), matrices(RESULTS, TAPS).filter
    if (array := constant_array(weights)) is not None:
        import numpy as np

        both_ways = np.kron(*[np.array(matrix, np.float64)] * 2)
        taps = array.transpose(order).astype(np.float64, order="C")
        with np.errstate(all="ignore"):
            points = (both_ways @ taps.reshape(TAPS**2, -1)).astype(array.dtype)
        return array_constant(here, points.reshape(POINTS**2, *taps.shape[2:]), weights, "winograd")
    channel, a, b, result = dims(4)
    sizes = [tensor.dim(here, weights, d) for d in order[2:]]

    def tap(i: int, j: int) -> list[Expr]:
        return [(const(i), const(j), channel, result)[order.index(d)] for d in range(4)]

    rows = max(_WEIGHTS_PER_TASK // sizes[1], 1) if isinstance(sizes[1], int) else 1
    written = ([POINTS, POINTS, *sizes], [a, b, channel, result])
    op = _transformed(here, matrix, (weights, tap), written, lanes, threads=(rows, 0, 0, 0))
    return tensor.collapse_shape(here, op.result, [[0, 1], [2], [3]])


def _before_loops(rewriter: Rewriter, value: Value) -> Rewriter:
    """Before the loops around the insertion point in which the value is the same throughout."""
    assert rewriter.block is not None
    loop = rewriter.block.parent_op
    while isinstance(loop, scf.For | scf.Forall) and not value.is_defined_inside(loop):
        rewriter, loop = rewriter.before(loop), loop.parent_op
    return rewriter


def _transformed(
    rewriter: Rewriter,
    matrix: Matrix,
    read: tuple[Value, Callable[[int, int], Sequence[Expr]]],
    written: tuple[Sequence[Index], Sequence[Expr]],
    lanes: int,
    threads: tuple[int, ...] = (),
) -> linalg.Generic:
    """`matrix @ tile @ matrix.T` for each tile. The last three loops are its rows, its columns and the lanes.

    The body computes every row and column, and selects one. Its plan unrolls those two loops, so that the
    selections fold and the results share their work.
    """
    (source, subscripts), (sizes, place) = read, written
    count, side = len(place), len(matrix[0])

    def body(inside: Rewriter, arguments: list[Value]) -> list[Value]:
        row, column = (loop_index(inside, loop) for loop in (count - 3, count - 2))
        partial_sums = [_selected(inside, matrix, row, arguments[j : side**2 : side]) for j in range(side)]
        return [_selected(inside, matrix, column, partial_sums)]

    maps = [
        AffineMap(count, 0, exprs)
        for exprs in (*(subscripts(*at) for at in product(range(side), repeat=2)), place)
    ]
    init = tensor.empty(rewriter, sizes, source.type.element)
    op = linalg.generic(rewriter, [source] * side**2, [init], maps, [linalg.PARALLEL] * count, body)
    registers = (*[1] * (count - 3), len(matrix), len(matrix), lanes)
    op.attrs[PLAN] = Plan(tuple(range(count)), registers, count - 1, threads).attribute()
    return op


def _selected(rewriter: Rewriter, matrix: Matrix, row: Value, terms: Sequence[Value]) -> Value:
    """One element of `matrix @ terms`."""
    chosen, *others = (_combination(rewriter, weights, terms) for weights in matrix)
    for number, other in enumerate(others, 1):
        chosen = rewriter.value(arith.Select(arith.compare(rewriter, "eq", row, number), other, chosen))
    return chosen


def _combination(rewriter: Rewriter, weights: Sequence[Fraction], terms: Sequence[Value]) -> Value:
    """For weights that are 0, or equal but for their signs."""
    (scale, first), *others = sorted(((w, t) for w, t in zip(weights, terms) if w), key=lambda pair: -pair[0])

    def joined(scale: Fraction, total: Value, pair: tuple[Fraction, Value]) -> Value:
        return rewriter.value((arith.AddF if pair[0] == scale else arith.SubF)(total, pair[1]))

    total = reduce(partial(joined, scale), others, first)
    if scale == 1:
        return total
    return rewriter.value(arith.MulF(total, arith.constant(rewriter, float(scale), total.type)))


def _multiplied(rewriter: Rewriter, left: Value, right: Value) -> Value:
    element = left.type.element
    sizes = [*tensor.sizes(rewriter, left)[:2], tensor.dim(rewriter, right, 2)]
    zeros = linalg.fill(
        rewriter, arith.constant(rewriter, 0, element), tensor.empty(rewriter, sizes, element)
    )
    maps = [AffineMap.projection(4, loops) for loops in ((0, 1, 3), (0, 3, 2), (0, 1, 2))]

    def body(inside: Rewriter, arguments: list[Value]) -> list[Value]:
        a, b, total = arguments
        return [inside.value(arith.AddF(total, inside.value(arith.MulF(a, b))))]

    kinds = [linalg.PARALLEL] * 3 + [linalg.REDUCTION]
    return linalg.generic(rewriter, [left, right], zeros.results, maps, kinds, body).result


def _is_finite(rewriter: Rewriter, values: Value) -> Value:
    """Whether all are: without their signs, the bits of the others are the largest integers."""
    rank, element = values.type.rank, values.type.element
    bits = ir.IntegerType(element.bits)

    def body(inside: Rewriter, arguments: list[Value]) -> list[Value]:
        signed = inside.value(arith.Bitcast(arguments[0], result=bits))
        size = inside.value(arith.AndI(signed, arith.constant(inside, 2 ** (element.bits - 1) - 1, bits)))
        return [inside.value(arith.MaxSI(arguments[1], size))]

    zero = linalg.fill(rewriter, arith.constant(rewriter, 0, bits), tensor.empty(rewriter, [], bits))
    maps = [AffineMap.identity(rank), AffineMap(rank, 0, [])]
    largest = linalg.generic(rewriter, [values], zero.results, maps, [linalg.REDUCTION] * rank, body).result
    infinity = rewriter.folded(arith.Bitcast(arith.constant(rewriter, float("inf"), element), result=bits))
    return arith.compare(rewriter, "slt", rewriter.value(tensor.Extract(largest, [])), infinity)
