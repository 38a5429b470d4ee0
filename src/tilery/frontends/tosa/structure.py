"""What needs no tensor builder: types, constants, control flow and variables."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

from tilery import ir
from tilery.dialects import arith, func, ml_program, scf, tensor, tosa
from tilery.dialects.quantized import as_stored, storage_type
from tilery.ir import DYNAMIC, Block, Operation, Type, Value, types_of
from tilery.rewrite import Rewriter


def strip_quantized_types(root: Operation) -> None:
    for op in root.walk():
        arguments = (argument for region in op.regions for block in region.blocks for argument in block.args)
        for value in (*op.results, *arguments):
            value.type = as_stored(value.type)
        if isinstance(op, func.Func):
            sides = op.function_type.inputs, op.function_type.results
            op.function_type = ir.FunctionType(*(tuple(map(as_stored, side)) for side in sides))


def infer_shapes(root: Operation) -> None:
    """Users that aren't TOSA's operators keep the type that they had."""
    for op in root.walk(tosa.Operator):
        op.verify()  # its operands may have become more definite
        shape = op.inferred_shape()
        if shape is None:
            continue
        for result in filter(lambda each: ir.is_tensor(each.type), op.results):
            old = result.type
            sizes = zip(shape, tosa.sizes_of(result, len(shape)))
            result.type = ir.TensorType(
                tuple(known if size == DYNAMIC else size for size, known in sizes), old.element
            )
            if others := [user for user in result.users if not isinstance(user, tosa.Operator)]:
                rewriter = Rewriter().after(op)
                rewriter.replace_uses(result, tensor.cast(rewriter, result, old), others.__contains__)


def signless(element: Type) -> Type:
    return ir.IntegerType(element.width) if isinstance(element, ir.IntegerType) else element


def with_signs_of(rewriter: Rewriter, value: Value, element: Type) -> Value:
    """The same bits. arith and linalg's bodies have only signless integers."""
    while value.type.element is not element and (earlier := value.defined_by(tensor.Bitcast)):
        value = earlier.source
    if value.type.element is element:
        return value
    return rewriter.value(tensor.Bitcast(value, result=value.type.with_element(element)))


def lower_constants(root: Operation) -> None:
    for op in root.walk(tosa.Const):
        rewriter, values, element = Rewriter().before(op), op.values, op.output.type.element
        if storage_type(element) is not element or isinstance(values, ir.OpaqueElements):
            raise op.error(f"can't be lowered: arith.constant can't hold these values as a {op.output.type}")
        type = op.output.type.with_element(signless(element))
        if isinstance(values, ir.DenseResource):
            values = ir.DenseResource(values.resource, type)
        elif isinstance(values, ir.DenseElements):
            values = ir.DenseElements(values.data, type)
        rewriter.replace(op, with_signs_of(rewriter, rewriter.value(arith.Constant(values)), element))


def _cast_all(rewriter: Rewriter, values: Sequence[Value], types: Iterable[Type]) -> list[Value]:
    return [tensor.cast(rewriter, value, type) for value, type in zip(values, types)]


def _inlined(rewriter: Rewriter, block: Block, inputs: Sequence[Value]) -> list[Value]:
    return rewriter.inline_body(block, _cast_all(rewriter, inputs, types_of(block.args)))


def _truth_of(rewriter: Rewriter, condition: Value) -> Value:
    if not condition.type.has_rank:
        condition = tensor.cast(rewriter, condition, ir.TensorType((), ir.I1))
    return rewriter.value(tensor.Extract(condition, arith.as_values(rewriter, [0] * condition.type.rank)))


def lower_control_flow(root: Operation) -> None:
    for op in root.walk(post_order=True):
        if isinstance(op, tosa.CondIf):
            _lower_branch(Rewriter().before(op), op)
        elif isinstance(op, tosa.WhileLoop):
            _lower_loop(Rewriter().before(op), op)


def _lower_branch(rewriter: Rewriter, op: tosa.CondIf) -> None:
    def side(block: Block, inside: Rewriter) -> list[Value]:
        return _cast_all(inside, _inlined(inside, block, op.inputs), types_of(op.results))

    arms = (partial(side, region.block) for region in op.regions)
    rewriter.replace(op, scf.branch(rewriter, _truth_of(rewriter, op.condition), types_of(op.results), *arms))


def _lower_loop(rewriter: Rewriter, op: tosa.WhileLoop) -> None:
    types = types_of(op.body_graph.block.args)
    before, after = Block(types), Block(types)
    loop = rewriter.insert(scf.While(_cast_all(rewriter, op.inputs, types), before, after, outputs=types))
    testing, stepping = rewriter.at_end(before), rewriter.at_end(after)
    (condition,) = _inlined(testing, op.cond_graph.block, before.args)
    testing.insert(scf.Condition(_truth_of(testing, condition), before.args))
    stepping.insert(
        scf.Yield(_cast_all(stepping, _inlined(stepping, op.body_graph.block, after.args), types))
    )
    rewriter.replace(op, _cast_all(rewriter, loop.results, types_of(op.results)))


def lower_variables(root: Operation) -> None:
    for op in root.walk(tosa.VariableAccess):
        rewriter, type, symbol = Rewriter().before(op), op.definition.tensor_type, ir.SymbolRef((op.symbol,))
        if isinstance(op, tosa.VariableWrite):
            rewriter.insert(ml_program.GlobalStore(symbol, tensor.cast(rewriter, op.value, type)))
            rewriter.erase(op)
        else:
            tensor.replace_through_cast(
                rewriter, op, rewriter.value(ml_program.GlobalLoad(symbol, result=type))
            )
    for variable in root.walk(tosa.Variable):
        rewriter = Rewriter().before(variable)
        rewriter.insert(
            ml_program.Global(
                variable.sym_name, variable.tensor_type, True, variable.initial_value, "private"
            )
        )
        rewriter.erase(variable)
