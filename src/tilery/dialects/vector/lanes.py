"""Ops that build vectors, take them apart and rearrange their lanes."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.affine import is_permutation
from tilery.dialects.vector.common import (
    FIXED,
    NONZERO_RANK,
    POISON_INDEX,
    check_same_element,
    extents,
    part_type,
    type_of,
    vector_of,
)
from tilery.ir import (
    DYNAMIC,
    INDEX,
    Attr,
    Effect,
    Index,
    Op,
    Operand,
    Operands,
    OptionalAttr,
    OptionalOperand,
    Result,
    Results,
    Trait,
    Type,
    Value,
    VectorType,
    join_mixed,
    plural,
)
from tilery.ir.constraints import FLOAT, INTEGER, VECTOR, Constraint, exactly
from tilery.syntax import kinds, limits

_INTEGERS = kinds.array_of(kinds.I64)
_PUNCTUATION = kinds.enum("vector.punctuation", "no_punctuation newline comma open close")
_LINE = VECTOR.of_rank(1)
_SCALABLE_LINE = Constraint("a scalable vector of rank 1", lambda t: _LINE.accepts(t) and extents(t)[0][1])


def is_broadcastable(source: Type, result: Type) -> bool:
    if not isinstance(source, VectorType):
        return source is result.element
    pairs = zip(reversed(extents(source)), reversed(extents(result)))
    return source.rank <= result.rank and all(old in (new, (1, False)) for old, new in pairs)


class LaneCast(Op):
    """The same lanes, or copies of them, as another type."""

    source = Operand(VECTOR)
    result = Result(VECTOR)
    traits = Trait.PURE
    format = "$source attr-dict `:` type($source) `to` type($result)"


class Broadcast(LaneCast, name="vector.broadcast"):
    """Repeats a scalar or a vector along new leading dimensions and along those of size 1."""

    source = Operand()

    def verify(self) -> None:
        check_same_element(self, self.source, self.result)
        if not is_broadcastable(self.source.type, self.result.type):
            raise self.error(f"can't broadcast {self.source.type} to {self.result.type}")


class ShapeCast(LaneCast, name="vector.shape_cast"):
    """The same lanes, in row-major order, in another shape."""

    def verify(self) -> None:
        check_same_element(self, self.source, self.result)
        source, result = type_of(self.source), type_of(self.result)
        if source.num_elements != result.num_elements:
            raise self.error(f"needs as many elements in {result} as in {source}")
        if sum(source.scalable) != sum(result.scalable):
            raise self.error(f"needs as many scalable dimensions in {result} as in {source}")


class BitCast(LaneCast, name="vector.bitcast"):
    """The bits of each innermost row as elements of another type."""

    def verify(self) -> None:
        source, result = self.source.type, self.result.type
        if source.rank != result.rank or source.shape[:-1] != result.shape[:-1]:
            raise self.error(f"can change only the last dimension, not {source} to {result}")
        if row_bits(source) != row_bits(result):
            raise self.error(f"needs as many bits in a row of {result} as in a row of {source}")


def row_bits(type: Type) -> int:
    """The width of a vector's innermost row, or of a scalar."""
    return type.bits * (type.shape[-1] if type.shape else 1)


class Transpose(Op, name="vector.transpose"):
    """Reorders dimensions: dimension i of the result is dimension `permutation[i]` of the operand."""

    vector = Operand(VECTOR)
    permutation = Attr(kinds.I64_ARRAY)
    result = Result(VECTOR, infer=lambda op: op.transposed_type)
    traits = Trait.PURE
    format = "$vector `,` $permutation attr-dict `:` type($vector) `to` type($result)"

    @property
    def transposed_type(self) -> VectorType:
        dims = extents(self.vector.type)
        return vector_of((dims[i] for i in self.permutation), self.vector.type.element)

    def verify(self) -> None:
        rank = self.vector.type.rank
        if not is_permutation(self.permutation, rank):
            raise self.error(
                f"needs a permutation of {plural(rank, 'dimension')}, not {list(self.permutation)}"
            )
        expected = self.transposed_type
        if self.result.type.shape != expected.shape or self.result.type.element is not expected.element:
            raise self.error(f"gives {expected}, not {self.result.type}")


