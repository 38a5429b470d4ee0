"""The table from ONNX's operators to the builder: how a row is declared, and how it is called."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from tilery.arrays.dtypes import Array
from tilery.frontends import tensors as t
from tilery.ir import Error

Value: TypeAlias = t.Tensor | tuple[t.Tensor, ...] | Array | None
"""A tuple is a sequence, an array is a constant of a type that the builder lacks, and None is absent."""

Subgraph: TypeAlias = Callable[..., list[Any]]
Function = TypeVar("Function", bound=Callable[..., Any])
Choice = TypeVar("Choice")

# Hints for runtimes, and settings for random numbers and 8-bit floats, which are refused anyway.
_WITHOUT_EFFECT = frozenset({"broadcast", "consumed_inputs", "is_test", "round_mode", "saturate", "seed"})


class Row(NamedTuple):
    function: Callable[..., Any]
    parameters: frozenset[str]
    takes: tuple[type, ...]

    def call(
        self, inputs: list[Value], attributes: dict[str, Any], given: Sequence[str], opset: int, outputs: int
    ) -> list[Value]:
        """`given` names the attributes that don't have their defaults."""
        for name in given:
            if name not in self.parameters and name not in _WITHOUT_EFFECT:
                raise Error(f"the attribute '{name}' is not supported")
        for each in inputs:
            if each is not None and not isinstance(each, self.takes):
                kind = f"values of type {each.dtype}" if isinstance(each, np.ndarray) else "sequences"
                raise Error(f"{kind} are not supported here")
        offered = {"opset": opset, "outputs": outputs} | attributes
        results = self.function(*inputs, **{name: offered[name] for name in self.parameters & offered.keys()})
        return results if isinstance(results, list) else [results]


_rows: dict[tuple[str, str], Row] = {}


def lowers(
    *operators: str, domain: str = "", takes: tuple[type, ...] = (), attributes: Sequence[str] = ()
) -> Callable[[Function], Function]:
    """Makes a function the row of these operators, in every opset.

    It gets the inputs in order, and the attributes that it names, with ONNX's defaults. So one parameter
    serves what was an attribute and is now an input. It may also name `opset`, and `outputs`, their number.
    It returns a value or a list of them. `takes` are the kinds of `Value` that it accepts besides tensors,
    and `attributes` those that go to its `**` parameter.
    """

    def register(function: Function) -> Function:
        row = Row(
            function, frozenset({*inspect.signature(function).parameters, *attributes}), (t.Tensor, *takes)
        )
        _rows.update({(domain, operator): row for operator in operators})
        return function

    return register


def row_for(domain: str, operator: str) -> Row | None:
    return _rows.get((domain, operator))


def chosen(name: str, value: object, choices: Mapping[Any, Choice]) -> Choice:
    """What an attribute's value stands for."""
    if value not in choices:
        raise Error(f"expected {name} to be one of {', '.join(map(repr, choices))}, but got {value!r}")
    return choices[value]
