"""Reads a call's arguments from the command line's files and numbers, and saves arrays."""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilery.arrays.dtypes import numpy_dtype
from tilery.arrays.functions import signature_of
from tilery.cli.files import write_atomically
from tilery.dialects import func
from tilery.ir import Error


def read_arguments(inputs: Sequence[str], function: func.Func) -> list[Any]:
    arguments = [value for text in inputs for value in _read_input(text)]
    for i, (value, parameter) in enumerate(zip(arguments, signature_of(function).parameters)):
        # NumPy saves a bfloat16 as two plain bytes.
        if parameter.dtype == "bfloat16" and getattr(value, "dtype", None) == np.dtype("V2"):
            arguments[i] = value.view(numpy_dtype("bfloat16"))
    return arguments


def _read_input(text: str) -> list[Any]:
    if text in ("true", "false"):
        return [text == "true"]
    for number in (int, float):
        try:
            return [number(text)]
        except ValueError:
            continue
    try:
        loaded = np.load(text, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return [loaded]
        with loaded:
            return [loaded[name] for name in _argument_names(loaded.files)]
    except OSError as error:
        raise Error(f"can't read {text}: {error.strerror or error}") from None
    except MemoryError:
        raise Error(f"can't read {text}: its header describes more data than fits in memory") from None
    except Exception:  # damage surfaces from NumPy, zipfile, zlib or the header's parser, each in its own way
        raise Error(f"can't read {text}: it is not a whole .npy or .npz file of numbers") from None


def _argument_names(names: Sequence[str]) -> Sequence[str]:
    """arg0, arg1... if the archive has those (it may hold expected results too); otherwise all, as saved."""
    numbered = [name for name in names if name.startswith("arg") and name[3:].isdecimal()]
    return sorted(numbered, key=lambda name: int(name[3:])) or names


def save_array(path: str, array: Any) -> None:
    data = io.BytesIO()
    np.save(data, array)
    write_atomically(path, data.getvalue())


def save_archive(path: str, prefix: str, arrays: Sequence[Any]) -> None:
    """An .npz file, whose names are the prefix and a number."""
    data = io.BytesIO()
    np.savez(data, allow_pickle=False, **{f"{prefix}{number}": each for number, each in enumerate(arrays)})
    write_atomically(path, data.getvalue())
