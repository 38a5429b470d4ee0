"""What a traced mask selects. Its length is unknown, so it stays where it is, beside the mask."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from tilery.frontends import tensors as t
from tilery.frontends.numpy.array import Traced, current_tape, refuse, stretched, traced
from tilery.frontends.numpy.errors import BadValue

_REDUCTIONS = (np.sum, np.prod, np.mean, np.var, np.std, np.any, np.all, np.max, np.min, np.amax, np.amin)


def unknown_length(*_: object, **__: object) -> NoReturn:
    refuse(
        "the length of what a mask selects depends on its values, so it can only be computed on elementwise, "
        "reduced, or assigned under the same mask; use np.where"
    )


class Selection(NDArrayOperatorsMixin):
    """`whole[mask]`, where the mask covers the first axes."""

    def __init__(self, mask: Traced, whole: Traced) -> None:
        self.mask, self.whole = mask.copy(), whole.copy()

    dtype = property(lambda self: self.whole.dtype)
    ndim = property(lambda self: self.whole.ndim - self.mask.ndim + 1)
    __array__ = __len__ = __bool__ = __iter__ = __getitem__ = __setitem__ = unknown_length

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        function = getattr(np, name, None)
        return partial(function, self) if function in (*_REDUCTIONS, np.astype) else unknown_length()

    def spread(self, value: Any) -> Any:
        """An operand of the same operation, with an element for each of the whole's."""
        if isinstance(value, Selection):
            is_alike = value.mask.value == self.mask.value and value.ndim == self.ndim
            return value.whole if is_alike else unknown_length()
        return value if np.ndim(value) < self.ndim else unknown_length()

    @property
    def wide_mask(self) -> Any:
        return self.mask[(..., *[None] * (self.ndim - 1))]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or ufunc.signature or ufunc.nout > 1 or "where" in options:
            unknown_length()
        operands = list(map(self.spread, inputs))
        if ufunc is np.power and isinstance(inputs[1], Selection):  # an exponent that is left out is no error
            operands[1] = np.where(self.wide_mask, operands[1], operands[1].dtype.type(1))
        if "out" not in options:
            return Selection(self.mask, ufunc(*operands, **options))
        (out,) = options.pop("out")
        ufunc(*operands, out=self.spread(out) if isinstance(out, Selection) else unknown_length(), **options)
        return out

    def __array_function__(
        self, function: Callable[..., Any], types: object, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        if function in (np.clip, np.round, np.astype) or (function is np.where and len(args) == 3):
            given = [x if isinstance(x, type | np.dtype) else self.spread(x) for x in args]
            return Selection(self.mask, function(*given, **{k: self.spread(x) for k, x in kwargs.items()}))
        if function not in _REDUCTIONS or len(args) > 2 or kwargs.keys() - {"axis", "dtype", "ddof"}:
            unknown_length()
        return self._reduced(function, *args[1:], **kwargs)

    def _reduced(self, function: Callable[..., Any], axis: Any = None, **options: Any) -> Any:
        own = normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)
        axes = tuple(each + self.mask.ndim - 1 for each in own if each)
        if 0 not in own:
            return Selection(self.mask, function(self.whole, axis=axes, **options))
        if function in (np.max, np.amax, np.min, np.amin):
            message = "zero-size array to a reduction that has no identity"
            current_tape().require(self.mask.any().value, BadValue, message)
            options["initial"] = (t.lowest if function in (np.max, np.amax) else t.highest)(self.dtype)
        return function(self.whole, axis=(*range(self.mask.ndim), *axes), where=self.wide_mask, **options)


def assign(x: Traced, mask: Traced, new: Any) -> None:
    """`x[mask] = new`."""
    selection = Selection(mask, x)
    chosen = np.where(selection.wide_mask, traced(selection.spread(new), x.dtype), x)
    x.write(stretched(traced(chosen), x.shape).value)
