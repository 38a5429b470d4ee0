"""What a plan adds to plain register tiles: packed inputs, prefetches and an epilogue."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.analysis.conversions import converted_value, needed_for
from tilery.analysis.loop_roles import loops_in_memory_order, revisiting_loops
from tilery.dialects import arith, linalg
from tilery.ir import I8, I16, Operation, Value, is_pure
from tilery.rewrite import Rewriter
from tilery.transforms.structured.kernel.epilogues import Epilogue
from tilery.transforms.structured.kernel.plan import Plan
from tilery.transforms.structured.kernel.prefetches import Prefetch, prefetch_ahead, prefetch_tile
from tilery.transforms.structured.layout.copies import Copy
from tilery.transforms.structured.layout.panels import Panels, packed_constant, packed_now
from tilery.transforms.structured.layout.strips import new_strip, write_strip
from tilery.transforms.tiling.peeling import Positions
from tilery.transforms.vector.vectorize.accesses import Access
from tilery.transforms.vector.vectorize.body import Body
from tilery.transforms.vector.vectorize.dot_products import widenings_of
from tilery.transforms.vector.vectorize.register_tiles import PlainTiles
from tilery.transforms.vector.vectorize.space import Space


class PlannedTiles(PlainTiles):
    """Making one packs the panels of the op, which is one cache block inside the loop `outside`."""

    def __init__(
        self,
        rewriter: Rewriter,
        op: linalg.StructuredOp,
        plan: Plan,
        outside: Operation | None,
        epilogue: Epilogue | None,
    ) -> None:
        self.epilogue, self.ahead = epilogue, plan.ahead
        self.streamed = [i for i in plan.streamed if linalg.is_array(op.operands[i])]
        self.panels: list[Copy] = []
        self.strips: list[Copy] = []
        streamed = {i: (op.inputs[i], op.indexing_maps[i]) for i in plan.prefetched}
        self.prefetched_outputs = list(zip(op.inits, op.init_maps)) if plan.prefetch_output else []
        if plan.prefetch_output and epilogue is not None:
            self.prefetched_outputs = epilogue.memories(op) or self.prefetched_outputs
        reduced = [loop for loop in plan.order if loop in revisiting_loops(op, 0)]
        order = [*(loop for loop in plan.order if loop not in reduced), *reduced]
        for position in plan.packed:
            value = _packed_value(rewriter, op, plan, position)
            loops = [loop for loop in order if loop in op.indexing_maps[position].used_dims()]
            across = panel_loop(op, plan, position)
            if across is None:
                self.strips.append(new_strip(rewriter, op, position, value, plan.registers, outside))
                continue
            is_grouped = plan.dot > 1 and reduced[-1] in loops
            layout = Panels(loops, across, plan.registers[across], plan.dot if is_grouped else 1)
            copy = packed_constant(rewriter, op, position, layout) if value.op is None else None
            if copy is not None and position in streamed:
                streamed[position] = (copy.buffer, copy.map)
            self.panels.append(copy or packed_now(rewriter, op, position, value, layout, outside))
        self.prefetches = [Prefetch(rewriter.before(op), op, plan, *each) for each in streamed.values()]

    def enter(self, rewriter: Rewriter, op: linalg.StructuredOp, positions: Positions) -> None:
        outer = list(positions)[:-1]
        for strip in self.strips:
            rows = set(strip.padded)
            if rows <= set(positions) and not (positions and rows <= set(outer)):
                write_strip(rewriter, op, strip, positions)
        if len(positions) == len(op.init_maps[0].used_dims()):
            for memory, map in self.prefetched_outputs:
                prefetch_tile(rewriter, memory, map, positions)

    def run_body(self, body: Body, op: linalg.StructuredOp, positions: Positions) -> None:
        for prefetch in self.prefetches:
            prefetch.build(body.rewriter, positions)
        for position in self.streamed:
            prefetch_ahead(
                body.rewriter, op.operands[position], op.indexing_maps[position], positions, self.ahead
            )
        copies = [*self.panels, *self.strips]
        if not copies:
            body.run_all(op)
            return
        block = op.body.block
        kept = [nested for nested in block if not is_pure(nested) or nested is block.terminator]
        wanted = [value for nested in kept for value in (*nested.operands, *nested.results)]
        given = {copy.value: copy for copy in copies}
        needed = needed_for(op, wanted, given)
        for argument, operand, map in zip(block.args, op.inputs, op.input_maps):
            if argument in needed:
                body.read(argument, operand, map)
        for value, copy in given.items():
            access = copy.access(body.space)
            body.bind(value, access.read(), access.loops)
        for nested in block.without_terminator():
            if nested in kept or not needed.isdisjoint(nested.results):
                body.run(nested)

    def store(self, space: Space, op: linalg.StructuredOp, output: Access, value: Value) -> None:
        if self.epilogue is None:
            output.write(value)
        else:
            self.epilogue.run(space, op, output, value)


def panel_loop(op: linalg.StructuredOp, plan: Plan, position: int) -> int | None:
    """The loop that the input's panels cut. None if its rows are copied as they are, a tile's at a time."""
    map, reduced = op.indexing_maps[position], revisiting_loops(op, 0)
    if plan.lanes in map.used_dims():
        return None if plan.dot > 1 and plan.lanes in reduced else plan.lanes
    *slower, fastest = loops_in_memory_order(map)
    return fastest if fastest not in reduced and any(loop in reduced for loop in slower) else None


def _packed_value(rewriter: Rewriter, op: linalg.StructuredOp, plan: Plan, position: int) -> Value:
    """A dot product widens its own factors, so they are converted only as far as it takes them."""
    if position not in plan.converted:
        return op.body.block.args[position]
    widenings = widenings_of(op) if plan.dot > 1 else None
    value = converted_value(op, position, widenings or ())
    if plan.dot != 2 or value.type is not I8:
        return value
    return _widened_in_two(rewriter, value, widenings or ())


def _widened_in_two(rewriter: Rewriter, value: Value, widenings: Sequence[arith.Cast]) -> Value:
    """Bytes go into pairs as i16, which holds those of either kind."""
    cast = next((each for each in widenings if each.source is value), None)
    if cast is None or len(value.users) > 1:
        return value
    here = rewriter.before(cast)
    half = here.value(cast.copy_with(result=I16))
    rewriter.replace(cast, arith.ExtSI(half, result=cast.result.type))
    return half
