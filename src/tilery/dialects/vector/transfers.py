"""Transfers between a vector and a window of a tensor or memref."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from tilery.affine import AffineMap
from tilery.dialects.interfaces import DestinationStyle
from tilery.dialects.vector.common import NONZERO_RANK_MASK, Maskable, extents, type_of, vector_of
from tilery.dialects.vector.lanes import row_bits
from tilery.ir import (
    I1,
    INDEX,
    Attr,
    Attribute,
    Effect,
    MemRefType,
    Operand,
    Operands,
    OptionalOperand,
    OptionalResult,
    Result,
    TensorType,
    Type,
    Value,
    VectorType,
    constant_int,
    plural,
)
from tilery.ir.constraints import RANKED_MEMREF, RANKED_TENSOR, VECTOR
from tilery.syntax import Parser, Printer, kinds

_BASE = RANKED_MEMREF | RANKED_TENSOR
_FLAGS = kinds.array_of(kinds.BOOL)


def default_permutation_map(base: Type, vector: Type) -> AffineMap | None:
    """The map that takes the last dimensions of the base; None if it has too few."""
    if not base.rank and vector.shape == (1,):
        return AffineMap(0, 0, [0])
    count = vector.rank - base.element.rank
    return AffineMap.minor_identity(base.rank, count) if 0 <= count <= base.rank else None


class Transfer(Maskable):
    """What reads and writes share. Dimension i of the vector runs along `permutation_map.results[i]`.

    Lanes past the end of a dimension are skipped unless `in_bounds` promises that there are none. A mask has
    the dimensions that the vector runs along, in the order of the base.
    """

    base: Operand
    indices: Operands
    permutation_map: Attr[AffineMap]
    mask: OptionalOperand
    in_bounds: Attr[tuple[bool, ...]]

    @property
    def vector(self) -> Value:
        """The value that is read or written."""
        raise NotImplementedError

    @property
    def vector_type(self) -> VectorType:
        return type_of(self.vector)

    @property
    def on_tensor(self) -> bool:
        return isinstance(self.base.type, TensorType)

    @property
    def base_dims(self) -> list[int | None]:
        """The dimension of the base that each one of the vector runs along; None where it is a broadcast."""
        return [result.value if result.is_dim else None for result in self.permutation_map.results]

    @property
    def mask_dims(self) -> list[int]:
        """The dimension of the vector that each one of the mask stands for."""
        along = {d: i for i, d in enumerate(self.base_dims) if d is not None}
        return [along[d] for d in sorted(along)]

    @property
    def mask_type(self) -> VectorType:
        dims = extents(self.vector_type)
        return vector_of([dims[i] for i in self.mask_dims] or [(1, False)], I1)

    @property
    def active_mask(self) -> Value | None:
        """The mask operand, or else the mask of the `vector.mask` around the op."""
        return self.mask or self.region_mask

    @property
    def window(self) -> list[int]:
        """How many elements the vector covers in each dimension of the base."""
        sizes = dict(zip(self.base_dims, self.vector_type.shape))
        return [sizes.get(d, 1) for d in range(self.base.type.rank)]

    def is_speculatable(self) -> bool:
        starts = map(constant_int, self.indices)
        return (self.on_tensor and not self.vector_type.scalable) and all(
            start is not None and 0 <= start <= size - length
            for start, length, size in zip(starts, self.window, self.base.type.shape)
        )

    def nonsense(self) -> str | None:
        element, type = self.base.type.element, self.vector_type
        if element.element is not type.element or type.shape[len(self.base_dims) :] != element.shape:
            return f"a transfer between {self.base.type} and {type} is not supported at run time"
        return None

    @classmethod
    def _parse_access(cls, p: Parser) -> tuple[Value, list[Value]]:
        base, indices = p.operand(), p.delimited("[]", p.operand)
        p.check_types(indices, INDEX)
        return base, indices

    @classmethod
    def _parse_tail(cls, p: Parser) -> tuple[Value | None, dict[str, Attribute], Type, Type]:
        mask = p.operand() if p.accept(",") else None
        attrs = p.attr_dict()
        p.expect(":")
        first = p.type()
        p.expect(",")
        return mask, attrs, first, p.type()

    @classmethod
    def _add_defaults(cls, p: Parser, attrs: dict[str, Attribute], base: Type, vector: Type) -> None:
        if not _BASE.accepts(base) or not isinstance(vector, VectorType):
            message = f"a transfer needs a ranked tensor or memref and a vector, not {base} and {vector}"
            raise p.error(message, p.op_start)
        if "permutation_map" not in attrs:
            map = default_permutation_map(base, vector)
            if map is None:
                raise p.error(f"a transfer between {base} and {vector} needs a permutation_map", p.op_start)
            attrs["permutation_map"] = kinds.MAP.encode(map)
        given = attrs["permutation_map"]
        count = len(kinds.MAP.decode(given).results) if kinds.MAP.accepts(given) else 0
        attrs.setdefault("in_bounds", _FLAGS.encode([False] * count))

    def _access_text(self, out: Printer) -> str:
        return f"{out.value(self.base)}[{out.values(self.indices)}]"

    def _tail_text(self, out: Printer, *typed: Value) -> str:
        omit = ["operandSegmentSizes"]
        omit += ["permutation_map"] if self.permutation_map.is_minor_identity else []
        omit += [] if any(self.in_bounds) else ["in_bounds"]
        mask = "" if self.mask is None else f", {out.value(self.mask)}"
        return f"{mask}{out.attr_dict(self.attrs, omit)} : {out.types(typed)}"

    def verify(self) -> None:
        base, vector, map = self.base.type, self.vector_type, self.permutation_map
        if "masked" in self.attrs:
            raise self.error("has the attribute 'masked', which 'in_bounds' has replaced")
        if len(self.indices) != base.rank:
            raise self.error(f"needs an index for each dimension of {base}, but has {len(self.indices)}")
        if vector.element is not base.element and row_bits(vector) % max(row_bits(base.element), 1):
            raise self.error(f"needs a row of {vector} to be a whole number of elements of {base}")
        count = vector.rank - base.element.rank
        if count < 0:
            raise self.error(f"needs {vector} to have at least the rank of {base.element}")
        if map.num_symbols or map.num_dims != base.rank or len(map.results) != count:
            wanted = f"{plural(base.rank, 'dimension')}, no symbols and {plural(count, 'result')}"
            raise self.error(f"needs a permutation_map with {wanted}, but has {map}")
        if not map.is_projected_permutation(allow_zeros=True):
            raise self.error(f"needs a permutation_map of distinct dimensions and zeros, but has {map}")
        if len(self.in_bounds) != count:
            raise self.error(f"needs {plural(count, 'flag')} in 'in_bounds', but has {len(self.in_bounds)}")
        if self.mask is not None:
            if isinstance(base.element, VectorType):
                raise self.error("takes no mask where the elements are vectors")
            if self.mask.type is not self.mask_type:
                raise self.error(f"needs a mask of type {self.mask_type}, but has {self.mask.type}")


class TransferRead(Transfer, name="vector.transfer_read"):
    """Reads a window into a vector. Lanes that are masked off or out of bounds get the padding."""

    base = Operand(_BASE)
    indices = Operands(INDEX)
    permutation_map = Attr(kinds.MAP)
    padding = Operand(type=lambda op: op.base.type.element)
    mask = OptionalOperand(NONZERO_RANK_MASK)
    in_bounds = Attr(_FLAGS)
    result = Result(VECTOR)
    takes_passthru = True

    @property
    def vector(self) -> Value:
        return self.result

    def effects(self) -> Sequence[tuple[Effect, Value | None]]:
        return () if self.on_tensor else [(Effect.READ, self.base)]

    @classmethod
    def parse(cls, p: Parser) -> Self:
        base, indices = cls._parse_access(p)
        p.expect(",")
        padding = p.operand()
        mask, attrs, base_type, vector = cls._parse_tail(p)
        cls._add_defaults(p, attrs, base_type, vector)
        p.check_types([base, padding], [base_type, base_type.element])
        return cls(base, indices, padding=padding, mask=mask, result=vector, attrs=attrs)

    def print(self, out: Printer) -> None:
        tail = self._tail_text(out, self.base, self.result)
        out.write(f" {self._access_text(out)}, {out.value(self.padding)}{tail}")


class TransferWrite(Transfer, DestinationStyle, name="vector.transfer_write"):
    """Writes a vector into a window, but for lanes that are masked off or out of bounds."""

    value_to_store = Operand(VECTOR)
    base = Operand(_BASE)
    indices = Operands(INDEX)
    permutation_map = Attr(kinds.MAP)
    mask = OptionalOperand(NONZERO_RANK_MASK)
    in_bounds = Attr(_FLAGS)
    output = OptionalResult(like="base", infer=lambda op: op.base.type if op.on_tensor else ())

    @property
    def vector(self) -> Value:
        return self.value_to_store

    @property
    def inits(self) -> tuple[Value, ...]:
        return (self.base,)

    @property
    def init_positions(self) -> Sequence[int]:
        return (1,)

    def effects(self) -> Sequence[tuple[Effect, Value | None]]:
        return () if self.on_tensor else [(Effect.WRITE, self.base)]

    @classmethod
    def parse(cls, p: Parser) -> Self:
        value = p.operand()
        p.expect(",")
        base, indices = cls._parse_access(p)
        mask, attrs, vector, base_type = cls._parse_tail(p)
        cls._add_defaults(p, attrs, base_type, vector)
        p.check_types([value, base], [vector, base_type])
        return cls(value, base, indices, mask=mask, attrs=attrs)

    def print(self, out: Printer) -> None:
        tail = self._tail_text(out, self.value_to_store, self.base)
        out.write(f" {out.value(self.value_to_store)}, {self._access_text(out)}{tail}")

    def verify(self) -> None:
        super().verify()
        if None in self.base_dims:
            raise self.error(f"can't broadcast, as its permutation_map {self.permutation_map} does")
        if isinstance(self.base.type, MemRefType) == bool(self.results):
            raise self.error("has a result if it writes to a tensor, and only then")
