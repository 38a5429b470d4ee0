"""Attention as two contractions with a softmax between them, for the scheduler to tile and fuse."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import inf

from tilery.affine import AffineMap
from tilery.dialects import arith, linalg, math, tensor, tm_tensor
from tilery.ir import F32, I1, I64, Type, Value
from tilery.lowering.tm_tensor.builder import Builder

_Operand = tuple[Value, str]
"""A tensor, and letters for its dimensions after the batch: queries, keys, depth, and values' depth."""


def attention(b: Builder, op: tm_tensor.Attention) -> list[Value]:
    query, key, value = op.inputs[:3]
    *batch, queries, depth = b.sizes(query)
    size_of = {"q": queries, "k": b.sizes(key)[-2], "d": depth, "v": b.sizes(value)[-1]}
    element = query.type.element
    wide = F32 if element.bits < 32 else element

    def compute(
        letters: str,
        formula: Callable[..., Value],
        *operands: _Operand,
        start: float | None = None,
        type: Type = wide,
    ) -> _Operand:
        """With a `start`, it reduces the letters that the result lacks; `formula` takes the total last."""
        loops = list(dict.fromkeys(letters + "".join(own for _, own in operands)))
        init = tensor.empty(b.rewriter, [*batch, *(size_of[letter] for letter in letters)], type)
        if start is not None:
            init = linalg.fill(b.rewriter, constant(start), init).result
        count = len(batch) + len(loops)
        maps = [
            AffineMap.projection(count, [*range(len(batch)), *(len(batch) + loops.index(x) for x in own)])
            for _, own in (*operands, (init, letters))
        ]
        iterators = ["parallel" if i < init.type.rank else "reduction" for i in range(count)]
        used = len(operands) if start is None else len(operands) + 1
        generic = linalg.generic(
            b.rewriter,
            [operand for operand, _ in operands],
            [init],
            maps,
            iterators,
            lambda inside, args: [formula(b.at(inside), *args[:used])],
        )
        return generic.result, letters

    def constant(number: float) -> Value:
        return arith.constant(b.rewriter, number, wide)

    def widened(b: Builder, x: Value) -> Value:
        return x if x.type is wide else b(partial(arith.ExtF, result=wide), x)

    def multiply_add(b: Builder, x: Value, y: Value, total: Value) -> Value:
        return b(arith.AddF, total, b(arith.MulF, widened(b, x), widened(b, y)))

    def replacing(b: Builder, x: Value, old: Value, new: Value) -> Value:
        return b(arith.Select, b(partial(arith.CmpF, "oeq"), x, old), new, x)

    def score(b: Builder, product: Value, mask: Value | None = None) -> Value:
        scaled = b(arith.MulF, product, scale)
        if mask is None:
            return scaled
        return b(
            arith.AddF, scaled, b(arith.Select, mask, zero, least) if mask.type is I1 else widened(b, mask)
        )

    def weight(b: Builder, x: Value, top: Value) -> Value:
        return b(math.Exp, b(arith.SubF, x, replacing(b, top, least, zero)))

    def average(b: Builder, x: Value, total: Value) -> Value:
        mean = b(arith.DivF, x, replacing(b, total, zero, one))
        return mean if element is wide else b(partial(arith.TruncF, result=element), mean)

    zero, one, least = constant(0.0), constant(1.0), constant(-inf)
    scale = b(
        math.Rsqrt, b(partial(arith.SIToFP, result=wide), b(partial(arith.IndexCast, result=I64), depth))
    )
    products = compute("qk", multiply_add, (query, "qd"), (key, "kd"), start=0.0)
    scores = compute("qk", score, products, *((mask, "qk") for mask in op.inputs[3:]))
    tops = compute("q", lambda b, x, top: b(arith.MaximumF, x, top), scores, start=-inf)
    weights = compute("qk", weight, scores, tops)
    totals = compute("q", lambda b, x, total: b(arith.AddF, x, total), weights, start=0.0)
    sums = compute("qv", multiply_add, weights, (value, "kv"), start=0.0)
    result, _ = compute("qv", average, sums, totals, type=element)
    return [tensor.cast(b.rewriter, result, op.result.type)]
