"""Steps that test the payload, and are refused with the reason if it doesn't match."""

from __future__ import annotations

import operator
from collections.abc import Iterable

from tilery.analysis.contractions import product_factors
from tilery.analysis.loop_roles import contraction_roles, convolution_roles
from tilery.analysis.reductions.accumulations import reduction_combiner
from tilery.dialects import linalg, transform
from tilery.ir import (
    AffineMapAttr,
    Error,
    FloatType,
    IntegerAttr,
    IntegerType,
    Operation,
    Refusal,
    Trait,
    Value,
    plural,
)
from tilery.schedule import State, applies
from tilery.schedule.handles import Item, location_of


def _only(handle: Value, state: State) -> Item:
    items = state.items(handle)
    if len(items) != 1:
        raise Error(f"a matcher needs a handle to exactly one item, but this one has {len(items)}")
    return items[0]


def _structured(handle: Value, state: State) -> linalg.StructuredOp:
    op = _only(handle, state)
    if not isinstance(op, linalg.StructuredOp):
        raise Refusal("it is not a structured op", location_of(op))
    return op


def _set_integers(handle: Value, integers: Iterable[int], state: State) -> None:
    state.set(handle, map(IntegerAttr, integers))


@applies(transform.MatchOperationEmpty)
def operation_empty(step: transform.MatchOperationEmpty, state: State) -> None:
    if ops := state.ops(step.operand_handle):
        raise ops[0].refusal("the handle is not empty")


@applies(transform.MatchOperationName)
def operation_name(step: transform.MatchOperationName, state: State) -> None:
    op = _only(step.operand_handle, state)
    assert isinstance(op, Operation)
    if op.name not in step.op_names:
        raise op.refusal(f"the op is a '{op.name}', which is not among the names")


@applies(transform.MatchParamCmpI)
def compare_params(step: transform.MatchParamCmpI, state: State) -> None:
    params, references = state.params(step.param), state.params(step.reference)
    if len(params) != len(references):
        raise step.refusal(f"it compares {plural(len(params), 'item')} with {len(references)}")
    for param, reference in zip(params, references):
        if not (isinstance(param, IntegerAttr) and isinstance(reference, IntegerAttr)):
            raise Error(f"only integers can be compared, not {param} and {reference}")
        if not getattr(operator, step.predicate)(param.value, reference.value):
            raise step.refusal(f"'{param.value} {step.predicate} {reference.value}' doesn't hold")


@applies(transform.MatchStructured)
def structured(step: transform.MatchStructured, state: State) -> None:
    block = step.body.block
    if step.failure_propagation_mode != "suppress":
        yielded = state.run_block(block, [[_structured(step.current, state)]])
    elif isinstance(op := _only(step.current, state), linalg.StructuredOp):
        yielded = state.run_block(block, [[op]], on_refusal="stop")
    else:
        yielded = [[] for _ in step.outputs]
    for result, items in zip(step.outputs, yielded):
        state.set(result, items)


@applies(transform.MatchStructuredBody)
def body(step: transform.MatchStructuredBody, state: State) -> None:
    op = _structured(step.operand_handle, state)
    if step.reduction_position is not None:
        if not 0 <= step.reduction_position < len(op.inits):
            raise op.refusal(f"the op has {plural(len(op.inits), 'init')}, so no #{step.reduction_position}")
        reduction_combiner(op, step.reduction_position)
    elif step.passthrough:
        if list(op.yielded) != op.body.block.args[: len(op.inputs)]:
            raise op.refusal("the body doesn't yield its inputs as they are")
    elif step.elementwise:
        _check_elementwise(op)
    elif step.contraction is not None:
        _check_contraction(op, *step.contraction)
    else:
        raise Error("it names no condition on the body")


def _check_elementwise(op: linalg.StructuredOp) -> None:
    reads_plainly = all(map.is_projected_permutation() for map in op.input_maps)
    if op.reduction_dims or not reads_plainly or not all(map.is_permutation for map in op.init_maps):
        raise op.refusal("the op doesn't compute each element from the matching ones of its inputs")
    for nested in op.body.block.without_terminator():
        is_plain = nested.traits & (Trait.ELEMENTWISE | Trait.CONSTANT)
        if not is_plain and nested.name not in ("affine.apply", "linalg.index", "tensor.extract"):
            raise nested.refusal(f"the body has '{nested.name}', which is not elementwise")


