"""The builtin types."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from tilery.ir.diagnostics import Error
from tilery.ir.float_formats import FLOAT_FORMATS, FloatFormat
from tilery.ir.interning import Attribute, Interned, Show

DYNAMIC = -(2**63)
"""A size, offset or stride that only run time knows: `?` in MLIR."""


class _Itself:
    """A default that is the object itself. Unlike a property, it gives way to a field of that name."""

    def __get__(self, instance: object, owner: object = None) -> object:
        return instance


class Type(Interned):
    """Any type. A scalar answers the questions about shape as a container of rank 0 would."""

    if TYPE_CHECKING:

        @property
        def shape(self) -> tuple[int, ...]: ...

        @property
        def element(self) -> Type: ...

    else:
        shape = ()
        element = _Itself()

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def has_rank(self) -> bool:
        return True

    @property
    def is_static(self) -> bool:
        return self.has_rank and DYNAMIC not in self.shape

    @property
    def num_elements(self) -> int:
        """The product of the sizes, or DYNAMIC."""
        return math.prod(self.shape) if self.is_static else DYNAMIC

    @property
    def num_dynamic(self) -> int:
        return self.shape.count(DYNAMIC)

    @property
    def bits(self) -> int:
        """The width of the element, which must be a number. An index has 64 bits."""
        if self.element is self:
            raise Error(f"{self} has no bit width")
        return self.element.bits

    def with_element(self, element: Type) -> Type:
        return element

    def with_shape(self, shape: Iterable[int]) -> Type:
        raise TypeError(f"{self} has no shape")


class IntegerType(Type):
    width: int
    signedness: str = ""  # "s", "u", or "" for signless

    @property
    def bits(self) -> int:
        return self.width

    def text(self, show: Show) -> str:
        return f"{self.signedness}i{self.width}"


class IndexType(Type):
    @property
    def bits(self) -> int:
        return 64

    def text(self, show: Show) -> str:
        return "index"


class FloatType(Type):
    name: str

    @property
    def format(self) -> FloatFormat:
        return FLOAT_FORMATS[self.name]

    @property
    def bits(self) -> int:
        return self.format.width

    def text(self, show: Show) -> str:
        return self.name


class NoneType(Type):
    def text(self, show: Show) -> str:
        return "none"


class ComplexType(Type):
    part: Type

    @property
    def bits(self) -> int:
        return 2 * self.part.bits

    def text(self, show: Show) -> str:
        return f"complex<{show(self.part)}>"


class TupleType(Type):
    members: tuple[Type, ...]

    def text(self, show: Show) -> str:
        return f"tuple<{', '.join(map(show, self.members))}>"


class FunctionType(Type):
    inputs: tuple[Type, ...]
    results: tuple[Type, ...]

    def text(self, show: Show) -> str:
        return f"({', '.join(map(show, self.inputs))}) -> {result_list_text(self.results, show)}"


class OpaqueType(Type):
    """A type of a dialect that Tilery doesn't know, kept as it was spelled."""

    spelling: str

    def text(self, show: Show) -> str:
        return self.spelling


class ShapedType(Type):
    """A vector, tensor or memref, ranked or not."""

    def normalize(self) -> None:
        vars(self)["shape"] = tuple(map(int, self.shape))  # NumPy's integers wrap


class VectorType(ShapedType):
    shape: tuple[int, ...]
    element: Type
    scalable: tuple[bool, ...] = ()  # a flag for each dimension, or empty if none is scalable

    def normalize(self) -> None:
        super().normalize()
        self.scalable = self.scalable if any(self.scalable) else ()

    @property
    def scalable_dims(self) -> tuple[bool, ...]:
        return self.scalable or (False,) * self.rank

    def with_element(self, element: Type) -> VectorType:
        return VectorType(self.shape, element, self.scalable)

    def with_shape(self, shape: Iterable[int]) -> VectorType:
        return VectorType(tuple(shape), self.element)

    def text(self, show: Show) -> str:
        sizes = (f"[{n}]x" if scalable else f"{n}x" for n, scalable in zip(self.shape, self.scalable_dims))
        return f"vector<{''.join(sizes)}{show(self.element)}>"


