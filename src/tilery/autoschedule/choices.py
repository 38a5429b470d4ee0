"""The decisions that the automatic scheduler lets a tuner overrule."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property

from tilery.analysis.lookups import lookups_of
from tilery.analysis.windows import windows_of
from tilery.autoschedule.planning import plan_kernel
from tilery.autoschedule.splitting import split_factor
from tilery.autoschedule.stencils import stencil_tile
from tilery.autoschedule.weights import starts_of_weights, with_aligned_panels, with_streamed_weights
from tilery.autoschedule.workload import Workload
from tilery.transforms.structured.kernel import Plan


class Choices:
    """Follows the cost model."""

    @cached_property
    def _plans(self) -> dict[Hashable, Plan]:
        """A layer that repeats is planned once."""
        return {}

    def split_factor(self, workload: Workload, threads: int) -> int:
        return split_factor(workload, threads)

    def group_tile(self, root: Workload, proposed: list[int]) -> list[int]:
        return proposed

    def plan(self, workload: Workload, threads: int) -> Plan:
        tile, starts = stencil_tile(workload), starts_of_weights(workload)
        windows = windows_of(workload.op)
        slides = tuple(windows.slides) if windows else ()
        key = (workload.features, lookups_of(workload.op), slides, tile, starts, threads)
        if key not in self._plans:
            plan = with_aligned_panels(workload, plan_kernel(workload, threads, tile), starts, threads)
            self._plans[key] = with_streamed_weights(workload, plan)
        return self._plans[key]
