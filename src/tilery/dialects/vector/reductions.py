"""Ops that combine lanes: reductions, contractions and products."""

from __future__ import annotations

from typing import Self

from tilery.dialects import arith
from tilery.dialects.vector.common import (
    KIND,
    NONZERO_RANK,
    Extent,
    Maskable,
    check_kind,
    check_same_element,
    combiner_class,
    extents,
    vector_of,
    vector_or_scalar,
)
from tilery.ir import (
    I1,
    ArrayAttr,
    Attr,
    FloatType,
    IntegerType,
    Op,
    Operand,
    OptionalOperand,
    Result,
    StringAttr,
    Trait,
    Type,
    Value,
    VectorType,
    plural,
)
from tilery.ir.constraints import FLOAT, VECTOR
from tilery.syntax import Parser, Printer, kinds

_ITERATORS = ("parallel", "reduction")
_ITERATOR = kinds.enum("vector.iterator_type", " ".join(_ITERATORS))
_CONTRACTION_TRAITS = ("indexing_maps", "iterator_types", "kind")


class FMA(Op, name="vector.fma"):
    """`lhs * rhs + acc`, rounded once."""

    lhs = Operand(VECTOR.of(FLOAT))
    rhs = Operand(like="lhs")
    acc = Operand(like="lhs")
    result = Result(like="lhs")
    traits = Trait.PURE | Trait.ELEMENTWISE
    format = "$lhs `,` $rhs `,` $acc attr-dict `:` type($lhs)"


class Reduction(Maskable, name="vector.reduction"):
    """Combines the lanes of a vector of rank 0 or 1, and the accumulator if there is one."""

    kind = Attr(KIND)
    vector = Operand(VECTOR.of_rank(0, 1))
    acc = OptionalOperand(like="result")
    fastmath = Attr(arith.FASTMATH, arith.NO_FLAGS)
    result = Result(type=lambda op: op.vector.type.element)
    traits = Trait.PURE
    format = (
        f"$kind `,` $vector (`,` $acc^)? {arith.FASTMATH_FORMAT} attr-dict"
        " `:` type($vector) `into` type($result)"
    )

    @property
    def mask_type(self) -> VectorType:
        return vector_of(extents(self.vector.type), I1)

    def verify(self) -> None:
        check_kind(self, self.kind, self.result.type)


class MultiDimReduction(Maskable, name="vector.multi_reduction"):
    """Combines the lanes along some dimensions into an accumulator that has the other dimensions."""

    kind = Attr(KIND)
    source = Operand(NONZERO_RANK)
    acc = Operand()
    reduction_dims = Attr(kinds.I64_ARRAY)
    result = Result(like="acc")
    traits = Trait.PURE
    format = "$kind `,` $source `,` $acc attr-dict $reduction_dims `:` type($source) `to` type($result)"

    @property
    def parallel_dims(self) -> list[int]:
        return [i for i in range(self.source.type.rank) if i not in self.reduction_dims]

    @property
    def mask_type(self) -> VectorType:
        return vector_of(extents(self.source.type), I1)

    def verify(self) -> None:
        dims = extents(self.source.type)
        expected = vector_or_scalar((dims[i] for i in self.parallel_dims), self.source.type.element)
        if self.result.type is not expected:
            raise self.error(f"gives {expected}, not {self.result.type}")

    def nonsense(self) -> str | None:
        type = self.source.type
        if len(self.parallel_dims) + len(self.reduction_dims) != type.rank:
            return f"{list(self.reduction_dims)} are not distinct dimensions of {type}"
        if combiner_class(self.kind, type.element) is None:
            return f"<{self.kind}> doesn't combine elements of type {type.element}"
        return None