class Positioned(Op):
    """An op on the part of a vector that leading indices select."""

    dynamic_position: Operands
    static_position: Attr[tuple[int, ...]]
    traits = Trait.PURE

    @property
    def position(self) -> list[Index]:
        return join_mixed(self.dynamic_position, self.static_position)

    def _check_position(self, whole: Type, part: Type) -> None:
        if whole.element is not (part.element if isinstance(part, VectorType) else part):
            raise self.error(f"needs one element type, but has {whole} and {part}")
        if isinstance(part, VectorType) and not part.rank:
            raise self.error(f"needs a scalar in place of {part}")
        if self.static_position.count(DYNAMIC) != len(self.dynamic_position):
            raise self.error("needs an operand for each dynamic entry of its position, and no more")
        if len(self.static_position) > whole.rank:
            raise self.error(f"has more indices than {whole} has dimensions")
        for i, (index, size) in enumerate(zip(self.static_position, whole.shape)):
            if index not in (DYNAMIC, POISON_INDEX) and not 0 <= index < size:
                raise self.error(f"has the index {index} for dimension {i}, whose size is {size}")


class Extract(Positioned, name="vector.extract"):
    """The scalar or smaller vector at a position. A position of -1 gives poison."""

    source = Operand(VECTOR)
    dynamic_position = Operands(INDEX)
    static_position = Attr(kinds.I64_ARRAY)
    result = Result(infer=lambda op: op.part_type)
    format = (
        "$source `` custom<MixedList>($dynamic_position, $static_position) attr-dict"
        " `:` type($result) `from` type($source)"
    )

    @property
    def part_type(self) -> Type:
        return part_type(self.source.type, len(self.static_position))

    def verify(self) -> None:
        self._check_position(self.source.type, self.result.type)
        expected, result = self.part_type, self.result.type
        # One lane may be a scalar or a vector of one element.
        if result is not expected and {result.shape, expected.shape} != {(), (1,)}:
            raise self.error(f"gives {expected}, not {result}")


class Insert(Positioned, name="vector.insert"):
    """A vector with the scalar or smaller vector at a position replaced."""

    value_to_store = Operand()
    dest = Operand(VECTOR)
    dynamic_position = Operands(INDEX)
    static_position = Attr(kinds.I64_ARRAY)
    result = Result(like="dest")
    format = (
        "$value_to_store `,` $dest custom<MixedList>($dynamic_position, $static_position) attr-dict"
        " `:` type($value_to_store) `into` type($dest)"
    )

    def verify(self) -> None:
        whole, part = self.dest.type, self.value_to_store.type
        self._check_position(whole, part)
        if part.rank + len(self.static_position) != whole.rank:
            raise self.error(
                f"can't put {part} into {whole} at a position of length {len(self.static_position)}"
            )

    def nonsense(self) -> str | None:
        whole, part = self.dest.type, self.value_to_store.type
        if extents(part) != extents(whole)[len(self.static_position) :]:
            return f"{part} is no part of {whole}"
        return None


def _check_window(
    op: Op, whole: Type, offsets: Sequence[int], sizes: Sequence[int], strides: Sequence[int]
) -> None:
    if any(stride != 1 for stride in strides):
        raise op.error(f"needs strides of 1, not {list(strides)}")
    for i, (offset, size, (limit, scalable)) in enumerate(zip(offsets, sizes, extents(whole))):
        if offset < 0 or size < 1 or offset + size > limit:
            raise op.error(f"takes {size} from offset {offset} of dimension {i}, whose size is {limit}")
        if scalable and size != limit and isinstance(op, ExtractStridedSlice):
            raise op.error(f"must take all of the scalable dimension {i}")


