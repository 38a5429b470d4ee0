"""The ops that look at a memref in another way, or ask how it is laid out. None touches its elements."""

from __future__ import annotations

from collections.abc import Sequence

from tilery import ir
from tilery.dialects import shaped
from tilery.dialects.interfaces import ReifiesSizes, SizeOf
from tilery.dialects.memref import layouts
from tilery.dialects.memref.layouts import STRIDED, has_identity_layout, layout_of, memory_space_of
from tilery.dialects.shaped import CAST_FORMAT, Named, check_same_element
from tilery.dialects.slices import SLICE_FORMAT, Strided, TakesSlice
from tilery.ir import (
    DYNAMIC,
    INDEX,
    Attr,
    Effect,
    Index,
    Op,
    Operand,
    Operands,
    Result,
    Results,
    Trait,
    Type,
    Value,
)
from tilery.ir.constraints import MEMREF, RANKED_MEMREF
from tilery.ir.types import size_text
from tilery.rewrite import Rewriter
from tilery.syntax import directive, kinds
from tilery.syntax.affine_parser import parse_map


class ViewLike(Named):
    """The first result refers to the memory of the first operand."""

    traits = Trait.PURE

    def verify_same_memory(self) -> None:
        source, result = self.operands[0].type, self.results[0].type
        if memory_space_of(source) is not memory_space_of(result):
            raise self.error(f"needs one memory space, but has {source} and {result}")

    def verify_no_layouts(self) -> None:
        for type in (self.operands[0].type, self.results[0].type):
            if not has_identity_layout(type):
                raise self.error(f"needs memrefs without a layout, but has {type}")

    def verify_result(self, expected: Type) -> None:
        if self.results[0].type is not expected:
            raise self.error(f"needs its result to be {expected}, but it is {self.results[0].type}")


class _OfSource(ViewLike):
    source = Operand(MEMREF)
    result = Result(MEMREF)


class Cast(_OfSource, name="memref.cast"):
    """The same memref, under a type that says more or less about its sizes and layout."""

    format = CAST_FORMAT

    def verify(self) -> None:
        if not layouts.is_cast_compatible(self.source.type, self.result.type):
            raise self.error(f"can't cast {self.source.type} to {self.result.type}")


class MemorySpaceCast(_OfSource, name="memref.memory_space_cast"):
    """The same memref, as seen from another memory space."""

    format = CAST_FORMAT

    def result_name(self, result: Value) -> str:
        return "memspacecast"

    def verify(self) -> None:
        types = self.source.type, self.result.type
        first, second = ((t.has_rank, t.shape, t.element, getattr(t, "layout", None)) for t in types)
        if first != second:
            raise self.error("can change only the memory space, but has {} and {}".format(*types))


class AssumeAlignment(ViewLike, name="memref.assume_alignment"):
    """The same memref, with a promise that its buffer is aligned to so many bytes."""

    memref = Operand(RANKED_MEMREF)
    alignment = Attr(kinds.I32.where("an i32 that is a power of two", lambda n: n > 0 and n & (n - 1) == 0))
    result = Result(like="memref")
    format = "$memref `,` $alignment attr-dict `:` type($memref)"

    def result_name(self, result: Value) -> str:
        return "assume_align"


class DistinctObjects(Op, name="memref.distinct_objects"):
    """The same memrefs, with a promise that no two of them overlap."""

    values = Operands(RANKED_MEMREF)
    outputs = Results(like="values")
    traits = Trait.PURE
    format = "$values attr-dict `:` type($values)"

    def verify(self) -> None:
        if not self.values:
            raise self.error("needs at least one operand")


class SubView(TakesSlice, _OfSource, name="memref.subview"):
    """A view of a strided box of elements, perhaps without some dimensions of size 1."""

    source = Operand(STRIDED)
    result = Result(STRIDED)
    format = f"$source {SLICE_FORMAT} `:` type($source) `to` type($result)"

    @property
    def _full_type(self) -> Type:
        return layouts.subview_type(
            self.source.type, self.static_offsets, self.static_sizes, self.static_strides
        )

    def _dropped_by_strides(self) -> tuple[int, ...] | None:
        kept = list(zip(self.result.type.shape, layout_of(self.result.type).strides))
        dropped = []
        for i, dimension in reversed(
            list(enumerate(zip(self.static_sizes, layout_of(self._full_type).strides)))
        ):
            if kept and kept[-1] == dimension:
                kept.pop()
            else:
                dropped.append(i)
        return None if kept else tuple(reversed(dropped))

    @property
    def dropped_dims(self) -> tuple[int, ...]:
        return () if self.result.type.rank == self.source.type.rank else self._dropped_by_strides() or ()

    def verify(self) -> None:
        super().verify()
        self.verify_same_memory()
        full, result = self._full_type, self.result.type
        if layout_of(full).offset != layout_of(result).offset or self._dropped_by_strides() is None:
            raise self.error(
                f"gives {full}, less any sizes of 1, but its result has another layout: {result}"
            )


