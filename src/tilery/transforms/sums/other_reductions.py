"""Wider accumulators for the reductions of vectors and of parallel loops."""

from __future__ import annotations

from tilery.dialects import affine, arith, scf, vector
from tilery.ir import F32, F64, Block, Operation, Value
from tilery.rewrite import Rewriter
from tilery.transforms.sums.policy import NARROW_FLOATS, ROUNDING_KINDS, SERIAL_FLOATS
from tilery.transforms.sums.widening import compute_in, resized, widen_result

_VectorReduction = vector.Reduction | vector.MultiDimReduction | vector.Contraction | vector.Scan


def widen_other_reductions(root: Operation) -> None:
    rewriter = Rewriter()
    for op in root.walk():
        if isinstance(op, _VectorReduction):
            _widen_vector_reduction(rewriter, op)
        elif isinstance(op, scf.Parallel):
            _widen_scf_parallel(rewriter, op)
        elif isinstance(op, affine.Parallel):
            _widen_affine_parallel(rewriter, op)


def _widen_vector_reduction(rewriter: Rewriter, op: _VectorReduction) -> None:
    if op.kind not in ROUNDING_KINDS or op.results[0].type.element not in NARROW_FLOATS:
        return
    whole = op.parent_op if isinstance(op.parent_op, vector.Mask) else op
    op.set_operands([resized(rewriter.before(whole), operand, F32) for operand in op.operands])
    for inner, outer in zip(op.results, whole.results):
        widen_result(rewriter, outer, F32)
        inner.type = outer.type


def widen_combiner(rewriter: Rewriter, block: Block) -> bool:
    """If the block just adds or multiplies its two short floats, changes it to f64, and says so."""
    combiner = block.terminator.operands[0].op
    if not isinstance(combiner, arith.AddF | arith.MulF) or block.without_terminator() != [combiner]:
        return False
    if set(combiner.operands) != set(block.args) or combiner.result.type not in SERIAL_FLOATS:
        return False
    for argument in block.args:
        argument.type = F64
    compute_in(rewriter, [combiner], F64)
    return True


def _widen_scf_parallel(rewriter: Rewriter, loop: scf.Parallel) -> None:
    first_init = len(loop.operands) - len(loop.inits)
    for result, region in zip(loop.results, loop.reduce.reductions):
        if widen_combiner(rewriter, region.block):
            _widen_operand(rewriter, loop, first_init + result.index)
            _widen_terms(rewriter, loop.reduce, result)


def _widen_affine_parallel(rewriter: Rewriter, loop: affine.Parallel) -> None:
    for kind, result in zip(loop.reductions, loop.results):
        if kind in ("addf", "mulf") and result.type in SERIAL_FLOATS:
            _widen_terms(rewriter, loop.body.block.terminator, result)


def _widen_terms(rewriter: Rewriter, terminator: Operation, result: Value) -> None:
    _widen_operand(rewriter, terminator, result.index)
    widen_result(rewriter, result, F64)


def _widen_operand(rewriter: Rewriter, op: Operation, position: int) -> None:
    rewriter.set_operand(op, position, resized(rewriter.before(op), op.operands[position], F64))
