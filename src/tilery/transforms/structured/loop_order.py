"""Gives a structured op other loops: spelled out, reordered or merged."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from tilery.affine import AffineMap, Expr, dim, invert_permutation, is_permutation
from tilery.analysis.aliasing.overlaps import check_no_overlap
from tilery.dialects import affine, linalg
from tilery.ir import Index, Operation, Value, plural
from tilery.rewrite import Rewriter
from tilery.transforms.builders.loop_indices import loop_index, reindex
from tilery.transforms.builders.reordering import allow_reordered_accumulation
from tilery.transforms.builders.views import can_collapse, collapsed, expanded_like, trimmed
from tilery.transforms.tiling.structured import StructuredTiling


def generic_like(
    rewriter: Rewriter,
    op: linalg.StructuredOp,
    operands: Sequence[Value],
    maps: Sequence[AffineMap],
    iterators: Sequence[str] | None = None,
) -> linalg.Generic:
    """Inserts a linalg.generic that has a copy of the body of `op`."""
    split = len(op.inputs)
    if iterators is None:
        iterators = op.iterator_types
    new = linalg.Generic(operands[:split], operands[split:], op.body.clone(), tuple(maps), tuple(iterators))
    return rewriter.insert(new)


def index_at(former_loops: Sequence[Expr]) -> Callable[[Rewriter, int], Index]:
    """For `reindex`, where each former loop is an expression of the present ones."""

    def position(rewriter: Rewriter, loop: int) -> Index:
        used = former_loops[loop].used_dims()
        indices = [loop_index(rewriter, d) if d in used else 0 for d in range(max(used, default=-1) + 1)]
        return affine.apply(rewriter, former_loops[loop], *indices)

    return position


def newly_plain(before: AffineMap, after: AffineMap) -> dict[int, int]:
    """The dimensions that a single loop indexes in `after` but not in `before`, each with that loop."""
    pairs = enumerate(zip(before.results, after.results))
    return {d: new.value for d, (old, new) in pairs if new.is_dim and not old.is_dim}


def fitted_to_loops(
    rewriter: Rewriter, op: linalg.StructuredOp, operand: Value, loop_of_dim: Mapping[int, int]
) -> Value:
    """Cuts dimensions down to the sizes of loops of `op`.

    A dimension that is indexed by a sum may be longer than the part that is read; once a single loop indexes
    it, it may not.
    """
    sizes = op.loop_sizes(rewriter) if loop_of_dim else []
    return trimmed(rewriter, operand, {d: sizes[loop] for d, loop in loop_of_dim.items()})


def generalize(rewriter: Rewriter, op: linalg.StructuredOp) -> linalg.Generic:
    """The op as a linalg.generic, which it may be already."""
    if isinstance(op, linalg.Generic):
        return op
    new = generic_like(rewriter.before(op), op, op.operands, op.indexing_maps)
    rewriter.replace(op, new)
    return new


def generalize_named_ops(root: Operation) -> None:
    for op in root.walk(linalg.StructuredOp, post_order=True):
        if op is not root:
            generalize(Rewriter(), op)


def interchange(rewriter: Rewriter, op: linalg.StructuredOp, order: Sequence[int]) -> linalg.Generic:
    """Loop i of the new op is loop `order[i]` of this one."""
    if not is_permutation(order, op.num_loops):
        raise op.refusal(f"the op has {plural(op.num_loops, 'loop')}, which {list(order)} doesn't permute")
    reorders = StructuredTiling(op).check_sequence(dict.fromkeys(order, 1))
    new = permute_loops(rewriter, op, order)
    if reorders:
        allow_reordered_accumulation(new)
    return new


def permute_loops(rewriter: Rewriter, op: linalg.StructuredOp, order: Sequence[int]) -> linalg.Generic:
    """`interchange`, for a caller that knows the new order to be right."""
    former = AffineMap.projection(op.num_loops, invert_permutation(order))
    maps = [indexing.compose(former) for indexing in op.indexing_maps]
    new = generic_like(
        rewriter.before(op), op, op.operands, maps, [op.iterator_types[loop] for loop in order]
    )
    new.attrs |= op.extra_attrs
    reindex(rewriter, new, index_at(former.results))
    rewriter.replace(op, new)
    return new


def flatten_elementwise(rewriter: Rewriter, op: linalg.StructuredOp) -> linalg.StructuredOp:
    """Merges the loops of an op whose operands are all indexed alike, or are single values."""
    if op.reduction_dims or not op.init_maps or not op.init_maps[0].is_permutation:
        raise op.refusal("only an elementwise op can be flattened")
    if op.num_loops <= 1:
        return op
    common, groups = op.init_maps[0], [list(range(op.num_loops))]
    for i, (value, indexing) in enumerate(zip(op.operands, op.indexing_maps)):
        if indexing is not common and (indexing.results or i >= len(op.inputs)):
            raise op.refusal(f"operand #{i} is broadcast or transposed, so one loop can't index it")
        if indexing.results and not can_collapse(value, groups):
            raise op.refusal(f"operand #{i} is not known to be contiguous")
    if not common.is_identity:
        check_no_overlap(op)
    here = rewriter.before(op)
    operands = [collapsed(here, value, groups) if linalg.shape_of(value) else value for value in op.operands]
    sizes = op.loop_sizes(here) if op.uses_index else []
    layout = common.positions
    new: linalg.StructuredOp
    if isinstance(op, linalg.Pointwise | linalg.Map):
        new = here.insert(op.with_operands(operands))
    else:
        maps = [AffineMap(1, 0, [dim(0)] if indexing.results else []) for indexing in op.indexing_maps]
        new = generic_like(here, op, operands, maps, [linalg.PARALLEL])
    if new.uses_index:
        inner = [sizes[loop] or 1 for loop in layout[1:]]
        reindex(
            rewriter, new, lambda rw, loop: affine.digits(rw, loop_index(rw, 0), inner)[layout.index(loop)]
        )
    rewriter.replace(
        op, [expanded_like(here, flat, groups, init) for flat, init in zip(new.results, op.inits)]
    )
    return new
