"""The ops that ask for the shape of a tensor, or give its elements another shape or type."""

from __future__ import annotations

from tilery import ir
from tilery.dialects import shaped
from tilery.dialects.shaped import CAST_FORMAT, Named
from tilery.ir import INDEX, Op, Operand, Result, Trait, Type, Value
from tilery.ir.constraints import FLOAT, INTEGER, RANKED_TENSOR, TENSOR


def may_have_one_shape(first: Type, second: Type) -> bool:
    return not (first.has_rank and second.has_rank) or ir.compatible_shapes(first.shape, second.shape)


def is_at_least_as_static(source: Type, target: Type) -> bool:
    """Whether `source` has every size that `target` has, so that a cast can't fail."""
    if not (source.has_rank and target.has_rank):
        return not target.has_rank
    return all(wanted in (known, ir.DYNAMIC) for known, wanted in zip(source.shape, target.shape))


class Dim(shaped.DimLike, name="tensor.dim"):
    """The size of one dimension."""

    source = Operand(TENSOR)


class Rank(Named, name="tensor.rank"):
    """The number of dimensions."""

    tensor = Operand(TENSOR)
    result = Result(INDEX)
    traits = Trait.PURE
    format = "$tensor attr-dict `:` type($tensor)"


class Cast(Named, name="tensor.cast"):
    """The same tensor, under a type that says more or less about its sizes. Faults if they differ."""

    source = Operand(TENSOR)
    result = Result(TENSOR)
    traits = Trait.NO_EFFECT
    format = CAST_FORMAT

    def is_speculatable(self) -> bool:
        return is_at_least_as_static(self.source.type, self.result.type)

    def verify(self) -> None:
        source, result = self.source.type, self.result.type
        if source.element is not result.element or not may_have_one_shape(source, result):
            raise self.error(f"can't cast {source} to {result}")


class Bitcast(Op, name="tensor.bitcast"):
    """The same bits, read as elements of another type of that width."""

    source = Operand(TENSOR.of(INTEGER | FLOAT))
    result = Result(TENSOR.of(INTEGER | FLOAT))
    traits = Trait.PURE
    format = CAST_FORMAT

    def verify(self) -> None:
        source, result = self.source.type, self.result.type
        if source.bits != result.bits or not may_have_one_shape(source, result):
            raise self.error(f"can't cast {source} to {result}")


class CollapseShape(shaped.CollapseLike, name="tensor.collapse_shape"):
    """Merges groups of neighbouring dimensions."""

    src = Operand(TENSOR)
    result = Result(TENSOR)

    def result_name(self, result: Value) -> str:
        return "collapsed"


class ExpandShape(shaped.ExpandLike, name="tensor.expand_shape"):
    """Splits dimensions into several."""

    src = Operand(TENSOR)
    result = Result(TENSOR)

    repeats_result_name = False  # the published checks of split reduction match no name with an underscore

    def result_name(self, result: Value) -> str:
        return "expanded"


class Reshape(shaped.ReshapeLike, name="tensor.reshape"):
    """The same elements in row-major order, with the sizes that another tensor holds."""

    source = Operand(TENSOR)
    shape = Operand(RANKED_TENSOR.of(shaped.INDEX_OR_INTEGER).of_rank(1))
    result = Result(TENSOR)
    traits = Trait.NO_EFFECT

    def verify(self) -> None:
        super().verify()
        source, result = self.source.type, self.result.type
        if source.is_static and result.is_static and source.num_elements != result.num_elements:
            raise self.error(f"needs one number of elements, but has {source} and {result}")
