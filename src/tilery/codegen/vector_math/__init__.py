"""Elementary functions as inline LLVM IR, for vectors of any width, accurate to 4 ulp."""

from __future__ import annotations

import inspect
from functools import cache
from typing import NamedTuple

from tilery.codegen.vector_math.builder import FORMATS, Body
from tilery.codegen.vector_math.functions import FUNCTIONS
from tilery.target.processor import Target


class Definition(NamedTuple):
    symbol: str  # without the @
    text: str
    declarations: tuple[str, ...]  # of the intrinsics that it calls; a module needs each only once


@cache
def definition(name: str, element: str, lanes: int, target: Target) -> Definition | None:
    """`name` on `<lanes x element>`, or on scalars if `lanes` is 1. None means: call libm."""
    function = FUNCTIONS.get(name)
    # The argument reductions are exact only with a fused multiply-add.
    if function is None or element not in FORMATS or not (target.has_fma or name == "rsqrt"):
        return None
    body = Body(lanes, is_avx512=target.triple.startswith("x86") and target.vector_bytes == 64)
    arguments = [body.argument(parameter, element) for parameter in inspect.signature(function).parameters]
    symbol = f"tilery.{name}.{arguments[0].suffix}"
    return Definition(symbol, body.define(symbol, arguments, function(*arguments)), tuple(body.declarations))
