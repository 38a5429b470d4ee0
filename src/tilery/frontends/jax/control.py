"""Calls, which are inlined, and loops and branches, which stay loops and branches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tilery.frontends import tensors as t
from tilery.frontends.jax.table import dtype_of, evaluate, lowers
from tilery.frontends.tensors import Tensor
from tilery.ir import Error


@lowers("jit", "pjit", "call", "closed_call", "remat2", "custom_jvp_call", "custom_vjp_call", "composite")
@lowers("custom_vmap_call")
def call(
    *operands: Tensor, jaxpr: Any = None, call_jaxpr: Any = None, call: Any = None, **_: Any
) -> list[Tensor]:
    return evaluate(next(each for each in (jaxpr, call_jaxpr, call) if each is not None), operands)


@lowers("scan")
def scan(
    *operands: Tensor, jaxpr: Any, length: int, num_consts: int, num_carry: int, reverse: bool, **_: Any
) -> list[Tensor]:
    constants, starts = operands[:num_consts], operands[num_consts : num_consts + num_carry]
    inputs = operands[num_consts + num_carry :]
    outputs = [t.blank([length, *each.shape], dtype_of(each.dtype)) for each in jaxpr.out_avals[num_carry:]]

    def step(counter: Tensor, *carried: Tensor) -> list[Tensor]:
        i = t.as_size(length - 1 - counter if reverse else counter, may_be_negative=False)
        results = evaluate(jaxpr, [*constants, *carried[:num_carry], *(t.select(x, 0, i) for x in inputs)])
        rows = zip(carried[num_carry:], results[num_carry:])
        stored = [t.insert_slice(whole, t.expand_dims(row, 0), [i, *[0] * row.rank]) for whole, row in rows]
        return [*results[:num_carry], *stored]

    return t.loop(length, [*starts, *outputs], step) if length else [*starts, *outputs]


@lowers("while")
def while_loop(
    *operands: Tensor, cond_jaxpr: Any, cond_nconsts: int, body_jaxpr: Any, body_nconsts: int, **_: Any
) -> list[Tensor]:
    """Under vmap there is a test for each of the batch, and those that have ended stay as they are."""
    for_test, for_body = operands[:cond_nconsts], operands[cond_nconsts : cond_nconsts + body_nconsts]

    def goes_on(*carried: Tensor) -> Tensor:
        return evaluate(cond_jaxpr, [*for_test, *carried])[0]

    def step(*carried: Tensor) -> list[Tensor]:
        results = evaluate(body_jaxpr, [*for_body, *carried])
        if not cond_jaxpr.out_avals[0].shape:
            return results
        tests = goes_on(*carried)
        pairs = zip(results, carried)
        return [t.where(t.expand_dims(tests, *range(tests.rank, new.rank)), new, old) for new, old in pairs]

    def any_goes_on(*carried: Tensor) -> Tensor:
        tests = goes_on(*carried)
        return t.reduce_any(tests) if tests.rank else tests

    return t.loop_while(operands[cond_nconsts + body_nconsts :], any_goes_on, step)


def _for_this_machine(platforms: Sequence[Any]) -> int:
    """The default, which has None, comes last."""
    for number, names in enumerate(platforms):
        if names is None or "cpu" in names:
            return number
    raise Error("jax.lax.platform_dependent has no branch for the CPU")


@lowers("platform_index")
def platform_index(*, platforms: Sequence[Any], **_: Any) -> Tensor:
    return t.as_tensor(_for_this_machine(platforms), t.I32)


@lowers("cond")
def cond(
    index: Tensor, *operands: Tensor, branches: Sequence[Any], branches_platforms: Any = None, **_: Any
) -> list[Tensor]:
    if branches_platforms is not None:
        return evaluate(branches[_for_this_machine(branches_platforms)], operands)

    def among(first: int, count: int) -> list[Tensor]:
        if count == 1:
            return evaluate(branches[first], operands)
        half = count // 2
        return t.branch(
            index < first + half, lambda: among(first, half), lambda: among(first + half, count - half)
        )

    return among(0, len(branches))
