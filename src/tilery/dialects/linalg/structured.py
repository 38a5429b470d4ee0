"""What all structured ops share, and the most general of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from tilery import ir
from tilery.affine import AffineMap
from tilery.dialects import tensor
from tilery.dialects.interfaces import DestinationStyle
from tilery.dialects.linalg.operand_lists import operand_lists_text, parse_operand_lists
from tilery.ir import (
    DYNAMIC,
    Attr,
    Body,
    Effect,
    Op,
    Operands,
    OptionalAttr,
    Result,
    Results,
    Trait,
    Type,
    Value,
    constraints,
    plural,
    types_of,
)
from tilery.rewrite import Rewriter
from tilery.syntax import Parser, Printer, assemble, kinds

PARALLEL, REDUCTION = "parallel", "reduction"
MAPS = kinds.array_of(kinds.MAP)
MEMOIZED_MAPS = "linalg.memoized_indexing_maps"  # a cache that MLIR leaks into its generic form

_ITERATOR = kinds.enum("linalg.iterator_type", f"{PARALLEL} {REDUCTION}")


def is_array(value: Value) -> bool:
    """Whether an operand is indexed. Scalars and vectors go to the body whole."""
    return ir.is_tensor(value.type) or ir.is_memref(value.type)


def shape_of(value: Value) -> tuple[int, ...]:
    return value.type.shape if is_array(value) else ()


def element_of(value: Value) -> Type:
    """The type of the body's argument for an operand."""
    return value.type.element if is_array(value) else value.type


def tensor_types(values: Sequence[Value]) -> list[Type]:
    return [value.type for value in values if ir.is_tensor(value.type)]


