"""Loads and stores of vectors: plain, masked, gathered and compressed."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects.shaped import CHECKED
from tilery.dialects.vector.common import (
    FIXED,
    NONZERO_RANK,
    NONZERO_RANK_MASK,
    Maskable,
    check_same_element,
    extents,
    has_dense_rows,
    type_of,
    vector_of,
)
from tilery.ir import (
    I1,
    INDEX,
    Attr,
    Effect,
    MemRefType,
    Op,
    Operand,
    Operands,
    OptionalAttr,
    OptionalResult,
    Result,
    TensorType,
    Trait,
    Type,
    Value,
    VectorType,
    strided_layout,
)
from tilery.ir.constraints import INTEGER, RANKED_MEMREF, RANKED_TENSOR, VECTOR, exactly
from tilery.syntax import kinds

_ALIGNMENT = kinds.I64.where("an i64 that is a power of two", lambda n: n > 0 and not n & (n - 1))
_OFFSETS = NONZERO_RANK.of(INTEGER | exactly(INDEX))
_FIXED_MASK = FIXED.of(I1)
_READ = "$base `[` $indices `]` `,` $mask `,` $pass_thru attr-dict `:` type($base) `,` type($mask) `,` "
_WRITE = "$base `[` $indices `]` `,` $mask `,` $value_to_store attr-dict `:` type($base) `,` type($mask) `,` "
_INDEXED = "$base `[` $offsets `]` `[` $indices `]` `,` $mask `,` "
_INDEXED_TYPES = " attr-dict `:` type($base) `,` type($indices) `,` type($mask) `,` "


class Access(Op):
    """An access that starts at an element of `base`."""

    base: Operand

    def _check_start(self, start: Sequence[Value]) -> None:
        if len(start) != self.base.type.rank:
            raise self.error(f"needs an index for each dimension of {self.base.type}, but has {len(start)}")

    def _check_lanes(self, vector: Value, *others: Value) -> None:
        check_same_element(self, self.base, vector)
        for other in others:
            if other.type.shape != vector.type.shape:
                raise self.error(f"needs {other.type} to have the shape of {vector.type}")

    def _check_contiguous(self, vector: VectorType) -> None:
        base = self.base.type
        is_one_lane = vector.num_elements == 1 and not vector.scalable
        if not is_one_lane and not has_dense_rows(base):
            raise self.error(f"needs the last stride of {base} to be 1")
        if base.element is not vector and base.element is not vector.element:
            raise self.error(f"needs the elements of {base} to be {vector.element} or {vector}")
        if base.rank < vector.rank:
            raise self.error(f"needs {base} to have at least the rank of {vector}")


def _outranks(vector: Type, base: Type) -> str | None:
    if any(size > 1 for size in vector.shape[: max(vector.rank - base.rank, 0)]):
        return "a vector of a higher rank than its memref can't be loaded or stored"
    return None


class Load(Access, name="vector.load"):
    """Reads a vector from consecutive elements of a memref."""

    base = Operand(RANKED_MEMREF, effect=Effect.READ)
    indices = Operands(INDEX)
    nontemporal = Attr(kinds.BOOL, False)
    alignment = OptionalAttr(_ALIGNMENT)
    result = Result(VECTOR)
    format = "$base `[` $indices `]` attr-dict `:` type($base) `,` type($result)"

    def verify(self) -> None:
        self._check_contiguous(type_of(self.result))
        self._check_start(self.indices)


class Store(Access, name="vector.store"):
    """Writes a vector to consecutive elements of a memref."""

    value_to_store = Operand(VECTOR)
    base = Operand(RANKED_MEMREF, effect=Effect.WRITE)
    indices = Operands(INDEX)
    nontemporal = Attr(kinds.BOOL, False)
    alignment = OptionalAttr(_ALIGNMENT)
    format = "$value_to_store `,` $base `[` $indices `]` attr-dict `:` type($base) `,` type($value_to_store)"

    def verify(self) -> None:
        self._check_contiguous(type_of(self.value_to_store))
        self._check_start(self.indices)


class PartialLoad(Access):
    base = Operand(RANKED_MEMREF, effect=Effect.READ)
    indices = Operands(INDEX)
    mask = Operand(NONZERO_RANK_MASK)
    pass_thru = Operand(NONZERO_RANK)
    alignment = OptionalAttr(_ALIGNMENT)
    result = Result(like="pass_thru")
    format = _READ + "type($pass_thru) `into` type($result)"

    def verify(self) -> None:
        self._check_start(self.indices)
        self._check_lanes(self.result, self.mask)


class PartialStore(Access):
    base = Operand(RANKED_MEMREF, effect=Effect.WRITE)
    indices = Operands(INDEX)
    mask = Operand(NONZERO_RANK_MASK)
    value_to_store = Operand(NONZERO_RANK)
    alignment = OptionalAttr(_ALIGNMENT)
    format = _WRITE + "type($value_to_store)"

    def verify(self) -> None:
        self._check_start(self.indices)
        self._check_lanes(self.value_to_store, self.mask)


class MaskedLoad(PartialLoad, name="vector.maskedload"):
    """Reads the lanes where the mask is true, and takes the others from `pass_thru`."""

    def nonsense(self) -> str | None:
        return _outranks(self.result.type, self.base.type)


class MaskedStore(PartialStore, name="vector.maskedstore"):
    """Writes the lanes where the mask is true."""

    def nonsense(self) -> str | None:
        return _outranks(self.value_to_store.type, self.base.type)


class ExpandLoad(PartialLoad, name="vector.expandload"):
    """Reads consecutive elements into the lanes where the mask is true."""

    mask = Operand(_FIXED_MASK)


class CompressStore(PartialStore, name="vector.compressstore"):
    """Writes the lanes where the mask is true to consecutive elements."""

    mask = Operand(_FIXED_MASK)


class Gather(Access, Maskable, name="vector.gather"):
    """Reads, for each enabled lane, the element that lies `indices` past the one at `offsets`."""

    base = Operand(RANKED_MEMREF | RANKED_TENSOR)
    offsets = Operands(INDEX)
    indices = Operand(_OFFSETS)
    mask = Operand(NONZERO_RANK_MASK)
    pass_thru = Operand(NONZERO_RANK)
    alignment = OptionalAttr(_ALIGNMENT)
    result = Result(like="pass_thru")
    format = f"{_INDEXED}$pass_thru{_INDEXED_TYPES}type($pass_thru) `into` type($result)"

    @property
    def mask_type(self) -> VectorType:
        return vector_of(extents(self.indices.type), I1)

    def effects(self) -> Sequence[tuple[Effect, Value | None]]:
        if isinstance(self.base.type, TensorType):
            return ()
        if CHECKED in self.attrs:  # it may fault, so it stays even if nothing uses it
            return [(Effect.READ, self.base), (Effect.ALLOCATE, None)]
        return [(Effect.READ, self.base)]

    def verify(self) -> None:
        self._check_start(self.offsets)
        self._check_lanes(self.result, self.indices, self.mask)


class Scatter(Access, name="vector.scatter"):
    """Writes each enabled lane to the element that lies `indices` past the one at `offsets`."""

    base = Operand(RANKED_MEMREF | RANKED_TENSOR)
    offsets = Operands(INDEX)
    indices = Operand(_OFFSETS)
    mask = Operand(NONZERO_RANK_MASK)
    value_to_store = Operand(NONZERO_RANK)
    alignment = OptionalAttr(_ALIGNMENT)
    output = OptionalResult(RANKED_TENSOR)
    format = f"{_INDEXED}$value_to_store{_INDEXED_TYPES}type($value_to_store) (`->` type($output)^)?"

    def effects(self) -> Sequence[tuple[Effect, Value | None]]:
        return () if isinstance(self.base.type, TensorType) else [(Effect.WRITE, self.base)]

    def verify(self) -> None:
        self._check_start(self.offsets)
        self._check_lanes(self.value_to_store, self.indices, self.mask)


def _scalar_shape(type: Type) -> tuple[int, ...]:
    return type.shape + type.element.shape


class TypeCast(Op, name="vector.type_cast"):
    """Views a row-major memref of scalars as one of vectors, or the reverse."""

    memref = Operand(RANKED_MEMREF)
    result = Result(RANKED_MEMREF)
    traits = Trait.PURE
    format = "$memref attr-dict `:` type($memref) `to` type($result)"

    def verify(self) -> None:
        source, result = self.memref.type, self.result.type
        assert isinstance(source, MemRefType) and isinstance(result, MemRefType)
        if not source.is_static:
            raise self.error(f"needs a memref of static shape, not {source}")
        for type in (source, result):
            if strided_layout(type) is not strided_layout(type.with_layout(None)):
                raise self.error(f"needs {type} to be row-major")
        if source.memory_space is not result.memory_space:
            raise self.error("can't change the memory space")
        if source.element.element is not result.element.element or _scalar_shape(source) != _scalar_shape(
            result
        ):
            raise self.error(f"needs the same scalars in the same shape, but has {source} and {result}")
