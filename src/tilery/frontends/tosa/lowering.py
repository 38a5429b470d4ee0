"""Replaces TOSA's operators by what the tensor builder makes of their rules."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from tilery import ir
from tilery.arrays.constants import to_array
from tilery.dialects import arith, linalg, tensor, tosa
from tilery.frontends import tensors as t
from tilery.frontends.tensors import Tensor
from tilery.frontends.tosa import arithmetic, layout, windows  # noqa: F401 (they fill RULES)
from tilery.frontends.tosa.rules import RULES, Rule, dtype_of, with_known_sizes
from tilery.frontends.tosa.structure import signless, with_signs_of
from tilery.ir import DYNAMIC, Block, Error, Operation, Refusal, Type, Value
from tilery.rewrite import Rewriter
from tilery.transforms.structured.specialize import specialize


def lower_together(root: Operation) -> None:
    """Neighbours go through the builder at once, which then makes fewer ops, and knows which sizes agree."""
    for block in dict.fromkeys(op.block for op in _operators(root)):
        for run in list(_runs(block)):
            _lower(run, RULES)
    Rewriter().erase_if_dead(*root.walk(tosa.ConstShape))  # MLIR's passes leave them behind


def lower_one_by_one(root: Operation, is_chosen: Callable[[Operation], bool], *, filters_last: bool) -> None:
    rules = RULES | {tosa.Conv2D: windows.convolve_with_filters_last} if filters_last else RULES
    for op in filter(is_chosen, _operators(root)):
        if isinstance(op, tosa.Custom):
            continue
        made = _lower([op], rules)
        if isinstance(op, tosa.Product | tosa.Pool | tosa.Transpose):
            for generic in (each for each in made if isinstance(each, linalg.Generic)):
                with suppress(Refusal):
                    specialize(Rewriter(), generic)


def _operators(root: Operation) -> list[tosa.Operator]:
    return [op for op in root.walk(tosa.Operator) if not isinstance(op, tosa.ConstShape)]


def _runs(block: Block) -> Iterator[list[tosa.Operator]]:
    """Operators with nothing between them that has an effect or uses their results."""
    run: dict[tosa.Operator, None] = {}
    for op in block:
        if isinstance(op, tosa.ConstShape):
            continue
        if isinstance(op, tosa.Operator):
            run[op] = None
        elif run and (op.regions or not ir.is_pure(op) or any(value.op in run for value in op.operands)):
            yield list(run)
            run = {}
    if run:
        yield list(run)


def _lower(run: Sequence[tosa.Operator], rules: dict[type, Rule]) -> list[Operation]:
    """Returns the ops that take their place."""
    rewriter, members, previous = Rewriter().before(run[-1]), set(run), run[-1].prev
    for op in run:
        _check_supported(op, rules)
    outer = list(dict.fromkeys(value for op in run for value in op.operands if value.op not in members))
    splats = {value: number for value in outer if (number := _splat(value)) is not None}
    inputs = [value for value in outer if value not in splats and not isinstance(value.type, tosa.ShapeType)]
    outputs = [each for op in run for each in op.results if not members.issuperset(each.users)]

    def body(*given: Tensor) -> list[Tensor]:
        known = dict(zip(inputs, given))
        known |= {
            value: t.full(value.type.shape, number, dtype_of(value)) for value, number in splats.items()
        }
        for op in run:
            operands = [known[value] for value in op.operands if value in known]
            try:
                with t.located(op.loc):
                    _verify_with(op, known)
                    made = rules[type(op)](op, *operands)
                    results = [made] if isinstance(made, Tensor) else made
                    known.update((old, with_known_sizes(new, old)) for old, new in zip(op.results, results))
            except Error as error:
                raise error if error.location else op.error(f"can't be lowered: {error.message}") from None
        return [known[value] for value in outputs]

    entering = [(_for_builder(rewriter, value), dtype_of(value)) for value in inputs]
    for old, new in zip(outputs, t.build_at(rewriter, entering, body)):
        rewriter.replace_uses(old, _from_builder(rewriter, new, old.type), lambda user: user not in members)
    made, last = [], run[-1].prev
    while last is not previous and last is not None:
        made.append(last)
        last = last.prev
    for op in reversed(run):
        rewriter.erase(op)
    rewriter.erase_if_dead(*dict.fromkeys(value.op for value in outer))
    return made


def _check_supported(op: tosa.Operator, rules: dict[type, Rule]) -> None:
    if type(op) not in rules:
        raise op.error("can't be lowered, since TOSA doesn't say what it computes")
    for value in (*op.operands, *op.results):
        if isinstance(value.type, tosa.ShapeType):
            continue
        if isinstance(value.type, ir.VectorType):
            raise op.error("can't be lowered on vectors")
        try:
            dtype_of(value)
        except Error as error:
            raise op.error(f"can't be lowered: {error.message}") from None


def _verify_with(op: tosa.Operator, known: dict[Value, Tensor]) -> None:
    """The builder may know sizes that the types left open, and that don't suit the op."""
    written = {value: value.type for value in op.operands if value in known and not value.type.is_static}
    if not written:
        return
    try:
        for value, type in written.items():
            sizes = tuple(size if isinstance(size, int) else DYNAMIC for size in known[value].shape)
            value.type = ir.TensorType(sizes, type.element)
        ir.verify(op)
    finally:
        for value, type in written.items():
            value.type = type


def _splat(value: Value) -> float | None:
    source = value
    while earlier := source.defined_by(tensor.Bitcast):
        source = earlier.source
    constant = source.defined_by(tosa.Const)
    attribute = source.constant if constant is None else constant.values
    if not (isinstance(attribute, ir.DenseElements) and attribute.is_splat and value.type.is_static):
        return None
    number: float = to_array(attribute).flat[0].view(dtype_of(value)).item()
    return number


def _for_builder(rewriter: Rewriter, value: Value) -> Value:
    """Ranked, signless, and in a whole number of bytes."""
    user = next(user for user in value.users if isinstance(user, tosa.Operator))
    while not value.type.has_rank:
        if (cast := value.defined_by(tensor.Cast)) is None:
            raise user.error(
                f"can't be lowered, since the rank of its operand of type {value.type} is unknown"
            )
        value = cast.source
    dtype, value = dtype_of(value), with_signs_of(rewriter, value, signless(value.type.element))
    element = t.element_type(dtype)
    if value.type.element is element:
        return value
    widen = arith.ExtUI if t.is_unsigned(dtype) else arith.ExtSI
    return rewriter.value(widen(value, result=_with_element(value.type, element)))


def _from_builder(rewriter: Rewriter, value: Value, type: Type) -> Value:
    if value.type.element.bits != type.element.bits:
        value = rewriter.value(arith.TruncI(value, result=value.type.with_element(signless(type.element))))
    if not ir.is_tensor(type):
        return rewriter.value(tensor.Extract(value, []))
    return tensor.cast(rewriter, with_signs_of(rewriter, value, type.element), type)


def _with_element(type: Type, element: Type) -> Type:
    return type.with_element(element) if ir.is_tensor(type) else element
