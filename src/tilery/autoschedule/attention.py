"""Decides how a softmax and the sums that it weighs are laid out, shared by threads and cut into blocks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

from tilery.analysis.contractions import is_contraction
from tilery.analysis.graph_roles import only_moves_data
from tilery.analysis.loop_roles import writes_each_element_once
from tilery.analysis.reductions.rescalings import (
    Loops,
    Rescaling,
    axes_through,
    behind_casts,
    find_rescaling,
    find_rescalings,
    loops_through,
    users_of,
)
from tilery.analysis.reductions.score_bounds import masked_formula
from tilery.autoschedule.groups import Group
from tilery.autoschedule.script import Script
from tilery.autoschedule.sizes import ceil_div, even_tile, round_up
from tilery.autoschedule.tasks import keeps_threads_busy
from tilery.autoschedule.workload import Workload, is_on_one_thread
from tilery.dialects import linalg
from tilery.dialects.math import Exp
from tilery.ir import Operation, Refusal, Value, program_order
from tilery.ir.remarks import Missed, remark
from tilery.target.processor import Target
from tilery.transforms.structured.kernel import PLAN
from tilery.transforms.structured.rescaling.skipping import check_skipping
from tilery.transforms.structured.schedule_attributes import NUMBER
from tilery.transforms.structured.transposing import widening_of

_QUERY_VECTORS = 4  # in a task: one register tile of a product, whose operands then need no packing
_FEWEST_QUERY_VECTORS = 2  # a product's register tile is so wide
_FEWEST_KEYS = 64  # in a block or a part, so that rescaling the sums costs little
_FEWEST_BLOCKS = 2  # fewer keys are taken all at once
_BLOCKS_IN_L1 = 3  # the queries, their scores and their sums
_MOST_SHRINKING = 0.7  # what is left of a tile, at least, when it is made to divide its loop
_MOST_REPEATED_COPIES = 2
_PARTS_PER_THREAD = 4
_LEAST_WORK_TO_SPLIT = 4  # times that from which threads pay, since the parts must also be combined
_FEWEST_READS_TO_WIDEN_ONCE = 16  # of a narrow element, from which a wide copy pays


class Softmax:
    """A maximum and its sums, on one target. It is attention if one of the sums is a product with values."""

    def __init__(self, found: Rescaling, target: Target) -> None:
        self.found, self.target = found, target
        self.scores = Workload(found.maximum, target, strict=False)
        self.sizes, self.keys = self.scores.sizes, self.scores.sizes[found.key]
        self.sums = [*found.sums, *(each.sum for each in found.divisions)]
        self.weighted = found.weighted
        self.product = next((op for op in found.feeders if op.reduction_dims), None)
        self.cycles = sum(
            Workload(op, target, strict=False).cycles for op in dict.fromkeys(found.members + self.sums)
        )

    @property
    def ops(self) -> list[Operation]:
        return list(self.found.loops)

    @property
    def queries(self) -> list[int]:
        """The rows that share their values."""
        op = self.weighted
        if op is None:
            return []
        loops = self.found.loops[op]
        values = [map for map in op.input_maps if not set(map.used_dims()) <= set(loops.values())]
        return [axis for axis in self.found.rows if not any(loops[axis] in map.used_dims() for map in values)]

    @property
    def lanes(self) -> int | None:
        """The queries that fill the lanes of all the ops, if there are enough.

        Then the keys and the values are read where they lie, and no maximum or sum crosses lanes.
        """
        longest = max(reversed(self.queries), key=self.sizes.__getitem__, default=None)
        if longest is None or self.product is None or self.sizes[longest] < self.scores.vector_width:
            return None
        return longest


def find_softmaxes(module: Operation, target: Target) -> Iterator[Softmax]:
    """Those that have no plans, and whose weights only go into sums."""
    for found in find_rescalings(module):
        if not found.keeps_weights and not any(PLAN in op.attrs for op in found.loops):
            yield Softmax(found, target)


def keep_attention(script: Script) -> None:
    """Only `tilery-prepare` will show whether there is any."""
    has_exponentials = any(isinstance(op, Exp | linalg.Softmax) for op in script.module.walk())
    if has_exponentials and sum(map(is_contraction, script.module.walk(linalg.StructuredOp))) > 1:
        script.run_pass("tilery-keep-attention")


def ops_of_softmaxes(module: Operation, target: Target, threads: int) -> set[Operation]:
    """Those that this module schedules, so that they get no versions or splits of their own."""
    return {op for each in _to_share(module, target, threads) for op in each.ops}


def _to_share(module: Operation, target: Target, threads: int) -> list[Softmax]:
    return [
        each
        for each in find_softmaxes(module, target)
        if not is_on_one_thread(each.found.maximum)
        and each.cycles >= target.least_parallel_cycles
        and (each.weighted is not None or _part_size(each, threads))
    ]


def reshape_softmaxes(script: Script, target: Target, threads: int) -> None:
    """Defers divisions, and then splits the keys between the threads or puts the queries in the lanes."""
    softmaxes = _to_share(script.module, target, threads)
    with script.numbering():
        for softmax in softmaxes:
            if softmax.found.divisions:
                with _remarking(softmax, Missed.GROUP):
                    script.defer_division(softmax.found.maximum)
    with script.numbering():
        for maximum in (each.found.maximum for each in softmaxes):
            softmax = Softmax(find_rescaling(maximum), target)
            if softmax.found.divisions:
                continue
            if softmax.lanes is not None:
                maximum = _put_queries_in_lanes(script, softmax, softmax.lanes)
            if size := _part_size(softmax, threads):
                tile = _row_tile(softmax, 1 if softmax.lanes is None else threads) | {softmax.found.key: size}
                with _remarking(softmax, Missed.SPLIT):
                    script.tile_rescaled_using_forall(
                        maximum, [tile.get(d, 0) for d in range(maximum.num_loops)]
                    )


@contextmanager
def _remarking(softmax: Softmax, missed: Missed) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        remark(softmax.found.maximum, missed, refusal.message)


def _put_queries_in_lanes(script: Script, softmax: Softmax, lanes: int) -> linalg.StructuredOp:
    """Returns the op that then takes the maximum."""
    found, block = softmax.found, softmax.found.maximum.block
    for op in reversed(found.members):  # a named op is replaced when it or its producer is changed
        written, loop = op.init_maps[0].positions, found.loops[op].get(lanes)
        if loop is not None and written[-1] != loop and op is not found.maximum:
            op = script.transpose_result(op, _with_last(len(written), written.index(loop)))
        if loop is None or op.num_loops == len(softmax.sizes):
            continue
        for position, (value, map) in enumerate(zip(op.inputs, op.input_maps)):
            if behind_casts(value).op in found.weights or not map.is_projected_permutation():
                continue
            is_narrow = widening_of(op.body.block.args[position]) is not None
            if loop in map.positions and (is_narrow or map.positions[-1] != loop):
                op = script.copy_input(op, position, _with_last(len(map.results), map.positions.index(loop)))
            elif is_narrow and softmax.sizes[lanes] >= _FEWEST_READS_TO_WIDEN_ONCE:
                op = script.copy_input(op, position, range(len(map.results)))
    number = found.maximum.attrs[NUMBER]
    return next(op for op in block if op.attrs.get(NUMBER) is number and isinstance(op, linalg.StructuredOp))


def _with_last(rank: int, last: int) -> list[int]:
    return [*(d for d in range(rank) if d != last), last]


def _row_tile(softmax: Softmax, threads: int) -> dict[int, int]:
    """One batch entry, and as many of the queries that share its keys as leave enough tasks."""
    sizes, lanes, queries = softmax.sizes, softmax.lanes, softmax.queries
    tile = {axis: 1 for axis in softmax.found.rows if axis not in queries}
    if lanes is None:
        has_enough = keeps_threads_busy(math.prod(sizes[axis] for axis in tile), threads)
        many = [axis for axis in queries if sizes[axis] > _QUERY_VECTORS * softmax.scores.vector_width]
        tile |= dict.fromkeys(many, _QUERY_VECTORS * softmax.scores.vector_width)
        return tile if has_enough or many else dict.fromkeys(softmax.found.rows, 1)
    tile |= {axis: 1 for axis in queries if axis != lanes}
    others, width = math.prod(sizes[axis] for axis in tile), softmax.scores.vector_width
    step, most = _FEWEST_QUERY_VECTORS * width, _QUERY_VECTORS * width
    while most > step and not keeps_threads_busy(others * ceil_div(sizes[lanes], most), threads):
        most //= 2
    return tile | {lanes: _tile_size(sizes[lanes], most, step, softmax.scores.is_static[lanes])}


def _tile_size(size: int, most: int, step: int, is_static: bool) -> int:
    """One that divides the loop gives static shapes, and so less code."""
    if not is_static:
        return most
    least = math.ceil(most * _MOST_SHRINKING)
    dividing = (each for each in range(most // step * step, least - 1, -step) if size % each == 0)
    return next(dividing, None) or even_tile(size, most, step)


def _part_size(softmax: Softmax, threads: int) -> int:
    """How many keys a thread takes at a time, where the rows can't keep the threads busy; else 0."""
    rows, target = softmax.scores.volume(softmax.found.rows), softmax.target
    batches = rows // softmax.scores.volume(softmax.queries)
    if softmax.lanes is not None:
        tile = _row_tile(softmax, threads)
        batches = math.prod(ceil_div(softmax.sizes[axis], size) for axis, size in tile.items())
    if (
        threads == 1
        or keeps_threads_busy(batches, threads)
        or (softmax.lanes is not None and batches >= threads)
    ):
        return 0
    if softmax.cycles < _LEAST_WORK_TO_SPLIT * target.least_parallel_cycles:
        return 0
    parts = ceil_div(_PARTS_PER_THREAD * threads, batches)
    fitting = target.l2_bytes // 2 // (softmax.scores.inputs[0].item_bytes * (rows // batches or 1))
    size = round_up(max(min(ceil_div(softmax.keys, parts), fitting), _FEWEST_KEYS), _FEWEST_KEYS)
    return size if softmax.keys >= _FEWEST_BLOCKS * size else 0


