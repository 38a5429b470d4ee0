"""Tiles of structured ops."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from tilery import ir
from tilery.affine import AffineMap, Expr, Linear, const, dim, dims, symbol
from tilery.analysis.aliasing.overlaps import check_no_overlap
from tilery.analysis.linear_forms.subscripts import never_falls
from tilery.analysis.loop_roles import revisiting_loops
from tilery.analysis.reductions.accumulations import dependents
from tilery.analysis.reductions.partial_results import plan_mergers
from tilery.dialects import affine, arith, linalg, memref, tensor
from tilery.ir import Index, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.loop_indices import loop_index, reindex
from tilery.transforms.tiling.interface import Box, Span, Tile, Tiling, offsets_of, sizes_of, slice_of


@cache
def _window(expr: Expr, grains: tuple[int, ...]) -> tuple[Expr, Expr | None] | None:
    """How a slice makes a subscript right for a tile whose loops start from 0, if any slice does.

    Gives its offset from those of the loops, and its size from theirs (None for the whole dimension).
    """
    moved = expr.replace([dim(loop) + symbol(loop) * grain for loop, grain in enumerate(grains)])
    form = Linear.of(expr)
    shift = Linear.of(moved).minus(form)
    if not shift.terms and not shift.constant:
        return const(0), None
    if shift.constant or any(atom.depth or atom.is_dim or weight < 0 for atom, weight in shift.terms.items()):
        return None
    rising = {atom: weight for atom, weight in form.terms.items() if weight > 0}
    if not all(never_falls(atom) if atom in rising else atom.is_dim for atom in form.terms):
        return None
    last = Linear(rising, form.constant).expr().replace([loop - 1 for loop in dims(len(grains))])
    return expr - expr.evaluate([0] * len(grains)), last + 1


def _grains(box: Box) -> tuple[int, ...]:
    return tuple([span.grain for span in box])


def subscript_span(rewriter: Rewriter, value: Value, position: int, expr: Expr, box: Box) -> Span:
    """The part of one dimension of an operand that a box of the loops needs."""
    if expr.is_dim:
        return box[expr.value]
    offset_expr, size_expr = _window(expr, _grains(box)) or (const(0), None)
    if size_expr is None:
        return Span.whole(tensor.dim(rewriter, value, position))
    offset = affine.apply(rewriter, offset_expr, *offsets_of(box))
    size = affine.apply(rewriter, size_expr, *sizes_of(box))
    if any(box[loop].may_be_empty or box[loop].size == 0 for loop in expr.used_dims()):
        extent = tensor.dim(rewriter, value, position)
        offset = affine.minimum(rewriter, dims(2), offset, extent)
        size = affine.minimum(rewriter, [dim(0), dim(1) - dim(2)], size, extent, offset)
        size = affine.maximum(rewriter, [dim(0), 0], size)
    return Span(offset, size)


def operand_box(rewriter: Rewriter, value: Value, indexing: AffineMap, box: Box) -> list[Span]:
    return [subscript_span(rewriter, value, i, expr, box) for i, expr in enumerate(indexing.results)]


def _is_cut(indexing: AffineMap, box: Box) -> bool:
    return any(not box[loop].is_whole for loop in indexing.used_dims())


class StructuredTiling(Tiling[linalg.StructuredOp]):
    @property
    def static_sizes(self) -> Sequence[int]:
        return self.op.static_loop_sizes

    def sizes(self, rewriter: Rewriter) -> list[Index]:
        """From the inits where they tell, so that the loops can be seen to cover those."""
        return self.op.loop_sizes(rewriter, from_inits=True)

    def reads_destination(self, result_index: int) -> bool:
        op = self.op
        overwrites_all = op.init_maps[result_index].is_permutation
        return bool(op.init_args[result_index].users) or not overwrites_all

    def check(self, grains: Mapping[int, int]) -> None:
        every_grain = tuple(grains.get(loop, 0) for loop in range(self.op.num_loops))
        for i, indexing in enumerate(self.op.init_maps):
            for expr in indexing.results:
                if expr.depth and _window(expr, every_grain) is None:
                    raise self.op.refusal(
                        f"result #{i} is written at {expr}, which no slice of a tile follows"
                    )

    def check_sequence(self, cuts: Mapping[int, int | None]) -> bool:
        op, sizes = self.op, self.static_sizes

        def keeps_order(some: Iterable[int]) -> bool:
            loops = [loop for loop in some if sizes[loop] != 1]
            cut = [loop for loop in cuts if loop in loops]
            return cut == loops[: len(cut)] and all(cuts[loop] == 1 for loop in cut[:-1])

        if not keeps_order(range(op.num_loops)):
            check_no_overlap(op)
        reordered = [i for i in range(len(op.inits)) if not keeps_order(revisiting_loops(op, i))]
        if reordered:
            try:
                mergers = plan_mergers(op, reordered)
            except ir.Refusal as refusal:
                raise op.refusal(f"these tiles would reorder a reduction, but {refusal.message}") from None
            if any(merger.order_matters for merger in mergers):
                raise op.refusal("these tiles would reorder a reduction in which the order decides ties")
        return bool(reordered)

    def check_parallel(self, loops: Sequence[int]) -> None:
        for i in range(len(self.op.inits)):
            for loop in revisiting_loops(self.op, i):
                if loop in loops:
                    raise self.op.refusal(
                        f"tiles along loop {loop} would write the same elements of result #{i} at once; "
                        "to share out a reduction, use split_reduction or tile_reduction_using_forall"
                    )
        if loops:
            check_no_overlap(self.op)

    def loops_of_result(self, result_index: int) -> list[int | None]:
        op = self.op
        indexing = op.init_maps[result_index]
        if not indexing.is_projected_permutation():
            raise op.refusal(f"result #{result_index} is written through {indexing}, which has no inverse")
        carried = [
            argument
            for i, argument in enumerate(op.init_args)
            if any(loop in indexing.positions for loop in revisiting_loops(op, i))
        ]
        yielded = op.yielded[result_index]
        if yielded in carried or yielded.op in dependents(carried):
            raise op.refusal(f"result #{result_index} depends on the running value of another result")
        return list(indexing.positions)

    def tile(self, rewriter: Rewriter, box: Box, destinations: Sequence[Value]) -> Tile:
        op = self.op
        inputs = self.input_slices(rewriter, box)
        places = [
            operand_box(rewriter, init, indexing, box) for init, indexing in zip(op.inits, op.init_maps)
        ]
        inits = [
            slice_of(rewriter, init, place)
            if destinations or _is_cut(indexing, box) or not init.type.is_static
            else init
            for init, indexing, place in zip(destinations or op.inits, op.init_maps, places)
        ]
        tiled = self.on_slices(rewriter, box, inputs, inits)
        return Tile(tiled, tiled.results, places if destinations else [])

    def input_slices(self, rewriter: Rewriter, box: Box) -> list[Value]:
        # A primitive needs operands of equal shapes, and a slice may know more sizes than its source.
        needs_equal_types = isinstance(self.op, linalg.Primitive)
        return [
            slice_of(rewriter, value, operand_box(rewriter, value, indexing, box))
            if _is_cut(indexing, box) or (needs_equal_types and not value.type.is_static)
            else value
            for value, indexing in zip(self.op.inputs, self.op.input_maps)
        ]

    def on_slices(
        self,
        rewriter: Rewriter,
        box: Box,
        inputs: Sequence[Value],
        inits: Sequence[Value],
        *,
        lanes: Sequence[int] = (),
    ) -> linalg.StructuredOp:
        """The op for one box. The reductions in `lanes` become parallel, as the inits' last dimensions."""
        op, grains = self.op, _grains(box)
        maps = list(op.indexing_maps)
        gathered = []
        for i, indexing in enumerate(op.input_maps):
            subscripts = [e if not e.depth or _window(e, grains) else const(0) for e in indexing.results]
            if tuple(subscripts) != indexing.results:
                maps[i] = indexing.with_results(subscripts)
                gathered.append(i)
        if 0 in sizes_of(box):  # nothing is touched, but the verifier would check the subscripts at -1
            maps = [each.with_results(const(0) if e.depth else e for e in each.results) for each in maps]
        is_shifted = any(span.offset != 0 for span in box)
        # The text of a named op leaves its body out, and would lose the offsets that are added there.
        changes_named_body = is_shifted and op.uses_index and isinstance(op, linalg.Named)
        if tuple(maps) == op.indexing_maps and not (lanes or changes_named_body):
            tiled = rewriter.insert(op.with_operands([*inputs, *inits]))
        else:
            for i in range(len(inputs), len(maps)):
                maps[i] = maps[i].with_results([*maps[i].results, *map(dim, lanes)])
            iterators = [linalg.PARALLEL if d in lanes else kind for d, kind in enumerate(op.iterator_types)]
            tiled = rewriter.insert(
                linalg.Generic(inputs, inits, op.body.clone(), maps, iterators, attrs=op.extra_attrs)
            )
        for i in gathered:
            _load_in_body(rewriter, tiled, i, op.inputs[i], op.input_maps[i])
        if is_shifted:
            reindex(rewriter, tiled, lambda here, d: affine.add(here, loop_index(here, d), box[d].offset))
        return tiled


def _load_in_body(
    rewriter: Rewriter, tiled: linalg.StructuredOp, position: int, source: Value, indexing: AffineMap
) -> None:
    """Reads an input whose subscripts no slice follows, element by element."""
    argument = tiled.body.block.args[position]
    if argument.users:
        inside = rewriter.at_start(tiled.body.block)
        used = indexing.used_dims()
        point = [loop_index(inside, loop) if loop in used else 0 for loop in range(indexing.num_dims)]
        indices = arith.as_values(inside, affine.apply_map(inside, indexing, point))
        load = memref.Load if ir.is_memref(source.type) else tensor.Extract
        rewriter.replace_uses(argument, inside.value(load(source, indices)))
