"""A step of a sum of narrow products that adds several terms into each lane, as a `vector.contract`."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.affine import AffineMap
from tilery.dialects import arith, linalg, vector
from tilery.ir import F32, I32, UNIT, Value, VectorType
from tilery.rewrite import Rewriter

# On a contraction of bf16: it may use the instructions that take denormal numbers for zero.
FLUSHES_DENORMALS = "tilery.flushes_denormals"

_WIDENINGS = (arith.ExtSI, arith.ExtUI, arith.ExtF)


def widenings_of(op: linalg.StructuredOp) -> list[arith.Cast] | None:
    """For a body that adds the product of two widened values to an i32 or an f32, the ops that widen them."""
    if len(op.inits) != 1 or op.init_args[0].type not in (I32, F32) or not op.init_args[0].has_one_use:
        return None
    total, block = op.yielded[0].op, op.body.block
    if not isinstance(total, arith.AddI | arith.AddF) or op.init_args[0] not in total.operands:
        return None
    (term,) = (value for value in total.operands if value is not op.init_args[0])
    if not isinstance(term.op, arith.MulI | arith.MulF) or not total.result.has_one_use:
        return None
    casts = [value.op for value in term.op.operands if isinstance(value.op, _WIDENINGS)]
    return [*casts] if len(casts) == 2 and all(cast.parent is block for cast in casts) else None


def add_dot_products(
    rewriter: Rewriter, widenings: Sequence[arith.Cast], factors: Sequence[Value], total: Value, axis: int
) -> Value:
    """The narrow `factors` have the shape of `total`, but for `axis`, along which they are longer."""
    shape, element = total.type.shape, total.type.element
    terms = factors[0].type.shape[axis] // shape[axis]
    grouped = (*shape[: axis + 1], terms, *shape[axis + 1 :])
    operands = []
    for cast, factor in zip(widenings, factors):
        narrow = vector.shape_cast(rewriter, factor, VectorType(grouped, factor.type.element))
        operands.append(rewriter.value(cast.copy_with(source=narrow, result=VectorType(grouped, element))))
    kept = [loop for loop in range(len(grouped)) if loop != axis + 1]
    maps = [*[AffineMap.identity(len(grouped))] * 2, AffineMap.projection(len(grouped), kept)]
    iterators = ["parallel" if loop in kept else "reduction" for loop in range(len(grouped))]
    contraction = rewriter.insert(vector.Contraction(*operands, total, maps, iterators))
    if element is F32:
        contraction.attrs[FLUSHES_DENORMALS] = UNIT
    return contraction.result