def attention_groups(module: Operation, target: Target, threads: int) -> Iterator[Group]:
    """Each computes some queries' results, from the scores on."""
    for softmax in _to_share(module, target, threads):
        found, weighted = softmax.found, softmax.weighted
        if weighted is None or found.divisions:
            continue
        root, loops = _last_consumer(weighted, found.loops[weighted])
        row_tile = _row_tile(softmax, threads)
        producers = _producers(found, root, _shared_inputs(softmax, row_tile))
        if any(user.is_before(root) for user in _other_users(root, producers)):
            remark(root, Missed.GROUP, "another op needs a part of the attention before it is done")
            continue
        tile = [0] * root.num_loops
        for axis, size in row_tile.items():
            tile[loops[axis]] = size
        if any(tile):
            yield Group(root, producers, tile)


def _last_consumer(op: linalg.StructuredOp, loops: Loops) -> tuple[linalg.StructuredOp, Loops]:
    """Of the chain of elementwise ops that follows."""
    while len(op.results) == 1 and op.result.has_one_use:
        ((user, position),) = op.result.uses
        if not isinstance(user, linalg.StructuredOp) or user.parent is not op.parent or PLAN in user.attrs:
            break
        map = user.indexing_maps[position]
        if position >= len(user.inputs) or not map.is_permutation or not writes_each_element_once(user):
            break
        op, loops = user, loops_through(map, axes_through(op.init_maps[0], loops)) or {}
    return op, loops


