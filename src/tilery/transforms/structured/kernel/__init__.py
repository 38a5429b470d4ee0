"""Turns a structured op on buffers into threads, cache blocks and register tiles, as its plan says.

A plan can wait in an attribute, so that it is made on tensors and followed once they are buffers.
"""

from tilery.transforms.structured.kernel.build import build_kernel, build_planned_kernels
from tilery.transforms.structured.kernel.checks import check_kernel, check_plan, obstacle, review_plans
from tilery.transforms.structured.kernel.plan import PLAN, Plan

__all__ = [
    "PLAN",
    "Plan",
    "build_kernel",
    "build_planned_kernels",
    "check_kernel",
    "check_plan",
    "obstacle",
    "review_plans",
]
