"""Lowers the affine dialect to arith, scf, memref and vector ops."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import chain

from tilery.affine import AffineMap
from tilery.analysis.reductions.accumulations import neutral_element
from tilery.dialects import affine, arith, memref, scf, vector
from tilery.dialects.affine.memory import Place
from tilery.ir import I1, Block, IntegerType, Operation, Region, Value, types_of
from tilery.rewrite import Rewriter

_COMBINING_KINDS = {
    "addf": "add",
    "addi": "add",
    "mulf": "mul",
    "muli": "mul",
    "andi": "and",
    "ori": "or",
    "xori": "xor",
    "maxs": "maxsi",
    "maxu": "maxui",
    "mins": "minsi",
    "minu": "minui",
}


def lower_affine(root: Operation, rewriter: Rewriter | None = None) -> None:
    """Leaves no affine op in `root`."""
    rewriter = rewriter or Rewriter()
    lower_affine_control(root, rewriter)
    for op in root.walk(affine.MapOp):
        _lower_map(rewriter.before(op), op)


def _lower_map(rewriter: Rewriter, op: affine.MapOp) -> None:
    values = affine.expand(rewriter, op.map, op.operands)
    pick = arith.MaxSI if isinstance(op, affine.Max) else arith.MinSI
    rewriter.replace(op, reduce(lambda a, b: rewriter.value(pick(a, b)), values))


def expand_digits(rewriter: Rewriter, op: affine.MixedRadix) -> None:
    rewriter.replace(op, _lowered_digits(rewriter.before(op), op))


def expand_digits_in_arith(rewriter: Rewriter, op: affine.MixedRadix) -> None:
    """Where an affine op uses the result, it must stay affine, and becomes an affine.apply."""
    is_needed = any(user.dialect == "affine" for result in op.results for user in result.users)
    previous, following = op.prev, op.next
    expand_digits(rewriter, op)
    assert following is not None
    new = following.prev
    while not is_needed and new is not previous and new is not None:
        current, new = new, new.prev
        if isinstance(current, affine.Apply):
            _lower_map(rewriter.before(current), current)


def lower_affine_control(root: Operation, rewriter: Rewriter | None = None) -> None:
    """Leaves no affine op in `root` but apply, min and max."""
    rewriter = rewriter or Rewriter()
    ops = [
        op for op in root.walk() if op.dialect == "affine" and not isinstance(op, affine.MapOp | affine.Yield)
    ]
    for op in ops:
        if isinstance(op, affine.Parallel):
            _check_parallel(op)
    for op in ops:
        rewriter.replace(op, _lowered(rewriter.before(op), op))


def _check_parallel(op: affine.Parallel) -> None:
    if min(op.steps, default=1) <= 0:
        raise op.refusal(f"scf.parallel needs positive steps, not {min(op.steps)}")
    for kind, result in zip(op.reductions, op.results):
        if kind == "assign" or (isinstance(result.type, IntegerType) and result.type.signedness):
            raise op.refusal(f"arith has no op for the reduction '{kind}' of {result.type}")


def _values(rewriter: Rewriter, map: AffineMap, operands: Sequence[Value]) -> list[Value]:
    return arith.as_values(rewriter, affine.apply_map(rewriter, map, operands))


def _place(rewriter: Rewriter, place: Place) -> list[Value]:
    return [place.memref, *_values(rewriter, place.map, place.indices)]


def _bounds(
    rewriter: Rewriter, op: affine.For | affine.Parallel, lower: AffineMap, upper: AffineMap
) -> list[Value]:
    least = affine.extreme(rewriter, affine.Max, lower, op.lower_bound_operands)
    return arith.as_values(
        rewriter, [least, affine.extreme(rewriter, affine.Min, upper, op.upper_bound_operands)]
    )


def _with_scf_yield(rewriter: Rewriter, region: Region) -> Region:
    for block in region.blocks:
        rewriter.replace(block.terminator, scf.Yield(block.terminator.operands))
    return region.take()


def _lowered(rewriter: Rewriter, op: Operation) -> Operation | Sequence[Value]:
    if isinstance(op, affine.For):
        lower, upper = _bounds(rewriter, op, op.lower_bound_map, op.upper_bound_map)
        step = arith.constant(rewriter, op.step)
        return scf.For(lower, upper, step, op.inits, _with_scf_yield(rewriter, op.body), attrs=op.extra_attrs)
    if isinstance(op, affine.If):
        return _lowered_if(rewriter, op)
    if isinstance(op, affine.Parallel):
        return _lowered_parallel(rewriter, op)
    if isinstance(op, affine.MixedRadix):
        return _lowered_digits(rewriter, op)
    if isinstance(op, affine.Dma):
        *ends, tag = (_place(rewriter, place) for place in op.places)
        if isinstance(op, affine.DmaWait):
            return memref.DmaWait(tag[0], tag[1:], op.counts[0])
        return memref.DmaStart([*chain(*ends), op.counts[0], *tag, *op.counts[1:]])
    assert isinstance(op, affine.Access)
    operands = _place(rewriter, op.place)
    if isinstance(op, affine.Prefetch):
        return memref.Prefetch.create(operands, (), {key: a for key, a in op.attrs.items() if key != "map"})
    dialect = vector if op.is_vector else memref
    if isinstance(op, affine.Write):
        return dialect.Store.create([op.value, *operands])  # type: ignore[no-any-return]
    return dialect.Load.create(operands, types_of(op.results))  # type: ignore[no-any-return]


def _lowered_if(rewriter: Rewriter, op: affine.If) -> scf.If:
    zero, values = arith.constant(rewriter, 0), _values(rewriter, op.condition.map, op.operands)
    pairs = zip(values, op.condition.equalities)
    tests = [
        arith.compare(rewriter, "eq" if is_equality else "sge", value, zero) for value, is_equality in pairs
    ]
    condition = arith.all_of(rewriter, tests) or arith.constant(rewriter, 1, I1)
    return scf.If(
        condition, *(_with_scf_yield(rewriter, r) for r in op.regions), outputs=types_of(op.results)
    )


def _lowered_parallel(rewriter: Rewriter, op: affine.Parallel) -> Operation | Sequence[Value]:
    if not op.steps:
        return rewriter.inline_body(op.body.block, ())
    lowers, uppers = zip(
        *(_bounds(rewriter, op, *maps) for maps in zip(op.lower_bound_maps, op.upper_bound_maps))
    )
    inits, blocks = [], []
    for name, result in zip(op.reductions, op.results):
        kind, block = _COMBINING_KINDS.get(name, name), Block([result.type] * 2)
        inits.append(rewriter.value(arith.Constant(neutral_element(kind, result.type))))
        combiner = vector.combiner_class(kind, result.type)
        assert combiner is not None
        block.insert(scf.ReduceReturn(block.insert(combiner(*block.args)).result))
        blocks.append(block)
    end = op.body.block.terminator
    rewriter.replace(end, scf.Reduce(end.operands, blocks))
    return scf.Parallel(lowers, uppers, arith.as_values(rewriter, op.steps), inits, op.body.take())


def _lowered_digits(rewriter: Rewriter, op: affine.MixedRadix) -> list[Value]:
    if isinstance(op, affine.DelinearizeIndex):
        indices = affine.digits(rewriter, op.linear_index, op.inner_basis)[: len(op.results)]
    else:
        indices = [affine.linear_index(rewriter, op.multi_index, op.inner_basis)]
    return arith.as_values(rewriter, indices)
