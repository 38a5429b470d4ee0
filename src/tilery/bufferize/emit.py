"""Rewrites ops on tensors into ops on memrefs, as the analysis has planned."""

from __future__ import annotations

from tilery import ir
from tilery.bufferize import buffers
from tilery.bufferize.analysis import Analysis, touches_tensors
from tilery.bufferize.control import BRANCHING, LOOPS, tensor_positions
from tilery.bufferize.emit_control import ControlEmitter
from tilery.bufferize.globals import Globals
from tilery.bufferize.options import Options
from tilery.dialects import arith, bufferization, func, linalg, memref, scf, tensor, vector
from tilery.dialects.shaped import Reassociating
from tilery.ir import Block, Operation, Type, Value, is_tensor
from tilery.rewrite import Rewriter


class Rewriting(ControlEmitter):
    def __init__(self, plan: Analysis, rewriter: Rewriter) -> None:
        super().__init__(plan, rewriter)
        self._globals = Globals(rewriter)

    def emit_regions(self, op: Operation) -> None:
        for block in (block for region in op.regions for block in region.blocks):
            stays = op in self.plan.unknown and block.parent is not None and block is block.parent.block
            for argument in [argument for argument in block.args if is_tensor(argument.type)]:
                if stays:
                    self.bind(argument, self._to_buffer(self.rewriter.at_start(block), argument))
                elif isinstance(op, func.Func) and block is op.body.block:
                    type = _passed_type(argument.type, strided=self.plan.options.strided_arguments)
                    self.convert_argument(argument, block.add_arg(type, argument.index))
                else:
                    self.convert_argument(argument)
            self.emit_ops(block)
            if block.last is not None and self.plan.is_region_exit(block.last):
                self.update(block.last, self.plain_operands(block.last))
            self.free_buffers(block)

    def emit_ops(self, block: Block) -> None:
        for op in [op for op in block if op in self.plan.uses.start]:
            self.begin(op)
            for lender in self.plan.lent_to.get(op, ()):
                self.use(self.plan.place_of(lender, 0))
            if op.regions:
                self._emit_op_with_regions(op)
            elif touches_tensors(op) and not self.plan.is_region_exit(op):
                self._emit_op(op)

    def _emit_op_with_regions(self, op: Operation) -> None:
        if op in self.plan.unknown:
            self.emit_regions(op)
            if touches_tensors(op):
                self._emit_unknown(op)
        elif isinstance(op, LOOPS):
            self.emit_loop(op)
        elif isinstance(op, scf.InParallel):
            insertions = [
                nested for nested in op.body.block if isinstance(nested, tensor.ParallelInsertSlice)
            ]
            for insertion in insertions:
                self.operand(insertion, 0)
            for insertion in insertions:
                self._emit_insertion(insertion)
        elif isinstance(op, vector.Mask):
            self._emit_mask(op)
        elif isinstance(op, BRANCHING) and all(len(region.blocks) <= 1 for region in op.regions):
            self.emit_branches(op)
        else:
            self.emit_regions(op)
            if touches_tensors(op):
                self._emit_op(op)

    def _emit_mask(self, op: vector.Mask) -> None:
        terminator = op.body.block.terminator
        if op.masked_op is not None and touches_tensors(op.masked_op):
            self._emit_op(op.masked_op)
        for position in tensor_positions(op.results):
            self.bind(op.results[position], self.operand(terminator, position))
        self.update(terminator, [value for value in terminator.operands if not is_tensor(value.type)])
        self.convert_results(op, {})

    def _emit_op(self, op: Operation) -> None:
        if op in self.plan.unknown:
            self._emit_unknown(op)
        elif isinstance(op, tensor.InsertSlice | bufferization.MaterializeInDestination):
            self._emit_insertion(op)
        elif isinstance(op, arith.Select):
            self.emit_select(op)
        elif isinstance(op, linalg.StructuredOp | vector.Transfer | vector.Gather | vector.Scatter):
            self._emit_in_place(op)
        elif op.dialect in ("tensor", "bufferization", "arith"):
            new = self._replacement(op, self.before(op), self.operands(op))
            if new is not None and is_tensor(op.result.type):
                self.bind(op.result, new)
            elif new is not None:
                self.rewriter.replace_uses(op.result, new)
            self.replaced.append(op)
        elif isinstance(op, func.Call | func.CallIndirect | func.Return):
            self._emit_boundary(op)
        else:
            self.update(op, self.plain_operands(op))
            self.plain_results(op)

    def _emit_boundary(self, op: Operation) -> None:
        options, made = self.plan.options, tensor_positions(op.results)
        is_strided = options.strided_results if isinstance(op, func.Return) else options.strided_arguments
        operands = self.operands(op) if is_strided else self.plain_operands(op)
        for position in tensor_positions(op.operands) if is_strided else ():
            type = _passed_type(op.operands[position].type, strided=True)
            operands[position] = memref.cast(self.before(op), operands[position], type)
        self.update(op, operands)
        if not options.strided_results:
            self.plain_results(op)
            return
        results = list(op.results)
        for position in made:
            old = results[position]
            results[position] = Value(_passed_type(old.type, strided=True), op, position)
            self.bind(old, buffers.as_plain(self.rewriter.after(op), results[position]))
        op.results = tuple(results)

    def _emit_in_place(self, op: Operation) -> None:
        operands = self.operands(op)
        if isinstance(op, linalg.StructuredOp):
            first_init = len(op.inputs)
        else:
            first_init = 1 if isinstance(op, vector.Transfer) else 0
        for result, buffer in zip(op.results, operands[first_init:]):
            if is_tensor(result.type):
                self.bind(result, buffer)
        self.update(op, operands)
        self.convert_results(op, {})
        self.checked(op, needed=isinstance(op, vector.Gather | vector.Scatter))

    def _emit_unknown(self, op: Operation) -> None:
        operands = self.operands(op)
        for position in tensor_positions(op.operands):
            type = op.operands[position].type
            operands[position] = self.before(op).value(
                bufferization.ToTensor(operands[position], result=type)
            )
        self.update(op, operands)
        for result in (op.results[position] for position in tensor_positions(op.results)):
            self.bind(result, self._to_buffer(self.rewriter.after(op), result))

    def _to_buffer(self, rewriter: Rewriter, value: Value) -> Value:
        type = _passed_type(value.type, strided=self.plan.options.strided_unknowns)
        return rewriter.value(bufferization.ToBuffer(value, True, result=type))

    def _replacement(self, op: Operation, rewriter: Rewriter, operands: list[Value]) -> Value | None:
        match op:
            case tensor.ExtractSlice():
                return self._subview(op, operands[0])
            case tensor.Cast():
                return buffers.with_sizes_of(rewriter, operands[0], op.result.type)
            case Reassociating() | tensor.Reshape():
                return self._reshape(op, rewriter, operands)
            case tensor.Extract() | tensor.Insert():
                kind = memref.Load if isinstance(op, tensor.Extract) else memref.Store
                results = [op.result.type] if kind is memref.Load else []
                access = rewriter.insert(kind.create(operands, results))
                self.checked(access, needed=not op.is_speculatable())
                return access.results[0] if results else operands[1]
            case tensor.Dim():
                return rewriter.value(memref.Dim(*operands))
            case tensor.Rank():
                return rewriter.value(memref.Rank(*operands))
            case tensor.Empty():
                return buffers.allocate(rewriter, op.result.type, operands)
            case arith.Constant():
                return self._globals.buffer_for(op)
            case bufferization.AllocTensor() if op.copy is None:
                return buffers.allocate(rewriter, op.result.type, op.dynamic_sizes, op.memory_space)
            case bufferization.AllocTensor():
                return self._clone(op, operands[0], op.memory_space)
            case bufferization.ToTensor():
                return self._clone(op, op.buffer) if op in self.plan.snapshots else op.buffer
            case bufferization.ToBuffer():
                return _with_type(rewriter, operands[0], op)
        return None

    def _clone(self, op: Operation, source: Value, space: ir.Attribute | None = None) -> Value:
        buffer = buffers.allocate_like(self.before(op), source, space)
        self.fill_from(self.before(op), op.operands[0], source, buffer)
        return buffer

    def _subview(self, op: tensor.ExtractSlice | tensor.InsertsSlice, whole: Value) -> Value:
        rewriter, dropped = self.before(op), op.dropped_dims
        if not dropped and op in self.plan.uses.covering:
            return buffers.with_sizes_of(rewriter, whole, op.slice_type)
        view = memref.subview(rewriter, whole, *op.mixed_lists, dropped)
        return buffers.with_sizes_of(rewriter, view, op.slice_type)

    def _reshape(
        self, op: Reassociating | tensor.Reshape, rewriter: Rewriter, operands: list[Value]
    ) -> Value:
        source, type = operands[0], op.result.type
        if isinstance(op, tensor.Reshape):
            reshape = memref.Reshape(
                buffers.as_plain(rewriter, source), operands[1], result=buffers.buffer_type(type)
            )
            return rewriter.value(reshape)
        if known := self.homes.get(self.plan.places[op.result]):  # this undoes an earlier reshape
            return buffers.with_sizes_of(rewriter, known, type)
        if isinstance(op, tensor.ExpandShape) and not op.reassociation:
            ones = [1] * type.rank
            return buffers.with_sizes_of(
                rewriter, memref.expand_shape(rewriter, source, (), ones, ones), type
            )
        if isinstance(op, tensor.ExpandShape):
            sizes = [
                size if static == ir.DYNAMIC else static
                for size, static in zip(op.mixed_output_shape, type.shape)
            ]
            return memref.expand_shape(rewriter, source, op.reassociation, sizes, type.shape)
        if not op.reassociation:
            source = buffers.with_sizes_of(rewriter, source, type.with_shape([1] * source.type.rank))
        return memref.collapse_shape(rewriter, source, op.reassociation)

    def _emit_insertion(self, op: tensor.InsertsSlice | bufferization.MaterializeInDestination) -> None:
        source, dest = self.operands(op)[:2]
        if op not in self.plan.in_position:
            target = self._subview(op, dest) if isinstance(op, tensor.InsertsSlice) else dest
            if self.plan.uses.is_read(op, 0):
                self.fill_from(self.before(op), op.source, source, target)
        if op.results:
            self.bind(op.results[0], dest)
        self.replaced.append(op)


