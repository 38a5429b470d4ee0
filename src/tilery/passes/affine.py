"""The passes over affine loops and maps."""

from __future__ import annotations

from typing import Literal

from tilery.ir import Error, Operation
from tilery.passes import Count, Size, register_pass
from tilery.passes.attempts import once, report_refusal, try_each


@register_pass("affine-loop-normalize")
def normalize_loops(root: Operation, *, promote_single_iter: bool = False) -> None:
    """Makes affine loops count from 0 in steps of 1."""
    from tilery.dialects import affine
    from tilery.transforms.loops.affine import normalize

    if promote_single_iter:
        try_each(root.walk(affine.For, post_order=True), normalize.promote_if_one_iteration)
    try_each(root.walk(affine.For, post_order=True), normalize.normalize_for)
    try_each(root.walk(affine.Parallel, post_order=True), normalize.normalize_parallel)


@register_pass("affine-loop-coalescing")
def coalesce_loops(root: Operation) -> None:
    """Turns each perfect nest of affine.for or scf.for with independent bounds into one loop."""
    from tilery.dialects import affine, scf
    from tilery.transforms.loops import coalesce
    from tilery.transforms.loops.affine import normalize

    try_each(root.walk(affine.For), normalize.coalesce)
    try_each(root.walk(scf.For), coalesce.coalesce)


@register_pass("affine-loop-tile")
def tile_loops(
    root: Operation,
    *,
    tile_size: Size | None = None,
    tile_sizes: tuple[Size, ...] = (),
    cache_size: Count = 512,
    separate: bool = False,
) -> None:
    """Tiles each outermost perfect nest of affine.for whose dependences allow it."""
    from tilery.dialects import affine
    from tilery.rewrite import Rewriter
    from tilery.transforms.loops.affine import nests, tile

    def tile_nest(rewriter: Rewriter, loop: affine.For) -> None:
        nest = nests.perfect_nest(loop)
        if tile_size is not None:
            sizes = [tile_size] * len(nest)
        elif tile_sizes:
            sizes = [*tile_sizes, *[tile.DEFAULT_SIZE] * len(nest)]
        else:
            sizes = tile.sizes_for_cache(nest, cache_size * 1024)
        tile.tile(rewriter, nest, sizes, separate=separate)

    try_each(nests.outermost_loops(root), tile_nest)


@register_pass("affine-loop-unroll")
def unroll_loops(
    root: Operation,
    *,
    unroll_factor: int = 4,
    unroll_up_to_factor: bool = False,
    unroll_full_threshold: Count | None = None,
    unroll_num_reps: Count = 1,
    cleanup_unroll: bool = False,
) -> None:
    """Unrolls the innermost affine.for loops; fully, if the factor is -1."""
    from tilery.dialects import affine
    from tilery.rewrite import Rewriter
    from tilery.transforms.loops.affine import nests, unroll

    if unroll_factor < 1 and unroll_factor != -1:
        raise Error(f"--affine-loop-unroll needs unroll-factor to be positive or -1, not {unroll_factor}")
    if unroll_full_threshold is not None and unroll_factor != -1:
        raise Error("--affine-loop-unroll takes unroll-full-threshold only with unroll-factor=-1")

    def unroll_one(rewriter: Rewriter, loop: affine.For) -> None:
        count = nests.trip_count(loop)
        if unroll_factor == -1 or (unroll_up_to_factor and count is not None and count <= unroll_factor):
            unroll.unroll_fully(rewriter, loop)
        else:
            unroll.unroll(rewriter, loop, unroll_factor, unroll_the_rest=cleanup_unroll)

    if unroll_full_threshold is not None:
        loops = root.walk(affine.For, post_order=True)
        try_each([op for op in loops if (nests.trip_count(op) or 0) <= unroll_full_threshold], unroll_one)
        return
    for _ in range(unroll_num_reps):
        before = root.walk()
        try_each([loop for loop in root.walk(affine.For) if len(loop.walk(affine.For)) == 1], unroll_one)
        if root.walk() == before:
            break


@register_pass("affine-loop-unroll-jam")
def unroll_and_jam_loops(root: Operation, *, unroll_jam_factor: Size = 4) -> None:
    """Unrolls the outermost affine.for loops, and runs the copies of each inner loop as one."""
    from tilery.transforms.loops.affine import nests, unroll

    try_each(nests.outermost_loops(root), lambda rw, loop: unroll.unroll_and_jam(rw, loop, unroll_jam_factor))


@register_pass("affine-loop-fusion")
def fuse_loops(
    root: Operation,
    *,
    mode: Literal["greedy", "producer", "sibling"] = "greedy",
    maximal: bool = False,
    compute_tolerance: float = 0.3,
) -> None:
    """Fuses affine.for loops that have the same range and share a memref, as deeply as is right.

    No iteration is ever repeated, so every `compute-tolerance` is met, and `maximal` is always so.
    """
    from tilery.dialects import affine
    from tilery.transforms.loops.fuse_neighbours import Loop, fuse_neighbours, shares_memory

    def is_wanted(first: Loop, second: Loop) -> bool:
        is_produced = mode != "sibling" and shares_memory(first, second, written=True)
        return is_produced or (mode != "producer" and shares_memory(first, second, written=False))

    fuse_neighbours(root, affine.For, is_wanted, report_refusal)


