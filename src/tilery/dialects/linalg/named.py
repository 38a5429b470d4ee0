"""The families of named ops: structured ops whose name implies their body."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar, Self

from tilery import ir
from tilery.affine import AffineMap, Expr, dim
from tilery.dialects.linalg import bodies
from tilery.dialects.linalg.operand_lists import operand_lists_text, parse_operand_lists
from tilery.dialects.linalg.structured import (
    MAPS,
    MEMOIZED_MAPS,
    PARALLEL,
    REDUCTION,
    Segmented,
    Yield,
    element_of,
    is_array,
    shape_of,
)
from tilery.ir import Attr, Block, Error, OptionalAttr, Value, plural, types_of
from tilery.ir.verifier import verify_inputs
from tilery.syntax import Parser, Printer, assemble, kinds

_CAST = kinds.enum("linalg.type_fn", "cast_signed cast_unsigned")
_WINDOWS = {"D": "dz", "H": "hy", "W": "wx"}  # the loops over the result and over the window

kinds.enum("linalg.unary_fn", " ".join(bodies.UNARY_FUNCTIONS))
kinds.enum("linalg.binary_fn", " ".join(bodies.BINARY_FUNCTIONS))
kinds.enum("linalg.ternary_fn", "select")


@cache
def maps_of(
    signature: str, strides: Sequence[int] = (), dilations: Sequence[int] = ()
) -> tuple[AffineMap, ...]:
    """The maps of a signature such as `mnk: mk, kn -> mn`: the loops, then each operand's subscripts.

    `D`, `H` and `W` slide the windows `z`, `y` and `x` along the loops `d`, `h` and `w`.
    """
    loops, _, operands = signature.replace("->", ",").replace(" ", "").partition(":")
    windows = [letter for letter in operands if letter in _WINDOWS]

    def subscript(letter: str) -> Expr:
        if letter not in _WINDOWS:
            return dim(loops.index(letter))
        outer, inner = map(subscript, _WINDOWS[letter])
        i = windows.index(letter)
        return outer * (strides[i] if strides else 1) + inner * (dilations[i] if dilations else 1)

    return tuple(AffineMap(len(loops), 0, map(subscript, operand)) for operand in operands.split(","))


class Named(Segmented):
    """`Matmul(inputs, inits)` builds the op with its body."""

    formula: ClassVar[bodies.Formula]
    signature: ClassVar[str]

    def __init__(self, *args: Any, **named: Any) -> None:
        super().__init__(*args, **named)
        if not self.body.blocks:
            self._build_body()

    @property
    def indexing_maps(self) -> tuple[AffineMap, ...]:
        return maps_of(self.signature)

    @property
    def arity(self) -> int:
        return self.signature.count(",") + 1

    def _verify_arity(self) -> None:
        if (len(self.inputs), len(self.inits)) != (self.arity, 1):
            found = f"{len(self.inputs)} and {len(self.inits)}"
            raise self.error(f"takes {plural(self.arity, 'input')} and 1 output, but has {found}")

    def verify_structure(self) -> None:
        self._verify_arity()

    def _scalar_result(self, scalars: bodies.Scalars, arguments: Sequence[Value]) -> Value:
        return type(self).formula(scalars, *arguments)

    def _build_body(self) -> None:
        self._verify_arity()
        block = self.body.append(Block(map(element_of, self.operands)))
        scalars = bodies.Scalars(block, unsigned=self.attrs.get("cast") is _CAST.encode("cast_unsigned"))
        try:
            block.insert(Yield([self._scalar_result(scalars, block.args)]))
        except Error as error:
            raise self.error(error.message) from None
        for op in block:
            op.loc = self.loc

    @classmethod
    def _parse_header(cls, p: Parser) -> dict[str, ir.Attribute]:
        return {}

    def _header(self, out: Printer) -> tuple[str, tuple[str, ...]]:
        """What precedes the attribute dictionary, and the attributes that it stands for."""
        return "", ()

    @classmethod
    def parse(cls, p: Parser) -> Self:
        attrs = cls._parse_header(p)
        inputs, inits = parse_operand_lists(p, attrs)
        attrs |= p.attr_dict()
        op: Self = assemble(p, cls, {"inputs": inputs, "inits": inits, "outputs": p.arrow_types()}, attrs)
        op.loc = p.location(p.op_start)
        verify_inputs(op)
        op._build_body()
        return op

    def print(self, out: Printer) -> None:
        header, spelled = self._header(out)
        out.write(header + out.attr_dict(self.attrs, (*spelled, "operandSegmentSizes", MEMOIZED_MAPS)))
        out.write(operand_lists_text(out, self.inputs, self.inits))
        if self.results:
            out.write(f" -> {out.result_types(types_of(self.results))}")


def _decode_steps(attribute: ir.DenseElements) -> tuple[int, ...]:
    return tuple([int(element.value) for element in attribute.elements()])


_STEPS = kinds.Kind[tuple[int, ...]](
    "up to three dense i64 values",
    lambda a: (
        isinstance(a, ir.DenseElements) and a.type.element is ir.I64 and a.type.shape in ((1,), (2,), (3,))
    ),
    _decode_steps,
    lambda values: ir.DenseElements.of(values, ir.TensorType((len(values),), ir.I64)),
)


class Windowed(Named):
    """A convolution or a pooling with strides and dilations."""

    given_strides = OptionalAttr(_STEPS, key="strides")
    given_dilations = OptionalAttr(_STEPS, key="dilations")

    @property
    def spatial_rank(self) -> int:
        return sum(letter in self.signature for letter in _WINDOWS)

    @property
    def strides(self) -> tuple[int, ...]:
        return self.given_strides or (1,) * self.spatial_rank

    @property
    def dilations(self) -> tuple[int, ...]:
        return self.given_dilations or (1,) * self.spatial_rank

    @property
    def indexing_maps(self) -> tuple[AffineMap, ...]:
        return maps_of(self.signature, self.strides, self.dilations)

    def verify_structure(self) -> None:
        super().verify_structure()
        for name, steps in (("strides", self.strides), ("dilations", self.dilations)):
            if len(steps) != self.spatial_rank:
                raise self.error(
                    f"needs {plural(self.spatial_rank, 'value')} in '{name}', but has {len(steps)}"
                )
            if 0 in steps:
                raise self.error(f"can't have 0 among its {name}")


class Pointwise(Named):
    """A function of corresponding elements, at any rank. An input of rank 0 is repeated."""

    function: ClassVar[str]

    @property
    def arity(self) -> int:
        return bodies.ARITIES[self.function]

    @property
    def indexing_maps(self) -> tuple[AffineMap, ...]:
        rank = len(shape_of(self.operands[-1]))
        return tuple(AffineMap.minor_identity(rank, rank if shape_of(v) else 0) for v in self.operands)


class Copy(Pointwise, name="linalg.copy"):
    """Copies elements, converting them to the output's type."""

    cast = Attr(_CAST, "cast_signed")
    arity = 1

    def _scalar_result(self, scalars: bodies.Scalars, arguments: Sequence[Value]) -> Value:
        return scalars.cast(arguments[0], arguments[1].type)


