"""The array that a traced function sees. Like NumPy's, it can be assigned to, and so can its views."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tilery.arrays.dtypes import Array
from tilery.frontends import tensors as t
from tilery.frontends.numpy.errors import BadType, BadValue, NeedsTracedArrays, Untraceable, here
from tilery.frontends.numpy.tape import Sizes, Tape, Value, active

Row = TypeVar("Row", bound=Callable[..., Any])

FUNCTIONS: dict[object, Callable[..., Any]] = {}
"""For each of NumPy's functions and methods, the one that does the same with traced arrays."""

_NO_VALUES = "a traced array has no values yet"
_UNSURE = (
    "whether NumPy's reshape gives a view or a copy depends here on the layout in memory, and an assignment "
    "makes that matter; call .copy() before the reshape"
)


def implements(*functions: object) -> Callable[[Row], Row]:
    def register(row: Row) -> Row:
        FUNCTIONS.update(dict.fromkeys(functions, row))
        return row

    return register


class Layout(IntEnum):
    """What is known of the strides that NumPy would have given it."""

    UNKNOWN = 0
    ORDERED = 1  # later axes have smaller ones
    DENSE = 2  # C-contiguous


class View(NamedTuple):
    read: Callable[..., t.Tensor]  # (whole, *parameters)
    write: Callable[..., t.Tensor] | None  # (whole, part, *parameters), which gives the new whole
    parameters: tuple[Any, ...]
    may_be_copy: bool = False


def current_tape() -> Tape:
    tape = active.get()
    if tape is None:
        raise _escaped()
    return tape


def _escaped() -> Untraceable:
    return Untraceable(
        "this traced array was kept beyond the call of tilery.jit that made it; return it instead", here()
    )


def refuse(message: str, kind: type[Untraceable] = Untraceable) -> NoReturn:
    raise current_tape().refuse(message, kind)


def lacking(name: str) -> NoReturn:
    refuse(f"tilery.jit has no {name}; call it outside the function, or write it with other functions")


