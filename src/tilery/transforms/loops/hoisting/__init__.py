"""Moves out of loops the reads and writes that every iteration repeats; the loop then carries the value."""

from tilery.transforms.loops.hoisting.broadcasts import hoist_redundant_broadcasts
from tilery.transforms.loops.hoisting.subsets import hoist_invariant_subsets, hoist_redundant_transfers

__all__ = ["hoist_invariant_subsets", "hoist_redundant_broadcasts", "hoist_redundant_transfers"]
