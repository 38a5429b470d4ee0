"""The descriptors with which an op declares its operands, results, attributes, regions and successors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar, Generic, Self, TypeVar

from tilery.ir.attributes import DenseArray, int_array
from tilery.ir.constraints import ANY, Constraint
from tilery.ir.interning import Attribute
from tilery.ir.operation import Block, Effect, Operation, Region, Value, types_of
from tilery.ir.types import I32, Type

T = TypeVar("T")
TypeRule = Callable[[Any], "Type | Sequence[Type]"]
REQUIRED: Any = object()


class Field:
    """Each op class gets its own copy, which knows its name and its place among fields of its sort."""

    name: str

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin


class Segment(Field):
    """A field that covers a run of the op's operands, results, regions or successors."""

    sort: ClassVar[str]  # the name of that tuple on the op
    variadic: ClassVar[bool] = False
    optional: ClassVar[bool] = False
    position: int
    span: slice | None  # None where the op records the sizes in an attribute

    @cached_property
    def sizes_attribute(self) -> str:
        return f"{self.sort[:-1]}SegmentSizes"

    def locate(self, op: Operation) -> slice:
        if self.span is not None:
            return self.span
        sizes = op.attrs[self.sizes_attribute]
        assert isinstance(sizes, DenseArray)
        start = sum(sizes.values[: self.position])
        return slice(start, start + sizes.values[self.position])

    def items(self, op: Operation) -> tuple[Any, ...]:
        items: tuple[Any, ...] = getattr(op, self.sort)[self.span or self.locate(op)]
        return items


class ValueField(Segment):
    """`accepts` is a constraint or the one type allowed. `like` names a field of the same type.

    `type` computes the type from the op: it is inferred where it isn't given, and verified. `infer` is
    the same but only a default. `effect` is what the op does to the memory that the value refers to.
    """

    def __init__(
        self,
        accepts: Constraint | Type = ANY,
        *,
        like: str | None = None,
        type: TypeRule | None = None,
        infer: TypeRule | None = None,
        effect: Effect | tuple[Effect, ...] = (),
    ) -> None:
        self.fixed_type = accepts if isinstance(accepts, Type) else None
        self.constraint = accepts if isinstance(accepts, Constraint) else ANY
        self.like, self.rule, self.default_rule = like, type, infer
        self.effects = (effect,) if isinstance(effect, Effect) else effect

    def required_types(self, op: Operation) -> Type | Sequence[Type] | None:
        """One type for every value, a type for each, or None if only the constraint applies."""
        if self.like is None:
            return self.rule(op) if self.rule else self.fixed_type
        other = getattr(op, self.like)
        if isinstance(other, tuple):
            return types_of(other)
        return None if other is None else other.type


class _Operand(ValueField):
    sort = "operands"

    def __set__(self, op: Operation, new: Value | Sequence[Value] | None) -> None:
        values = (new,) if isinstance(new, Value) else tuple(new or ())
        operands = list(op.operands)
        operands[self.locate(op)] = values
        if self.span is None:
            sizes = op.attrs[self.sizes_attribute]
            assert isinstance(sizes, DenseArray)
            resized = (*sizes.values[: self.position], len(values), *sizes.values[self.position + 1 :])
            op.attrs[self.sizes_attribute] = int_array(resized, I32)
        op.set_operands(operands)


class _Result(ValueField):
    sort = "results"


class _One(Segment, Generic[T]):
    def __get__(self, op: Any, owner: Any = None) -> T:
        if op is None:
            return self  # type: ignore[return-value]
        return getattr(op, self.sort)[(self.span or self.locate(op)).start]  # type: ignore[no-any-return]


class _Many(Segment, Generic[T]):
    variadic = True

    def __get__(self, op: Any, owner: Any = None) -> tuple[T, ...]:
        return self if op is None else self.items(op)  # type: ignore[return-value]


class _Maybe(Segment, Generic[T]):
    optional = True

    def __get__(self, op: Any, owner: Any = None) -> T | None:
        return self if op is None else (self.items(op) or (None,))[0]  # type: ignore[return-value]


class Operand(_Operand, _One[Value]): ...


class Operands(_Operand, _Many[Value]): ...


class OptionalOperand(_Operand, _Maybe[Value]): ...


class Result(_Result, _One[Value]): ...


class Results(_Result, _Many[Value]): ...


class OptionalResult(_Result, _Maybe[Value]): ...


class RegionField(Segment):
    """`blocks` lists the numbers of blocks allowed, or is None for any.

    Each block ends in the op named `terminator`, which the custom form may leave out if `implicit`.
    """

    sort = "regions"

    def __init__(
        self, *, blocks: tuple[int, ...] | None = (1,), terminator: str | None = None, implicit: bool = True
    ) -> None:
        self.blocks, self.terminator, self.implicit = blocks, terminator, implicit and terminator is not None


class Body(RegionField, _One[Region]): ...


class Bodies(RegionField, _Many[Region]): ...


class Successor(_One[Block]):
    sort = "successors"


class Successors(_Many[Block]):
    sort = "successors"


class AttrKind(Generic[T]):
    """Which attributes a field accepts, and the Python value that stands for each."""

    def __init__(
        self,
        description: str,
        accepts: Callable[[Any], bool],
        decode: Callable[[Any], T],
        encode: Callable[[Any], Attribute],
    ) -> None:
        self.description, self.accepts, self.decode, self.encode = description, accepts, decode, encode


class AttrField(Field):
    """`key` is the attribute's name in MLIR, where that differs from the field's."""

    def __init__(self, kind: AttrKind[Any], default: Any, key: str) -> None:
        self.kind, self.default, self.key = kind, default, key

    def encoded(self, value: Any) -> Attribute | None:
        """The attribute to store; None for the default, which is left out."""
        if value is None or isinstance(value, Attribute):
            return value
        is_default = (tuple(value) if isinstance(value, list) else value) == self.default
        return None if is_default else self.kind.encode(value)

    def value(self, op: Operation) -> Any:
        attribute = op.attrs.get(self.key)
        return self.default if attribute is None else self.kind.decode(attribute)

    def __set__(self, op: Operation, value: Any) -> None:
        attribute = self.encoded(value)
        if attribute is None:
            op.attrs.pop(self.key, None)
        else:
            op.attrs[self.key] = attribute


class Attr(AttrField, Generic[T]):
    def __init__(self, kind: AttrKind[T], default: T = REQUIRED, *, key: str = "") -> None:
        super().__init__(kind, default, key)

    def __get__(self, op: Any, owner: Any = None) -> T:
        return self if op is None else self.value(op)  # type: ignore[return-value]


class OptionalAttr(AttrField, Generic[T]):
    def __init__(self, kind: AttrKind[T], *, key: str = "") -> None:
        super().__init__(kind, None, key)

    def __get__(self, op: Any, owner: Any = None) -> T | None:
        return self if op is None else self.value(op)  # type: ignore[return-value]
