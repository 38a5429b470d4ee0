"""Vectorizes one op, whatever its kind."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects import linalg, memref, tensor
from tilery.ir import Operation, is_dead
from tilery.rewrite import Rewriter
from tilery.transforms.sums.widening import widen_accumulators
from tilery.transforms.vector.vectorize.relayout import vectorize_pack, vectorize_unpack
from tilery.transforms.vector.vectorize.slices import vectorize_copy, vectorize_insert_slice, vectorize_pad
from tilery.transforms.vector.vectorize.space import Request, check_elements
from tilery.transforms.vector.vectorize.structured import vectorize_structured


def vectorize(
    rewriter: Rewriter,
    op: Operation,
    sizes: Sequence[int] = (),
    scalable: Sequence[bool] = (),
    *,
    exact: bool = False,
    named_contraction: bool = False,
    may_loop: bool = True,
) -> None:
    """Replaces a structured op, a pack, an unpack, a pad, an insert_slice or a copy by vector ops.

    Without `sizes`, the vectors are as large as the op is known to be. With `exact`, each dynamic size must
    equal the vector's, so that it needs no mask. With `named_contraction`, a contraction becomes one op.
    Without `may_loop`, an op is refused if some of its loops would have to stay loops.
    """
    if any(size < 1 for size in sizes):
        raise op.refusal(f"vector sizes must be positive, but they are {list(sizes)}")
    request = Request(op, list(zip(sizes, scalable or [False] * len(sizes), strict=True)), exact)
    widen_accumulators(rewriter, op)
    here, previous = rewriter.before(op), op.prev
    if isinstance(op, linalg.StructuredOp):
        results = vectorize_structured(
            here, op, request, named_contraction=named_contraction, may_loop=may_loop
        )
    elif isinstance(op, linalg.Pack | linalg.UnPack | tensor.Pad | tensor.InsertSlice):
        check_elements(op, [op.result.type.element])
        if isinstance(op, linalg.Pack):
            results = [vectorize_pack(here, op, request)]
        elif isinstance(op, linalg.UnPack):
            results = [vectorize_unpack(here, op, request)]
        elif isinstance(op, tensor.Pad):
            results = [vectorize_pad(here, op, request)]
        else:
            results = [vectorize_insert_slice(here, op, request)]
    elif isinstance(op, memref.Copy):
        vectorize_copy(here, op, request)
        results = []
    else:
        raise op.refusal(
            f"'{op.name}' can't be vectorized: it is no structured op, pack, unpack, pad, insertion or copy"
        )
    created: list[Operation] = []
    current = op.prev
    while current is not None and current is not previous:
        created += reversed(current.walk())
        current = current.prev
    rewriter.replace(op, results)
    for new in created:
        if new.parent is not None and is_dead(new) and not any(result in results for result in new.results):
            rewriter.erase(new)
