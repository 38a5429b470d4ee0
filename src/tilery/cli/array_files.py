"""Reads a call's arguments from the command line's files and numbers, and writes arrays as files' bytes."""

from __future__ import annotations

import io
import math
import re
import sys
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from tilery.arrays.arguments import convert_arguments, integer_range
from tilery.arrays.dtypes import numpy_dtype
from tilery.arrays.functions import signature_of
from tilery.arrays.signature import Parameter, Signature
from tilery.dialects import func
from tilery.ir import Error, Location
from tilery.syntax.lexer import Lexer, as_value_name

_NUMBERED = re.compile(r"(?:arg|arr_)([0-9]{1,9})")


class _Number(str):
    """A number as it was typed. Its parameter decides what it means: `-0` is a float's negative zero."""


def read_arguments(inputs: Sequence[str], function: func.Func) -> list[Any]:
    """An archive's arrays go to the arguments that they are named after. The rest fill the gaps, in order."""
    names = argument_names(function)
    placed: dict[int, Any] = {}
    unnamed: list[Any] = []
    unused: list[str] = []
    for text in inputs:
        if is_number(text):
            unnamed.append(_Number(text.strip()))
            continue
        with _loaded(text) as loaded:
            if isinstance(loaded, np.ndarray):
                unnamed.append(loaded)
                continue
            positions, in_order = _choose(loaded.files, names)
            unnamed += (loaded[key] for key in in_order)
            unused += (f"'{key}' in {text}" for key in loaded.files if key not in (*positions, *in_order))
            for key, position in positions.items():
                if position in placed:
                    raise Error(f"'{key}' in {text} is a second array for the argument %{names[position]}")
                placed[position] = loaded[key]
    gaps = [position for position in range(len(names)) if position not in placed]
    if placed and len(unnamed) < len(gaps):
        missing = ", ".join(f"%{names[position]}" for position in gaps[len(unnamed) :])
        hint = f"; no argument is named like {', '.join(unused)}" if unused else ""
        raise Error(f"there is no input for {missing} of @{function.sym_name}{hint}")
    placed.update(zip(gaps, unnamed))
    values = [*(placed[position] for position in sorted(placed)), *unnamed[len(gaps) :]]
    signature = signature_of(function)
    values[: len(names)] = map(_as_meant, values, signature.parameters)
    return _with_memrefs_for_numbers(values, signature)


def argument_names(function: func.Func) -> list[str]:
    """As the source spells them, without the %. In either form of the op they are its first values."""
    assert isinstance(function.loc, Location)
    lexer, names = Lexer(function.loc.source), list[str]()
    lexer.seek(function.loc.offset)
    while lexer.token and len(names) < len(function.function_type.inputs):
        if (token := lexer.advance()).startswith("%"):
            names.append(token[1:])
    return names


def archive_keys(function: func.Func) -> list[str]:
    """Names under which arguments are read back in their places: arg0, arg1... unless those mean others."""
    names = argument_names(function)
    numbered = [f"arg{position}" for position in range(len(names))]
    return names if any(key != own and key in names for key, own in zip(numbered, names)) else numbered


def _choose(keys: Sequence[str], names: Sequence[str]) -> tuple[dict[str, int], list[str]]:
    """The positions of the arrays that name an argument, and the arrays that count without naming one.

    Others, such as expected results, are left out. They all count only if no name says anything.
    """
    numbered = {f"arg{position}": position for position in range(len(names))}
    exact = numbered | {name: position for position, name in enumerate(names)}
    spelled = {key: as_value_name(key.removeprefix("%")) for key in keys}
    positions = {key: exact[name] for key, name in spelled.items() if name in exact}
    folded = [name.casefold() for name in names]
    for key in keys:
        name = spelled[key].casefold()
        if folded.count(name) == 1 and folded.index(name) not in positions.values():
            positions.setdefault(key, folded.index(name))
    counted = {key: int(match[1]) for key in keys if (match := _NUMBERED.fullmatch(key))}
    in_order = sorted((key for key in counted if key not in positions), key=counted.__getitem__)
    if not positions:
        in_order += [key for key in keys if key not in counted]
    return positions, in_order


def is_number(text: str) -> bool:
    try:
        _number(text)
    except ValueError:
        return False
    return True


def _number(text: str) -> bool | int | float:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        return int(text, 16 if "x" in text.lower() else 10)
    except ValueError:
        return float(text)


@contextmanager
def _loaded(path: str) -> Iterator[Any]:
    """An array, or an archive that reads its arrays on demand."""
    name = "<stdin>" if path == "-" else path
    try:
        with ExitStack() as stack:
            file = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            yield np.load(file if file.seekable() else io.BytesIO(file.read()), allow_pickle=False)
    except Error:
        raise
    except OSError as error:
        raise Error(f"can't read {name}: {error.strerror or error}") from None
    except MemoryError:
        raise Error(f"can't read {name}: its header describes more data than fits in memory") from None
    except Exception:  # damage surfaces from NumPy, zipfile, zlib or the header's parser, each in its own way
        raise Error(f"can't read {name}: it is not a whole .npy or .npz file of numbers") from None


def _as_meant(value: Any, parameter: Parameter) -> Any:
    """What a file or a word can't say about itself, the parameter says."""
    dtype = numpy_dtype(parameter.dtype)
    if isinstance(value, _Number):
        text, value = value, _number(value)
        if isinstance(value, float) and math.isinf(value) and "inf" not in text.lower():
            raise Error(f"{text} is too large for {parameter.text}")
        is_negative_zero = value == 0 and text.startswith("-") and integer_range(parameter) is None
        return -0.0 if is_negative_zero else value
    if not isinstance(value, np.ndarray):
        return value
    if parameter.dtype == "bfloat16" and value.dtype == np.dtype("V2"):  # as NumPy saves a bfloat16
        return value.view(dtype)
    is_saved_number = value.ndim == 0 and value.dtype.name in ("bool", "int64", "float64")
    return value.item() if is_saved_number else value


def _with_memrefs_for_numbers(values: list[Any], signature: Signature) -> list[Any]:
    """A number can't be updated in place, so it becomes an array just as it would for a tensor."""
    pairs = list(zip(values, signature.parameters))
    numbers = [
        i for i, (value, p) in enumerate(pairs) if p.kind == "memref" and isinstance(value, int | float)
    ]
    if not numbers:
        return values
    as_tensors = (
        replace(p, kind="tensor") if i in numbers else p for i, p in enumerate(signature.parameters)
    )
    arrays = convert_arguments(replace(signature, parameters=tuple(as_tensors)), values)
    return [arrays[i] if i in numbers else value for i, value in enumerate(values)]


def array_file(array: Any) -> bytes:
    data = io.BytesIO()
    np.save(data, array)
    return data.getvalue()


def archive_file(arrays: Mapping[str, Any]) -> bytes:
    """`numpy.savez` takes the names as keywords, and so not all names."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, array in arrays.items():
            archive.writestr(f"{name}.npy", array_file(array))
    return data.getvalue()
