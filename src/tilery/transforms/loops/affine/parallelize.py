"""Turns an affine.for whose iterations are independent into an affine.parallel."""

from __future__ import annotations

from tilery.analysis.aliasing.iterations import Iterations
from tilery.dialects import affine, arith
from tilery.ir import INDEX, Operation, ShapedType, Value, types_of
from tilery.rewrite import Rewriter
from tilery.transforms.builders.reordering import allow_reordering
from tilery.transforms.loops.affine import nests
from tilery.transforms.loops.promises import rely_on

# Its minimums and maximums of integers need types with a sign, which arith has no ops for.
_REDUCTIONS: dict[type, str] = {
    arith.AddF: "addf",
    arith.AddI: "addi",
    arith.MulF: "mulf",
    arith.MulI: "muli",
    arith.AndI: "andi",
    arith.OrI: "ori",
    arith.XOrI: "xori",
    arith.MaximumF: "maximumf",
    arith.MinimumF: "minimumf",
}


def _combiner(loop: affine.For, argument: Value, yielded: Value) -> Operation:
    op = yielded.op
    is_private = argument.has_one_use and yielded.has_one_use and not isinstance(argument.type, ShapedType)
    if op is None or type(op) not in _REDUCTIONS or not is_private or argument not in op.operands:
        raise loop.refusal("it carries a value that is not a plain reduction")
    if argument.type is INDEX:
        raise loop.refusal("affine.parallel can't reduce indices")
    return op


def parallelize(rewriter: Rewriter, loop: affine.For, *, reductions: bool = False) -> affine.Parallel:
    if loop.inits and not reductions:
        raise loop.refusal("it carries values from each iteration to the next")
    combiners = [_combiner(loop, *pair) for pair in zip(loop.iter_args, loop.yielded)]
    nests.check_independent(check := Iterations(), loop)
    rely_on(check)
    body, here = loop.body.block, rewriter.before(loop)
    terms = [op.operands[1 - op.operands.index(arg)] for op, arg in zip(combiners, loop.iter_args)]
    body.terminator.set_operands(terms)
    for op in combiners:
        op.set_operands(())
        op.detach()
    while len(body.args) > 1:
        body.erase_arg(1)
    parallel = affine.Parallel(
        reductions=[_REDUCTIONS[type(op)] for op in combiners],
        lower_bounds_map=loop.lower_bound_map,
        lower_bounds_groups=(len(loop.lower_bound_map.results),),
        upper_bounds_map=loop.upper_bound_map,
        upper_bounds_groups=(len(loop.upper_bound_map.results),),
        steps=[loop.step],
        map_operands=[*loop.lower_bound_operands, *loop.upper_bound_operands],
        body=loop.body.take(),
        outputs=types_of(loop.results),
    )
    here.insert(parallel)
    for op, init, total in zip(combiners, loop.inits, parallel.results):
        op.set_operands([init, total])
        allow_reordering(here.insert(op))
    rewriter.replace(loop, [op.result for op in combiners])
    return parallel