class Fill(Pointwise, name="linalg.fill"):
    """Sets every element to one value."""

    arity = 1

    @property
    def value(self) -> Value:
        return self.operands[0]

    def _scalar_result(self, scalars: bodies.Scalars, arguments: Sequence[Value]) -> Value:
        return arguments[0]

    def verify_structure(self) -> None:
        super().verify_structure()
        element = element_of(self.operands[1])
        if is_array(self.value) or self.value.type is not element:
            raise self.error(
                f"needs a value of the output's element type, {element}, but has {self.value.type}"
            )


class Remappable(Named):
    """A named op that may be given other maps than its usual ones."""

    given_maps = OptionalAttr(MAPS, key="indexing_maps")

    def __init__(self, *args: Any, indexing_maps: Sequence[AffineMap] | None = None, **named: Any) -> None:
        super().__init__(*args, given_maps=indexing_maps, **named)

    @property
    def default_maps(self) -> tuple[AffineMap, ...]:
        return maps_of(self.signature)

    @property
    def indexing_maps(self) -> tuple[AffineMap, ...]:
        given = self.given_maps
        return self.default_maps if given is None else given

    @property
    def has_default_maps(self) -> bool:
        return self.indexing_maps == self.default_maps

    def _build_body(self) -> None:
        super()._build_body()
        self.given_maps = self.indexing_maps

    @classmethod
    def _parse_header(cls, p: Parser) -> dict[str, ir.Attribute]:
        if not p.accept("indexing_maps"):
            return {}
        p.expect("=")
        return {"indexing_maps": p.attribute()}

    def _header(self, out: Printer) -> tuple[str, tuple[str, ...]]:
        text = "" if self.has_default_maps else f" indexing_maps = {out.show(self.attrs['indexing_maps'])}"
        return text, ("indexing_maps",)


