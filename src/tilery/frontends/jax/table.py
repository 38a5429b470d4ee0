"""The table of JAX's primitives, and the walk over a jaxpr."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar

import jax
import numpy as np
from jax.extend import core, source_info_util

from tilery.frontends import tensors as t
from tilery.ir import Error, Location

Row = TypeVar("Row", bound=Callable[..., Any])

ROWS: dict[str, Callable[..., Any]] = {}
"""Each takes the operands, and by name the primitive's parameters and `out`, its first result's type."""

KEY = t.U64  # a random key's two words, the first in the high half, so that a key is one element


def lowers(*names: str) -> Callable[[Row], Row]:
    def register(row: Row) -> Row:
        ROWS.update(dict.fromkeys(names, row))
        return row

    return register


def is_key(dtype: Any) -> bool:
    return bool(jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key))


def dtype_of(dtype: Any) -> t.DType:
    if is_key(dtype):
        if dtype._impl.name != "threefry2x32":
            raise Error(f"tilery.jit has JAX's default random keys, threefry2x32, but not {dtype._impl.name}")
        return KEY
    return t.BOOL if dtype == jax.dtypes.float0 else np.dtype(dtype)


def as_array(value: Any, dtype: Any) -> Any:
    """The form in which the program takes a value of that type."""
    if is_key(dtype):
        words = np.asarray(jax.random.key_data(value), KEY)
        return np.asarray(words[..., 0] << 32 | words[..., 1])
    return np.zeros(np.shape(value), bool) if dtype == jax.dtypes.float0 else np.asarray(value, dtype)


def _constant(value: Any, aval: Any) -> t.Tensor:
    dtype_of(aval.dtype)
    return t.constant(np.array(as_array(value, aval.dtype)))


def _place(equation: Any) -> Location | None:
    found = re.match(r"(.*):(\d+):\d+ \(", source_info_util.summarize(equation.source_info))
    return t.python_line(found[1], int(found[2])) if found else None


def _all_equations(jaxpr: Any) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        yield equation
        if equation.primitive.name in ROWS:
            for inner in core.jaxprs_in_params(equation.params):
                yield from _all_equations(inner)


def check_supported(jaxpr: Any) -> None:
    """Names every primitive that is lacking, each at its first use."""
    lacking: dict[str, Any] = {}
    for equation in _all_equations(jaxpr):
        if equation.primitive.name not in ROWS:
            lacking.setdefault(equation.primitive.name, equation)
    if lacking:
        (name, first), *others = lacking.items()
        error = Error(
            f"tilery.jit has no JAX primitive '{name}'; call it outside the function", _place(first)
        )
        for name, equation in others:
            error.note(f"nor has it '{name}'", _place(equation))
        raise error


def evaluate(jaxpr: Any, arguments: Sequence[t.Tensor]) -> list[t.Tensor]:
    """Builds a jaxpr, closed or not."""
    known: dict[Any, t.Tensor] = dict(zip(getattr(jaxpr, "jaxpr", jaxpr).invars, arguments, strict=True))
    if isinstance(jaxpr, core.ClosedJaxpr):
        known |= {var: _constant(value, var.aval) for var, value in zip(jaxpr.jaxpr.constvars, jaxpr.consts)}
        jaxpr = jaxpr.jaxpr

    def read(atom: Any) -> t.Tensor:
        return _constant(atom.val, atom.aval) if isinstance(atom, core.Literal) else known[atom]

    for equation in jaxpr.eqns:
        own = _place(equation)
        try:
            with t.located(own) if own else nullcontext():
                out = equation.outvars[0].aval if equation.outvars else None
                row = ROWS[equation.primitive.name]
                results = row(*map(read, equation.invars), **equation.params, out=out)
                for var, result in zip(
                    equation.outvars, [results] if isinstance(results, t.Tensor) else results, strict=True
                ):
                    known[var] = t.broadcast_to(result.cast(dtype_of(var.aval.dtype)), var.aval.shape)
        except Error as error:
            error.location = error.location or own
            raise
    return list(map(read, jaxpr.outvars))


def through_jax(function: Callable[..., Any], *operands: t.Tensor) -> list[t.Tensor]:
    """Builds what a function that is written in JAX computes."""
    jaxpr = jax.make_jaxpr(function)(*(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in operands))
    check_supported(jaxpr.jaxpr)
    return evaluate(jaxpr, operands)


def integers(values: Sequence[Any]) -> list[int]:
    """Parameters may hold NumPy's."""
    return [int(each) for each in values]