class TensorType(ShapedType):
    shape: tuple[int, ...]
    element: Type
    encoding: Attribute | None = None

    def with_element(self, element: Type) -> TensorType:
        return TensorType(self.shape, element, self.encoding)

    def with_shape(self, shape: Iterable[int]) -> TensorType:
        return TensorType(tuple(shape), self.element, self.encoding)

    def text(self, show: Show) -> str:
        return f"tensor<{_sizes_text(self.shape)}{show(self.element)}{_suffix(show, self.encoding)}>"


class StridedLayout(Attribute):
    strides: tuple[int, ...]
    offset: int = 0

    def text(self, show: Show) -> str:
        offset = f", offset: {size_text(self.offset)}" if self.offset else ""
        return f"strided<[{', '.join(map(size_text, self.strides))}]{offset}>"


class MemRefType(ShapedType):
    shape: tuple[int, ...]
    element: Type
    layout: Attribute | None = None  # strided or an affine map; None is row-major
    memory_space: Attribute | None = None

    def with_element(self, element: Type) -> MemRefType:
        return MemRefType(self.shape, element, self.layout, self.memory_space)

    def with_shape(self, shape: Iterable[int]) -> MemRefType:
        """A row-major memref of that shape."""
        return MemRefType(tuple(shape), self.element, None, self.memory_space)

    def with_layout(self, layout: Attribute | None) -> MemRefType:
        return MemRefType(self.shape, self.element, layout, self.memory_space)

    def text(self, show: Show) -> str:
        suffix = _suffix(show, self.layout) + _suffix(show, self.memory_space)
        return f"memref<{_sizes_text(self.shape)}{show(self.element)}{suffix}>"


class UnrankedType(ShapedType):
    """Its `shape` is empty: ask `has_rank` first."""

    element: Type

    @property
    def has_rank(self) -> bool:
        return False


class UnrankedTensorType(UnrankedType):
    def with_element(self, element: Type) -> UnrankedTensorType:
        return UnrankedTensorType(element)

    def with_shape(self, shape: Iterable[int]) -> TensorType:
        return TensorType(tuple(shape), self.element)

    def text(self, show: Show) -> str:
        return f"tensor<*x{show(self.element)}>"


class UnrankedMemRefType(UnrankedType):
    memory_space: Attribute | None = None

    def with_element(self, element: Type) -> UnrankedMemRefType:
        return UnrankedMemRefType(element, self.memory_space)

    def with_shape(self, shape: Iterable[int]) -> MemRefType:
        return MemRefType(tuple(shape), self.element, None, self.memory_space)

    def text(self, show: Show) -> str:
        return f"memref<*x{show(self.element)}{_suffix(show, self.memory_space)}>"


def size_text(size: int) -> str:
    return "?" if size == DYNAMIC else str(size)


def _sizes_text(shape: Sequence[int]) -> str:
    return "".join(f"{size_text(size)}x" for size in shape)


def _suffix(show: Show, attribute: Attribute | None) -> str:
    return "" if attribute is None else f", {show(attribute).removesuffix(' : i64')}"


def result_list_text(types: Sequence[Type], show: Show) -> str:
    """What follows an arrow: a lone type needs no parentheses."""
    if len(types) == 1 and not isinstance(types[0], FunctionType):
        return show(types[0])
    return f"({', '.join(map(show, types))})"


def is_tensor(type: Type) -> bool:
    return isinstance(type, TensorType | UnrankedTensorType)


def is_memref(type: Type) -> bool:
    return isinstance(type, MemRefType | UnrankedMemRefType)


def compatible_shapes(first: Sequence[int], second: Sequence[int]) -> bool:
    """Whether the two could be equal at run time."""
    return len(first) == len(second) and all(a == b or DYNAMIC in (a, b) for a, b in zip(first, second))


I1, I8, I16, I32, I64 = (IntegerType(width) for width in (1, 8, 16, 32, 64))
F16, BF16, F32, F64 = (FloatType(name) for name in ("f16", "bf16", "f32", "f64"))
INDEX = IndexType()
