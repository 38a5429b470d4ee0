"""Steps that pad and pack, and the sets of patterns on pads, packs and other tensor ops."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.analysis.contractions import matmul_loops
from tilery.dialects import linalg, scf, tensor, transform
from tilery.ir import (
    F32,
    Attribute,
    Error,
    FloatAttr,
    Operation,
    Refusal,
    Source,
    StringAttr,
    as_static,
    number,
)
from tilery.rewrite import Patterns
from tilery.schedule.state import State, applies
from tilery.schedule.wiring import Outcome, applies_to_each, pattern_set
from tilery.syntax import AttributeParser
from tilery.transforms.cleanup.tensor_patterns import contents, slices
from tilery.transforms.structured.layout import (
    absorb,
    before_loops,
    hoist_pad,
    lower_pack,
    pack,
    packing_nest,
    pad,
)
from tilery.transforms.structured.layout.loop_independent import make_loop_independent
from tilery.transforms.structured.layout.pack_transpose import pack_transpose
from tilery.transforms.sums.policy import NARROW_FLOATS, wants_accurate_sums
from tilery.transforms.vector.patterns import SLICES_INTO_TRANSFERS


def _padding_values(given: Sequence[Attribute], target: linalg.StructuredOp) -> list[Attribute]:
    """A string spells a number of the operand's element type."""
    values = []
    for value, operand in zip(given, target.operands):
        if not isinstance(value, StringAttr):
            values.append(value)
            continue
        element = linalg.element_of(operand)
        text = value.value if ":" in value.value else f"{value.value} : {element}"
        try:
            values.append(AttributeParser(Source("<padding value>", text)).attribute())
        except Error:
            raise target.refusal(f"the padding value {value} is not a number of type {element}") from None
    return [_for_wide_accumulator(value, target, position) for position, value in enumerate(values)]


def _for_wide_accumulator(value: Attribute, target: linalg.StructuredOp, position: int) -> Attribute:
    """A schedule gives the type that the program was written with, which an earlier step may have widened."""
    is_wide_output = position in target.init_positions and target.operands[position].type.element is F32
    if not is_wide_output or not isinstance(value, FloatAttr) or value.type not in NARROW_FLOATS:
        return value
    return number(value.value, F32) if wants_accurate_sums(target) else value


@applies_to_each(transform.Pad, linalg.StructuredOp)
def _pad(step: transform.Pad, target: linalg.StructuredOp, state: State) -> Outcome:
    if any(list(order) != sorted(order) for order in step.transpose_paddings):
        raise step.refusal("'transpose_paddings' is not supported: use hoist_pad with 'transpose by'")
    (multiples,) = state.sizes(step.pad_to_multiple_of, step.static_pad_to_multiple_of)
    return pad.pad(
        state.rewriter,
        target,
        step.padding_dimensions,
        list(map(as_static, multiples)),
        values=_padding_values(step.padding_values, target),
        nofold=[i for i, flag in enumerate(step.nofold_flags) if flag],
        copy_back=step.copy_back_op,
        static=not step.use_prescribed_tensor_shapes,
    )


@applies_to_each(transform.PadTilingInterface, linalg.StructuredOp)
def _pad_to_sizes(step: transform.PadTilingInterface, target: linalg.StructuredOp, state: State) -> Outcome:
    (sizes,) = state.sizes(step.padding_sizes, step.static_padding_sizes)
    values = _padding_values(step.padding_values, target)
    return pad.pad_to_sizes(
        state.rewriter, target, sizes, to_multiples=step.pad_to_multiple_of, values=values
    )[:2]


@applies_to_each(transform.HoistPad, tensor.Pad)
def _hoist_pad(step: transform.HoistPad, target: tensor.Pad, state: State) -> Outcome:
    return hoist_pad.hoist_pad(state.rewriter, target, step.num_loops, step.transpose)


@applies(transform.HoistPadBuildPackingLoopNest)
def _build_packing_loop_nest(step: transform.HoistPadBuildPackingLoopNest, state: State) -> None:
    target, loop = state.one_op(step.operands[0]), state.one_op(step.loop, "loop")
    if not isinstance(target, tensor.Pad):
        raise target.refusal(f"it applies to 'tensor.pad', not to '{target.name}'")
    if not (isinstance(loop, scf.For) and loop.contains(target)):
        raise loop.refusal("this is not an scf.for that holds the pad")
    nest = before_loops.enclosing_loops(target, list(target.ancestors()).index(loop) + 1)
    if nest[0] is not loop:
        raise Refusal("only scf.for ops may lie between the loop and the pad", loop.loc)
    state.set(
        step.result, [packing_nest.build_packing_nest(state.rewriter, target, nest, step.transpose).outermost]
    )