class Contraction(Maskable, name="vector.contract"):
    """Multiplies two vectors over an iteration space, and combines the products into an accumulator.

    Operands that are narrower than the accumulator are widened first; integers keep their sign.
    """

    lhs = Operand(NONZERO_RANK)
    rhs = Operand(NONZERO_RANK)
    acc = Operand()
    indexing_maps = Attr(kinds.array_of(kinds.MAP))
    iterator_types = Attr(kinds.array_of(_ITERATOR))
    kind = Attr(KIND, "add")
    result = Result(like="acc")
    traits = Trait.PURE

    @property
    def reduction_dims(self) -> list[int]:
        return [i for i, iterator in enumerate(self.iterator_types) if iterator == "reduction"]

    def _extents(self) -> dict[int, Extent]:
        pairs = zip(self.indexing_maps, (self.lhs, self.rhs))
        return {d: extent for map, value in pairs for d, extent in zip(map.positions, extents(value.type))}

    @property
    def mask_type(self) -> VectorType:
        """It has a lane for each point of the iteration space."""
        found = self._extents()
        return vector_of((found[i] for i in range(len(self.iterator_types))), I1)

    @classmethod
    def parse(cls, p: Parser) -> Self:
        start = p.start
        traits = p.attribute()
        if not kinds.DICT.accepts(traits):
            raise p.error("expected a dictionary with the indexing maps and iterator types", start)
        attrs = kinds.DICT.decode(traits)
        operands = p.operands()
        attrs |= p.attr_dict()
        p.expect(":")
        types = p.types()
        p.expect("into")
        result = p.type()
        p.check_types(operands, [*types[:2], result])
        if attrs.get("kind") is KIND.encode("add"):
            del attrs["kind"]
        iterators = attrs.get("iterator_types")
        if isinstance(iterators, ArrayAttr):
            names = [item.value if isinstance(item, StringAttr) else "" for item in iterators.items]
            if not all(name in _ITERATORS for name in names):
                raise p.error('each iterator type must be "parallel" or "reduction"', start)
            attrs["iterator_types"] = ArrayAttr(tuple(map(_ITERATOR.encode, names)))
        return cls.create(operands, [result], attrs)

    def print(self, out: Printer) -> None:
        traits = {
            "indexing_maps": self.attrs["indexing_maps"],
            "iterator_types": ArrayAttr(tuple(map(StringAttr, self.iterator_types))),
            "kind": KIND.encode(self.kind),
        }
        out.write(f"{out.attr_dict(traits)} {out.values(self.operands)}")
        out.write(f"{out.attr_dict(self.attrs, _CONTRACTION_TRAITS)} : {out.types(self.operands[:2])}")
        out.write(f" into {out.show(self.result.type)}")

    def verify(self) -> None:
        check_same_element(self, self.lhs, self.rhs)
        element = self.lhs.type.element
        if isinstance(element, IntegerType) and element.signedness:
            raise self.error(f"needs signless integers, not {element}")
        self._verify_maps()
        self._verify_sizes()
        result = self.result.type
        check_kind(self, self.kind, result.element if isinstance(result, VectorType) else result)

    def nonsense(self) -> str | None:
        source, result = self.lhs.type.element, self.result.type.element
        if isinstance(source, FloatType) and not isinstance(result, FloatType):
            return f"a contraction of {source} into {result} has no meaning"
        return None

    def _verify_maps(self) -> None:
        maps, count = self.indexing_maps, len(self.iterator_types)
        if len(maps) != 3:
            raise self.error(f"needs 3 indexing maps, but has {len(maps)}")
        for i, (map, operand) in enumerate(zip(maps, self.operands)):
            rank = len(extents(operand.type))
            if map.num_dims != count or len(map.results) != rank:
                wanted = f"{plural(count, 'dimension')} and {plural(rank, 'result')}"
                raise self.error(f"needs indexing map {i} to have {wanted}, but it is {map}")
            if not map.is_projected_permutation():
                raise self.error(f"needs indexing map {i} to list distinct dimensions, but it is {map}")

    def _verify_sizes(self) -> None:
        left, right, kept = (map.positions for map in self.indexing_maps)
        contracted = [d for d in self.reduction_dims if d in left and d in right]
        if not contracted:
            raise self.error("needs a reduction dimension that both operands have")
        found = self._extents()
        for d, size in zip(left, self.lhs.type.shape):
            if size != found[d][0]:
                raise self.error(f"has the sizes {size} and {found[d][0]} for d{d}")
        result = self.result.type
        if len(found) == len(contracted):
            if isinstance(result, VectorType):
                raise self.error(f"reduces every dimension, so it gives a scalar, not {result}")
            return
        if len(found) != len(self.iterator_types):
            raise self.error("has a dimension that neither operand has")
        expected = tuple(found[d][0] for d in kept)
        if not isinstance(result, VectorType) or result.shape != expected:
            raise self.error(f"needs an accumulator that is a vector of shape {list(expected)}, not {result}")


