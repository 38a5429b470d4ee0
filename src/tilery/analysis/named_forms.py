"""Finds the named op that a linalg.generic spells out, by comparing it with the named ops' definitions."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from tilery import ir
from tilery.affine import AffineMap, invert_permutation
from tilery.analysis.aliasing.overlaps import check_no_overlap
from tilery.analysis.linear_forms.subscripts import direct_steps
from tilery.dialects import linalg
from tilery.ir import Block, Error, Trait, Value

_LONGEST_BODY = 12  # no named op that can be recognized has more ops
_PROMISES = ("fastmath", "overflowFlags")  # a named op makes none, which is always safe

Candidate = tuple[type[linalg.StructuredOp], dict[str, Any], Sequence[int]]
"""A class, its attributes, and for each of its loops the loop of the generic op."""


class NamedForm(NamedTuple):
    kind: type[linalg.StructuredOp]
    inputs: Sequence[Value]
    fields: dict[str, Any]
    loops: Sequence[int]  # for each of its loops, that of the op which it stands for

    def build(self, inputs: Sequence[Value], inits: Sequence[Value]) -> linalg.StructuredOp:
        return self.kind(inputs, inits, **self.fields)

    def check_order(self, op: linalg.StructuredOp) -> None:
        """Refuses if the named op's order of loops could give another result than that of `op`."""
        if list(self.loops) != sorted(self.loops):
            check_no_overlap(op)


def named_form(op: linalg.StructuredOp) -> NamedForm | None:
    body = op.body.block.without_terminator()
    if len(op.inits) != 1 or len(body) > _LONGEST_BODY or op.uses_index:
        return None
    if any(scalar.regions or not ir.is_effect_free(scalar) for scalar in body):
        return None
    if op.yielded[0].block is not op.body.block:
        is_fill = not op.reduction_dims and op.init_maps[0].is_permutation
        return NamedForm(linalg.Fill, op.yielded, {}, op.init_maps[0].positions) if is_fill else None
    count = len(op.inputs)
    orders = [list(range(count + 1))]
    if count == 2:
        orders.append([1, 0, 2])  # the inputs may come the other way round
    for order in orders:
        maps = [op.indexing_maps[i] for i in order]
        formula = _term(op.yielded[0], [op.body.block.args[i] for i in order])
        for kind, fields, loops in _candidates(maps, op.reduction_dims):
            form = NamedForm(kind, [op.operands[i] for i in order[:-1]], fields, loops)
            if _matches(form, op, [_renamed(indexing, loops) for indexing in maps], formula):
                return form
    return None


def _renamed(indexing: AffineMap, loops: Sequence[int]) -> AffineMap:
    """The map for an op whose loop i is `loops[i]`."""
    return indexing.compose(AffineMap.projection(len(loops), invert_permutation(loops))).simplified()


def _term(value: Value, arguments: Sequence[Value]) -> Hashable:
    """Equal for values that are computed alike from the arguments."""
    if value in arguments:
        return arguments.index(value)
    if value.op is None or (value.block is not arguments[0].block and value.constant is None):
        return value
    operands = [_term(operand, arguments) for operand in value.op.operands]
    attrs = frozenset(item for item in value.op.attrs.items() if item[0] not in _PROMISES)
    inputs = frozenset(operands) if value.op.has(Trait.COMMUTATIVE) else tuple(operands)
    return value.op.name, value.type, value.index, attrs, inputs


def _matches(form: NamedForm, op: linalg.StructuredOp, maps: list[AffineMap], formula: Hashable) -> bool:
    stand_ins = Block(ir.types_of((*form.inputs, *op.inits))).args
    try:
        named = form.build(stand_ins[:-1], stand_ins[-1:])
        named.verify()
    except Error:
        return False
    return (
        [indexing.simplified() for indexing in named.indexing_maps] == maps
        and list(named.iterator_types) == [op.iterator_types[loop] for loop in form.loops]
        and _term(named.yielded[0], named.body.block.args) == formula
    )


def _candidates(maps: Sequence[AffineMap], reductions: Sequence[int]) -> Iterator[Candidate]:
    if not maps[-1].is_projected_permutation():
        return
    loops = [*maps[-1].positions, *reductions]
    if sorted(loops) != list(range(maps[-1].num_dims)):
        return
    renamed = [_renamed(indexing, loops) for indexing in maps]
    casts: tuple[dict[str, Any], ...] = ({}, {"cast": "cast_unsigned"})
    if not reductions:
        yield linalg.Fill, {}, loops
        yield from ((linalg.Copy, cast, loops) for cast in casts if renamed[0].is_identity)
        if len(maps) == 2 and renamed[0].is_projected_permutation():
            read = renamed[0].positions
            yield linalg.Transpose, {"positions": invert_permutation(read)}, loops
            yield linalg.Broadcast, {"positions": [d for d in range(len(loops)) if d not in read]}, loops
    for kind in linalg.NAMED_OPS.values():
        if issubclass(kind, linalg.Pointwise):
            if not reductions and all(indexing.is_identity for indexing in renamed):
                yield kind, {}, loops
        elif reductions and (candidate := _fitted(kind, maps)):
            yield candidate
    if len(maps) == 3 and len(reductions) == 1 and len(loops) in (3, 4):
        product = linalg.Matmul if len(loops) == 3 else linalg.BatchMatmul
        yield from ((product, {"indexing_maps": tuple(renamed), **cast}, loops) for cast in casts)


def _fitted(kind: type[linalg.Named], maps: Sequence[AffineMap]) -> Candidate | None:
    """Reads off which loop is which, and the strides and dilations, if the ranks fit the signature."""
    usual = linalg.maps_of(kind.signature)
    if [len(indexing.results) for indexing in usual] != [len(indexing.results) for indexing in maps]:
        return None
    pairs = [pair for mine, theirs in zip(usual, maps) for pair in zip(mine.results, theirs.results)]
    found = {mine.value: theirs.value for mine, theirs in pairs if mine.is_dim and theirs.is_dim}
    if not len(found) == len(set(found.values())) == usual[0].num_dims == maps[0].num_dims:
        return None
    windows = [
        [direct_steps(theirs).get(found[loop], 0) for loop in mine.used_dims()]
        for mine, theirs in pairs
        if not mine.is_dim
    ]
    fields = dict(zip(("given_strides", "given_dilations"), zip(*windows)))
    return kind, fields if issubclass(kind, linalg.Windowed) else {}, [found[loop] for loop in sorted(found)]
