"""Patterns that rid a linalg.generic of operands, or of its dependence on them."""

from __future__ import annotations

from tilery import ir
from tilery.analysis.loop_roles import writes_each_element_once
from tilery.analysis.reductions.accumulations import dependents
from tilery.dialects import arith, linalg, tensor
from tilery.dialects.linalg.accesses import (
    Access,
    accesses,
    drop_unnecessary_inputs,
    sized_loops,
    with_accesses,
)
from tilery.rewrite import Patterns, Rewriter
from tilery.transforms.builders.views import empty_like

UNNECESSARY_INPUTS = Patterns()
UNIFORM_INPUTS = Patterns()
OVERWRITTEN_INITS = Patterns()
INITS_TO_INPUTS = Patterns()
SCALAR_INPUTS = Patterns()


@UNNECESSARY_INPUTS.on(linalg.Generic)
def erase_unnecessary_inputs(op: linalg.Generic, rewriter: Rewriter) -> None:
    drop_unnecessary_inputs(rewriter, op)


@UNNECESSARY_INPUTS.on(linalg.Generic)
def read_an_input_from_the_equal_init(op: linalg.Generic, rewriter: Rewriter) -> None:
    if not writes_each_element_once(op):
        return
    inputs, inits = accesses(op)
    initial = {(init.value, init.map): init.argument for init in inits}
    for access in inputs:
        rewriter.replace_uses(access.argument, initial.get((access.value, access.map), access.argument))


@UNNECESSARY_INPUTS.on(linalg.Generic)
def erase_an_unused_result(op: linalg.Generic, rewriter: Rewriter) -> None:
    if len(op.results) < 2:
        return
    inputs, inits = accesses(op)
    for i, result in enumerate(op.results):
        others, yielded = inits[:i] + inits[i + 1 :], op.yielded[:i] + op.yielded[i + 1 :]
        if result.users or len(sized_loops(inputs + others)) < op.num_loops:
            continue
        chain = dependents([inits[i].argument])
        if any(v is inits[i].argument or v.op in chain for v in yielded) or not all(map(ir.is_pure, chain)):
            continue
        op.body.block.terminator.set_operands(yielded)
        for link in reversed(chain):
            rewriter.erase(link)
        results = list(with_accesses(rewriter, op, inputs, others).results)
        rewriter.replace(op, [*results[:i], inits[i].value, *results[i:]])
        return


@UNIFORM_INPUTS.on(linalg.Generic)
def use_the_one_value_of_an_input(op: linalg.Generic, rewriter: Rewriter) -> None:
    """The body takes the value of a fill, or of a constant whose elements are all alike, directly."""
    if not op.on_tensors:
        return
    inputs, _ = accesses(op)
    for value, _, argument in inputs:
        if not argument.users:
            continue
        if fill := value.defined_by(linalg.Fill):
            rewriter.replace_uses(argument, fill.value)
        elif (number := ir.scalar_of(value.constant)) is not None and number.type is argument.type:
            rewriter.replace_uses(argument, rewriter.value(arith.Constant(number)))


@OVERWRITTEN_INITS.on(linalg.Generic)
def overwrite_an_empty_tensor(op: linalg.Generic, rewriter: Rewriter) -> None:
    """An init that is never read needn't be computed."""
    if not writes_each_element_once(op):
        return
    _, inits = accesses(op)
    for value, _, argument in inits:
        if not argument.users and not value.defined_by(tensor.Empty):
            rewriter.set_operand(op, argument.index, empty_like(rewriter, value))


@INITS_TO_INPUTS.on(linalg.Generic)
def read_inits_as_inputs(op: linalg.Generic, rewriter: Rewriter) -> None:
    """An op that reads its inits but reduces nothing becomes an elementwise one."""
    inputs, inits = accesses(op)
    if op.reduction_dims or not writes_each_element_once(op) or not any(arg.users for arg in op.init_args):
        return
    for i, init in enumerate(inits):
        if init.argument.users:
            inputs.append(init)
            inits[i] = Access(
                empty_like(rewriter, init.value), init.map, op.body.block.add_arg(init.argument.type)
            )
    rewriter.replace(op, with_accesses(rewriter, op, inputs, inits))


@SCALAR_INPUTS.on(linalg.Generic)
def extract_a_single_element_in_the_body(op: linalg.Generic, rewriter: Rewriter) -> None:
    inputs, inits = accesses(op)
    single = [each for each in inputs if all(result.is_constant for result in each.map.results)]
    if not single or not op.on_tensors:
        return
    inside = rewriter.at_start(op.body.block)
    for value, map, argument in single:
        if linalg.is_array(value):
            value = inside.value(
                tensor.Extract(value, arith.as_values(inside, map.evaluate([0] * map.num_dims)))
            )
        rewriter.replace_uses(argument, value)
    rewriter.replace(op, with_accesses(rewriter, op, [each for each in inputs if each not in single], inits))
