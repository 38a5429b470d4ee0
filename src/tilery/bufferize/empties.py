"""Gives a tensor.empty the memory that its contents are bound for, so that they need no copy."""

from __future__ import annotations

from tilery.analysis.statements import statement_of
from tilery.bufferize.motion import is_available, is_index_arithmetic, make_available
from tilery.bufferize.uses import VIEWS, overwrites_all
from tilery.dialects import affine, bufferization, linalg, scf, tensor, vector
from tilery.dialects.interfaces import DestinationStyle
from tilery.dialects.shaped import Reassociating
from tilery.dialects.tilery import Guard
from tilery.ir import Operation, Trait, Value, is_tensor
from tilery.rewrite import Rewriter

# Along a chain of pads, each empty tensor moves the guards of all the later ones again. A copy ends that.
_FREE_MOVES = 4096
_GUARDS_MOVED_PER_EMPTY = 32


def updated_operand(value: Value) -> Value | None:
    """The tensor whose buffer the value would like to have."""
    op = value.op
    if isinstance(op, vector.Mask) and op.masked_op is not None:
        op = op.masked_op
    if isinstance(op, DestinationStyle):
        return op.operands[op.init_positions[value.index]]
    if isinstance(op, scf.For):
        return tensor.same_shaped_operand(value)
    return op.operands[0] if isinstance(op, tensor.Cast | Reassociating) else None


class Elimination:
    """`undefined` lists the values that took the place of an empty tensor: their elements don't matter."""

    def __init__(self, rewriter: Rewriter) -> None:
        self.rewriter = rewriter
        self.undefined: list[Value] = []
        self._seen: set[Value] = set()
        self._earlier_dests: dict[Operation, Value] = {}  # how far back insertions have been followed
        self._spare_moves = _FREE_MOVES

    def run(self, root: Operation, *, into_loops: bool = False) -> None:
        """An outer destination goes first, so that the inner ones become parts of it."""
        pending = [root]
        while pending:
            for block in (block for region in pending.pop().regions for block in region.blocks):
                for op in reversed(list(block)):
                    if isinstance(op, scf.InParallel):
                        for insertion in op.regions[0].block:
                            self._visit(insertion, into_loops)
                        continue
                    self._visit(op, into_loops)
                    if op.regions:
                        pending.append(op)

    def _visit(self, op: Operation, into_loops: bool) -> None:
        if isinstance(op, tensor.InsertsSlice):
            self._into_slice(op)
        elif isinstance(op, bufferization.MaterializeInDestination):
            self._into_destination(op)
        elif (
            into_loops
            and op.traits & Trait.TERMINATOR
            and isinstance(loop := op.parent_op, scf.For | affine.For)
        ):
            for value, argument in zip(op.operands, loop.iter_args):
                found = self._trace(value, op) if is_tensor(value.type) and value.type.is_static else None
                if found:
                    self._replace(
                        *found, self.rewriter.before(found[0]).value(tensor.Cast(argument, result=value.type))
                    )

    def _trace(self, value: Value, anchor: Operation) -> tuple[tensor.Empty, list[Operation]] | None:
        """The empty tensor that a chain of updates starts from, and the views on the way back to it."""
        views: list[Operation] = []
        source: Value | None = value
        block = statement_of(anchor).block
        while (
            source is not None and source.block is block and source.type.has_rank and source not in self._seen
        ):
            self._seen.add(source)
            if isinstance(source.op, tensor.Empty):
                is_filled = source is not value and source.has_one_use
                return (source.op, views) if is_filled and all(map(_is_reversible, views)) else None
            if isinstance(source.op, VIEWS):
                views.append(source.op)
            source = updated_operand(source)
        return None

    def _prepare(self, values: list[Value], empty: tensor.Empty, anchor: Operation) -> bool:
        """Moves up to `empty` the values that locate its new memory, and the checks that it lies there."""
        guards: list[Guard] = []
        op, end = empty.next, statement_of(anchor)
        while op is not None and op is not end:
            if isinstance(op, Guard):
                guards.append(op)
            op = op.next
        self._spare_moves += _GUARDS_MOVED_PER_EMPTY
        if len(guards) > self._spare_moves:
            return False
        self._spare_moves -= len(guards)
        checked = [value for guard in guards for value in guard.operands]
        if not make_available(self.rewriter, [*values, *checked], empty, _is_cheap):
            return False
        for guard in guards:
            self.rewriter.before(empty).insert(guard)
        return True

    def _replace(self, empty: tensor.Empty, views: list[Operation], target: Value) -> None:
        rewriter = self.rewriter.before(empty)
        self.undefined.append(target)
        for view in views:
            target = _reversed(rewriter, view, target)
        self.rewriter.replace(empty, target)

    def _into_slice(self, op: tensor.InsertsSlice) -> None:
        if not (found := self._trace(op.source, op)):
            return
        empty, dest = found[0], self._earlier_dests.get(op, op.dest)
        dest = dest if dest.users else op.dest  # it may have been an empty tensor that is gone now
        while not is_available(dest, empty) and isinstance(dest.op, tensor.InsertSlice):
            dest = dest.op.dest
        if dest is not op.dest and op.dest.op is not None:
            self._earlier_dests[op.dest.op] = dest
        if self._prepare([dest, *op.operands[2:]], empty, op):
            part = tensor.ExtractSlice.of(*op.mixed_lists, source=dest, result=op.source.type)
            self._replace(*found, self.rewriter.before(empty).value(part))

    def _into_destination(self, op: bufferization.MaterializeInDestination) -> None:
        found = self._trace(op.source, op) if op.results or op.restrict else None
        if found and self._prepare([op.dest], found[0], op):
            rewriter, dest = self.rewriter.before(found[0]), op.dest
            if not op.results:
                type = op.source.type.with_shape(dest.type.shape)
                dest = rewriter.value(bufferization.ToTensor(dest, True, True, result=type))
            self._replace(*found, rewriter.value(tensor.Cast(dest, result=op.source.type)))

    def into_unread_inits(self, root: Operation) -> None:
        """An elementwise op's input is computed in the init, if the op has no use for that."""
        for op in root.walk(linalg.StructuredOp):
            if not op.on_tensors or op.reduction_dims:
                continue
            for position in op.init_positions:
                if overwrites_all(op, position) and op.indexing_maps[position].is_permutation:
                    self._into_init(op, position)

    def _into_init(self, op: linalg.StructuredOp, position: int) -> None:
        init, indexing = op.operands[position], op.indexing_maps[position]
        for value, own in zip(op.inputs, op.input_maps):
            found = self._trace(value, op) if value.type is init.type and own is indexing else None
            if found and is_available(init, found[0]) and self._prepare([], found[0], op):
                self._replace(*found, init)
                self.rewriter.set_operand(op, position, value)
                return


