"""Computes a chain of ops tile by tile, where the tiles of the earlier ops overlap.

Each tile of the last op, the root, computes just the parts of the other ops that it needs, and pads them
itself. So no padded copy of a whole tensor is made, and what lies between the ops stays in the cache.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tilery.affine import dims
from tilery.dialects import affine, bounds, linalg, scf, tensor
from tilery.ir import Error, Index, Operation, Refusal, Value, program_order
from tilery.ir.remarks import Missed, remark
from tilery.rewrite import Rewriter
from tilery.transforms.graph.links import Link, link_of, span_at
from tilery.transforms.structured.schedule_attributes import NUMBER, SIZES, schedulable_ops
from tilery.transforms.tiling.interface import Box, Span, offsets_of, sizes_of, slice_of
from tilery.transforms.tiling.nests import parallel_nest, plan_cuts, real_cuts
from tilery.transforms.tiling.structured import StructuredTiling

CHAIN = "tilery.chain"  # on a producer: the number of the root in whose tiles it is computed
CHAIN_TILE = "tilery.chain_tile"  # on the root: the tile sizes


def fuse_chains(root: Operation) -> list[scf.Forall]:
    """Tiles each op that has CHAIN_TILE, with the ops whose CHAIN names it. Returns the new loops."""
    loops = []
    for op in reversed(root.walk(linalg.StructuredOp)):
        sizes = op.attrs.pop(CHAIN_TILE, None)
        if sizes is None or op.parent is None:
            continue
        if not SIZES.accepts(sizes):
            raise Error(f"'{CHAIN_TILE}' must be a list of tile sizes, but is {sizes}", op.loc)

        def is_member(producer: Operation, number: object = op.attrs.get(NUMBER)) -> bool:
            return CHAIN in producer.attrs and producer.attrs[CHAIN] is number

        try:
            loops.append(fuse_chain(Rewriter(), op, SIZES.decode(sizes), is_member))
        except Refusal as refusal:
            remark(op, Missed.GROUP, refusal.message)
    for member in schedulable_ops(root):
        member.attrs.pop(CHAIN, None)
    return loops


def fuse_chain(
    rewriter: Rewriter, op: linalg.StructuredOp, sizes: Sequence[int], is_member: Callable[[Operation], bool]
) -> scf.Forall:
    """Fills and pads join the members by themselves, and so do the views and concatenations between them."""
    tiling, last = StructuredTiling(op), link_of(op)
    if last is None:
        raise op.refusal(
            "a chain must end in an op on tensors, without effects, whose results are indexed alike"
        )
    cuts = plan_cuts(tiling, sizes)
    tiling.check_parallel(list(real_cuts(tiling, cuts)))
    if not cuts:
        raise op.refusal("the tile sizes are all 0")
    links, here = _links(last, is_member), rewriter.before(op)
    members = {link.op for link in links}
    destinations = [
        tensor.cast(here, tensor.empty(here, tensor.sizes(here, init), init.type.element), init.type)
        if init.op in members
        else init
        for init in op.inits
    ]
    nest = parallel_nest(here, tiling.sizes(here), cuts, destinations)
    place = [nest.box[loop] for loop in last.written]
    tiles = _Tiles(nest.inside, links, place)
    for init, destination, carried in zip(op.inits, destinations, nest.carried):
        if init is destination and not init.defined_by(tensor.Empty):
            tiles.carried[init] = carried
    rewriter.replace(op, nest.finish(tiles.build(), [place] * len(op.results)))
    rewriter.erase_if_dead(*(link.op for link in links))
    (loop,) = nest.loops
    assert isinstance(loop, scf.Forall)
    return loop


def _links(last: Link[Any], is_member: Callable[[Operation], bool]) -> list[Link[Any]]:
    """In program order."""
    found = {last.op: last}
    waiting = [last]
    for link in waiting:
        for op in (source.op for source in link.sources):
            if op is None or op in found or op.parent is not last.op.parent:
                continue
            is_wanted = (
                not isinstance(op, linalg.StructuredOp) or isinstance(op, linalg.Fill) or is_member(op)
            )
            if is_wanted and (producer := link_of(op)):
                found[op] = producer
                waiting.append(producer)
    kept: dict[Operation, Link[Any]] = {}
    for op in sorted(found, key=program_order):
        is_view = not isinstance(op, linalg.StructuredOp | tensor.Pad)
        if not is_view or any(source.op in kept for source in found[op].sources):
            kept[op] = found[op]
    return list(kept.values())


class _Tiles:
    """Finds each link's box from the root backwards, and then computes the boxes forwards."""

    def __init__(self, rewriter: Rewriter, links: Sequence[Link[Any]], place: Box) -> None:
        self.rewriter, self.links = rewriter, links
        self.carried: dict[Value, Value] = {}  # for the root's inits, the loop's shared outputs
        self.boxes: dict[Operation, Box] = {}
        self.needs: dict[Operation, list[Box]] = {}
        self.tiles: dict[Value, Value] = {}
        wanted: dict[Operation | None, list[Box]] = {links[-1].op: [place]}
        for link in reversed(links):
            box = self.boxes[link.op] = link.widened(rewriter, _hull(rewriter, wanted[link.op]))
            self.needs[link.op] = link.needs(rewriter, box)
            for source, needed in zip(link.sources, self.needs[link.op]):
                wanted.setdefault(source.op, []).append(needed)

    def build(self) -> Sequence[Value]:
        """The root's tiles."""
        values: Sequence[Value] = ()
        for link in self.links:
            op = link.op
            if isinstance(op, linalg.Fill) and link is not self.links[-1]:
                continue
            parts = [self._part(*pair) for pair in zip(link.sources, self.needs[op])]
            if link is self.links[-1]:
                for position in op.init_positions:
                    if (carried := self.carried.get(op.operands[position])) is not None:
                        parts[position] = slice_of(self.rewriter, carried, self.needs[op][position])
            values = link.tile(self.rewriter, self.boxes[op], parts)
            self.tiles.update(zip(op.results, values))
        return values

    def _part(self, value: Value, box: Box) -> Value:
        rewriter, op = self.rewriter, value.op
        if not linalg.is_array(value):
            return value
        if isinstance(op, tensor.Empty | linalg.Fill):
            blank = tensor.empty(rewriter, sizes_of(box), value.type.element)
            return linalg.fill(rewriter, op.inputs[0], blank).result if isinstance(op, linalg.Fill) else blank
        if op is None or value not in self.tiles:
            return value if all(span.is_whole for span in box) else slice_of(rewriter, value, box)
        computed = self.boxes[op]
        if all(wanted is had for wanted, had in zip(box, computed)):
            return self.tiles[value]
        offsets = [affine.sub(rewriter, *pair) for pair in zip(offsets_of(box), offsets_of(computed))]
        return tensor.extract_slice(rewriter, self.tiles[value], offsets, sizes_of(box))


def _hull(rewriter: Rewriter, boxes: Sequence[Box]) -> Box:
    """The least box that holds them all."""
    return [_common_span(rewriter, spans) for spans in zip(*boxes)]


def _common_span(rewriter: Rewriter, spans: Sequence[Span]) -> Span:
    if len(set(spans)) == 1:
        return spans[0]
    if whole := next((span for span in spans if span.is_whole), None):
        return whole
    first = _extreme(rewriter, offsets_of(spans), is_least=True)
    end = _extreme(rewriter, [affine.add(rewriter, *span[:2]) for span in spans], is_least=False)
    return span_at(first, affine.sub(rewriter, end, first), all(span.may_be_empty for span in spans))


def _extreme(rewriter: Rewriter, indices: Sequence[Index], *, is_least: bool) -> Index:
    def beats(a: Index, b: Index) -> bool:
        return bounds.prove_le(a, b) if is_least else bounds.prove_le(b, a)

    kept: list[Index] = []
    for index in dict.fromkeys(indices):
        if not any(beats(other, index) for other in kept):
            kept = [*(other for other in kept if not beats(index, other)), index]
    return (affine.minimum if is_least else affine.maximum)(rewriter, dims(len(kept)), *kept)
