"""The decisions that the automatic scheduler lets a tuner overrule."""

from __future__ import annotations

from tilery.autoschedule.blocking import plan_kernel
from tilery.autoschedule.nest import Nest
from tilery.autoschedule.splitting import split_factor
from tilery.transforms.kernels import Plan


class Choices:
    """Follows the cost model."""

    def split_factor(self, nest: Nest, threads: int) -> int:
        return split_factor(nest, threads)

    def group_tile(self, root: Nest, proposed: list[int]) -> list[int]:
        return proposed

    def plan(self, nest: Nest, threads: int) -> Plan:
        return plan_kernel(nest, threads)