class ExtractStridedSlice(Op, name="vector.extract_strided_slice"):
    """A window of a vector. Dimensions past those listed are taken whole."""

    source = Operand(NONZERO_RANK)
    offsets = Attr(_INTEGERS)
    sizes = Attr(_INTEGERS)
    strides = Attr(_INTEGERS)
    result = Result(NONZERO_RANK, infer=lambda op: op.window_type)
    traits = Trait.PURE
    format = "$source attr-dict `:` type($source) `to` type($result)"

    @property
    def window_type(self) -> VectorType:
        source = type_of(self.source)
        return VectorType((*self.sizes, *source.shape[len(self.sizes) :]), source.element, source.scalable)

    def verify(self) -> None:
        source = self.source.type
        if not len(self.offsets) == len(self.sizes) == len(self.strides) <= source.rank:
            raise self.error(f"needs as many offsets as sizes and strides, and at most {source.rank}")
        _check_window(self, source, self.offsets, self.sizes, self.strides)
        if self.result.type is not self.window_type:
            raise self.error(f"gives {self.window_type}, not {self.result.type}")


class InsertStridedSlice(Op, name="vector.insert_strided_slice"):
    """A vector with a window replaced by a vector of the same or lower rank."""

    value_to_store = Operand(NONZERO_RANK)
    dest = Operand(NONZERO_RANK)
    offsets = Attr(_INTEGERS)
    strides = Attr(_INTEGERS)
    result = Result(like="dest")
    traits = Trait.PURE
    format = "$value_to_store `,` $dest attr-dict `:` type($value_to_store) `into` type($dest)"

    @property
    def sizes(self) -> tuple[int, ...]:
        """The window's size in each dimension of the destination."""
        part = self.value_to_store.type
        return (1,) * (self.dest.type.rank - part.rank) + part.shape

    def verify(self) -> None:
        check_same_element(self, self.value_to_store, self.dest)
        whole, part = self.dest.type, self.value_to_store.type
        if part.rank > whole.rank:
            raise self.error(f"can't put {part} into {whole}, whose rank is lower")
        if len(self.offsets) != whole.rank or len(self.strides) != part.rank:
            raise self.error(f"needs {plural(whole.rank, 'offset')} and {plural(part.rank, 'stride')}")
        _check_window(self, whole, self.offsets, self.sizes, self.strides)
        for inner, outer in zip(reversed(extents(part)), reversed(extents(whole))):
            if (inner[1] or outer[1]) and inner != outer:
                raise self.error(f"needs the same scalable dimensions in {part} and {whole}")


class Shuffle(Op, name="vector.shuffle"):
    """Picks along the first dimension from two vectors laid end to end. An index of -1 gives poison."""

    v1 = Operand(FIXED)
    v2 = Operand(FIXED)
    mask = Attr(kinds.I64_ARRAY)
    result = Result(type=lambda op: op.v1.type.with_shape((len(op.mask), *op.v1.type.shape[1:])))
    traits = Trait.PURE
    format = "$v1 `,` $v2 $mask attr-dict `:` type($v1) `,` type($v2)"

    def verify(self) -> None:
        check_same_element(self, self.v1, self.v2)
        first, second = self.v1.type, self.v2.type
        if first.rank != second.rank or first.shape[1:] != second.shape[1:]:
            raise self.error(
                f"needs operands that differ in the first size at most, not {first} and {second}"
            )
        if not self.mask:
            raise self.error("needs at least one index")
        count = first.shape[0] + second.shape[0] if first.rank else 2
        for index in self.mask:
            if not POISON_INDEX <= index < count:
                raise self.error(f"has the index {index}, but there are {count} to pick from")


def _with_last_size(type: Type, size: int) -> VectorType:
    *leading, (_, scalable) = extents(type) or [(1, False)]
    return vector_of([*leading, (size, scalable)], type.element)


class Interleave(Op, name="vector.interleave"):
    """Alternates the lanes of two vectors along the last dimension."""

    lhs = Operand(VECTOR)
    rhs = Operand(like="lhs")
    result = Result(type=lambda op: _with_last_size(op.lhs.type, 2 * (op.lhs.type.shape or (1,))[-1]))
    traits = Trait.PURE
    format = "$lhs `,` $rhs attr-dict `:` type($lhs) `->` type($result)"