class StructuredOp(DestinationStyle):
    """A perfect loop nest. At each point the body maps one element of each operand to one of each init."""

    traits = Trait.RECURSIVE_EFFECTS

    if TYPE_CHECKING:
        body: Body

        @property
        def inputs(self) -> tuple[Value, ...]: ...

        @property
        def indexing_maps(self) -> tuple[AffineMap, ...]:
            """For each operand, the map from the loops to its element."""

    @property
    def iterator_types(self) -> tuple[str, ...]:
        """Unless the op says otherwise, the reductions are the loops that don't index the result."""
        written = self.indexing_maps[-1]
        used = written.used_dims()
        return tuple(PARALLEL if loop in used else REDUCTION for loop in range(written.num_dims))

    @property
    def num_loops(self) -> int:
        return len(self.iterator_types)

    @property
    def parallel_dims(self) -> list[int]:
        return [loop for loop, kind in enumerate(self.iterator_types) if kind == PARALLEL]

    @property
    def reduction_dims(self) -> list[int]:
        return [loop for loop, kind in enumerate(self.iterator_types) if kind == REDUCTION]

    @property
    def input_maps(self) -> tuple[AffineMap, ...]:
        return self.indexing_maps[: len(self.inputs)]

    @property
    def init_maps(self) -> tuple[AffineMap, ...]:
        return self.indexing_maps[len(self.inputs) :]

    @property
    def init_args(self) -> list[Value]:
        """The body's arguments that hold the present elements of the inits."""
        return self.body.block.args[len(self.inputs) :]

    @property
    def yielded(self) -> tuple[Value, ...]:
        return self.body.block.terminator.operands

    @property
    def on_tensors(self) -> bool:
        return any(ir.is_tensor(value.type) for value in self.operands)

    @property
    def on_buffers(self) -> bool:
        return any(ir.is_memref(value.type) for value in self.operands)

    @property
    def index_ops(self) -> list[Index]:
        return [op for op in self.body.block if isinstance(op, Index)]

    @property
    def uses_index(self) -> bool:
        return bool(self.index_ops)

    @property
    def extra_attrs(self) -> dict[str, ir.Attribute]:
        return {key: value for key, value in super().extra_attrs.items() if key != MEMOIZED_MAPS}

    def reads(self, operand_position: int) -> bool:
        """Whether the body uses the operand's elements."""
        return bool(self.body.block.args[operand_position].users)

    def loop_dims(self) -> list[list[tuple[int, int]]]:
        """For each loop, the dimensions that it alone indexes, as (operand number, dimension)."""
        found: list[list[tuple[int, int]]] = [[] for _ in range(self.num_loops)]
        for operand, indexing in enumerate(self.indexing_maps):
            for position, expr in enumerate(indexing.results):
                if expr.is_dim:
                    found[expr.value].append((operand, position))
        return found

    def loop_extents(self) -> list[list[tuple[Value, int]]]:
        """`loop_dims` with the operands themselves. All of a loop's dimensions have its size."""
        return [[(self.operands[operand], position) for operand, position in own] for own in self.loop_dims()]

    @property
    def static_loop_sizes(self) -> list[int]:
        """DYNAMIC where no operand's type tells."""
        return [max(value.type.shape[i] for value, i in extents) for extents in self.loop_extents()]

    def loop_sizes(self, rewriter: Rewriter, *, from_inits: bool = False) -> list[ir.Index]:
        """A dynamic size comes from the first operand that has it, or with `from_inits` from the last."""
        return [
            tensor.dim(rewriter, *extents[-1 if from_inits else 0]) if size == DYNAMIC else size
            for size, extents in zip(self.static_loop_sizes, self.loop_extents())
        ]

    def with_operands(self, operands: Sequence[Value]) -> Self:
        """A copy, in no block, that works on other operands of the same ranks and element types."""
        types = tensor_types(operands[len(self.inputs) :])
        return self.create(operands, types, dict(self.attrs), [self.body.clone()], loc=self.loc)

    def effects(self) -> list[tuple[Effect, Value | None]]:
        effects: list[tuple[Effect, Value | None]] = []
        first_init = len(self.inputs)
        for position, value in enumerate(self.operands):
            if ir.is_memref(value.type):
                if position < first_init or self.reads(position):
                    effects.append((Effect.READ, value))
                if position >= first_init:
                    effects.append((Effect.WRITE, value))
        return effects

    def is_speculatable(self) -> bool:
        return not self.on_buffers

    def argument_name(self, argument: Value) -> str:
        return "in" if argument.index < len(self.inputs) else "out"

    def verify(self) -> None:
        if self.on_tensors and self.on_buffers:
            raise self.error("needs to work on tensors or on memrefs, but has both")
        for value in self.operands:
            if not value.type.has_rank:
                raise self.error(f"needs operands of known rank, but has {value.type}")
        verify_destinations(self)
        self.verify_structure()
        self._verify_maps()
        self._verify_static_sizes()
        arguments, elements = types_of(self.body.block.args), tuple(map(element_of, self.operands))
        if arguments != elements:
            raise self.error(
                f"needs a body with an argument for an element of each operand, {_listed(elements)}, "
                f"but it takes {_listed(arguments)}"
            )

    def verify_structure(self) -> None:
        """Checks whatever the maps and iterators are derived from."""

    def _verify_maps(self) -> None:
        maps = self.indexing_maps
        if len(maps) != len(self.operands):
            counts = f"{plural(len(self.operands), 'operand')} but {plural(len(maps), 'indexing map')}"
            raise self.error(f"has {counts}")
        loops = self.num_loops
        for i, (value, indexing) in enumerate(zip(self.operands, maps)):
            if indexing.num_symbols:
                raise self.error(f"has symbols in indexing map #{i}, which may use only the loops")
            if indexing.num_dims != loops:
                found = plural(indexing.num_dims, "dimension")
                raise self.error(f"has {plural(loops, 'loop')}, but indexing map #{i} has {found}")
            if len(indexing.results) != len(shape_of(value)):
                found = plural(len(indexing.results), "result")
                raise self.error(f"has {value.type} as operand #{i}, but its indexing map has {found}")

    def _verify_static_sizes(self) -> None:
        extents = self.loop_extents()
        if [] in extents:
            raise self.error(f"can't tell the size of loop {extents.index([])}: no map has it as a result")
        sizes = [value.type.shape[i] for (value, i), *_ in extents]
        if DYNAMIC in sizes:
            return
        first, last = [0] * len(sizes), [size - 1 for size in sizes]
        for i, (value, indexing) in enumerate(zip(self.operands, self.indexing_maps)):
            for position, (expr, size) in enumerate(zip(indexing.results, shape_of(value))):
                if size in (DYNAMIC, 0) or (expr.is_dim and size == sizes[expr.value]):
                    continue
                low, high = sorted((expr.evaluate(first), expr.evaluate(last)))
                place = f"dimension {position} of operand #{i}"
                if expr.is_dim:
                    raise self.error(f"needs {place} to have size {sizes[expr.value]}, but it has {size}")
                if low < 0 or high >= size:
                    raise self.error(f"indexes {place} at {low if low < 0 else high}, but its size is {size}")