class ReinterpretCast(Strided, ReifiesSizes, _OfSource, name="memref.reinterpret_cast"):
    """A view of the source's whole buffer with a new offset, sizes and strides."""

    result = Result(STRIDED)
    format = (
        "$source `to` `offset` `` `:` custom<MixedList>($offsets, $static_offsets) `` `,` "
        "`sizes` `` `:` custom<MixedList>($sizes, $static_sizes) `` `,` "
        "`strides` `` `:` custom<MixedList>($strides, $static_strides) "
        "attr-dict `:` type($source) `to` type($result)"
    )

    def result_size(self, rewriter: Rewriter, dim: int, size_of: SizeOf) -> Index:
        return self.mixed_sizes[dim]

    def verify(self) -> None:
        type, layout = self.result.type, layout_of(self.result.type)
        self.verify_lists(1, type.rank)
        self.verify_same_memory()
        check_same_element(self, self.source.type, type)
        for noun, declared, given in (
            ("size", type.shape, self.static_sizes),
            ("offset", (layout.offset,), self.static_offsets),
            ("stride", layout.strides, self.static_strides),
        ):
            for in_type, number in zip(declared, given):
                if in_type not in (DYNAMIC, number):
                    raise self.error(f"has the {noun} {size_text(number)}, but {type} has {in_type} there")


class _Reassociating(shaped.Reassociating, ViewLike):
    src = Operand(STRIDED)
    result = Result(STRIDED)

    def verify_groups(self, expanded: Type, collapsed: Type) -> None:
        super().verify_groups(expanded, collapsed)
        if not collapsed.rank and expanded.num_elements != 1:
            raise self.error(f"can go to or from rank 0 only where all sizes are 1, but has {expanded}")


class CollapseShape(_Reassociating, shaped.CollapseLike, name="memref.collapse_shape"):
    """A view in which groups of neighbouring dimensions are merged. Each group must be contiguous."""

    def verify(self) -> None:
        super().verify()
        expected = layouts.collapsed_type(self.src.type, self.reassociation)
        if expected is None:
            raise self.error(f"merges dimensions of {self.src.type} that are not contiguous")
        self.verify_result(expected)


class ExpandShape(_Reassociating, shaped.ExpandLike, name="memref.expand_shape"):
    """A view in which dimensions are split into several."""

    def verify(self) -> None:
        super().verify()
        shape = self.result.type.shape
        self.verify_result(layouts.expanded_type(self.src.type, self.reassociation, shape))
        for i, (size, given) in enumerate(zip(shape, self.static_output_shape)):
            if size not in (DYNAMIC, given):
                raise self.error(
                    f"has the output size {size_text(given)} in dimension {i} of {self.result.type}"
                )


class Reshape(shaped.ReshapeLike, ViewLike, name="memref.reshape"):
    """A view of a contiguous memref, with the sizes that another memref holds."""

    source = Operand(MEMREF)
    shape = Operand(RANKED_MEMREF.of(shaped.INDEX_OR_INTEGER).of_rank(1), effect=Effect.READ)
    result = Result(MEMREF)
    traits = 0

    def verify(self) -> None:
        super().verify()
        self.verify_no_layouts()


directive("BareMap", lambda p: (parse_map(p),), lambda out, op, map: out.write(str(map)))


class Transpose(_OfSource, ReifiesSizes, name="memref.transpose"):
    """A view with the dimensions in another order."""

    source = Operand(STRIDED)
    permutation = Attr(kinds.MAP)
    result = Result(STRIDED)
    format = "$source custom<BareMap>($permutation) attr-dict `:` type($source) `to` type($result)"

    def result_size(self, rewriter: Rewriter, dim: int, size_of: SizeOf) -> Index:
        return size_of(self.source, self.permutation.positions[dim])

    def verify(self) -> None:
        source, result = self.source.type, self.result.type
        if not self.permutation.is_permutation or self.permutation.num_dims != source.rank:
            raise self.error(f"needs a permutation of the dimensions of {source}, not {self.permutation}")
        expected = layouts.transposed_type(source, self.permutation.positions)
        if layouts.ranked(result).with_layout(layout_of(result)) is not expected:
            self.verify_result(expected)


class View(_OfSource, shaped.Sized, name="memref.view"):
    """A view of a buffer of bytes, from some byte on, as a contiguous memref of any element type."""

    source = Operand(RANKED_MEMREF.of(ir.I8).of_rank(1))
    byte_shift = Operand(INDEX)
    sizes = Operands(INDEX)
    result = Result(RANKED_MEMREF)
    format = "$source `[` $byte_shift `]` `` `[` $sizes `]` attr-dict `:` type($source) `to` type($result)"

    @property
    def size_operands(self) -> Sequence[Value]:
        return self.sizes

    def verify(self) -> None:
        self.verify_no_layouts()
        self.verify_same_memory()
        super().verify()


class ExtractStridedMetadata(ViewLike, name="memref.extract_strided_metadata"):
    """The start of a memref's buffer, and the memref's offset, sizes and strides."""

    source = Operand(STRIDED)
    outputs = Results(
        type=lambda op: [op.source.type.with_shape(()), *[INDEX] * (1 + 2 * op.source.type.rank)]
    )
    format = "$source `:` type($source) `->` type(results) attr-dict"

    def result_name(self, result: Value) -> str:
        if result.index < 2:
            return "offset" if result.index else "base_buffer"
        return "sizes" if result.index < 2 + self.source.type.rank else "strides"


class ExtractAlignedPointerAsIndex(Op, name="memref.extract_aligned_pointer_as_index"):
    """The address of the start of a memref's buffer."""

    source = Operand(MEMREF)
    result = Result(INDEX)
    traits = Trait.PURE
    format = "$source `:` type($source) `->` type($result) attr-dict"

    def result_name(self, result: Value) -> str:
        return "intptr"


class Dim(shaped.DimLike, name="memref.dim"):
    """The size of one dimension."""

    source = Operand(MEMREF)


class Rank(Op, name="memref.rank"):
    """The number of dimensions."""

    memref = Operand(MEMREF)
    result = Result(INDEX)
    traits = Trait.PURE
    format = "$memref attr-dict `:` type($memref)"