def _half_type(op: Deinterleave) -> VectorType:
    return _with_last_size(op.source.type, op.source.type.shape[-1] // 2)


class Deinterleave(Op, name="vector.deinterleave"):
    """The even and the odd lanes of the last dimension."""

    source = Operand(NONZERO_RANK)
    res1 = Result(type=_half_type)
    res2 = Result(type=_half_type)
    traits = Trait.PURE
    format = "$source attr-dict `:` type($source) `->` type($res1)"

    def verify(self) -> None:
        if self.source.type.shape[-1] % 2:
            raise self.error(f"needs an even last size, but has {self.source.type}")

    def result_name(self, result: Value) -> str:
        return f"res{result.index + 1}"


class FromElements(Op, name="vector.from_elements"):
    """A vector of the given scalars, in row-major order."""

    elements = Operands(type=lambda op: op.result.type.element)
    result = Result(FIXED)
    traits = Trait.PURE
    format = "$elements attr-dict `:` type($result)"

    def verify(self) -> None:
        count = self.result.type.num_elements
        if len(self.elements) != count:
            raise self.error(f"needs {plural(count, 'element')}, but has {len(self.elements)}")


def _element_types(op: ToElements) -> list[Type]:
    source = op.source.type
    if source.num_elements > limits.RESULTS:
        raise ValueError(f"an op has at most {limits.RESULTS} results")
    return [source.element] * source.num_elements


class ToElements(Op, name="vector.to_elements"):
    """Every lane of a vector, in row-major order."""

    source = Operand(VECTOR)
    elements = Results(type=_element_types)
    traits = Trait.PURE
    format = "$source attr-dict `:` type($source)"


class Step(Op, name="vector.step"):
    """The indices 0, 1, 2, ... as a vector."""

    result = Result(_LINE.of(INDEX))
    traits = Trait.PURE
    format = "attr-dict `:` type($result)"


class VectorScale(Op, name="vector.vscale"):
    """The number by which the machine multiplies each scalable size."""

    result = Result(INDEX)
    traits = Trait.PURE
    format = "attr-dict"

    def result_name(self, result: Value) -> str:
        return "vscale"


def _check_aligned(op: Op, position: int, part: Value, whole: Value) -> None:
    check_same_element(op, part, whole)
    if position % part.type.num_elements:
        raise op.error(f"needs a position that is a multiple of the length of {part.type}, not {position}")


class ScalableExtract(Op, name="vector.scalable.extract"):
    """A run of lanes from a scalable vector."""

    source = Operand(_SCALABLE_LINE)
    pos = Attr(kinds.I64)
    result = Result(_LINE)
    traits = Trait.PURE
    format = "$source `[` $pos `]` attr-dict `:` type($result) `from` type($source)"

    def verify(self) -> None:
        _check_aligned(self, self.pos, self.result, self.source)


class ScalableInsert(Op, name="vector.scalable.insert"):
    """A scalable vector with a run of lanes replaced."""

    value_to_store = Operand(_LINE)
    dest = Operand(_SCALABLE_LINE)
    pos = Attr(kinds.I64)
    result = Result(like="dest")
    traits = Trait.PURE
    format = "$value_to_store `,` $dest `[` $pos `]` attr-dict `:` type($value_to_store) `into` type($dest)"

    def verify(self) -> None:
        _check_aligned(self, self.pos, self.value_to_store, self.dest)


class Print(Op, name="vector.print"):
    """Writes a scalar, a vector, a string or punctuation to standard output."""

    source = OptionalOperand(VECTOR | INTEGER | FLOAT | exactly(INDEX))
    punctuation = Attr(_PUNCTUATION, "newline")
    string_literal = OptionalAttr(kinds.STRING, key="stringLiteral")
    format = (
        "($source^ `:` type($source))? oilist(`str` $string_literal | `punctuation` $punctuation) attr-dict"
    )

    def effects(self) -> list[tuple[Effect, Value | None]]:
        return [(Effect.WRITE, None)]

    def verify(self) -> None:
        if self.string_literal is not None and (self.source is not None or self.punctuation != "newline"):
            raise self.error("prints a string alone, with no value and no punctuation")
