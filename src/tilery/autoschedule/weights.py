"""Plans a tile of a convolution so that its constant weights stream past once, in the order of memory.

Then each panel can be fetched while the one before it is in use. Winograd's products are planned so too.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tilery.analysis.bounds.multiples import known_divisor
from tilery.analysis.loop_roles import batch_loops
from tilery.autoschedule.planning import plan_kernel
from tilery.autoschedule.registers import ranked_tiles
from tilery.autoschedule.workload import Workload
from tilery.dialects import tensor
from tilery.transforms.structured.kernel import Plan

_LARGEST_PANEL = 1 / 3  # of the L2 cache, which also holds the next one and the image


def starts_of_weights(workload: Workload) -> tuple[int, ...]:
    """For each loop, what divides the offsets of the slices of constants along it; 0 where there are none."""
    op, starts = workload.op, [0] * len(workload.sizes)
    for operand in workload.inputs if workload.is_matmul_like else ():
        if operand.is_constant and (part := op.inputs[operand.position].defined_by(tensor.ExtractSlice)):
            for d, expr in zip(part.kept_dims, op.input_maps[operand.position].results):
                if expr.is_dim:
                    starts[expr.value] = known_divisor(part.mixed_offsets[d])
    return tuple(starts)


def with_aligned_panels(workload: Workload, plan: Plan, starts: Sequence[int], threads: int) -> Plan:
    """A slice that starts in the middle of a panel would have to be packed at run time."""
    if not plan.packed or plan.dot > 1 or starts[plan.lanes] % plan.registers[plan.lanes] == 0:
        return plan
    aligned = (tile for tile in ranked_tiles(workload) if starts[tile.lanes] % tile.sizes[tile.lanes] == 0)
    tile = next(aligned)
    return plan_kernel(workload, threads, tile) if tile.sizes[tile.lanes] >= workload.vector_width else plan


def with_streamed_weights(workload: Workload, plan: Plan) -> Plan:
    target, lanes = workload.target, plan.lanes
    if (
        not workload.is_contraction
        or plan.threads
        or plan.converted
        or plan.dot > 1
        or len(workload.inputs) != 2
    ):
        return plan
    image, weights = sorted(workload.inputs, key=lambda operand: operand.is_constant)
    if not weights.is_constant or plan.packed != (weights.position,) or lanes not in weights.loops:
        return plan
    if not (image.is_window or batch_loops(workload.op)) or lanes in image.loops:
        return plan
    if workload.footprint(weights) < target.l2_bytes / 4 or not all(
        workload.is_static[d] for d in workload.reduced
    ):
        return plan
    others = sorted(
        (d for d in plan.order if d in workload.parallel and d != lanes), key=lambda d: d not in weights.loops
    )
    reduced, cache = [loop for loop in plan.order if loop in workload.reduced], [0] * len(plan.order)
    panel = workload.volume(reduced) * plan.registers[lanes] * weights.item_bytes
    if panel > target.l2_bytes * _LARGEST_PANEL:
        if len(reduced) == 1 or plan.registers[reduced[0]] > 1:
            return plan
        cache[reduced[0]] = 1
        for loop in weights.loops.intersection(workload.parallel):
            cache[loop] = plan.registers[loop]
    order = (lanes, *others, *reduced)
    return replace(
        plan, order=order, cache=tuple(cache) if any(cache) else (), prefetched=(weights.position,)
    )
