"""Rewrites of convolutions, poolings and matrix products that change the layout of an operand."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from tilery import ir
from tilery.affine import AffineMap, Expr, const, dim
from tilery.analysis.aliasing.overlaps import check_no_overlap
from tilery.analysis.named_forms import named_form
from tilery.dialects import linalg, memref, tensor
from tilery.ir import Operation, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders import views
from tilery.transforms.structured.loop_order import generic_like


def _short_name(kind: type[Operation]) -> str:
    return kind.name.removeprefix("linalg.")


def decompose_convolution(rewriter: Rewriter, op: linalg.StructuredOp) -> linalg.StructuredOp:
    """A 2-D convolution or pooling whose window and result have size 1 along an axis becomes a 1-D one."""
    form = named_form(op)
    name = _short_name(form.kind) if form else ""
    flat_name = re.sub(r"hw(?!ise)", "w", name.replace("2d", "1d"))
    if form is None or flat_name == name or flat_name not in linalg.NAMED_OPS:
        raise op.refusal("the op is not a 2-D convolution or pooling that has a 1-D counterpart")
    form.check_order(op)
    kind, operands = linalg.NAMED_OPS[name], [*form.inputs, *op.inits]
    subscripts = kind.signature.partition(":")[2].replace("->", ",").replace(" ", "").split(",")
    for kept_axis, letters in ((1, "Hyh"), (0, "Wxw")):
        dropped = [indices.index(letter) for indices, letter in zip(subscripts, letters)]
        if all(value.type.shape[d] == 1 for value, d in zip(operands[1:], dropped[1:])):
            here = rewriter.before(op)
            parts = [views.sliced_without(here, value, [d]) for value, d in zip(operands, dropped)]
            fields = {key: (steps[kept_axis],) for key, steps in form.fields.items()}
            new = here.insert(linalg.NAMED_OPS[flat_name](parts[:2], parts[2:], **fields))
            rewriter.replace(
                op, [views.put_back(here, part, operands[2], dropped[2:]) for part in new.results]
            )
            return new
    raise op.refusal("along neither axis do both the window and the result have size 1")


class Img2Col(NamedTuple):
    columns: linalg.Generic  # copies each window into a row or a column of a matrix
    result: Operation  # gives the product the shape of the convolution's result


# By op: the loops of its signature that merge into each loop of the product, and the matrix's dimensions.
_IMG2COL = {
    "conv_2d_nhwc_hwcf": (("n", "hw", "f", "yxc"), (0, 1, 3)),
    "conv_2d_nhwc_fhwc": (("n", "hw", "f", "yxc"), (0, 1, 3)),
    "conv_2d_nchw_fchw": (("n", "f", "hw", "cyx"), (0, 3, 2)),
    "depthwise_conv_2d_nhwc_hwc": (("n", "hw", "c", "yx"), (0, 1, 3, 2)),
    "depthwise_conv_2d_nchw_chw": (("n", "c", "hw", "yx"), (0, 1, 3, 2)),
}


def convert_to_img2col(rewriter: Rewriter, op: Operation) -> Img2Col:
    """Turns a 2-D convolution into a copy of its windows and a matrix product."""
    if not isinstance(op, linalg.Windowed) or _short_name(type(op)) not in _IMG2COL:
        raise op.refusal(f"it applies to {', '.join(_IMG2COL)}, not to '{op.name}'")
    if not op.on_tensors:
        raise op.refusal("the convolution must work on tensors")
    letters, layout = _IMG2COL[_short_name(type(op))]
    groups = [[op.signature.index(letter) for letter in group] for group in letters]
    here, merged_into = rewriter.before(op), {loop: i for i, group in enumerate(groups) for loop in group}
    operands, regroupings = [], []
    maps = [AffineMap.projection(len(groups), layout)]
    for value, indexing in zip(op.operands[1:], op.indexing_maps[1:]):
        order = list(dict.fromkeys(merged_into[loop] for loop in indexing.positions))
        regroupings.append(views.consecutive([groups[i] for i in order]))
        operands.append(views.collapsed(here, value, regroupings[-1]))
        maps.append(AffineMap.projection(len(groups), order))
    columns, matrix = _copy_windows(here, op, [groups[i] for i in layout])
    iterators = [op.iterator_types[group[0]] for group in groups]
    product = generic_like(here, op, [matrix, *operands], maps, iterators)
    result = views.expanded_like(here, product.result, regroupings[-1], op.inits[0])
    rewriter.replace(op, result)
    assert result.op is not None
    return Img2Col(columns, result.op)


def _copy_windows(
    rewriter: Rewriter, op: linalg.Windowed, groups: Sequence[Sequence[int]]
) -> tuple[linalg.Generic, Value]:
    """The copy, and the matrix. Only static sizes can go into a map, so dynamic ones merge after the copy."""
    static, sizes = op.static_loop_sizes, op.loop_sizes(rewriter)
    is_static = all(static[loop] > 0 for group in groups if len(group) > 1 for loop in group)
    copied = groups if is_static else [[loop] for group in groups for loop in group]
    former: list[Expr] = [const(0)] * op.num_loops
    for i, group in enumerate(copied):
        rest = dim(i)
        for j, loop in enumerate(group):
            stride = math.prod(static[inner] for inner in group[j + 1 :])
            former[loop], rest = rest // stride, dim(i) % stride
    shape = [
        sizes[group[0]] if len(group) == 1 else math.prod(static[loop] for loop in group) for group in copied
    ]
    image, rank = op.inputs[0], len(copied)
    maps = [op.indexing_maps[0].replace(former, (), rank, 0), AffineMap.identity(rank)]
    dest = tensor.empty(rewriter, shape, image.type.element)
    copy = linalg.generic(rewriter, [image], [dest], maps, [linalg.PARALLEL] * rank, lambda _, args: args[:1])
    if is_static:
        return copy, copy.result
    return copy, views.collapsed(rewriter, copy.result, views.consecutive(groups))


def transpose_conv2d(rewriter: Rewriter, op: Operation) -> linalg.StructuredOp:
    """Moves the output channels of an FHWC filter last."""
    if not isinstance(op, linalg.Windowed) or "conv_2d_nhwc_fhwc" not in op.name:
        raise op.refusal(f"it applies to conv_2d_nhwc_fhwc and its quantized form, not to '{op.name}'")
    check_no_overlap(op)
    image, weights, *zero_points = op.inputs
    here, order = rewriter.before(op), (1, 2, 3, 0)
    if op.on_tensors:
        moved = views.transposed(here, weights, order).result
    else:
        moved = memref.alloc(here, [tensor.dim(here, weights, d) for d in order], weights.type.element)
        shape = [weights.type.shape[d] for d in order]
        linalg.transpose(here, weights, memref.cast(here, moved, moved.type.with_shape(shape)), order)
    kind = linalg.NAMED_OPS[_short_name(type(op)).replace("fhwc", "hwcf")]
    steps = {"given_strides": op.strides, "given_dilations": op.dilations}
    new = here.insert(kind([image, moved, *zero_points], op.inits, **steps))
    if ir.is_memref(moved.type):
        here.insert(memref.Dealloc(moved))
    rewriter.replace(op, new)
    return new


def transpose_matmul(rewriter: Rewriter, op: Operation, *, lhs: bool = True) -> linalg.StructuredOp:
    """Transposes one input beforehand, and makes the product read it that way."""
    if not isinstance(op, linalg.Matmul | linalg.BatchMatmul) or not op.on_tensors:
        raise op.refusal("it applies to linalg.matmul and linalg.batch_matmul on tensors")
    position = 0 if lhs else 1
    inputs, maps = list(op.inputs), list(op.indexing_maps)
    rank = len(maps[position].results)
    if rank != op.num_loops - 1:
        raise op.refusal(f"operand #{position} is broadcast, so it has no transpose")
    order = [*range(rank - 2), rank - 1, rank - 2]
    inputs[position] = views.transposed(rewriter.before(op), inputs[position], order).result
    maps[position] = maps[position].with_results(maps[position].results[d] for d in order)
    new = op.with_operands([*inputs, *op.inits])
    new.given_maps = tuple(maps)
    new.attrs.pop(linalg.MEMOIZED_MAPS, None)
    rewriter.replace(op, new)
    return new