def _check_contraction(op: linalg.StructuredOp, multiply: str, add: str) -> None:
    if len(op.inputs) != 2 or len(op.inits) != 1:
        raise op.refusal("a contraction has two inputs and one init")
    first, second = product_factors(op, multiply, add)
    if first.position == second.position:
        raise op.refusal("the body multiplies one input by itself, and not by the other")


@applies(transform.MatchStructuredClassifyContractionDims, transform.MatchStructuredClassifyConvolutionDims)
def classify(step: transform.StructuredPredicate, state: State) -> None:
    is_contraction = isinstance(step, transform.MatchStructuredClassifyContractionDims)
    op = _structured(step.operand_handle, state)
    roles = contraction_roles(op) if is_contraction else convolution_roles(op)
    for result, loops in zip(step.results, roles):
        _set_integers(result, loops, state)


@applies(transform.MatchStructuredDim)
def dim(step: transform.MatchStructuredDim, state: State) -> None:
    op = _structured(step.operand_handle, state)
    loops = step.positions(op.num_loops)
    for loop in loops:
        kind = op.iterator_types[loop]
        if (step.parallel and kind != linalg.PARALLEL) or (step.reduction and kind != linalg.REDUCTION):
            raise op.refusal(f"loop {loop} is a {kind} one")
    if step.sizes is not None:
        _set_integers(step.sizes, [op.static_loop_sizes[loop] for loop in loops], state)


@applies(transform.MatchStructuredElementalBitwidth)
def bitwidth(step: transform.MatchStructuredElementalBitwidth, state: State) -> None:
    value = _only(step.operand_handle, state)
    assert isinstance(value, Value)
    if not isinstance(value.type.element, IntegerType | FloatType):
        raise Refusal(f"the elements of {value.type} have no fixed width", location_of(value))
    _set_integers(step.result, [value.type.bits], state)


@applies(transform.MatchStructuredInput, transform.MatchStructuredInit)
def operands(step: transform.OperandPredicate, state: State) -> None:
    op = _structured(step.operand_handle, state)
    is_input = isinstance(step, transform.MatchStructuredInput)
    values, maps = (op.inputs, op.input_maps) if is_input else (op.inits, op.init_maps)
    captured: list[Item] = []
    for i in step.positions(len(values)):
        what = f"{'input' if is_input else 'init'} #{i}"
        if step.permutation and not maps[i].is_permutation:
            raise op.refusal(f"the map of {what} is not a permutation")
        if step.projected_permutation and not maps[i].is_projected_permutation():
            raise op.refusal(f"the map of {what} is not a projected permutation")
        if step.captured is None or step.captured.type is transform.ANY_VALUE:
            captured.append(values[i])
        elif step.captured.type is transform.MAP_PARAM:
            captured.append(AffineMapAttr(maps[i]))
        elif (producer := values[i].op) is None:
            raise op.refusal(f"{what} is a block argument, so no op produces it")
        else:
            captured.append(producer)
    if step.captured is not None:
        state.set(step.captured, captured)


@applies(transform.MatchStructuredNumInputs)
def num_inputs(step: transform.MatchStructuredNumInputs, state: State) -> None:
    _set_integers(step.result, [len(_structured(step.operand_handle, state).inputs)], state)


@applies(transform.MatchStructuredNumInits)
def num_inits(step: transform.MatchStructuredNumInits, state: State) -> None:
    _set_integers(step.result, [len(_structured(step.operand_handle, state).inits)], state)


@applies(transform.MatchStructuredRank)
def rank(step: transform.MatchStructuredRank, state: State) -> None:
    _set_integers(step.result, [_structured(step.operand_handle, state).num_loops], state)


@applies(transform.MatchStructuredResult)
def result(step: transform.MatchStructuredResult, state: State) -> None:
    op = _structured(step.operand_handle, state)
    if not -len(op.results) <= step.position < len(op.results):
        raise op.refusal(f"the op has {plural(len(op.results), 'result')}, so no #{step.position}")
    value = op.results[step.position]
    users = list(value.users)
    if (step.any and not users) or (step.single and len(users) != 1):
        raise op.refusal(f"result #{step.position} has {plural(len(users), 'user')}")
    state.set(step.result, users[-1:] if step.any or step.single else [value])
