"""Plans a product of narrow factors as one of 32-bit words, each of which holds several terms."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import replace

from tilery.autoschedule.sizes import ceil_div
from tilery.autoschedule.workload import AccessPattern, Conversion, Workload
from tilery.target.dot_products import FACTORS, dot_products_for
from tilery.target.processor import DotProduct
from tilery.transforms.structured.kernel import Plan

_WORD_BYTES = 4
_FEWEST_WORDS = 2


def plan_with_dot_products(workload: Workload, plan_words: Callable[[Workload], Plan]) -> Plan | None:
    """None if no instruction suits the factors, or if the terms of a word couldn't be loaded together."""
    kinds = dot_products_for(workload.target, workload.factors) if workload.factors else []
    if not kinds or not workload.may_reorder:
        return None
    kind, contiguous = kinds[0], {operand.contiguous for operand in workload.inputs}
    loop = max(workload.reduced, key=lambda each: (each in contiguous, workload.sizes[each]))
    if workload.sizes[loop] < _FEWEST_WORDS * kind.terms:
        return None
    plan = plan_words(_in_words(workload, loop, kind))
    is_side_by_side = all(
        operand.contiguous == loop if plan.lanes == loop else operand.position in plan.packed
        for operand in workload.inputs
        if {plan.lanes, loop} <= operand.loops
    )
    if not is_side_by_side or plan.registers[plan.lanes] == 1:
        return None
    if plan.lanes != loop and plan.lanes in workload.reduced:
        return None
    words = plan.registers[loop] if plan.lanes == loop else 1
    return replace(
        plan,
        order=(*(each for each in plan.order if each != loop), loop),
        registers=_with(plan.registers, loop, words * kind.terms),
        cache=plan.cache and _with(plan.cache, loop, plan.cache[loop] * kind.terms),
        least_task=plan.least_task * kind.terms,
        dot=kind.terms,
    )


def _with(sizes: tuple[int, ...], loop: int, size: int) -> tuple[int, ...]:
    return (*sizes[:loop], size, *sizes[loop + 1 :])


def _in_words(workload: Workload, loop: int, kind: DotProduct) -> Workload:
    def grouped(operand: AccessPattern) -> AccessPattern:
        if loop not in operand.loops:
            return operand
        conversion = operand.conversion
        if conversion is not None:  # the instruction itself widens to 32 bits
            is_too_narrow = operand.item_bytes < FACTORS[kind][0].element.bits // 8
            cost = conversion.cost - workload.target.op_costs.convert * (0 if is_too_narrow else 1)
            conversion = Conversion(cost, _WORD_BYTES) if cost > 0 else None
        is_in_words = operand.contiguous == loop
        return replace(
            operand,
            contiguous=loop if is_in_words else None,
            item_bytes=operand.item_bytes * kind.terms,
            row_length=ceil_div(operand.row_length, kind.terms) if is_in_words else operand.row_length,
            conversion=conversion,
        )

    words = copy(workload)
    words.sizes = [*_with(tuple(workload.sizes), loop, ceil_div(workload.sizes[loop], kind.terms))]
    words.inputs = [grouped(operand) for operand in workload.inputs]
    words.operands = (*words.inputs, *words.outputs)
    words.body_cost = words.step_cost = 2 if kind is DotProduct.INT16 else 1  # it has no accumulator
    words.factors = ()
    return words
