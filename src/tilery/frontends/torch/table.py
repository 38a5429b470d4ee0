"""The table from ATen's operators to the builder: how a row is declared, and how it is called."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import torch

from tilery.frontends import tensors as t
from tilery.frontends.torch.dtypes import NUMPY_DTYPES
from tilery.frontends.torch.graph import ScalarInfo, Step, Value, substitute, tensor_info
from tilery.ir import Error

Row = TypeVar("Row", bound=Callable[..., Any])

# These say where a result lies, which its strides tell.
_PLACEMENT = frozenset({"device", "layout", "memory_format", "non_blocking", "pin_memory"})


class Unsupported(Error):
    """A row raises this for arguments that it can't handle. The op then runs in PyTorch."""


class Expected(NamedTuple):
    """What PyTorch says of a result. A size is None if no formula gives it."""

    shape: tuple[Any, ...]
    dtype: t.DType

    @property
    def sizes(self) -> t.Shape:
        if None in self.shape:
            raise Unsupported("has a result whose size only its data gives")
        return self.shape


_rows: dict[Any, tuple[Callable[..., Any], str | None]] = {}


def lowers(*operators: Any) -> Callable[[Row], Row]:
    """Makes a function the row of these overloads, or of all the overloads of these operators.

    It gets the schema's arguments in order, with defaults filled in and without those of placement. Tensors,
    dtypes and symbolic integers are the builder's, and other symbolic numbers are tensors of rank 0. If its
    first parameter is named `out`, that gets the `Expected` result, or a list of them; `step` gets the step.
    Its results are cast to the expected dtypes. It isn't called if they all have no elements.
    """

    def register(row: Row) -> Row:
        first_parameter = next(iter(inspect.signature(row).parameters), None)
        _rows.update(dict.fromkeys(operators, (row, first_parameter)))
        return row

    return register


def _row_of(target: Any) -> tuple[Callable[..., Any], str | None] | None:
    if not isinstance(target, torch._ops.OpOverload) or target._schema.is_mutable:
        return None
    return _rows.get(target) or _rows.get(target.overloadpacket)


def has_row(target: Any) -> bool:
    return _row_of(target) is not None


def lower_step(step: Step, known: Mapping[Value, Any]) -> dict[Value, t.Tensor]:
    """Builds the step's results from `known`, which has its operands and the sizes of its results."""
    found = _row_of(step.target)
    if found is None:
        raise Unsupported("")
    for value in (*step.operands, *step.outputs):
        if obstacle := getattr(value.info, "obstacle", None):
            raise Unsupported(f"has {obstacle}")
    if ScalarInfo(object) in (value.info for value in step.operands):
        raise Unsupported("has an operand that is not a dense tensor")
    if any(isinstance(value.info, ScalarInfo) for value in step.outputs):
        raise Unsupported("has a result that is not a dense tensor")
    row, first_parameter = found
    arguments = _arguments(step, known)
    expected = _expected(step.results, known)
    with t.located(step.source and t.python_line(*step.source)):
        if _are_empty(expected if isinstance(expected, list) else [expected]):
            infos = {value: _expected(value, known) for value in step.outputs}
            return {value: t.full(info.sizes, 0, info.dtype) for value, info in infos.items()}
        context = {"out": [expected], "step": [step]}.get(first_parameter or "", [])
        built = row(*context, *arguments)
        if not isinstance(step.results, list):
            return {} if step.results is None else {step.results: _conformed(built, expected)}
        triples = zip(step.results, built, expected, strict=True)
        return {value: _conformed(tensor, wanted) for value, tensor, wanted in triples if value is not None}


def _arguments(step: Step, known: Mapping[Value, Any]) -> list[Any]:
    arguments = []
    for position, formal in enumerate(step.target._schema.arguments):
        if formal.name not in _PLACEMENT:
            is_positional = position < len(step.args)
            given = (
                step.args[position] if is_positional else step.kwargs.get(formal.name, formal.default_value)
            )
            arguments.append(_converted(substitute(given, known)))
    return arguments


def _converted(argument: Any) -> Any:
    if isinstance(argument, complex) or (isinstance(argument, torch.dtype) and argument not in NUMPY_DTYPES):
        raise Unsupported(f"has the argument {argument}")
    return NUMPY_DTYPES[argument] if isinstance(argument, torch.dtype) else argument


def _expected(results: Any, known: Mapping[Value, Any]) -> Any:
    if isinstance(results, list):
        return [_expected(each, known) for each in results]
    if results is None:
        return None
    info = tensor_info(results)
    return Expected(substitute(info.shape, known), NUMPY_DTYPES[info.dtype])


def _are_empty(expected: list[Expected | None]) -> bool:
    return bool(expected) and all(each and 0 in each.shape for each in expected)


def _conformed(tensor: t.Tensor, expected: Expected) -> t.Tensor:
    """Gives it PyTorch's names for its sizes, which its guards have shown to be equal."""
    if not expected.shape and t.volume(tensor.shape) == 1:
        tensor = t.reshape(tensor, [])
    shape = [ours if theirs is None else theirs for ours, theirs in zip(tensor.shape, expected.shape)]
    differences = (ours - theirs for ours, theirs in zip(tensor.shape, shape))
    if tensor.rank != len(expected.shape) or any(isinstance(each, int) and each for each in differences):
        raise Unsupported(f"would have the shape {list(tensor.shape)}, not {list(expected.shape)}")
    return t.reindex(tensor, shape, lambda *position: position).cast(expected.dtype)
