"""Decides which sizes are compiled in, so that a stream of new shapes needs few compilations.

The first few shapes of a form each get their own code. After that, sizes that have varied are dynamic, and
then all are. A shape that runs on dynamic code gets its own once it has taken about as long as compiling.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from tilery import api
from tilery.frontends.einsum.form import Form, Sizes
from tilery.support import forking

Kernel = Callable[..., Any]

_STATIC_SHAPES = 3
# In the time of one multiply-add. An estimate, unlike a clock, makes every run of a program choose alike.
_COMPILATION = 4 * 10**9
_CALL = 50_000
_ELEMENT_MOVED = 8

_FEWEST_CALLS = 4

_choosing = forking.LockPerProcess()  # so that threads which meet new shapes together share the compilations


@lru_cache(maxsize=512)
def _compiled(form: Form, sizes: Sizes) -> Kernel:
    return api.compile(str(form.module(sizes)))["einsum"]  # the disk cache finds a program by its text


@lru_cache(maxsize=1024)
def _versions(form: Form) -> list[Sizes]:
    """Those that were chosen for new shapes, from the most specific to the most general."""
    return []


def kernel_for(form: Form, sizes: tuple[int, ...]) -> Kernel:
    with _choosing.held():
        version = _version_for(form, sizes)
        kernel = _compiled(form, version)
    return kernel if version == sizes else _until_hot(kernel, form, sizes)


def _version_for(form: Form, sizes: tuple[int, ...]) -> Sizes:
    versions = _versions(form)
    fitting = (each for each in versions if all(fixed in (None, size) for fixed, size in zip(each, sizes)))
    version = next(fitting, None)
    if version is None:
        if len(versions) < _STATIC_SHAPES:
            version = sizes
        elif len(versions) == _STATIC_SHAPES:
            version = tuple(size if set(seen) == {size} else None for size, *seen in zip(sizes, *versions))
        else:
            version = (None,) * len(sizes)
        versions.append(version)
    return version


def _until_hot(kernel: Kernel, form: Form, sizes: tuple[int, ...]) -> Kernel:
    moved = sum(math.prod(sizes[loop] for loop in term) for term in (*form.inputs, form.output))
    calls_left = max(_COMPILATION // (_CALL + math.prod(sizes) + _ELEMENT_MOVED * moved), _FEWEST_CALLS)

    def call(*arrays: Any) -> Any:
        nonlocal kernel, calls_left
        calls_left -= 1
        if calls_left == -1:
            kernel = _compiled(form, sizes)
        return kernel(*arrays)

    return call
