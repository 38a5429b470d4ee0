"""Spells out linalg.softmax as structured ops."""

from __future__ import annotations

from collections.abc import Sequence

from tilery import ir
from tilery.affine import AffineMap
from tilery.analysis.aliasing.overlaps import find_overlap
from tilery.analysis.reductions.accumulations import neutral_element
from tilery.dialects import arith, linalg, math, memref, tensor
from tilery.dialects.slices import without
from tilery.ir import Value
from tilery.rewrite import Rewriter


def decompose_softmax(rewriter: Rewriter, op: linalg.Softmax) -> linalg.Generic:
    """A maximum, exponentials, their sum and a division, which is returned."""
    element, rank = op.input.type.element, op.input.type.rank
    on_tensors = ir.is_tensor(op.output.type)
    if not isinstance(element, ir.FloatType):
        raise op.refusal(f"softmax needs floating-point elements, but has {element}")
    if ir.is_tensor(op.input.type) != on_tensors:
        raise op.refusal("the input and the output must both be tensors or both be memrefs")
    here = rewriter.before(op)
    kept = without(range(rank), [op.dimension])
    whole, per_row = AffineMap.identity(rank), AffineMap.projection(rank, kept)
    sizes = [tensor.dim(here, op.input, d) for d in kept]
    rows = (tensor.empty if on_tensors else memref.alloc)(here, sizes, element)
    values = op.input
    buffers = [] if on_tensors else [rows]
    if find_overlap(op):  # the whole input is read before any output is written
        values = memref.alloc(here, tensor.sizes(here, op.input), element)
        buffers.append(values)
        linalg.copy(here, op.input, values)

    def written(by: linalg.StructuredOp) -> Value:
        return by.result if on_tensors else by.inits[0]

    def reduced(source: Value, kind: str, combiner: type[arith.MaxNumF | arith.AddF]) -> Value:
        start = linalg.fill(here, here.value(arith.Constant(neutral_element(kind, element))), rows)
        iterators = [linalg.PARALLEL if d in kept else linalg.REDUCTION for d in range(rank)]

        def combine(inside: Rewriter, args: list[Value]) -> Sequence[Value]:
            return [inside.value(combiner(args[0], args[1]))]

        return written(linalg.generic(here, [source], [written(start)], [whole, per_row], iterators, combine))

    def mapped(inputs: list[Value], body: linalg.BodyBuilder) -> linalg.Generic:
        maps = [whole, per_row, whole]
        return linalg.generic(here, inputs, [op.output], maps, [linalg.PARALLEL] * rank, body)

    greatest = reduced(values, "maxnumf", arith.MaxNumF)
    powers = written(
        mapped([values, greatest], lambda rw, x: [rw.value(math.Exp(rw.value(arith.SubF(x[0], x[1]))))])
    )
    total = reduced(powers, "add", arith.AddF)
    quotients = mapped([powers, total], lambda rw, x: [rw.value(arith.DivF(x[0], x[1]))])
    for buffer in buffers:
        here.insert(memref.Dealloc(buffer))
    rewriter.replace(op, quotients)
    return quotients