class Elementwise(Remappable, name="linalg.elementwise"):
    """A unary, binary or ternary function of elements, whose operands may be transposed or broadcast."""

    kind = Attr(kinds.enum("linalg.elementwise_kind", " ".join(bodies.ARITIES)))

    @property
    def arity(self) -> int:
        return bodies.ARITIES[self.kind]

    @property
    def iterator_types(self) -> tuple[str, ...]:
        return (PARALLEL,) * len(shape_of(self.operands[-1]))

    @property
    def default_maps(self) -> tuple[AffineMap, ...]:
        return (AffineMap.identity(self.num_loops),) * len(self.operands)

    def _scalar_result(self, scalars: bodies.Scalars, arguments: Sequence[Value]) -> Value:
        return scalars.apply(self.kind, *arguments[:-1])

    @classmethod
    def _parse_header(cls, p: Parser) -> dict[str, ir.Attribute]:
        p.expect("kind", "=")
        return {"kind": p.attribute(), **super()._parse_header(p)}

    def _header(self, out: Printer) -> tuple[str, tuple[str, ...]]:
        maps, spelled = super()._header(out)
        return f" kind={out.show(self.attrs['kind'])}{maps}", (*spelled, "kind")


class Contraction(Remappable):
    """A sum of products, whose inputs are converted to the output's type as `cast` says."""

    cast = Attr(_CAST, "cast_signed")
    formula = bodies.multiply_accumulate
    arity = 2

    def verify_structure(self) -> None:
        super().verify_structure()
        maps = self.indexing_maps
        if len(maps) != 3:
            raise self.error(f"needs 3 indexing maps, but has {len(maps)}")
        for i, indexing in enumerate(maps):
            if not indexing.is_projected_permutation() or indexing.num_dims != maps[0].num_dims:
                raise self.error(
                    f"needs indexing map #{i} to list distinct loops of the op, but it is {indexing}"
                )


class Contract(Contraction, name="linalg.contract"):
    """A contraction with any maps. The loops that the result lacks are summed over."""

    default_maps = ()

    def verify_structure(self) -> None:
        super().verify_structure()
        lhs, rhs, _ = (indexing.positions for indexing in self.indexing_maps)
        if not self.reduction_dims:
            raise self.error("needs a loop to sum over, but its result has them all")
        for loop in self.reduction_dims:
            if loop not in lhs or loop not in rhs:
                raise self.error(f"sums over loop {loop}, which must then index both inputs")


class MatrixProduct(Contraction):
    """Its maps may transpose an input, or broadcast it along anything but the last loop."""

    @property
    def iterator_types(self) -> tuple[str, ...]:
        loops, written = self.signature.partition(":")[0], self.signature.partition("->")[2]
        return tuple(PARALLEL if loop in written else REDUCTION for loop in loops)

    def verify_structure(self) -> None:
        super().verify_structure()
        maps, usual = self.indexing_maps, self.default_maps
        for i in (0, 1):
            given, full = maps[i].positions, usual[i].positions
            in_order = given == tuple(loop for loop in full if loop in given)
            is_broadcast = in_order and self.num_loops - 1 in given
            is_transpose = sorted(given) == sorted(full) and given[:-2] == full[:-2]
            if not (is_transpose or is_broadcast):
                raise self.error(
                    f"needs indexing map #{i} to transpose or broadcast {usual[i]}, but it is {maps[i]}"
                )
        if not isinstance(self, Matmul) and maps[2] is not usual[2]:
            raise self.error(f"needs the result's indexing map to be {usual[2]}, but it is {maps[2]}")


class Matmul(MatrixProduct, name="linalg.matmul"):
    """Adds the product of two matrices to a third."""

    signature = "mnk: mk, kn -> mn"


class BatchMatmul(MatrixProduct, name="linalg.batch_matmul"):
    """A matrix product for each index of the first dimension."""

    signature = "bmnk: bmk, bkn -> bmn"


class BatchReduceMatmul(MatrixProduct, name="linalg.batch_reduce_matmul"):
    """The sum of a batch of matrix products."""

    signature = "bmnk: bmk, bkn -> mn"
