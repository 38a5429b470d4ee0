"""Rewrites loops and branches. What stays in one place is no longer carried or yielded at all."""

from __future__ import annotations

from collections.abc import Collection

from tilery.bufferize import buffers
from tilery.bufferize.control import Exit, Loop, exits_of, tensor_positions
from tilery.bufferize.emitter import Emitter
from tilery.dialects import arith, memref, scf
from tilery.dialects.slices import without
from tilery.ir import I1, Block, Operation, Type, Value, is_tensor


class ControlEmitter(Emitter):
    def emit_ops(self, block: Block) -> None:
        """Rewrites all but the terminators that their parents see to."""
        raise NotImplementedError

    def plain_operands(self, op: Operation, leaving_out: Collection[int] = ()) -> list[Value]:
        """The operands of an op that passes whole buffers on."""
        kept = [
            (value, buffer)
            for i, (value, buffer) in enumerate(zip(op.operands, self.operands(op)))
            if i not in leaving_out
        ]
        return [buffers.as_plain(self.before(op), new) if is_tensor(old.type) else new for old, new in kept]

    def plain_results(self, op: Operation) -> None:
        """Tensor results become row-major memrefs, except those that have a memref already."""
        types: dict[int, Type] = {}
        for position in tensor_positions(op.results):
            result = op.results[position]
            if result in self.plan.kept:
                self.use(self.plan.places[result])
            else:
                types[position] = buffers.buffer_type(result.type)
        self.convert_results(op, types)

    def emit_loop(self, loop: Loop) -> None:
        in_place = self.plan.carried_in_place[loop]
        first, slots = len(loop.operands) - len(loop.inits), list(in_place.values())
        inits = [self.operand(loop, first + slot) for slot in range(len(loop.inits))]
        remaining = self.plain_operands(loop, [first + slot for slot in slots])[first:]
        for position, slot in in_place.items():
            self.memrefs[loop.results[position]] = inits[slot]
        body = loop.regions[0].block
        carried = {slot: inits[slot] for slot in slots}
        if isinstance(loop, scf.While):
            self._emit_body(body, len(inits), carried, [position + 1 for position in in_place])
            self._emit_body(
                loop.after.block, len(loop.results), {p: inits[s] for p, s in in_place.items()}, slots
            )
        else:
            self._emit_body(body, len(inits), carried, slots)
        if isinstance(loop, scf.Forall):
            loop.outputs = ()
        else:
            loop.inits = remaining
        self.plain_results(loop)
        self.rewriter.modified(loop)

    def _emit_body(
        self, block: Block, count: int, carried: dict[int, Value], dropped: Collection[int]
    ) -> None:
        arguments = block.args[len(block.args) - count :]
        for position in tensor_positions(arguments):
            self.convert_argument(arguments[position], carried.get(position))
        self.emit_ops(block)
        if block.terminator.operands:
            self.update(block.terminator, self.plain_operands(block.terminator, dropped))
        self.free_buffers(block)

    def emit_branches(self, op: Operation) -> None:
        blocks = [block for region in op.regions for block in region.blocks]
        yielded: dict[Operation, list[Value]] = {}
        for block in blocks:
            self.emit_ops(block)
            yielded[block.terminator] = self.operands(block.terminator)
        positions = tensor_positions(op.results)
        dropped = [position for position in positions if op.results[position] in self.plan.kept]
        types: dict[int, Type] = {}
        flagged = []
        for position in positions:
            result, exits = op.results[position], exits_of(op, position)
            if position in dropped:
                home = self.homes[self.plan.places[result]]
                self.bind(result, buffers.with_sizes_of(self.before(op), home, result.type))
                continue
            types[position] = self.merged_type(result, [yielded[exit.op][position] for exit in exits])
            for terminator, values in yielded.items():
                values[position] = memref.cast(self.before(terminator), values[position], types[position])
            buffer = self.plan.places[result].buffer
            if buffer.owned and not all(exit in self.plan.given for exit in exits):
                flagged.append((buffer, position))
        for terminator, values in yielded.items():
            flags = [Exit(terminator, position) in self.plan.given for _, position in flagged]
            constants = [arith.constant(self.before(terminator), flag, I1) for flag in flags]
            self.update(terminator, [*without(values, dropped), *constants])
        for (buffer, _), flag in zip(flagged, self.convert_results(op, types, [I1] * len(flagged))):
            self.flags[buffer] = flag
        for block in blocks:
            self.free_buffers(block)

    def merged_type(self, result: Value, choices: list[Value]) -> Type:
        if self.plan.places[result].is_plain:
            return buffers.buffer_type(result.type)
        return buffers.common_type([choice.type for choice in choices])

    def emit_select(self, op: arith.Select) -> None:
        condition, *choices = self.operands(op)
        if op.result in self.plan.kept:
            self.bind(op.result, choices[0])
        else:
            type = self.merged_type(op.result, choices)
            rewriter = self.before(op)
            cast = [memref.cast(rewriter, choice, type) for choice in choices]
            self.bind(op.result, rewriter.value(arith.Select(condition, *cast)))
        self.replaced.append(op)
