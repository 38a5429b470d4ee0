"""Decides, op by op, which results reuse the buffer of an operand."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cached_property

from tilery.analysis.statements import statement_of
from tilery.bufferize.claims import Claims
from tilery.bufferize.control import BRANCHING, LOOPS, ControlFlow, tensor_positions
from tilery.bufferize.foreign import Foreign, Reach, reach_of
from tilery.bufferize.options import Options
from tilery.bufferize.places import Buffer, Part, Place
from tilery.bufferize.plan import Obstacle
from tilery.bufferize.uses import VIEWS, Uses
from tilery.dialects import arith, bufferization, cf, func, linalg, memref, scf, tensor, vector
from tilery.dialects.shaped import Reassociating
from tilery.ir import Block, MemRefType, Operation, Trait, Type, Value, is_memref, is_tensor, strided_layout

_UPDATES = (tensor.Insert, vector.TransferWrite, vector.Scatter)
_READERS = (tensor.Extract, tensor.Dim, tensor.Rank, vector.TransferRead, vector.Gather, vector.Yield)
_CONTROL_DIALECTS = ("affine", "cf", "memref", "scf")
_CALLS = (func.Call, func.CallIndirect)


def touches_tensors(op: Operation) -> bool:
    return any(is_tensor(value.type) for value in (*op.operands, *op.results))


def _is_plain_type(type: Type) -> bool:
    return memref.has_identity_layout(type) and memref.memory_space_of(type) is None


class Analysis(ControlFlow):
    def __init__(
        self, root: Operation, undefined: Collection[Value], claims: Claims, options: Options
    ) -> None:
        ops = root.walk()
        super().__init__(Uses(ops, undefined))
        self.options, self._claims = options, claims
        self.unknown: set[Operation] = set()  # the ops that stay on tensors
        self.snapshots: dict[Operation, None] = {}  # the ops that must copy their memref to make a tensor
        self.reaches: dict[Operation, Reach] = {}
        self.lent_to: dict[Operation, list[Operation]] = {}  # the to_buffer ops whose memory each op uses
        self._scratch: dict[Value, Buffer] = {}
        for op in ops:
            if isinstance(op, bufferization.ToBuffer):
                self._follow(op)
        self.uses.find_reads()
        self.visit_regions(root)

    def _follow(self, op: bufferization.ToBuffer) -> None:
        reach = self.reaches[op] = reach_of(op)
        if reach.escapes:
            return
        for user in reach.users:
            self.lent_to.setdefault(user, []).append(op)
            if not reach.is_written:
                self.uses.add_read(op.tensor, user)

    @cached_property
    def _foreign(self) -> Foreign:
        return Foreign(self.uses)

    def write(self, op: Operation, position: int) -> Place:
        """An op that needs only room leaves a slice to the later update that is bound for it."""
        heir = self._claims.heirs.get(op.operands[position])
        is_later = heir is not None and self.uses.start.get(heir, -1) > self.uses.end[statement_of(op)]
        if is_later and not self.uses.is_read(op, position):
            return self.relocate(op, position, Obstacle("a later update is bound for its slice"))
        return super().write(op, position)

    def visit(self, block: Block) -> None:
        for op in block:
            if not self.options.covers(op) and touches_tensors(op):
                self._visit_filtered(op)
            elif op.regions:
                self._visit_op_with_regions(op)
            elif touches_tensors(op):
                self._visit_op(op)

    def _visit_filtered(self, op: Operation) -> None:
        if op.dialect in _CONTROL_DIALECTS or isinstance(op, vector.Mask):
            raise op.error(
                f"carries tensors through its regions, so the dialect filter must list {op.dialect}"
            )
        self._visit_unknown(op)
        self.visit_regions(op)

    def obstacle(
        self, op: Operation, position: int, part: Part, ignoring: Sequence[int] = ()
    ) -> Obstacle | None:
        if self.options.copy_before_write and not isinstance(op.operands[position].op, tensor.Empty):
            return Obstacle("every write is to go to a copy")
        return super().obstacle(op, position, part, ignoring)

    def visit_regions(self, op: Operation) -> None:
        """For regions that may run any number of times, or at once: nothing outside them is written."""
        outer, self.shared_until = self.shared_until, self.uses.start[op]
        for region in op.regions:
            for block in region.blocks:
                for argument in (argument for argument in block.args if is_tensor(argument.type)):
                    place = Place(self.argument_buffer(argument).whole)
                    if block is region.block:
                        place.buffer.read_only, place.buffer.owned = "it is an argument", False
                        if not (isinstance(op, func.Func) and self.options.function_boundaries):
                            self._leave(op, {argument: place})
                        elif self.options.strided_arguments and argument.type.has_rank:
                            place.buffer.is_plain = False
                    self.assign_place(argument, place)
                self.visit(block)
        self.shared_until = outer

    def _visit_op_with_regions(self, op: Operation) -> None:
        if isinstance(op, LOOPS):
            self.visit_loop(op)
        elif isinstance(op, scf.InParallel):
            self.visit_parallel_insertions(op)
        elif isinstance(op, vector.Mask):
            self.visit(op.body.block)
            for position in tensor_positions(op.results):
                self.keep(op.results[position], self.place_of(op.body.block.terminator, position))
        elif isinstance(op, BRANCHING) and all(len(region.blocks) <= 1 for region in op.regions):
            self.visit_branches(op)
        elif isinstance(op, scf.ExecuteRegion | memref.AllocaScope):
            self.visit_regions(op)
            for block in op.regions[0].blocks:
                if not block.terminator.successors:
                    self.take_all(block.terminator)
            self._make_results(op)
        else:
            if touches_tensors(op):
                self._visit_op(op)
            self.visit_regions(op)

    def _make_results(self, op: Operation) -> None:
        for position in tensor_positions(op.results):
            self.assign_place(op.results[position], self.new_place(op))

    def _visit_op(self, op: Operation) -> None:
        if isinstance(op, linalg.StructuredOp):
            for result, position in zip(op.results, op.init_positions):
                self.assign_place(result, self.write(op, position))
        elif isinstance(op, _UPDATES):
            self.assign_place(op.results[0], self.write(op, 0 if isinstance(op, vector.Scatter) else 1))
        elif isinstance(op, tensor.InsertSlice | bufferization.MaterializeInDestination):
            self._visit_insertion(op)
            if op not in self.in_position:
                self.copy_into_position(op)
        elif isinstance(op, VIEWS):
            self.assign_place(op.result, self._view(op))
        elif isinstance(
            op, tensor.Empty | bufferization.AllocTensor | arith.Constant | bufferization.ToTensor
        ):
            self.assign_place(op.result, self._origin(op))
        elif isinstance(op, bufferization.ToBuffer):
            self._visit_to_buffer(op)
        elif isinstance(op, arith.Select):
            self.visit_select(op)
        elif isinstance(op, cf.BranchLike):
            self.visit_branch(op)
        elif isinstance(op, (*_CALLS, func.Return)) and self.options.function_boundaries:
            self._visit_boundary(op)
        elif not isinstance(op, (*_READERS, bufferization.DeallocTensor)) and not self.is_region_exit(op):
            self._visit_unknown(op)

    def _visit_boundary(self, op: Operation) -> None:
        if isinstance(op, func.Return):
            self.take_all(op)
            return
        for position in tensor_positions(op.operands):
            takes_any = self.options.strided_arguments and op.operands[position].type.has_rank
            if not takes_any or self.place_of(op, position).buffer.is_in_other_space:
                self.plain(op, position)
        self._make_results(op)

    def _leave(self, op: Operation, places: dict[Value, Place]) -> None:
        """Notes that the op stays on tensors. `places` are those of the tensors that it gives."""
        may_stay = self.options.allow_unknown_ops or not self.options.covers(op)
        if not (may_stay or isinstance(op, (func.Func, func.Return, *_CALLS))):
            raise op.error("works on tensors, but Tilery doesn't know how to turn it into an op on buffers")
        self.unknown.add(op)
        for value, place in places.items():
            place.buffer.is_plain = not (self.options.strided_unknowns and value.type.has_rank)
            place.buffer.read_only, place.buffer.owned = "it comes from an op that stays on tensors", False

    def _visit_unknown(self, op: Operation) -> None:
        for position in tensor_positions(op.operands):
            place = self.place_of(op, position)
            if op.traits & Trait.TERMINATOR and (place.buffer.owned or place.buffer.borrowed):
                self.take(op, position)
        self._make_results(op)
        self._leave(op, {value: self.places[value] for value in op.results if is_tensor(value.type)})

    def _view(self, op: Operation) -> Place:
        place = self.place_of(op, 0)
        if op in self._claims.casts:
            return self.write(op, 0)
        if isinstance(op, tensor.ExtractSlice):
            return place.sliced(op, self.box_of(op))
        if isinstance(op, tensor.Reshape):
            return Place(self.plain(op, 0).part, op)
        if isinstance(op, tensor.CollapseShape) and not place.can_collapse(op):
            place = self.relocate(op, 0, Obstacle("the dimensions that it merges aren't contiguous"))
        if isinstance(op, Reassociating):
            return place.reshaped(op)
        return place if op.result.type.has_rank else self.plain(op, 0)

    def _origin(self, op: Operation) -> Place:
        place = self.new_place(op)
        buffer = place.buffer
        if isinstance(op, arith.Constant):
            buffer.read_only, buffer.owned = "it is a constant", False
        elif isinstance(op, bufferization.AllocTensor):
            buffer.is_plain = op.memory_space is None
            buffer.is_in_other_space = op.memory_space is not None
            if op.copy is not None:
                self.record_copy(op, 0, Obstacle("the op asks for a copy"))
        elif isinstance(op, bufferization.ToTensor):
            self._borrow(op, buffer)
        return place

    def _borrow(self, op: bufferization.ToTensor, buffer: Buffer) -> None:
        type = op.buffer.type
        is_usable = memref.STRIDED.accepts(type) and op not in self.lent_to
        is_scratch = is_usable and self._foreign.is_scratch(op)
        if is_scratch or (is_usable and self._foreign.stays_unchanged(op)):
            buffer.owned, buffer.is_plain = False, _is_plain_type(type)
            buffer.is_in_other_space = memref.memory_space_of(type) is not None
            buffer.read_only = None if is_scratch else "it is a memref of the program's own"
            self._scratch[op.buffer] = buffer
        else:
            self.snapshots[op] = None
            self.record_copy(op, 0, Obstacle("the memref may change while the tensor is needed"))

    def _visit_insertion(self, op: tensor.InsertSlice | bufferization.MaterializeInDestination) -> None:
        source = self.place_of(op, 0)
        if is_memref(op.dest.type):
            if source.buffer is self._scratch.get(op.dest) and source.part.selections:
                self.relocate(op, 0, Obstacle("it overlaps its destination"))
            elif source.buffer is self._scratch.get(op.dest):
                self.in_position.add(op)
            elif self._scratch.get(op.dest) in source.buffer.borrowed:
                self.relocate(op, 0, Obstacle("it may overlap its destination"))
            return
        dest = self.place_of(op, 1)
        part = self.accessed_part(op, dest)
        if source.part == part:
            self.in_position.add(op)
        elif obstacle := self.obstacle(op, 1, part, ignoring=[0]):
            dest = self.relocate(op, 1, obstacle)
        elif not source.part.is_disjoint_from(part):
            self.relocate(op, 0, Obstacle("it may overlap its destination"))
        self.assign_place(op.results[0], dest)

    def _visit_to_buffer(self, op: bufferization.ToBuffer) -> None:
        reach, type = self.reaches[op], op.result.type
        layout = strided_layout(type) if isinstance(type, MemRefType) else None
        fits_any = layout is not None and all(n < 0 for n in (layout.offset, *layout.strides))
        if reach.is_written or reach.escapes:
            self.write(op, 0)
            self.take(op, 0).buffer.is_handed_on = reach.escapes
            self.place_of(op, 0).buffer.read_only = "the program uses it as a memref"
        elif not fits_any or memref.memory_space_of(type) or not self.place_of(op, 0).buffer.is_plain:
            self.plain(op, 0)