@register_pass("affine-parallelize")
def parallelize_loops(
    root: Operation, *, max_nested: Count | None = None, parallel_reductions: bool = False
) -> None:
    """Turns each affine.for whose iterations are independent into an affine.parallel."""
    from tilery.dialects import affine
    from tilery.rewrite import Rewriter
    from tilery.transforms.loops.affine.parallelize import parallelize

    def convert(rewriter: Rewriter, loop: affine.For) -> None:
        depth = sum(isinstance(outer, affine.Parallel) for outer in loop.ancestors())
        if max_nested is None or depth < max_nested:
            parallelize(rewriter, loop, reductions=parallel_reductions)

    try_each(root.walk(affine.For), convert)


@register_pass("affine-super-vectorize")
def vectorize_loops(
    root: Operation,
    *,
    virtual_vector_size: tuple[Size, ...] = (),
    test_fastest_varying: tuple[Count, ...] = (),
) -> None:
    """Turns independent iterations of an affine.for into the lanes of vectors of one dimension."""
    from tilery.dialects import affine
    from tilery.transforms.loops.affine.vectorize import vectorize

    if len(virtual_vector_size) != 1 or len(test_fastest_varying) > 1 or virtual_vector_size[0] > 2**16:
        raise Error("--affine-super-vectorize needs one virtual-vector-size, of up to 65536 lanes")
    arguments = (*virtual_vector_size, *test_fastest_varying)
    try_each(root.walk(affine.For, post_order=True), lambda rw, loop: vectorize(rw, loop, *arguments))


@register_pass("affine-data-copy-generate")
def generate_copies(
    root: Operation,
    *,
    fast_mem_space: Count = 1,
    slow_mem_space: Count = 0,
    fast_mem_capacity: Count | None = None,
    skip_non_unit_stride_loops: bool = False,
    generate_dma: bool = False,
) -> None:
    """Copies the boxes that an affine.for touches into buffers, at the outermost loop where they fit."""
    from tilery.dialects import affine
    from tilery.ir import IntegerAttr
    from tilery.rewrite import Rewriter
    from tilery.transforms.loops.affine import copies, nests

    if generate_dma:
        raise Error("--affine-data-copy-generate can't take generate-dma: it copies with loops")
    fast, slow = (IntegerAttr(space) if space else None for space in (fast_mem_space, slow_mem_space))
    pending = nests.outermost_loops(root)
    while pending:
        loop = pending.pop()
        is_skipped = skip_non_unit_stride_loops and loop.step != 1
        boxes = [] if is_skipped else copies.boxes_of(loop, slow, report_refusal)
        fits = fast_mem_capacity is None or sum(box.bytes for box in boxes) <= fast_mem_capacity * 1024
        if boxes and fits:
            for box in boxes:
                copies.work_on_a_copy(Rewriter(), loop, box, fast)
        else:
            pending += (inner for inner in loop.walk(affine.For) if inner.enclosing(affine.For) is loop)


@register_pass("affine-loop-invariant-code-motion")
def hoist_invariants(root: Operation) -> None:
    """Moves out of affine.for loops the ops that don't depend on them, loads among them."""
    from tilery.dialects import affine
    from tilery.transforms.loops.affine import scalars

    try_each(root.walk(affine.For, post_order=True), scalars.hoist_invariants)


@register_pass("affine-scalrep")
def replace_by_scalars(root: Operation) -> None:
    """Forwards affine stores to loads, and erases repeated loads, overwritten stores and unread buffers."""
    from tilery.dialects import affine, memref
    from tilery.transforms.loops.affine import scalars

    try_each(root.walk(affine.Load), scalars.forward_to_load)
    try_each(root.walk(affine.Store), scalars.erase_overwritten_store)
    try_each(root.walk(memref.Allocation), scalars.erase_unread_buffer)


@register_pass("affine-simplify-structures")
def simplify_structures(root: Operation) -> None:
    """Simplifies the maps and sets of affine ops, and composes them with the ops that feed them."""
    from tilery.dialects import affine
    from tilery.rewrite import CANONICAL, Patterns, apply_patterns

    patterns = Patterns()
    kinds = (affine.Access, affine.MapOp, affine.For, affine.If)
    patterns.on(*kinds)(lambda op, rewriter: once(CANONICAL)(rewriter, op))
    apply_patterns(root, [patterns])


@register_pass("affine-simplify-min-max")
def simplify_min_max(root: Operation) -> None:
    """Drops from affine.min and affine.max the results that the bounds of their operands rule out."""
    from tilery.dialects import affine
    from tilery.rewrite import Rewriter, apply_patterns
    from tilery.transforms.loops.extremes import simplify_extremes

    simplify_extremes(Rewriter(), root.walk(affine.MinMax))
    apply_patterns(root, [])


@register_pass("affine-expand-index-ops-as-affine")
def expand_index_ops_as_affine(root: Operation) -> None:
    """Turns affine.linearize_index and affine.delinearize_index into affine.apply."""
    from tilery.dialects import affine
    from tilery.transforms.loops.from_affine import expand_digits

    try_each(root.walk(affine.MixedRadix), expand_digits)


@register_pass("affine-expand-index-ops")
def expand_index_ops(root: Operation) -> None:
    """Turns affine.linearize_index and affine.delinearize_index into arith ops."""
    from tilery.dialects import affine
    from tilery.transforms.loops.from_affine import expand_digits_in_arith

    try_each(root.walk(affine.MixedRadix), expand_digits_in_arith)


@register_pass("affine-fold-memref-alias-ops")
def fold_views_into_affine_accesses(root: Operation) -> None:
    """Folds subviews and reshapes into the affine loads and stores that use them."""
    from tilery.rewrite import apply_patterns
    from tilery.transforms.cleanup.memref_patterns import VIEWS_INTO_AFFINE_ACCESSES

    apply_patterns(root, [VIEWS_INTO_AFFINE_ACCESSES])