def _shared_inputs(softmax: Softmax, row_tile: dict[int, int]) -> set[Value]:
    """Those of which many tiles read the same part, so that a copy is best made once for all."""
    found, shared = softmax.found, set()
    for op in found.members:
        for value, map in zip(op.inputs, op.input_maps):
            across = [axis for axis in row_tile if found.loops[op].get(axis) not in map.used_dims()]
            if (
                math.prod(ceil_div(softmax.sizes[axis], row_tile[axis]) for axis in across)
                > _MOST_REPEATED_COPIES
            ):
                shared.add(value)
    return shared


def _producers(found: Rescaling, root: linalg.StructuredOp, shared: set[Value]) -> list[Operation]:
    """The members, what lies between them and the root, and the fills and copies that only they read."""
    taken: dict[Operation, None] = {root: None}
    waiting: list[Operation] = [root]
    members = set(found.members)
    while waiting:
        for op in (value.op for value in waiting.pop().operands):
            if not isinstance(op, linalg.StructuredOp) or op in taken or op.parent is not root.parent:
                continue
            is_copy = len(op.inputs) == 1 and (only_moves_data(op) or widening_of(op.body.block.args[0]))
            is_own = is_copy and writes_each_element_once(op) and op.results[0].has_one_use
            is_own = is_own and op.results[0] not in shared
            if op in members or op in found.dependents or is_own:
                taken[op] = None
                waiting.append(op)
    return sorted(list(taken)[1:], key=program_order)


def _other_users(root: Operation, producers: list[Operation]) -> Iterator[Operation]:
    """Those in the root's block that hold them."""
    group = {root, *producers}
    users = (user for op in producers for result in op.results for user in users_of(result))
    return (root.block.ancestor_of(user) or user for user in users if user not in group)


def tile_keys(script: Script, target: Target) -> None:
    """Where one thread has more scores than its cache holds, it takes them in blocks."""
    with script.numbering():
        for softmax in list(find_softmaxes(script.module, target)):
            maximum = softmax.found.maximum
            if is_on_one_thread(maximum) and not softmax.found.divisions and (size := _block_size(softmax)):
                with _remarking(softmax, Missed.SPLIT):
                    script.tile_rescaled_using_for(maximum, size, skip_masked=_can_skip(softmax))


def _block_size(softmax: Softmax) -> int:
    """0 to take all the keys at once."""
    scores, target, key = softmax.scores, softmax.target, softmax.found.key
    key_bytes = scores.volume(softmax.found.rows) * scores.outputs[0].item_bytes
    room = target.l2_bytes // 2 if softmax.lanes is None else target.l1_bytes // _BLOCKS_IN_L1
    most = max(room // key_bytes, _FEWEST_KEYS)
    if softmax.keys < _FEWEST_BLOCKS * most:
        return 0
    step = scores.vector_width if softmax.lanes is None else 1
    return _tile_size(softmax.keys, most, step, scores.is_static[key])


def _can_skip(softmax: Softmax) -> bool:
    """The test reads the values, so it pays only where many queries share them."""
    if softmax.lanes is None or masked_formula(softmax.found) is None:
        return False
    with _remarking(softmax, Missed.SPLIT):
        check_skipping(softmax.found)
        return True
    return False