def _listed(types: Sequence[Type]) -> str:
    return f"({', '.join(map(str, types))})"


def verify_destinations(op: DestinationStyle) -> None:
    for init in op.inits:
        if not is_array(init):
            raise op.error(f"needs its outputs to be tensors or memrefs, but has {init.type}")
    expected, found = tuple(tensor_types(op.inits)), types_of(op.results)
    if expected != found:
        raise op.error(
            f"needs a result for each tensor output, {_listed(expected)}, but has {_listed(found)}"
        )


class Segmented(StructuredOp):
    """A structured op that records how many of its operands are inputs."""

    inputs = Operands()
    inits = Operands(constraints.SHAPED)
    outputs = Results(constraints.RANKED_TENSOR, infer=lambda op: tensor_types(op.inits))
    body = Body(terminator="linalg.yield")


class Generic(Segmented, name="linalg.generic"):
    """A structured op that spells out its maps, its iterators and its body."""

    indexing_maps = Attr(MAPS)
    iterator_types = Attr(kinds.array_of(_ITERATOR))
    doc = OptionalAttr(kinds.STRING)
    library_call = OptionalAttr(kinds.STRING)

    @classmethod
    def parse(cls, p: Parser) -> Self:
        start, header = p.start, p.attribute()
        attrs = dict(header.entries) if isinstance(header, ir.DictAttr) else {}
        iterators = attrs.get("iterator_types")
        if not isinstance(iterators, ir.ArrayAttr):
            raise p.error("expected a dictionary with 'indexing_maps' and 'iterator_types'", start)
        words = [getattr(item, "value", item) for item in iterators.items]
        for word in words:
            if word not in (PARALLEL, REDUCTION):
                raise p.error(f'an iterator is "{PARALLEL}" or "{REDUCTION}", not {word!r}', start)
        inputs, inits = parse_operand_lists(p, attrs)
        if p.accept("attrs"):
            p.expect("=")
            attrs |= p.attr_dict()
        fields = {"inputs": inputs, "inits": inits, "iterator_types": words, "body": p.region()}
        op: Self = assemble(p, cls, fields | {"outputs": p.arrow_types()}, attrs)
        return op

    def print(self, out: Printer) -> None:
        header = {key: value for key, value in self.attrs.items() if key in self.schema.inherent}
        header["iterator_types"] = ir.ArrayAttr(tuple(map(ir.StringAttr, self.iterator_types)))
        out.write(out.attr_dict(header, ["operandSegmentSizes"]))
        out.write(operand_lists_text(out, self.inputs, self.inits))
        out.write(f"{out.attr_dict(self.extra_attrs, keyword='attrs =')} ")
        out.region(self.body)
        if self.results:
            out.write(f" -> {out.result_types(types_of(self.results))}")


def _enclosing_structured_op(op: Op) -> StructuredOp:
    parent = op.parent_op
    if not isinstance(parent, StructuredOp):
        raise op.error("must be directly inside a structured op")
    return parent


class Yield(Op, name="linalg.yield"):
    """Ends a structured op's body with a new element for each init."""

    values = Operands()
    traits = Trait.PURE | Trait.TERMINATOR
    format = "($values^)? attr-dict (`:` type($values)^)?"

    def verify(self) -> None:
        expected = tuple(map(element_of, _enclosing_structured_op(self).inits))
        if types_of(self.operands) != expected:
            found = _listed(types_of(self.operands))
            raise self.error(f"needs an element for each output, {_listed(expected)}, but has {found}")


class Index(Op, name="linalg.index"):
    """The position of the enclosing structured op along one of its loops."""

    dim = Attr(kinds.I64.where("an i64 that is not negative", lambda value: value >= 0))
    result = Result(ir.INDEX)
    traits = Trait.PURE
    format = "$dim attr-dict `:` type($result)"

    def verify(self) -> None:
        loops = _enclosing_structured_op(self).num_loops
        if self.dim >= loops:
            raise self.error(f"asks for loop {self.dim} of an op that has {plural(loops, 'loop')}")
