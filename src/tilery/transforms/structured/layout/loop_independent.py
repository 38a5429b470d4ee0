"""Makes the size of a tensor.pad or a tensor.empty independent of the loops around it."""

from __future__ import annotations

from tilery import ir
from tilery.dialects import affine, bounds, tensor
from tilery.ir import Index, Operation
from tilery.rewrite import Rewriter
from tilery.transforms.structured.layout import before_loops


def make_loop_independent(rewriter: Rewriter, op: tensor.Pad | tensor.Empty, count: int) -> Operation:
    """Replaces the op by a slice of a larger one, whose sizes or amounts don't depend on `count` loops."""
    nest = before_loops.enclosing_loops(op, count)
    if len(nest) < count:
        raise op.refusal(f"the op is inside only {ir.plural(len(nest), 'scf.for')}")

    def largest(index: Index) -> Index:
        bound = index if before_loops.is_invariant([index], nest) else bounds.constant_bounds(index)[1]
        if bound is None:
            raise op.refusal("a size that depends on the loops has no constant bound")
        return bound

    here = rewriter.before(op)
    if isinstance(op, tensor.Empty):
        sizes, offsets = op.mixed_sizes, list[Index]([0] * op.result.type.rank)
        larger = tensor.empty(here, [largest(size) for size in sizes], op.result.type.element)
    elif op.padding_value is None:
        raise op.refusal("the padding must be one value")
    else:
        low, high = ([largest(amount) for amount in side] for side in (op.mixed_low, op.mixed_high))
        sizes = tensor.sizes(here, op.result)
        offsets = [affine.sub(here, new, old) for new, old in zip(low, op.mixed_low)]
        larger = tensor.pad(
            here, op.source, low, high, tensor.outer_padding_value(here, op), nofold=op.nofold
        )
    result = tensor.extract_slice(here, larger, offsets, sizes, type=op.result.type)
    rewriter.replace(op, result)
    assert result.op is not None
    return result.op
