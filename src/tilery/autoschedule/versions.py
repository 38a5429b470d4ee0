"""Decides which ranges of a reduction's dynamic sizes deserve code of their own."""

from __future__ import annotations

from collections.abc import Mapping

from tilery.autoschedule.nest import Nest
from tilery.transforms.graph.versions import Version

_FEW_ROWS, _SHORT, _LONG = 64, 2048, 2**17


def versions_for(nest: Nest, threads: int) -> list[Version]:
    """Few results want a split reduction and a narrow tile, which would be a poor plan for many."""
    largest = nest.largest_input
    if not nest.may_reorder or not nest.op.on_tensors or largest is None:
        return []
    depth = max(nest.reduced, key=nest.sizes.__getitem__)
    cases: list[Mapping[int, tuple[int, int]]]  # for some loops, a limit and the size to assume
    if nest.is_contraction:
        own = nest.own_loops
        if len(own) < len(nest.parallel):
            return []
        small = {loop: (_FEW_ROWS, 4 * nest.width if loop == own[-1] else 16) for loop in own}
        tiny = dict.fromkeys(own, (nest.width // 2, nest.width // 2))
        cases = [
            {**small, depth: (_SHORT, _SHORT // 8)},
            {**tiny, depth: (0, _LONG)},
            {**small, depth: (0, _LONG)},
        ]
    else:
        across = largest.contiguous in nest.parallel
        limits = [(nest.width, nest.width), (1024, 128)] if across else [(2 * threads - 1, 1)] * (threads > 1)
        cases = [{**dict.fromkeys(nest.parallel, limit), depth: (0, _LONG)} for limit in limits]
    versions = []
    for case in cases:
        limited = [loop for loop, (limit, _) in case.items() if limit]
        is_possible = all(nest.sizes[loop] <= case[loop][0] for loop in limited if nest.is_static[loop])
        is_open = any(not nest.is_static[loop] and nest.sizes[loop] > case[loop][0] for loop in limited)
        if is_possible and is_open and (not nest.is_static[depth] or nest.sizes[depth] > _SHORT):
            pairs = [case.get(loop, (0, size)) for loop, size in enumerate(nest.sizes)]
            versions.append(Version([limit for limit, _ in pairs], [size for _, size in pairs]))
    return versions
