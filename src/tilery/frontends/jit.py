"""`tilery.jit`: chooses the front end for a function."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from tilery import api
from tilery.frontends.jitted import Jitted
from tilery.ir import Error


def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """A function of NumPy arrays, or one from `jax.jit`, compiled when it is called. Also a decorator.

    The options are those of `tilery.compile`.
    """
    known = list(inspect.signature(api.compile).parameters)[1:]
    if unknown := options.keys() - set(known):
        raise Error(f"tilery.jit has no option {min(unknown)!r}; it has {', '.join(known)}")
    if function is None:
        return partial(jit, **options)
    if isinstance(function, Jitted):
        options, function = function.options | options, function.function
    if not callable(function):
        raise Error(f"tilery.jit needs a function, but got a value of type {type(function).__name__}")
    jax = sys.modules.get("jax")
    if jax and isinstance(function, jax.stages.Wrapped):
        from tilery.frontends.jax import JaxFunction

        return JaxFunction(function, options)
    from tilery.frontends.numpy import NumPyFunction

    return NumPyFunction(function, options)