def _passed_type(tensor_type: Type, *, strided: bool) -> Type:
    type = buffers.buffer_type(tensor_type)
    return memref.with_dynamic_layout(type) if strided else type


def _with_type(rewriter: Rewriter, buffer: Value, op: bufferization.ToBuffer) -> Value:
    """The memref under the type that the program wants, which may call for a buffer of another layout."""
    type = op.result.type
    if memref.has_identity_layout(type):
        buffer = buffers.as_plain(rewriter, buffer)
    if buffer.type is type or memref.is_cast_compatible(buffer.type, type):
        return memref.cast(rewriter, buffer, type)
    if not isinstance(type, ir.MemRefType) or (type.layout is not None and not _is_fixed(type)):
        raise op.error(f"can't make a buffer of the type {type}")
    result = rewriter.value(memref.Alloc(buffers.dynamic_sizes(rewriter, buffer), result=type))
    buffers.copy(rewriter, buffer, result)
    return result


def _is_fixed(type: ir.MemRefType) -> bool:
    """Whether the layout leaves nothing for an allocation to choose."""
    if isinstance(type.layout, ir.StridedLayout):
        return ir.DYNAMIC not in (type.layout.offset, *type.layout.strides)
    return isinstance(type.layout, ir.AffineMapAttr) and not type.layout.value.num_symbols


def _signature(type: ir.FunctionType, options: Options) -> ir.FunctionType:
    def converted(part: Type, strided: bool) -> Type:
        if isinstance(part, ir.FunctionType):
            return _signature(part, options)
        return _passed_type(part, strided=strided) if is_tensor(part) else part

    inputs = tuple(converted(part, options.strided_arguments) for part in type.inputs)
    return ir.FunctionType(inputs, tuple(converted(part, options.strided_results) for part in type.results))


def convert_signatures(root: Operation, options: Options) -> None:
    """Puts memrefs in the types of functions, and of the values that stand for functions."""
    for op in root.walk():
        if isinstance(op, func.Func):
            op.function_type = _signature(op.function_type, options)
        arguments = (argument for region in op.regions for block in region.blocks for argument in block.args)
        for value in (*op.results, *arguments):
            if isinstance(value.type, ir.FunctionType):
                value.type = _signature(value.type, options)
