"""Leaves out a block of keys whose weights would all be zero.

The test is exact. It holds only if the block's scores are too low to show beside the maximum so far, none of
them is NaN, and the weights multiply only finite values: 0 times infinity must still give NaN.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import product

from tilery import ir
from tilery.affine import AffineMap, dim
from tilery.analysis.linear_forms.subscripts import even_steps
from tilery.analysis.reductions.rescalings import Rescaling, Scalar, number_in, users_of
from tilery.analysis.reductions.score_bounds import (
    Added,
    Bias,
    Formula,
    Masked,
    Product,
    Resized,
    Scaled,
    computation_of,
    is_uniform,
    masked_formula,
    parts_of,
    where_computed,
)
from tilery.dialects import affine, arith, linalg, scf, tensor
from tilery.dialects import math as math_dialect
from tilery.ir import F32, F64, I1, I32, I64, INDEX, Index, Operation, Value, types_of
from tilery.rewrite import Rewriter
from tilery.transforms.structured.rescaling.blocks import Block, filled
from tilery.transforms.sums.widening import resized

# The exponential of less than minus this is 0, with room for the rounding of the difference.
_VANISHING = {F64: 760.0, F32: 112.0}
_LARGEST_OFFSET = 2**61  # of a constant that is added to a position without wrapping around
_MOST_POSITIONS = 3  # in a comparison that is decided at the corners of a block


def check_skipping(found: Rescaling) -> Formula:
    formula, maximum = masked_formula(found), found.maximum
    if formula is None:
        raise maximum.refusal("the scores have no mask that is selected or added, so no block can be skipped")
    if any(even_steps(e) is None for op in found.members for map in op.input_maps for e in map.results):
        raise maximum.refusal("an input is read through a division, so its block can't be tested")
    # A maxnumf that starts from NaN stays NaN where every block is skipped, and would have been -inf.
    start = number_in(maximum, maximum.inits[0])
    may_stay_nan = isinstance(found.combiner.op, arith.MaxNumF) and (start is None or math.isnan(start))
    is_seen = found.is_guarded or any(user not in found.loops for user in users_of(maximum.result))
    if may_stay_nan and is_seen:
        raise maximum.refusal("the maximum may start from NaN, which a skipped block would replace")
    return formula


def skip_if_masked(block: Block, loop: scf.For, formula: Formula) -> None:
    """Moves the work of the loop's body, which the block has built, under a branch."""
    end = loop.body.block.terminator
    work, updated = loop.body.block.without_terminator(), end.operands
    is_needless = _Test(block).is_needless(formula, loop.iter_args[0])
    branch = scf.If.build(block.inside, is_needless, types_of(updated), with_else=True)
    tests = [op for op in loop.body.block if op is not branch and op is not end and op not in work]
    needed = {value.op for op in tests for nested in op.walk() for value in nested.operands}
    for op in reversed(work):
        if op in needed:
            needed.update(value.op for nested in op.walk() for value in nested.operands)
    skipped, computed = (region.block.terminator for region in branch.regions)
    for op in work:
        if op not in needed:
            block.inside.before(computed).insert(op)
    for terminator, values in ((skipped, loop.iter_args), (computed, updated), (end, branch.results)):
        terminator.set_operands(values)
        block.inside.modified(terminator)


