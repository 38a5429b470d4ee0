"""Tilery's own steps, which MLIR doesn't have."""

from __future__ import annotations

from tilery.dialects.transform.base import NON_NEGATIVE, POSITIVE, Consuming, Replacing
from tilery.dialects.transform.types import OPS
from tilery.ir import Attr, Result
from tilery.syntax import kinds


class BuildKernel(Consuming, name="transform.tilery.build_kernel"):
    """Turns a structured op into threads, cache blocks and register tiles, as the plan says."""

    plan = Attr(kinds.ANY)
    loops = Result(OPS)


class PackPanels(Replacing, name="transform.tilery.pack_panels"):
    """Makes an op on buffers read an input from a copy, in panels that run along the op's last loop."""

    input = Attr(NON_NEGATIVE)
    width = Attr(POSITIVE)


class ReplaceWithCall(Replacing, name="transform.tilery.replace_with_call"):
    """Replaces a structured op by a call of a microkernel, which gets its operands as memrefs."""

    callee = Attr(kinds.STRING)
