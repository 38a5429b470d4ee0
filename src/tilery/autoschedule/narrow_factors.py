"""Readies the products whose factors are narrow, before they are planned."""

from __future__ import annotations

from tilery.analysis.contractions import is_contraction
from tilery.autoschedule.op_costs import body_cost
from tilery.autoschedule.script import Script
from tilery.autoschedule.workload import Workload
from tilery.dialects import linalg
from tilery.ir import Refusal
from tilery.target.processor import DotProduct, Target
from tilery.transforms.structured.elementwise import fusable_producer
from tilery.transforms.structured.kernel import PLAN
from tilery.transforms.structured.offsets import check_signed_bytes

_COSTLIEST_DEQUANTIZATION = 8  # vector additions
_LEAST_REUSE_TO_OFFSET = 16  # of each input, so that summing one of them costs little beside the product
_LEAST_DEPTH_TO_OFFSET = 32


def ready_narrow_factors(script: Script, target: Target) -> None:
    has_changed = False
    for op in script.module.walk(linalg.StructuredOp):
        if op.parent is None or PLAN in op.attrs or not op.on_tensors or not is_contraction(op):
            continue
        if (position := _input_to_offset(op, target)) is not None:
            script.offset_factor(op, position)
            has_changed = True
        elif (position := _dequantized_input(op, target)) is not None:
            script.fuse_input(op, position)
            has_changed = True
    if has_changed:
        script.run_pass("tilery-prepare")


def _input_to_offset(op: linalg.StructuredOp, target: Target) -> int | None:
    """The other input gets summed, so that should be a constant, or else the smaller one."""
    if DotProduct.INT8 in target.dot_products or DotProduct.UINT8_BY_INT8 not in target.dot_products:
        return None
    try:
        check_signed_bytes(op)
    except Refusal:
        return None
    workload = Workload(op, target, strict=False)
    offset = max(workload.inputs, key=lambda each: (not each.is_constant, workload.footprint(each)))
    summed = workload.inputs[1 - offset.position]
    if workload.volume(workload.reduced) < _LEAST_DEPTH_TO_OFFSET:
        return None
    return offset.position if summed.is_constant or workload.reuse(summed) >= _LEAST_REUSE_TO_OFFSET else None


def _dequantized_input(op: linalg.StructuredOp, target: Target) -> int | None:
    """One that is widened and scaled just for this op, which can do that as it packs or reads it."""
    for position, (value, map) in enumerate(zip(op.inputs, op.input_maps)):
        if not value.has_one_use or not map.is_projected_permutation(allow_zeros=True):
            continue
        try:
            producer = fusable_producer(op, position)
        except Refusal:
            continue
        if producer.parent is op.parent and _dequantizes(producer, target):
            return position
    return None


def _dequantizes(op: linalg.StructuredOp, target: Target) -> bool:
    if len(op.results) != 1 or op.uses_index or body_cost(op, target.op_costs) > _COSTLIEST_DEQUANTIZATION:
        return False
    whole = [value for value, map in zip(op.inputs, op.input_maps) if len(map.used_dims()) == op.num_loops]
    is_plain = all(map.is_projected_permutation(allow_zeros=True) for map in op.input_maps)
    return is_plain and len(whole) == 1 and 8 <= whole[0].type.bits < op.result.type.bits
