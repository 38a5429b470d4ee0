"""Moves the producers of an op's operands into the loops over its tiles."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from tilery import ir
from tilery.analysis.linear_forms.guarded import GuardedForms
from tilery.analysis.linear_forms.indices import IndexForms
from tilery.analysis.statements import statement_of
from tilery.dialects import linalg, scf, tensor
from tilery.dialects.interfaces import DestinationStyle
from tilery.dialects.shaped import Reassociating
from tilery.ir import Index, Operation, Refusal, Value, program_order
from tilery.rewrite import Rewriter
from tilery.transforms.cleanup.tensor_patterns.slices import SLICES_BEFORE_RESHAPES
from tilery.transforms.tiling.halos import merge_shifted_slices, sink_views, views_used_inside
from tilery.transforms.tiling.nests import plan_cuts, real_cuts
from tilery.transforms.tiling.producers import InitFusion, SliceFusion, check_recomputable, fuse_and_keep
from tilery.transforms.tiling.registry import is_tileable, tiling_of
from tilery.transforms.tiling.tile import in_nest_order, in_two_stages, tile_using_for, tile_using_forall


class Fused(NamedTuple):
    """The op that computes a tile, the loops around it, outermost first, and the producers in them."""

    op: Operation
    loops: Sequence[scf.For | scf.Forall]
    producers: list[Operation]


def tile_and_fuse(
    rewriter: Rewriter,
    op: Operation,
    tile_sizes: Sequence[Index],
    interchange: Sequence[int] = (),
    *,
    use_forall: bool = False,
    through_slices: bool = False,
    should_fuse: Callable[[Operation], bool] = lambda producer: True,
    trusts_guards: bool = False,
) -> Fused:
    """Tiles `op`, and computes inside the loops the tile of each producer that can be tiled, and of theirs.

    The producer of an init goes no deeper than the loops outside the first reduction. `through_slices` also
    reaches producers behind casts, slices and reshapes, and gives shifted slices of one a common tile.
    A producer that is still needed elsewhere stays there too. With `trusts_guards`, slices whose sizes a
    guard has found equal share one tile.
    """
    stages = [tile_sizes] if use_forall else _stages(op, tile_sizes, interchange)
    loops: list[scf.For | scf.Forall] = []
    fused: list[Operation] = []

    def is_wanted(producer: Operation) -> bool:
        return producer in fused or should_fuse(producer)

    for sizes in stages:
        if use_forall:
            tiled = tile_using_forall(rewriter, op, sizes, interchange=interchange)
        else:
            tiled = tile_using_for(rewriter, op, sizes, interchange)
        op = tiled.op
        loops += tiled.loops
        if tiled.loops:
            fused += _Fuser(rewriter, tiled.loops[0], through_slices, is_wanted, trusts_guards).run(op)
    return Fused(op, loops, [producer for producer in fused if producer.parent is not None])


def _stages(op: Operation, tile_sizes: Sequence[Index], interchange: Sequence[int]) -> list[Sequence[Index]]:
    """The tile sizes; in two lists if an init's producer fits in the outer loops but not the inner ones."""
    tiling = tiling_of(op)
    cuts = in_nest_order(tiling, plan_cuts(tiling, tile_sizes), interchange)
    real = real_cuts(tiling, cuts)
    tiling.check_sequence(real)
    if not isinstance(op, linalg.StructuredOp) or not any(is_tileable(init.op) for init in op.inits):
        return [tile_sizes]
    if not all(indexing.is_projected_permutation() for indexing in op.init_maps):
        return [tile_sizes]
    outer = []
    for cut in cuts:
        if cut.loop in real and not all(cut.loop in indexing.positions for indexing in op.init_maps):
            break
        outer.append(cut.loop)
    return in_two_stages(tile_sizes, outer)


