"""Removes every op and type of the shape dialect, keeping the meaning of error values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tilery import ir
from tilery.dialects import arith, builtin, cf, func, scf, shape, vector
from tilery.ir import I1, INDEX, Operation, Type, Value, types_of
from tilery.ir.symbols import unused_symbol_name
from tilery.lowering.shape import errors, extents, formulas
from tilery.rewrite import Rewriter

_STAND_INS = {
    shape.SHAPE: shape.extent_tensor(),
    shape.VALUE_SHAPE: shape.extent_tensor(),
    shape.SIZE: INDEX,
    shape.WITNESS: I1,
}


def lower_all_shapes(root: Operation, rewriter: Rewriter | None = None) -> None:
    """Leaves no op or type of the shape dialect. An error value raises where it is unwrapped or returned."""
    rewriter = rewriter or Rewriter()
    for library in root.walk(shape.FunctionLibrary, post_order=True):
        rewriter.erase(library)
    for module in root.walk(builtin.Module):
        _Lowering(module, rewriter).run()


def _lowered(type: Type) -> Type:
    if isinstance(type, ir.FunctionType):
        return ir.FunctionType(tuple(map(_lowered, type.inputs)), tuple(map(_lowered, type.results)))
    return _STAND_INS.get(type, type)


def _defined_values(op: Operation) -> list[Value]:
    return [*op.results, *(arg for region in op.regions for block in region.blocks for arg in block.args)]


class _Lowering:
    def __init__(self, module: builtin.Module, rewriter: Rewriter) -> None:
        self.module, self.rewriter = module, rewriter
        self.failures = errors.Failures(module)
        self.suspects: set[Value] = set()  # the values that may be errors

    def ops(self) -> list[Operation]:
        return [
            op for top in self.module.body.block if not isinstance(top, builtin.Module) for op in top.walk()
        ]

    def run(self) -> None:
        ops = self.ops()
        has_errors = any(isinstance(op, shape.Computation) and op.failure and op.holds_errors for op in ops)
        exits = self.separate_entry_points(ops) if has_errors else []
        ops = self.ops()
        wrapping = {op for op in ops if isinstance(op, shape.Computation) and op.holds_errors}
        self.expose_operands(ops)
        for op in ops:
            for value in _defined_values(op):
                if has_errors and shape.can_be_error(value.type):
                    self.suspects.add(value)
                value.type = _lowered(value.type)
            if isinstance(op, func.Func):
                op.function_type = _lowered(op.function_type)
        # Bodies go before the ops that hold them, which then have only to move them.
        nested = [op for op in reversed(ops) if op.regions]
        for op in (*(op for op in ops if not op.regions), *nested):
            if op.dialect == "shape" and not isinstance(op, shape.Terminator):
                self.lower(op, op in wrapping)
        for terminator in exits:
            self.stop_on_errors(self.rewriter.before(terminator), terminator.operands)

    def separate_entry_points(self, ops: Sequence[Operation]) -> list[func.Return]:
        """The returns to Python, where errors raise. Other callers get copies that pass errors on."""
        entries = {
            op.sym_name: op
            for op in ops
            if isinstance(op, func.Func) and not op.is_external
            if any(map(shape.can_be_error, op.function_type.results))
        }
        references = [op for op in ops if isinstance(op, func.Call | func.Constant)]
        called = {op: op.function.sym_name for op in references if op.function.sym_name in entries}
        copies = {name: unused_symbol_name(self.module, f"{name}.inner") for name in called.values()}
        for op, name in called.items():
            op.attrs["callee" if isinstance(op, func.Call) else "value"] = ir.SymbolRef((copies[name],))
        for name, copy in copies.items():
            self.rewriter.after(entries[name]).insert(
                entries[name].copy_with(sym_name=copy, sym_visibility="private")
            )
        return [terminator for function in entries.values() for terminator in function.walk(func.Return)]

    def expose_operands(self, ops: Sequence[Operation]) -> None:
        """An op that opens a pair gets the value as a last operand; one that reads a shape gets the shape."""
        opened = {op: _paired_value(op) for op in ops if isinstance(op, shape.ValueOf | shape.ValueAsShape)}
        for opener, value in opened.items():
            opener.set_operands([opener.arg, value])
        for op in ops:
            if (
                isinstance(op, shape.ShapeOf | shape.Dim | shape.With)
                and op.operands[0].type is not shape.VALUE_SHAPE
            ):
                op.set_operand(0, extents.shape_of(self.rewriter.before(op), op.operands[0]))

    def error_in(self, rw: Rewriter, values: Iterable[Value]) -> Value | None:
        return errors.first_set(rw, (errors.code_of(rw, value) for value in values if value in self.suspects))

    def stop_on_errors(self, rw: Rewriter, values: Iterable[Value]) -> None:
        if code := self.error_in(rw, values):
            self.failures.stop_if_set(rw, code)

    def lower(self, op: Operation, wraps_errors: bool) -> None:
        rw = self.rewriter.before(op)
        values = (
            self.computed(rw, op, wraps_errors) if isinstance(op, shape.Computation) else self.other(rw, op)
        )
        if op.regions:
            self.suspects.update(new for old, new in zip(op.results, values) if old in self.suspects)
        rw.replace(op, values)

    def computed(self, rw: Rewriter, op: shape.Computation, wraps_errors: bool) -> Sequence[Value]:
        inputs, types = op.operands[:1] if op.regions else op.operands, types_of(op.results)

        def compute(rw: Rewriter) -> list[Value]:
            return [_convert(rw, value, type) for value, type in zip(formulas.results(rw, op), types)]

        if not wraps_errors:
            self.stop_on_errors(rw, inputs)
            if op.failure:
                rw.insert(cf.Assert(formulas.validity(rw, op), op.failure))
            return compute(rw)
        own = self.failures.code_unless(rw, formulas.validity(rw, op), op) if op.failure else None
        code = errors.first_set(rw, filter(None, (self.error_in(rw, inputs), own)))

        def fail(rw: Rewriter) -> list[Value]:
            assert code is not None
            return [errors.error_value(rw, code, type) for type in types]

        values = scf.branch(rw, errors.is_set(rw, code), types, fail, compute) if code else compute(rw)
        if code:
            self.suspects.update(values)
        return values

    def other(self, rw: Rewriter, op: Operation) -> Sequence[Value]:
        match op:
            case shape.ConstShape():
                return [extents.cast(rw, rw.value(arith.Constant(op.shape)), op.result.type)]
            case shape.ConstSize() | shape.ConstWitness():
                return [rw.value(arith.Constant(op.constant_value()))]
            case shape.Predicate():
                return [self.predicate(rw, type(op), op.shapes)]
            case shape.ShapeConstraint():
                rw.insert(cf.Assert(self.predicate(rw, op.predicate, op.shapes), op.failure))
                return [arith.constant(rw, 1, I1)]
            case shape.CstrRequire():
                rw.insert(cf.Assert(op.pred, op.msg))
                return [arith.constant(rw, 1, I1)]
            case shape.AssumingAll():
                return [arith.all_of(rw, op.inputs) or arith.constant(rw, 1, I1)]
            case shape.Assuming():
                rw.insert(cf.Assert(op.witness, op.failure))
                return rw.inline_body(op.body.block, [])
            case shape.DebugPrint() if op.source.type is op.result.type:
                failed = errors.is_set(rw, self.error_in(rw, op.operands) or arith.constant(rw, 0))
                scf.branch(rw, failed, (), _print_invalid, lambda rw: _print(rw, op.source))
                return op.operands
        raise op.error("is not supported at run time")

    def predicate(self, rw: Rewriter, kind: type[shape.Predicate], shapes: Sequence[Value]) -> Value:
        holds, code = extents.PREDICATES[kind](rw, shapes), self.error_in(rw, shapes)
        if code is None:
            return holds
        all_errors = None
        if kind is shape.ShapeEq:
            all_errors = arith.all_of(rw, [errors.is_set(rw, errors.code_of(rw, s)) for s in shapes])
        among_errors = all_errors or arith.constant(rw, 0, I1)
        return rw.value(arith.Select(errors.is_set(rw, code), among_errors, holds))


def _convert(rw: Rewriter, value: Value, type: Type) -> Value:
    """Goes through an unknown rank where the two types disagree, so that the program fails when it runs."""
    if value.type.has_rank and type.has_rank and not ir.compatible_shapes(value.type.shape, type.shape):
        unknown = value.type.with_shape([ir.DYNAMIC] * type.rank)
        value = extents.cast(
            rw, value, unknown if value.type.rank == type.rank else ir.UnrankedTensorType(type.element)
        )
    return extents.cast(rw, value, type)


def _paired_value(op: shape.ValueOf | shape.ValueAsShape) -> Value:
    value = op.arg
    while pairing := value.defined_by(shape.With):
        value = pairing.operand
    if value.type is shape.VALUE_SHAPE:
        raise op.error("can be compiled only if its pair comes straight from shape.with_shape")
    fits = (
        ir.is_tensor(value.type)
        and ir.is_tensor(op.result.type)
        and value.type.element is op.result.type.element
    )
    if isinstance(op, shape.ValueOf) and not fits and value.type is not op.result.type:
        raise op.error(f"can't give the {value.type} in its pair as a {op.result.type}")
    return value


def _print_invalid(rw: Rewriter) -> Sequence[Value]:
    return rw.insert(vector.Print(string_literal="invalid\n")).results


def _print(rw: Rewriter, value: Value) -> Sequence[Value]:
    if value.type is INDEX:
        return rw.insert(vector.Print(value)).results
    rw.insert(vector.Print(punctuation="open"))
    loop = scf.For.build(rw, 0, extents.rank_of(rw, value), 1)
    inside, index = rw.at_start(loop.body.block), loop.induction_var
    is_later = arith.compare(inside, "ne", index, loop.lower_bound)
    scf.branch(inside, is_later, (), lambda rw: rw.insert(vector.Print(punctuation="comma")).results)
    inside.insert(vector.Print(extents.at(inside, value, index), punctuation="no_punctuation"))
    rw.insert(vector.Print(punctuation="close"))
    return rw.insert(vector.Print()).results
