"""The automatic scheduler's first decisions: those for convolutions, poolings and stencils."""

from __future__ import annotations

import math

from tilery.analysis.windows import windows_of
from tilery.autoschedule.chains import find_chains, open_ops
from tilery.autoschedule.planning import plan_kernel
from tilery.autoschedule.script import Script
from tilery.autoschedule.sizes import ceil_div
from tilery.autoschedule.stencils import stencil_tile
from tilery.autoschedule.workload import Workload, is_on_one_thread
from tilery.dialects import linalg, tensor
from tilery.ir import DYNAMIC, UNIT, Operation, Refusal
from tilery.ir.remarks import Missed, remark
from tilery.passes.context import Context
from tilery.target.processor import Target
from tilery.transforms.graph.chains import CHAIN, CHAIN_TILE
from tilery.transforms.graph.joins import is_avoidable
from tilery.transforms.graph.winograd import POINTS, RESULTS, TAPS, WINOGRAD, as_convolution
from tilery.transforms.structured.kernel import PLAN, Plan, obstacle
from tilery.transforms.structured.padded_inputs import absorbing_readers
from tilery.transforms.structured.schedule_attributes import NUMBER, SIZES

_ASSUMED_SIDE = 28  # of an image whose sizes are dynamic
_LEAST_GAIN = 1.25  # times as fast, for which Winograd's algorithm is worth its code and its larger weights
_TRANSFORM_CYCLES = 40  # for a vector of channels of one tile, on the way in and again on the way out
_WEIGHT_CYCLES = 120  # to transform the weights for a vector of channels, if they aren't constant


def schedule_windows(script: Script, target: Target, threads: int) -> None:
    """Leaves the ops for `tilery-prepare` to finish and to number."""
    module = script.module
    if not any(map(_may_overlap, module.walk())):
        return
    script.run_pass("tilery-simplify-graph")
    convolutions = [op for op in open_ops(module) if _suits_winograd(op, target)]
    for op in convolutions:
        op.attrs[WINOGRAD] = UNIT  # the chains' estimates ask for it
    chains = find_chains(module, target, threads)
    chained = {op for chain in chains for op in (chain.root, *chain.producers)}
    for op in convolutions:
        del op.attrs[WINOGRAD]
        if op in chained:
            script.annotate(op, WINOGRAD, UNIT)
    for chain in chains:
        script.annotate(chain.root, CHAIN_TILE, SIZES.encode(chain.tile))
        for producer in chain.producers:
            script.annotate(producer, CHAIN, chain.root.attrs[NUMBER])
    if chains:
        script.run_pass("tilery-fuse-chains")
    if chained.intersection(convolutions):
        script.run_pass("tilery-use-winograd", Context(target=target))
    script.run_pass("tilery-unroll-windows")
    if target.has_masked_loads:
        _absorb_pads(script, target, threads)


def _absorb_pads(script: Script, target: Target, threads: int) -> None:
    """The readers are planned first, while their maps still show what they read."""
    plans: dict[linalg.StructuredOp, Plan] = {}
    for pad in script.module.walk(tensor.Pad):
        if _is_written_in_place(pad):
            continue
        workloads = [Workload(op, target, strict=False) for op in absorbing_readers(pad)]
        tiles = [stencil_tile(workload, is_padded=True) for workload in workloads]
        planned = {
            each.op: plan_kernel(each, 1 if is_on_one_thread(each.op) else threads, tile)
            for each, tile in zip(workloads, tiles)
            if tile and PLAN not in each.op.attrs
        }
        if len(planned) == len(workloads) and not any(obstacle(*pair) for pair in planned.items()):
            plans |= planned
    for op, plan in plans.items():
        script.annotate(op, PLAN, plan.attribute())
    if plans:
        script.run_pass("tilery-absorb-pads")


def _is_written_in_place(pad: tensor.Pad) -> bool:
    """Whether the op that computes the source can write it between the padding."""
    producer = pad.source.defined_by(linalg.StructuredOp)
    users = [user for user in pad.source.users if not isinstance(user, tensor.Dim)]
    return producer is not None and producer.parent is pad.parent and users == [pad]


def _may_overlap(op: Operation) -> bool:
    if isinstance(op, linalg.StructuredOp):
        return op.on_tensors and any(expr.depth for map in op.input_maps for expr in map.results)
    if isinstance(op, tensor.ExtractSlice) and op.source.op is not None:
        return sum(isinstance(user, tensor.ExtractSlice) for user in op.source.users) > 1
    return isinstance(op, tensor.Pad) or (isinstance(op, tensor.Concat) and is_avoidable(op))


def _suits_winograd(op: linalg.StructuredOp, target: Target) -> bool:
    windows = windows_of(op)
    if windows is None or windows.area != TAPS**2 or not windows.input_channels:
        return False
    try:
        _, weights, (_, _, inputs, outputs) = as_convolution(op)
    except Refusal as refusal:
        remark(op, Missed.WINOGRAD, refusal.message)
        return False
    sizes, width = op.static_loop_sizes, target.vector_bytes * 8 // weights.type.bits
    *batch, rows, columns, _ = op.results[0].type.shape
    images = math.prod(max(size, 1) for size in batch)
    sides = [_ASSUMED_SIDE if size == DYNAMIC else size for size in (rows, columns)]
    tiles = images * math.prod(ceil_div(size, RESULTS) for size in sides)
    pairs = sizes[inputs] * ceil_div(sizes[outputs], width)  # of a channel and a vector of them
    step = pairs / target.core.vector_pipes
    fetching = (
        pairs * target.vector_bytes / target.memory.weight_bytes_per_cycle
    )  # hidden by enough arithmetic
    direct = max(images * math.prod(sides) * step, fetching) * TAPS**2
    faster = max(tiles * step, fetching) * POINTS**2
    faster += tiles * _TRANSFORM_CYCLES * (ceil_div(sizes[inputs], width) + ceil_div(sizes[outputs], width))
    faster += 0 if weights.constant else pairs * _WEIGHT_CYCLES
    if DYNAMIC in (sizes[inputs], sizes[outputs]) or faster * _LEAST_GAIN > direct:
        remark(op, Missed.WINOGRAD, "its channels or its image are too small to repay the transforms")
        return False
    return True