class _Fuser:
    """Takes the latest producer first, so that one which several tiles need is computed once for all."""

    def __init__(
        self,
        rewriter: Rewriter,
        loop: scf.For | scf.Forall,
        through_slices: bool,
        should_fuse: Callable[[Operation], bool],
        trusts_guards: bool,
    ) -> None:
        self.rewriter, self.loop = rewriter, loop
        self.guarded = GuardedForms(loop) if trusts_guards else None
        self.through_slices, self.should_fuse = through_slices, should_fuse
        self.pending: dict[Operation, dict[tensor.ExtractSlice, None]] = {}
        self.fused: list[Operation] = []
        self.originals: list[Operation] = []

    def run(self, consumer: Operation) -> list[Operation]:
        self._note_operands(consumer)
        for position in range(len(self.loop.inits)):
            self._fuse_init(position)
        while self.pending:
            producer = max(self.pending, key=program_order)
            self._fuse_slices(producer, list(self.pending.pop(producer)))
        for original in sorted(dict.fromkeys(self.originals), key=program_order, reverse=True):
            if ir.is_dead(original):
                self.rewriter.erase(original)
        return self.fused

    def _wants(self, producer: Operation | None) -> bool:
        is_outside = producer is not None and not self.loop.contains(producer)
        return producer is not None and is_outside and is_tileable(producer) and self.should_fuse(producer)

    def _note_operands(self, consumer: Operation) -> None:
        for position in range(len(consumer.operands)):
            taken = self._slice_behind(consumer.operands[position])
            while taken is not None and self.through_slices and self._move_up(taken):
                taken = self._slice_behind(consumer.operands[position])
            if taken is None:
                continue
            producer = taken.whole.op
            is_init = isinstance(consumer, DestinationStyle) and position in consumer.init_positions
            if is_init and isinstance(producer, tensor.Empty):  # a tile's own buffer is all that is needed
                here = self.rewriter.before(taken)
                fresh = tensor.empty(here, taken.mixed_sizes, taken.slice_type.element)
                tensor.replace_through_cast(here, taken, fresh)
            elif producer is not None and self._wants(producer):
                self.pending.setdefault(producer, {})[taken] = None

    def _slice_behind(self, value: Value) -> tensor.ExtractSlice | None:
        while isinstance(value.op, tensor.Cast | Reassociating) and self.loop.contains(value.op):
            value = value.op.operands[0]
        taken = value.defined_by(tensor.ExtractSlice)
        return taken if taken is not None and self.loop.contains(taken) else None

    def _move_up(self, taken: tensor.ExtractSlice) -> bool:
        """Takes the slice ahead of the cast, slice or reshape that it is taken from, if that can be done."""
        here, view = self.rewriter.before(taken), taken.whole.op
        if view is None or self.loop.contains(view):
            return False
        lists = taken.mixed_lists
        if isinstance(view, tensor.ExtractSlice):
            lists = view.lists_in_whole(here, taken)
        elif not (isinstance(view, tensor.Cast) and view.source.type.has_rank):
            for pattern in SLICES_BEFORE_RESHAPES.rules_for(taken):
                if taken.parent is not None:
                    pattern(taken, here)
            has_moved = taken.parent is None
            if has_moved:
                self.originals.append(view)
            return has_moved
        here.replace(taken, tensor.extract_slice(here, view.operands[0], *lists, type=taken.slice_type))
        self.originals.append(view)
        return True

    def _record(self, original: Operation, tile: Operation) -> None:
        self.originals.append(original)
        self.fused.append(tile)
        self._note_operands(tile)

    def _fuse_init(self, position: int) -> None:
        with suppress(Refusal):
            while (producer := self.loop.inits[position].op) and self._wants(producer):
                plan = InitFusion(self.loop, position)
                if not plan.in_place:
                    return
                if _is_only_overwritten(plan.fusion.taken.result):
                    plan.skip(self.rewriter)
                    self.originals.append(producer)
                else:
                    self._record(producer, plan.apply(self.rewriter))

    def _fuse_slices(self, producer: Operation, slices: list[tensor.ExtractSlice]) -> None:
        forms, computed = self.guarded or IndexForms(), dict[object, Value]()
        if self.through_slices:
            slices = merge_shifted_slices(self.rewriter, slices)
        for taken in sorted(slices, key=program_order):
            key = (taken.whole, taken.slice_type, *map(forms.of, [*taken.mixed_offsets, *taken.mixed_sizes]))
            if key in computed:
                self.rewriter.replace(taken, computed[key])
                continue
            with suppress(Refusal):
                tile, computed[key] = fuse_and_keep(self.rewriter, SliceFusion(taken.whole, taken), self.loop)
                self._record(producer, tile)


def _is_only_overwritten(value: Value) -> bool:
    """Whether the value is just the destination of ops that replace all of it."""
    return all(
        is_tileable(user)
        and isinstance(user, DestinationStyle)
        and position in user.init_positions
        and not tiling_of(user).reads_destination(user.init_positions.index(position))
        for user, position in value.uses
    )


def users_inside(producer: Operation, container: Operation) -> list[Operation]:
    users = dict.fromkeys(user for result in producer.results for user in result.users)
    return [user for user in users if container.contains(user) and not container.contains(producer)]


def is_used_inside(producer: Operation, container: Operation) -> bool:
    """Directly, or through slices and casts."""
    return bool(users_inside(producer, container)) or _is_viewed_inside(producer, container)


def _is_viewed_inside(producer: Operation, container: Operation) -> bool:
    return not container.contains(producer) and any(
        views_used_inside(result, container) for result in producer.results
    )


def fuse_into_containing_op(rewriter: Rewriter, producer: Operation, container: Operation) -> list[Operation]:
    """Computes `producer` again at each use in `container`: just the slice that is used, where that can be.

    Where the container reads slices that are taken before it, those that are shifted share one tile.
    Returns the new ops. The producer stays, though it may now be dead.
    """
    users = users_inside(producer, container)
    if not is_used_inside(producer, container):
        raise producer.refusal(f"the results of {producer.name} are not used in the {container.name}")
    check_recomputable(producer)
    inits: list[InitFusion] = []
    if container in users:
        if not isinstance(container, scf.For | scf.Forall) or not any(
            v.op is producer for v in container.inits
        ):
            raise producer.refusal(
                f"the {container.name} itself uses {producer.name}, other than as a loop's init"
            )
        inits = [InitFusion(container, i) for i, init in enumerate(container.inits) if init.op is producer]
    if _is_viewed_inside(producer, container):
        for result in producer.results:
            sink_views(rewriter, result, container)
        slices = [user for user in users_inside(producer, container) if isinstance(user, tensor.ExtractSlice)]
        merge_shifted_slices(rewriter, slices)
        users = users_inside(producer, container)
    fused = [_fuse_use(rewriter, producer, user, container) for user in users if user is not container]
    return [op for op in fused if op is not None] + [plan.apply(rewriter) for plan in inits]


def _fuse_use(
    rewriter: Rewriter, producer: Operation, user: Operation, container: Operation
) -> Operation | None:
    if isinstance(user, tensor.ExtractSlice) and user.whole.op is producer:
        with suppress(Refusal):
            return fuse_and_keep(rewriter, SliceFusion(user.whole, user), container)[0]
    if isinstance(user, tensor.Dim) and isinstance(producer, DestinationStyle) and user.source.op is producer:
        rewriter.set_operand(user, 0, producer.inits[user.source.index])
        return None
    copy = rewriter.before(statement_of(user)).clone(producer)
    for old, new in zip(producer.results, copy.results):
        rewriter.replace_uses(old, new, lambda other: other is user)
    return copy