class Traced(NDArrayOperatorsMixin):
    def __init__(self, value: Value, layout: Layout = Layout.DENSE, *, is_scalar: bool = False) -> None:
        self._tape, self._value = current_tape(), value
        self.layout = layout if len(value.shape) > 1 or layout else Layout.ORDERED
        self.is_scalar = is_scalar  # NumPy would have a scalar, which can't be changed, and not an array
        self.argument: Array | None = None  # the caller's array, if this stands for one
        self.last_use = self.first_write = 0  # as lengths of the tape
        self._parent: tuple[Traced, View, Value] | None = None  # with the value that it had when last read
        self._is_unsure = False

    @property
    def value(self) -> Value:
        """What it holds now."""
        if self._tape is not active.get():
            raise _escaped()
        self.last_use = len(self._tape.steps)
        if self._parent is not None:
            parent, view, seen = self._parent
            if (whole := parent.value) is not seen:
                self._is_unsure = view.may_be_copy
                (self._value,) = self._tape.record(view.read, [whole], *view.parameters)
                self._parent = parent, view, whole
        if self._is_unsure:
            refuse(_UNSURE)
        return self._value

    def viewed(self, view: View, layout: Layout) -> Traced:
        whole = self.value
        result = Traced(self._tape.record(view.read, [whole], *view.parameters)[0], layout)
        if not self.is_scalar:
            result._parent = self, view, whole
        return result

    def is_same_view(self, other: Traced) -> bool:
        mine, theirs = self._parent, other._parent
        return bool(mine and theirs and mine[0] is theirs[0] and mine[1] == theirs[1])

    def write(self, new: Value) -> None:
        """It has this array's shape and dtype."""
        if self._parent is None:
            self._write_own(new)
            return
        parent, view, _ = self._parent
        if view.write is None:
            raise BadValue("assignment destination is read-only", here())
        if view.may_be_copy:  # which is the same as a view, if nothing reads the original again
            while parent._parent is not None:
                parent = parent._parent[0]
            if parent.argument is not None or self.value is None:
                refuse(_UNSURE)
            parent._is_unsure, self._parent, self._value = True, None, new
        else:
            parent.write(self._tape.record(view.write, [parent.value, new], *view.parameters)[0])
            self._value, self._parent = new, (parent, view, parent.value)

    def _write_own(self, new: Value) -> None:
        if self._tape is not active.get():
            raise _escaped()
        if self.is_scalar:
            raise BadType(f"a numpy.{self.dtype} can't be assigned to", here())
        if self._is_unsure:
            refuse(_UNSURE)
        if self.argument is not None and not self.first_write:
            if not self.argument.flags.writeable:
                raise BadValue("assignment destination is read-only", here())
            self.first_write = len(self._tape.steps)
            self._tape.written.append(self.argument)
        self._value = new

    @property
    def shape(self) -> tuple[int, ...]:
        return self._value.shape

    @property
    def dtype(self) -> t.DType:
        return self._value.dtype

    ndim = property(lambda self: len(self._value.shape))
    size = property(lambda self: math.prod(self.shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)
    T, mT = property(np.transpose), property(np.matrix_transpose)
    real, imag = property(np.real), property(np.imag)
    __class__ = property(lambda self: self.dtype.type if self.is_scalar else np.ndarray)  # for isinstance

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
        return FUNCTIONS[np.ufunc](ufunc, method, inputs, options)

    def __array_function__(
        self, function: Any, types: Sequence[type], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        if not all(kind is Traced or issubclass(kind, np.ndarray) for kind in types):
            return NotImplemented
        return call_row(function, f"{function.__module__}.{function.__name__}", *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        if name in ("item", "tolist"):
            self._as_number()
        method = getattr(np.ndarray, name)
        function = method if method in FUNCTIONS else getattr(np, name, None)
        if function not in FUNCTIONS:
            lacking(f"ndarray.{name}")
        return partial(call_row, function, f"ndarray.{name}", self)

    def __getitem__(self, key: Any) -> Any:
        return FUNCTIONS[operator.getitem](self, key)

    def __setitem__(self, key: Any, new: Any) -> None:
        FUNCTIONS[operator.setitem](self, key, new)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> NoReturn:
        refuse(f"Python can't branch on this, since {_NO_VALUES}; use np.where, or branch outside tilery.jit")

    def _as_number(self, *_: object) -> NoReturn:
        refuse(
            f"Python needs a number here, but {_NO_VALUES}; use NumPy's functions and .astype, "
            "or convert the result outside tilery.jit"
        )

    __float__ = __int__ = __index__ = __complex__ = __round__ = __trunc__ = _as_number

    def __array__(self, *_: object, **__: object) -> NoReturn:
        refuse(
            f"an ordinary array is needed here, but {_NO_VALUES}; make the other array with np.zeros_like or "
            "pass it as an argument, convert with .astype, and call other libraries outside tilery.jit",
            NeedsTracedArrays,
        )

    def __copy__(self, memo: object = None) -> Any:
        return self if self.is_scalar else np.copy(self)

    __deepcopy__ = __copy__

    def __repr__(self) -> str:
        return f"<traced {self.dtype}{list(self.shape)}>"


def call_row(function: object, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Rows leave `out` to this."""
    row = FUNCTIONS.get(function) or lacking(name)
    out = kwargs.pop("out", None)
    try:
        result = row(*args, **kwargs)
    except TypeError as error:
        if (traceback := sys.exc_info()[2]) is None or traceback.tb_next is not None:
            raise
        refuse(f"tilery.jit's {name} doesn't take these arguments: {str(error).partition('() ')[2]}")
    if out is None:
        return result
    if destination(out).shape != result.shape:
        raise BadValue(f"the result has the shape {result.shape}, but out has {out.shape}", here())
    out.write(cast(result, out.dtype).value)
    return out


def destination(out: Any) -> Traced:
    if not is_traced(out):
        if not isinstance(out, np.ndarray):
            raise BadType(f"out must be an array, but is of type {type(out).__name__}", here())
        refuse(
            "a traced result can't be stored in an ordinary array; make that with np.zeros_like, "
            "pass it as an argument, or write a = a + b for a += b",
            NeedsTracedArrays,
        )
    return out  # type: ignore[no-any-return]


def is_traced(value: Any) -> bool:
    return type(value) is Traced


def holds_traced(value: Any) -> bool:
    return any(map(holds_traced, value)) if isinstance(value, list | tuple) else is_traced(value)


def traced(value: Any, dtype: Any = None) -> Traced:
    """As `numpy.asarray`."""
    if type(value) is Traced:
        return value if dtype is None else cast(value, dtype)
    if holds_traced(value):
        return FUNCTIONS[np.stack]([traced(each, dtype) for each in value])  # type: ignore[no-any-return]
    if isinstance(value, np.ma.MaskedArray | np.matrix):
        refuse(f"tilery.jit takes plain arrays, but not a {type(value).__name__}")
    tape, array = current_tape(), np.asarray(value, dtype)
    tape.supported(array.dtype)
    if array.ndim == 0:
        return Traced(tape.number(array.flat[0]), is_scalar=True)
    return Traced(tape.capture(array), layout_of(array))


def layout_of(array: Array) -> Layout:
    if array.flags.c_contiguous:
        return Layout.DENSE
    strides = [abs(stride) for stride, size in zip(array.strides, array.shape) if size > 1]
    return Layout.ORDERED if strides == sorted(strides, reverse=True) else Layout.UNKNOWN


def emit_all(function: Callable[..., Any], operands: Sequence[Traced], *parameters: Any) -> list[Traced]:
    """Records `function(*operands, *parameters)`. As in NumPy, results follow the operands' layout."""
    values = current_tape().record(function, [each.value for each in operands], *parameters)
    is_ordered = all(each.layout for each in operands)
    return [
        Traced(
            each,
            Layout.DENSE if is_ordered or len(each.shape) < 2 else Layout.UNKNOWN,
            is_scalar=not each.shape,
        )
        for each in values
    ]


def emit(function: Callable[..., Any], operands: Sequence[Traced], *parameters: Any) -> Traced:
    return emit_all(function, operands, *parameters)[0]


def cast(x: Traced, dtype: Any) -> Traced:
    """It may be `x` itself."""
    return x if x.dtype == dtype else emit(t.Tensor.cast, [x], current_tape().supported(np.dtype(dtype)))


def promoted(*values: Any) -> list[Traced]:
    """With their common dtype, in which Python's numbers have little say."""
    given = [each if type(each) in (int, float) else traced(each) for each in values]
    dtype = np.result_type(*(each.dtype if is_traced(each) else each for each in given))
    return [traced(each, dtype) for each in given]


def stretched(x: Traced, shape: Sequence[int]) -> Traced:
    return x if x.shape == tuple(shape) else emit(t.broadcast_to, [x], Sizes(shape))


def stand_in(x: Traced, shape: Sequence[int] | None = None) -> Array:
    """An array without memory of its own, on which NumPy can check a call and show the result's type."""
    return np.broadcast_to(np.ones((), x.dtype), x.shape if shape is None else shape)
