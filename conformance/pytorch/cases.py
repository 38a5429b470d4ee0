"""The samples of `op_db`, and variations on them."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import torch
from torch.testing._internal import common_methods_invocations as database
from torch.testing._internal.common_utils import noncontiguous_like
from torch.utils._pytree import tree_map_only

DTYPES = ("float32", "bfloat16", "float16", "int64", "uint8", "bool")
VARIATIONS = ("static", "dynamic", "strided", "extreme", "invalid")

_LEFT_OUT = ("linalg.", "fft.", "special.", "signal.", "sparse.", "masked.", "jiterator")
_EXTREME_FLOATS = (math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0)


class Case(NamedTuple):
    operator: str
    dtype: str
    variation: str
    number: int

    def __str__(self) -> str:
        return ":".join(map(str, self))


@cache
def operators() -> dict[str, Any]:
    # Dynamo would end the graph at this wrapper, and each run sets the seed anyway.
    database.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)
    return {each.full_name: each for each in database.op_db if not each.name.startswith(_LEFT_OUT)}


@lru_cache(maxsize=2)
def _samples(name: str, dtype: str, are_invalid: bool) -> list[Any]:
    operator = operators()[name]
    torch.manual_seed(0)
    if are_invalid:
        return [each.sample_input for each in operator.error_inputs_func(operator, "cpu")]
    return list(operator.sample_inputs_func(operator, "cpu", getattr(torch, dtype), False))


def cases_of(
    name: str, dtypes: Sequence[str], variations: Sequence[str], most: int | None, seed: int
) -> Iterator[Case]:
    """`most` is the number of samples that are drawn for each dtype and variation."""
    operator = operators()[name]
    supported = [each for each in dtypes if getattr(torch, each) in operator.supported_dtypes("cpu")]
    kinds = [(dtype, each) for dtype in supported for each in variations if each != "invalid"]
    if "invalid" in variations and operator.error_inputs_func:
        kinds.append(("float32", "invalid"))  # these samples have dtypes of their own
    for dtype, variation in kinds:
        numbers = range(len(_samples(name, dtype, variation == "invalid")))
        draws = random.Random(f"{name} {dtype} {variation} {seed}")
        for number in sorted(draws.sample(numbers, min(most or len(numbers), len(numbers)))):
            yield Case(name, dtype, variation, number)


def arguments_of(case: Case) -> tuple[Any, Any]:
    """New tensors at each call, since an operator may change them."""
    sample = _samples(case.operator, case.dtype, case.variation == "invalid")[case.number]
    copies: dict[int, Any] = {}

    def varied(tensor: Any) -> Any:
        if tensor.layout != torch.strided or tensor.is_meta:
            return tensor
        if id(tensor) not in copies:
            memory = tensor.untyped_storage().clone()
            copy = tensor.new_empty(0).set_(memory, tensor.storage_offset(), tensor.shape, tensor.stride())
            if case.variation == "strided":
                copy = _strided(copy, case.number)
            elif case.variation == "extreme" and tensor.dtype == getattr(torch, case.dtype):
                copy = _with_extremes(copy.clone(), random.Random(f"{case} {len(copies)}"))
            copies[id(tensor)] = copy
        return copies[id(tensor)]

    args, kwargs = tree_map_only(torch.Tensor, varied, ((sample.input, *sample.args), sample.kwargs))
    return args, kwargs


def _strided(tensor: Any, number: int) -> Any:
    if number % 2 or tensor.dim() < 2:
        return noncontiguous_like(tensor)
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)


def _with_extremes(tensor: Any, draws: random.Random) -> Any:
    if tensor.dtype == torch.bool:
        return tensor
    choices: Sequence[float] = _EXTREME_FLOATS
    if not tensor.is_floating_point():
        limits = torch.iinfo(tensor.dtype)
        choices = (limits.min + 1, limits.max, limits.max // 2 + 2, 0)
    flat = tensor.as_strided([tensor.numel()], [1])
    for position in draws.sample(range(len(flat)), min(math.ceil(len(flat) / 4), 8)):
        flat[position] = draws.choice(choices)
    return tensor
