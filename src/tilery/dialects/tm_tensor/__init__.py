"""torch-mlir's ops for what linalg can't say: scans, scatters, sorts and attention, on tensors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import ClassVar

from tilery import ir
from tilery.dialects.checks import check_types
from tilery.dialects.interfaces import DestinationStyle
from tilery.ir import (
    DYNAMIC,
    I1,
    I32,
    Attr,
    Body,
    Op,
    Operands,
    Results,
    Trait,
    Type,
    Value,
    plural,
    types_of,
)
from tilery.ir.constraints import RANKED_TENSOR
from tilery.syntax import kinds

Axis = tuple[int, int]
"""The position of an operand, and one of its dimensions."""

_INS = "(`ins` `(` $inputs^ `:` type($inputs) `)`)?"
_OUTS = "`outs` `(` $inits `:` type($inits) `)`"
_RESULTS = "(`->` type($outputs)^)?"
OPERANDS_AND_BODY = f"{_INS} {_OUTS} $body {_RESULTS}"
_DIMENSION = "`dimension` `(` $dimension `)`"


class Yield(Op, name="tm_tensor.yield"):
    """Ends the body of a tm_tensor op."""

    values = Operands()
    traits = Trait.PURE | Trait.TERMINATOR
    parents: ClassVar[tuple[str, ...]] = (
        "tm_tensor.scan",
        "tm_tensor.scatter",
        "tm_tensor.sort",
        "tm_tensor.topk",
        "tilery.accumulate",
        "tilery.argsort",
        "tilery.sort_keys",
    )
    format = "attr-dict ($values^ `:` type($values))?"


class TensorOp(DestinationStyle):
    inputs = Operands(RANKED_TENSOR)
    inits = Operands(RANKED_TENSOR)
    outputs = Results(like="inits")
    traits = Trait.RECURSIVE_EFFECTS

    def equal_axes(self) -> Iterator[tuple[Axis, Axis]]:
        """The pairs of dimensions that must have one size, if not in their types then at run time."""
        raise NotImplementedError

    def _check_operands(self) -> None:
        """Raises unless their number, ranks and elements are right."""
        raise NotImplementedError

    def verify(self) -> None:
        self._check_operands()
        for (first, first_dim), (second, second_dim) in self.equal_axes():
            a, b = self.operands[first].type.shape[first_dim], self.operands[second].type.shape[second_dim]
            if a != b and DYNAMIC not in (a, b):
                raise self.error(f"needs dimension {second_dim} of operand #{second} to be {a}, not {b}")

    def _check_counts(self, inputs: Sequence[int], inits: int) -> None:
        if len(self.inputs) not in inputs or len(self.inits) != inits:
            wanted = f"{' or '.join(map(str, inputs))} in `ins` and {inits} in `outs`"
            raise self.error(f"needs {wanted}, but has {len(self.inputs)} and {len(self.inits)}")

    def _check_operand(self, position: int, rank: int, element: Type | None = None) -> None:
        type = self.operands[position].type
        if type.rank != rank or type.element is not (element or type.element):
            wanted = f"{plural(rank, 'dimension')} of {element or type.element}"
            raise self.error(f"needs operand #{position} to have {wanted}, but it is {type}")

    def _check_body(self, arguments: Sequence[Type], result: Type) -> None:
        block = self.regions[0].block
        check_types(self, "block argument", block.args, arguments, "its body")
        check_types(self, "yielded value", block.terminator.operands, [result], "its body")


class AlongDimension(TensorOp):
    dimension = Attr(kinds.I64)
    body = Body(terminator=Yield.name, implicit=False)

    @property
    def rank(self) -> int:
        return self.operands[0].type.rank

    @property
    def other_dims(self) -> list[int]:
        return [dim for dim in range(self.rank) if dim != self.dimension]

    def _check_dimension(self) -> None:
        if not 0 <= self.dimension < self.rank:
            raise self.error(f"works along dimension {self.dimension}, which {self.operands[0].type} lacks")


class Scan(AlongDimension, name="tm_tensor.scan"):
    """Running totals along a dimension. The body takes the total so far and the next element.

    An inclusive scan starts from the first element, and an exclusive one from the second init. The second
    result is the last total that the body made, or that init if the body never ran.
    """

    inclusive = Attr(kinds.BOOL)
    format = f"{_DIMENSION} `inclusive` `(` $inclusive `)` attr-dict {OPERANDS_AND_BODY}"

    def equal_axes(self) -> Iterator[tuple[Axis, Axis]]:
        yield from (((0, dim), (1, dim)) for dim in range(self.rank))
        yield from (((0, dim), (2, place)) for place, dim in enumerate(self.other_dims))

    def _check_operands(self) -> None:
        self._check_counts([1], 2)
        self._check_dimension()
        element = self.inputs[0].type.element
        self._check_operand(1, self.rank, element)
        self._check_operand(2, self.rank - 1, element)
        self._check_body([element, element], element)


class Sort(AlongDimension, name="tm_tensor.sort"):
    """Sorts tensors together along a dimension. The body says whether two elements are in order.

    It takes the left and the right element of each tensor in turn. Elements that tie keep their order.
    """

    format = f"attr-dict {_DIMENSION} {OPERANDS_AND_BODY}"

    def equal_axes(self) -> Iterator[tuple[Axis, Axis]]:
        return (((0, dim), (other, dim)) for other in range(1, len(self.inits)) for dim in range(self.rank))

    def _check_operands(self) -> None:
        self._check_counts([0], len(self.inits) or 1)
        self._check_dimension()
        for position in range(len(self.inits)):
            self._check_operand(position, self.rank)
        self._check_body([init.type.element for init in self.inits for _ in range(2)], I1)


class Topk(AlongDimension, name="tm_tensor.topk"):
    """Merges values and their indices into a sorted list of the best. The body says if the first is better.

    Without a second input, a value's index is its position. Of values that tie, the lower index comes first.
    """

    format = f"attr-dict {_DIMENSION} {OPERANDS_AND_BODY}"

    def equal_axes(self) -> Iterator[tuple[Axis, Axis]]:
        best = len(self.inputs)
        for first, second in [(best, best + 1), (0, 1)][:best]:
            yield from (((first, dim), (second, dim)) for dim in range(self.rank))
        yield from (((0, dim), (best, dim)) for dim in self.other_dims)

    def _check_operands(self) -> None:
        self._check_counts([1, 2], 2)
        self._check_dimension()
        element = self.inputs[0].type.element
        for position, wanted in enumerate([*(element, I32)[: len(self.inputs)], element, I32]):
            self._check_operand(position, self.rank, wanted)
        self._check_body([element, element], I1)


class Scatter(TensorOp, name="tm_tensor.scatter"):
    """Combines slices, in order, into the places that rows of indices give. The body takes new and old.

    A slice spans the last dimensions of the init, and index column i moves it along dimension_map[i].
    """

    dimension_map = Attr(kinds.I64_ARRAY)
    unique_indices = Attr(kinds.BOOL)
    body = Body(terminator=Yield.name, implicit=False)
    format = f"attr-dict `unique_indices` `(` $unique_indices `)` {OPERANDS_AND_BODY}"

    @property
    def updates(self) -> Value:
        return self.inputs[0]

    @property
    def indices(self) -> Value:
        return self.inputs[1]

    @property
    def unsliced_rank(self) -> int:
        """How many of the init's first dimensions a slice doesn't span."""
        return self.inits[0].type.rank - (self.updates.type.rank - 1)

    def equal_axes(self) -> Iterator[tuple[Axis, Axis]]:
        yield (0, 0), (1, 0)

    def _check_operands(self) -> None:
        self._check_counts([2], 1)
        self._check_operand(1, 2)
        updates, indices, init = types_of(self.operands)
        dims = self.dimension_map
        if not isinstance(indices.element, ir.IntegerType) or indices.shape[1] != len(dims):
            raise self.error(f"needs {plural(len(dims), 'column')} of integer indices, but has {indices}")
        if len(set(dims)) < len(dims) or not all(0 <= dim < init.rank for dim in dims):
            raise self.error(f"needs distinct dimensions of {init} in its dimension_map, not {list(dims)}")
        sizes = zip(updates.shape[1:], init.shape[self.unsliced_rank :])
        is_too_large = any(limit != DYNAMIC and size > limit for size, limit in sizes)
        if not updates.rank or self.unsliced_rank < 0 or is_too_large or updates.element is not init.element:
            raise self.error(f"needs a list of slices of {init}, but has {updates}")
        if missing := [dim for dim in range(self.unsliced_rank) if dim not in dims]:
            raise self.error(f"has neither an index nor a slice for dimension {missing[0]} of {init}")
        self._check_body([init.element, init.element], init.element)


class Attention(TensorOp, name="tm_tensor.attention"):
    """softmax(query * key^T / sqrt(depth) + mask) * value, for each batch. The mask is optional.

    A mask of i1 keeps the scores where it is true. A query with no score left gives zeros.
    """

    format = f"attr-dict {_INS} {_OUTS} {_RESULTS}"

    @property
    def mask(self) -> Value | None:
        return self.inputs[3] if len(self.inputs) > 3 else None

    def equal_axes(self) -> Iterator[tuple[Axis, Axis]]:
        rows, output = self.inits[0].type.rank - 2, len(self.inputs)
        yield from (((0, dim), (other, dim)) for other in range(1, output + 1) for dim in range(rows))
        yield from (((0, rows + 1), (1, rows + 1)), ((1, rows), (2, rows)))
        yield from (((0, rows), (output, rows)), ((2, rows + 1), (output, rows + 1)))
        if self.mask:
            yield from (((0, rows), (3, rows)), ((1, rows), (3, rows + 1)))

    def _check_operands(self) -> None:
        self._check_counts([3, 4], 1)
        query = self.inputs[0].type
        if query.rank < 2 or not isinstance(query.element, ir.FloatType):
            raise self.error(f"needs a query of floats with two dimensions or more, but has {query}")
        for position, operand in enumerate(self.operands):
            is_flags = position == 3 and self.mask and operand.type.element is I1
            self._check_operand(position, query.rank, I1 if is_flags else query.element)