class _Test:
    """An upper bound is NaN or infinite wherever a value may be NaN."""

    def __init__(self, block: Block) -> None:
        self.block, self.found, self.here = block, block.found, block.inside
        self.known: dict[int, Value] = {}  # the bounds on masks and biases, by their identity

    def is_needless(self, formula: Formula, top: Value) -> Value:
        """The mask is looked at first, and the other operands only where it hides all of the block."""
        wide = F64 if top.type.element is F64 else F32
        hidden = resized(self.here, self._upper(formula, None), wide)
        is_hidden = self._compare("olt", hidden, -_VANISHING[wide])

        def look_closer(inside: Rewriter) -> list[Value]:
            self.here = inside
            highest = resized(inside, self._upper(formula, self._product_bound), wide)
            vanishes = self._compare("oeq", highest, -math.inf)
            if not _is_always_infinite(formula):
                gap = inside.value(arith.SubF(highest, resized(inside, self._least(top), wide)))
                vanishes = inside.value(arith.OrI(vanishes, self._compare("olt", gap, -_VANISHING[wide])))
            magnitudes = [self._magnitude(factor) for factor in self.found.factors]
            holds = arith.all_of(inside, [vanishes, *(self._compare("olt", x, math.inf) for x in magnitudes)])
            assert holds is not None
            return [holds]

        return scf.branch(self.here, is_hidden, [I1], look_closer, lambda rw: [arith.constant(rw, 0, I1)])[0]

    def _compare(self, predicate: str, value: Value, number: float) -> Value:
        return self.here.folded(arith.CmpF(predicate, value, arith.constant(self.here, number, value.type)))

    def _unless(self, condition: Value, bound: Value) -> Value:
        """The bound where the condition holds, and else none."""
        return self.here.folded(
            arith.Select(condition, bound, arith.constant(self.here, math.inf, bound.type))
        )

    def _upper(self, formula: Formula, product_bound: Callable[[Product], Value] | None) -> Value:
        """Without `product_bound`, products count as 0."""
        here = self.here
        if isinstance(formula, Product):
            zero = arith.constant(here, 0, formula.op.result.type.element)
            return zero if product_bound is None else product_bound(formula)
        if isinstance(formula, Added):
            return here.value(arith.AddF(*(self._upper(side, product_bound) for side in formula)))
        if isinstance(formula, Resized):
            return resized(here, self._upper(formula.inner, product_bound), formula.type)
        if isinstance(formula, Scaled):
            factor = self._at(formula.factor, {})
            is_rising = arith.AndI(self._compare("ogt", factor, 0), self._compare("olt", factor, math.inf))
            scaled = here.value(formula.kind(self._upper(formula.inner, product_bound), factor))
            return self._unless(here.folded(is_rising), scaled)
        if id(formula) not in self.known:
            if isinstance(formula, Bias):
                bound = self._reduce(formula.term, arith.MaximumF, -math.inf, lambda _, x: x)
            else:
                bound = self._unless(
                    self._never(formula.condition, formula.shows_if), self._at(formula.level, {})
                )
            self.known[id(formula)] = bound
        return self.known[id(formula)]

    def _product_bound(self, product: Product) -> Value:
        here, op = self.here, product.op
        type = op.result.type.element
        terms = affine.product(here, [self.block.boxes[op][loop].size for loop in op.reduction_dims])
        twice = arith.as_value(here, affine.mul(here, terms, 2))  # for the rounding errors
        bound = here.folded(arith.SIToFP(here.folded(arith.IndexCast(twice, result=I64)), result=type))
        left, right = (
            resized(
                here, self._magnitude(Scalar(op, casts[0].result if casts else op.body.block.args[i])), type
            )
            for i, casts in product.factors
        )
        return here.value(arith.MulF(here.value(arith.MulF(left, right)), bound))

    def _magnitude(self, scalar: Scalar) -> Value:
        """The greatest, or NaN if there is one: the bits of magnitudes are in order, with NaNs last."""
        wide, integer = (F64, I64) if scalar.value.type is F64 else (F32, I32)

        def bits(inside: Rewriter, x: Value) -> Value:
            magnitude = inside.value(math_dialect.AbsF(resized(inside, x, wide)))
            return inside.value(arith.Bitcast(magnitude, result=integer))

        return self.here.value(
            arith.Bitcast(self._reduce(scalar, arith.MaxSI, 0, bits, integer), result=wide)
        )

    def _least(self, values: Value) -> Value:
        here, rank = self.here, values.type.rank
        start = filled(here, [], ir.number(math.inf, values.type.element))
        maps, iterators = [AffineMap.identity(rank), AffineMap(rank, 0, [])], [linalg.REDUCTION] * rank
        least = linalg.generic(
            here, [values], [start], maps, iterators, lambda rw, x: [rw.value(arith.MinimumF(*x))]
        )
        return here.value(tensor.Extract(least.result, []))

    def _never(self, condition: Scalar, wanted: bool) -> Value:
        """Holds only if the condition has the other value all over the block."""
        here = self.here
        op, value = condition = where_computed(self.found, condition)
        last = value.op if value.block is op.body.block else None
        if isinstance(last, arith.XOrI) and number_in(op, last.rhs) in (1, -1):
            return self._never(Scalar(op, last.lhs), not wanted)
        if isinstance(last, arith.AndI | arith.OrI):
            either = arith.OrI if isinstance(last, arith.AndI) == wanted else arith.AndI
            return here.folded(either(*(self._never(Scalar(op, side), wanted) for side in last.operands)))
        if (corners := self._corners(condition)) is not None:
            other = arith.constant(here, int(not wanted), I1)
            holds = arith.all_of(
                here, [arith.compare(here, "eq", self._at(condition, at), other) for at in corners]
            )
            assert holds is not None
            return holds

        def shows(inside: Rewriter, x: Value) -> Value:
            return inside.value(arith.ExtUI(x, result=I32))

        found = self._reduce(condition, arith.OrI if wanted else arith.AndI, int(not wanted), shows, I32)
        return arith.compare(here, "eq", found, arith.constant(here, int(not wanted), I32))

    def _corners(self, condition: Scalar) -> Iterator[dict[int, Index]] | None:
        """For an order between sums of positions, which holds all over a box if it does at the corners."""
        arguments, ops = computation_of(condition)
        if arguments or not ops or not isinstance(ops[-1], arith.CmpI) or ops[-1].predicate[0] != "s":
            return None
        loops = sorted({op.dim for op in ops if isinstance(op, linalg.Index)})
        if len(loops) > _MOST_POSITIONS or not all(map(_is_linear, ops[:-1])):
            return None
        box = self.block.boxes[condition.op]
        ends = [
            (box[d].offset, affine.apply(self.here, dim(0) + dim(1) - 1, box[d].offset, box[d].size))
            for d in loops
        ]
        return (dict(zip(loops, corner)) for corner in product(*ends))

    def _at(self, scalar: Scalar, point: dict[int, Index]) -> Value:
        """For a value that reads no arrays but those of one element."""
        arguments, _ = computation_of(scalar)
        inputs = self.block.tiles[scalar.op].inputs
        elements = [inputs[each.index] for each in arguments]
        elements = [self.here.folded(tensor.Extract(x, [])) if linalg.is_array(x) else x for x in elements]
        return _copy(self.here, scalar, elements, point.__getitem__)

    def _reduce(
        self,
        scalar: Scalar,
        combiner: Callable[[Value, Value], Operation],
        start: float,
        term: Callable[[Rewriter, Value], Value],
        type: ir.Type | None = None,
    ) -> Value:
        """Of a value over the block, along just the loops with which it varies."""
        here, tile, box = self.here, self.block.tiles[scalar.op], self.block.boxes[scalar.op]
        if is_uniform(scalar):
            return term(here, self._at(scalar, {}))
        arguments, ops = computation_of(scalar)
        inputs = [tile.inputs[each.index] for each in arguments]
        maps = [tile.input_maps[each.index] for each in arguments]
        positions = [op.dim for op in ops if isinstance(op, linalg.Index)]
        loops = list(dict.fromkeys([*(loop for map in maps for loop in map.used_dims()), *positions]))
        sized = {expr.value for map in maps for expr in map.results if expr.is_dim}
        if unsized := [loop for loop in loops if loop not in sized]:
            inputs.append(tensor.empty(here, [box[loop].size for loop in unsized], I1))
            maps.append(AffineMap.projection(tile.num_loops, unsized))
        renumbered = [dim(loops.index(loop)) if loop in loops else 0 for loop in range(tile.num_loops)]
        maps = [*(map.replace(renumbered, (), len(loops), 0) for map in maps), AffineMap(len(loops), 0, [])]

        def body(inside: Rewriter, elements: list[Value]) -> list[Value]:
            def position(loop: int) -> Index:
                return affine.add(inside, inside.value(linalg.Index(loops.index(loop))), box[loop].offset)

            return [
                inside.value(combiner(elements[-1], term(inside, _copy(inside, scalar, elements, position))))
            ]

        init = filled(here, [], ir.number(start, type or scalar.value.type))
        reduction = linalg.generic(here, inputs, [init], maps, [linalg.REDUCTION] * len(loops), body)
        return here.value(tensor.Extract(reduction.result, []))


def _copy(
    rewriter: Rewriter, scalar: Scalar, elements: list[Value], position: Callable[[int], Index]
) -> Value:
    arguments, ops = computation_of(scalar)
    mapping = dict(zip(arguments, elements))
    for op in ops:
        if isinstance(op, linalg.Index):
            mapping[op.result] = arith.as_value(rewriter, position(op.dim))
        else:
            rewriter.clone(op, mapping)
    return mapping.get(scalar.value, scalar.value)


def _is_linear(op: Operation) -> bool:
    if isinstance(op, affine.Apply):
        return all(not node.is_division for node in op.map.results[0].walk()) and op.map.results[0].is_affine
    if not isinstance(op, linalg.Index | arith.IndexCast | arith.AddI | arith.SubI | arith.Constant):
        return False
    constants = [ir.constant_int(value) for value in op.operands]
    return op.result.type in (INDEX, I64) and all(abs(each or 0) < _LARGEST_OFFSET for each in constants)


def _is_always_infinite(formula: Formula) -> bool:
    """Whether hidden scores are -inf, and so needn't be compared with the maximum."""
    parts = [part for part in parts_of(formula) if not isinstance(part, Product)]
    return all(isinstance(part, Masked) and number_in(*part.level) == -math.inf for part in parts)
