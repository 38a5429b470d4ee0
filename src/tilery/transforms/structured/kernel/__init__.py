"""Turns a structured op on buffers into threads, cache blocks and register tiles, as its plan says.

The plan is an attribute, so a schedule can set it on tensors, before bufferization.
"""

from tilery.transforms.structured.kernel.build import build_kernel, build_planned_kernels
from tilery.transforms.structured.kernel.checks import check_kernel, obstacle, review_plans
from tilery.transforms.structured.kernel.plan import PLAN, Plan

__all__ = [
    "PLAN",
    "Plan",
    "build_kernel",
    "build_planned_kernels",
    "check_kernel",
    "obstacle",
    "review_plans",
]