@applies_to_each(transform.MakeLoopIndependent, (tensor.Pad, tensor.Empty))
def _make_loop_independent(
    step: transform.MakeLoopIndependent, target: tensor.Pad | tensor.Empty, state: State
) -> Outcome:
    return make_loop_independent(state.rewriter, target, step.num_loops)


@applies_to_each(transform.Pack, linalg.StructuredOp)
def _pack(step: transform.Pack, target: linalg.StructuredOp, state: State) -> Outcome:
    (sizes,) = state.sizes(step.packed_sizes, step.static_packed_sizes)
    return pack.pack(state.rewriter, target, sizes)


@applies_to_each(transform.PackGreedily)
def _pack_greedily(step: transform.PackGreedily, target: Operation, state: State) -> Outcome:
    """It looks for matrix products among its targets, and passes the others on."""
    if not isinstance(target, linalg.StructuredOp):
        return [None]
    if matmul_loops(target) is None:
        return target
    (sizes,) = state.sizes(step.matmul_packed_sizes, step.static_matmul_packed_sizes)
    places, multiples = step.matmul_inner_dims_order, step.matmul_padded_sizes_next_multiple_of
    return pack.pack_greedily(state.rewriter, target, sizes, places, multiples)


@applies(transform.PackTranspose)
def _pack_transpose(step: transform.PackTranspose, state: State) -> None:
    transposed: Sequence[Operation | None] = [None] * 3
    if state.ops(step.target_pack_or_un_pack_op):
        relayout = state.one_op(step.target_pack_or_un_pack_op, "pack or unpack")
        target = state.one_op(step.target_linalg_op, "structured op")
        if not isinstance(target, linalg.StructuredOp):
            raise target.refusal(f"'{target.name}' is not a structured op")
        transposed = pack_transpose(state.rewriter, relayout, target, step.outer_perm, step.inner_perm)
    for result, op in zip(step.results, transposed):
        state.set(result, [op] if op else [])


@applies_to_each(transform.LowerPack, linalg.Pack)
def _lower_pack(step: transform.LowerPack, target: linalg.Pack, state: State) -> Outcome:
    return lower_pack.lower_pack(
        state.rewriter, target, insert_if_only_padded=step.lower_pad_like_with_insert_slice
    )


@applies_to_each(transform.LowerUnPack, linalg.UnPack)
def _lower_unpack(step: transform.LowerUnPack, target: linalg.UnPack, state: State) -> Outcome:
    extract = step.lower_unpad_like_with_extract_slice
    return lower_pack.lower_unpack(state.rewriter, target, extract_if_only_padded=extract)


_PLAIN_SETS: dict[type[transform.PatternSet], list[Patterns]] = {
    transform.ApplyDecomposeTensorPackUnpackPatterns: [lower_pack.SINGLE_TILES],
    transform.ApplyDecomposeTensorPadPatterns: [contents.DECOMPOSED_PADS],
    transform.ApplyDecomposeTensorConcatPatterns: [contents.DECOMPOSED_CONCATS],
    transform.ApplyFoldAddIntoDestPatterns: [contents.ADDS_INTO_INITS],
    transform.ApplyFoldIntoPackAndUnpackPatterns: [absorb.INTO_RELAYOUTS],
    transform.ApplyBubbleUpExtractSlicePatterns: [slices.SLICES_BEFORE_RESHAPES],
    transform.ApplyDropRedundantInsertSliceRankExpansionPatterns: [slices.RANK_EXPANSIONS],
    transform.ApplyReassociativeReshapeFoldingPatterns: [slices.UNIT_RESHAPES],
    transform.ApplyFoldTensorSubsetOpsPatterns: [slices.CONSECUTIVE_INSERTIONS, SLICES_INTO_TRANSFERS],
    transform.ApplyMergeConsecutiveInsertExtractSlicePatterns: [
        slices.CONSECUTIVE_EXTRACTIONS,
        slices.CONSECUTIVE_INSERTIONS,
    ],
}


@pattern_set(*_PLAIN_SETS)
def _plain_set(step: transform.PatternSet) -> list[Patterns]:
    return _PLAIN_SETS[type(step)]


@pattern_set(transform.ApplyFoldTensorEmptyPatterns)
def _fold_tensor_empty(step: transform.ApplyFoldTensorEmptyPatterns) -> Patterns:
    return contents.parts_of_empty_tensors(single_use_only=step.fold_single_use_only)


@pattern_set(transform.ApplyFoldPackUnpackIntoEmptyPatterns)
def _fold_relayouts_of_empty(step: transform.ApplyFoldPackUnpackIntoEmptyPatterns) -> Patterns:
    return contents.relayouts_of_empty_tensors(single_use_only=step.fold_single_use_only)


@pattern_set(transform.ApplyRewriteTensorOpsAsConstantPatterns)
def _rewrite_as_constant(step: transform.ApplyRewriteTensorOpsAsConstantPatterns) -> Patterns:
    return contents.constant_tensors(aggressive=step.aggressive)