def _is_cheap(op: Operation) -> bool:
    return isinstance(op, (tensor.Empty, *VIEWS)) or is_index_arithmetic(op)


def _is_reversible(view: Operation) -> bool:
    """An expansion undoes a collapse only if it is plain what the sizes are."""
    shape = view.operands[0].type.shape
    groups = view.reassociation if isinstance(view, tensor.CollapseShape) else ()
    sizes = [[shape[i] for i in group] for group in groups]
    return all(sum(size < 0 for size in group) <= 1 and 0 not in group for group in sizes)


def _reversed(rewriter: Rewriter, view: Operation, result: Value) -> Value:
    """The operand of a cast or a reshape, made from what is to be its result."""
    type = view.operands[0].type
    if isinstance(view, tensor.ExpandShape):
        result = tensor.collapse_shape(rewriter, result, view.reassociation)
    elif isinstance(view, tensor.CollapseShape):
        sizes: list[Value | int] = list(type.shape)
        for i, group in enumerate(view.reassociation):
            for j in (j for j in group if type.shape[j] < 0):
                others = type.with_shape(type.shape[k] for k in group if k != j).num_elements
                sizes[j] = affine.floordiv(rewriter, tensor.dim(rewriter, result, i), others)
        result = tensor.expand_shape(rewriter, result, view.reassociation, sizes)
    return tensor.cast(rewriter, result, type)


def to_alloc_tensor(rewriter: Rewriter, empty: tensor.Empty) -> bufferization.AllocTensor:
    allocation = bufferization.AllocTensor(empty.dynamic_sizes, result=empty.result.type)
    rewriter.replace(empty, allocation)
    return allocation