class OuterProduct(Maskable, name="vector.outerproduct"):
    """Each lane of a vector times each lane of another, or times a scalar, combined into an accumulator."""

    lhs = Operand(VECTOR.of_rank(1))
    rhs = Operand()
    acc = OptionalOperand(like="result")
    kind = Attr(KIND, "add")
    result = Result(type=lambda op: _outer_type(op.lhs.type, op.rhs.type))
    traits = Trait.PURE

    @property
    def mask_type(self) -> VectorType:
        return vector_of(extents(self.result.type), I1)

    @classmethod
    def parse(cls, p: Parser) -> Self:
        operands, attrs = p.operands(), p.attr_dict()
        p.expect(":")
        lhs = p.type()
        p.expect(",")
        rhs = p.type()
        result = _outer_type(lhs, rhs)
        p.check_types(operands, [lhs, rhs, result][: max(len(operands), 2)])
        return cls.create(operands, [result], attrs)

    def print(self, out: Printer) -> None:
        attrs = self.attrs if self.acc is None else self.attrs | {"kind": KIND.encode(self.kind)}
        omit = ("kind",) if self.acc is None and self.kind == "add" else ()
        out.write(
            f" {out.values(self.operands)}{out.attr_dict(attrs, omit)} : {out.types(self.operands[:2])}"
        )

    def verify(self) -> None:
        check_same_element(self, self.lhs, self.rhs)
        rhs = self.rhs.type
        if rhs is not rhs.element and not VECTOR.of_rank(1).accepts(rhs):
            raise self.error(f"needs a scalar or a vector of rank 1 as its second operand, not {rhs}")
        if [scalable for _, scalable in extents(self.result.type)] == [True, False]:
            raise self.error("needs its second operand to be scalable if the first is")
        check_kind(self, self.kind, rhs.element)


def _outer_type(lhs: Type, rhs: Type) -> VectorType:
    return vector_of(extents(lhs)[:1] + extents(rhs)[:1], lhs.element)


class Scan(Op, name="vector.scan"):
    """The running combination along one dimension, and its last value."""

    kind = Attr(KIND)
    source = Operand(NONZERO_RANK)
    initial_value = Operand(VECTOR)
    reduction_dim = Attr(kinds.I64)
    inclusive = Attr(kinds.BOOL)
    dest = Result(like="source")
    accumulated_value = Result(like="initial_value")
    traits = Trait.PURE
    format = "$kind `,` $source `,` $initial_value attr-dict `:` type($source) `,` type($initial_value)"

    def verify(self) -> None:
        source, dim = self.source.type, self.reduction_dim
        if not 0 <= dim < source.rank:
            raise self.error(f"scans dimension {dim}, which {source} doesn't have")
        expected = source.shape[:dim] + source.shape[dim + 1 :]
        if self.initial_value.type.shape != expected:
            raise self.error(
                f"needs an initial value of shape {list(expected)}, not {self.initial_value.type}"
            )
        check_kind(self, self.kind, source.element)

    def nonsense(self) -> str | None:
        if self.initial_value.type.element is not self.source.type.element:
            return f"a scan of {self.source.type} can't start from {self.initial_value.type}"
        return None

    def result_name(self, result: Value) -> str:
        return ("dest", "accumulated_value")[result.index]
