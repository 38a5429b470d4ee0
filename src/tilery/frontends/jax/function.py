"""A call of a `jax.jit` function: one program for each signature, as JAX has."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from tilery.dialects.builtin import Module
from tilery.frontends import tensors as t
from tilery.frontends.jax.table import as_array, check_supported, dtype_of, evaluate, is_key
from tilery.frontends.jitted import Jitted, compiled, under_own_name
from tilery.support import forking

_MOST_PROGRAMS = 256
# The settings that change what JAX traces.
_SETTINGS = (
    "jax_enable_x64",
    "jax_threefry_partitionable",
    "jax_default_prng_impl",
    "jax_random_seed_offset",
    "jax_numpy_dtype_promotion",
    "jax_numpy_rank_promotion",
)

_compiling = forking.LockPerProcess()


def _module(jaxpr: Any) -> Module:
    check_supported(jaxpr.jaxpr)
    with t.Function() as function:
        arguments = [function.argument(each.shape, dtype_of(each.dtype)) for each in jaxpr.in_avals]
        results = evaluate(jaxpr, arguments)
    return function.module(results)


def _as_key(bits: Any) -> Any:
    words = np.stack([bits >> np.uint64(32), bits], -1).astype(np.uint32)
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def _reader(dtype: Any) -> Callable[[Any], Any]:
    is_special = is_key(dtype) or dtype == jax.dtypes.float0
    return partial(as_array if is_special else np.asarray, dtype=dtype)


def _writer(dtype: Any) -> Callable[[Any], Any]:
    if dtype == jax.dtypes.float0:
        return lambda result: np.zeros(np.shape(result), dtype)
    return _as_key if is_key(dtype) else np.asarray


class _Program:
    def __init__(self, traced: Any, options: Mapping[str, Any]) -> None:
        self._call, self._tree = compiled(partial(_module, traced.jaxpr), options), traced.out_tree
        self._readers = [_reader(each.dtype) for each in traced.jaxpr.in_avals]
        self._writers = [_writer(each.dtype) for each in traced.jaxpr.out_avals]

    def __call__(self, leaves: Sequence[Any]) -> Any:
        results = self._call(*[read(leaf) for read, leaf in zip(self._readers, leaves, strict=True)])
        return self._tree.unflatten([write(result) for write, result in zip(self._writers, results)])


def _kind(leaf: Any) -> Hashable:
    if type(leaf) is np.ndarray:
        return leaf.shape, leaf.dtype
    return jax.typeof(leaf)  # type: ignore[no-any-return]


class JaxFunction(Jitted):
    function: Any

    def __init__(self, function: Any, options: Mapping[str, Any]) -> None:
        super().__init__(function, options)
        self._programs: dict[Hashable, _Program] = {}
        self._static = function._jit_info.static_argnums, function._jit_info.static_argnames

    def __reduce__(self) -> str | tuple[Any, ...]:
        """What `jax.jit` returns doesn't pickle, so it is found by name or made again."""
        named = under_own_name(self)
        if named is self:
            return super().__reduce__()
        if named is self.function:
            return _found, (f"{named.__module__}:{named.__qualname__}", self.options)
        return _remade, (self.function.__wrapped__, *self._static, self.options)

    def _traced(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return self.function.trace(*args, **kwargs)

    def trace(self, /, *args: Any, **kwargs: Any) -> Module:
        return _module(self._traced(args, kwargs).jaxpr)

    def _split(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, Any]:
        """The static arguments, and the others."""
        numbers, names = self._static
        if not numbers and not names:
            return None, (args, kwargs)
        given: list[tuple[Any, Any]] = [*enumerate(args), *kwargs.items()]
        static = {*names, *(n + len(args) if n < 0 else n for n in numbers)}
        return (
            tuple((place, type(each), each) for place, each in given if place in static),
            (
                [each for place, each in enumerate(args) if place not in static],
                {name: each for name, each in kwargs.items() if name not in static},
            ),
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        static, dynamic = self._split(args, kwargs)
        leaves, tree = jax.tree_util.tree_flatten(dynamic)
        if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):  # under jax.grad, say, JAX must see it
            return self.function(*args, **kwargs)
        try:
            key = static, tree, tuple(map(_kind, leaves)), tuple([getattr(jax.config, x) for x in _SETTINGS])
            program = self._programs.get(key)
        except TypeError:
            self._traced(args, kwargs)  # JAX says best what is wrong with an argument
            raise
        if program is None:
            with _compiling.held():
                if len(self._programs) >= _MOST_PROGRAMS:
                    self._programs.clear()
                program = self._programs.get(key) or _Program(self._traced(args, kwargs), self.options)
                self._programs[key] = program
        return program(leaves)


def _found(name: str, options: Mapping[str, Any]) -> JaxFunction:
    return JaxFunction(pkgutil.resolve_name(name), options)


def _remade(function: Any, numbers: Any, names: Any, options: Mapping[str, Any]) -> JaxFunction:
    return JaxFunction(jax.jit(function, static_argnums=numbers, static_argnames=names), options)
