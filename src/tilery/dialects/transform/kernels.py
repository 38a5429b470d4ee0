"""Tilery's own steps, which MLIR doesn't have."""

from __future__ import annotations

from collections.abc import Callable, MutableMapping
from functools import partial
from typing import Any, ClassVar
from weakref import WeakValueDictionary

from tilery.dialects.transform.base import INTEGERS, NON_NEGATIVE, POSITIVE, Consuming, Replacing, flag
from tilery.dialects.transform.types import OPS
from tilery.ir import Attr, Attribute, OptionalAttr, Result, StringAttr
from tilery.ir.interning import Show
from tilery.syntax import kinds


class BuildKernel(Consuming, name="transform.tilery.build_kernel"):
    """Turns a structured op into threads, cache blocks and register tiles, as the plan says."""

    plan = Attr(kinds.ANY)
    loops = Result(OPS)


class PackPanels(Replacing, name="transform.tilery.pack_panels"):
    """Makes an op on buffers read an input from a copy, in panels that run along the op's last loop."""

    input = Attr(NON_NEGATIVE)
    width = Attr(POSITIVE)


class FuseInput(Replacing, name="transform.tilery.fuse_input"):
    """Computes an input of a structured op in its body, in place of the elementwise op that gives it."""

    input = Attr(NON_NEGATIVE)


class OffsetFactor(Replacing, name="transform.tilery.offset_factor"):
    """Makes one input of a product of signed bytes unsigned by adding 128, and corrects the result."""

    input = Attr(NON_NEGATIVE)


class StackSiblings(Replacing, name="transform.tilery.stack_siblings"):
    """Replaces structured ops that differ only in their constants by one op, with a loop over them."""


class ReplaceWithCall(Replacing, name="transform.tilery.replace_with_call"):
    """Replaces a structured op by a call of a microkernel, which gets its operands as memrefs."""

    callee = Attr(kinds.STRING)


class PythonFunction(Attribute):
    """Only its name is printed, which is read back as a string."""

    _instances: ClassVar[MutableMapping[tuple[Any, ...], Any]] = WeakValueDictionary()
    name: str
    call: Callable[..., Any]

    @staticmethod
    def of(function: Callable[..., Any]) -> PythonFunction:
        """The function itself may not be hashable."""
        return PythonFunction(getattr(function, "__name__", type(function).__name__), partial(function))

    def text(self, show: Show) -> str:
        return show(StringAttr(self.name))


class SplitReductionsAsChosen(Consuming, name="transform.tilery.split_reductions"):
    """Splits each reduction by a factor and at a position of its own, which a Python function chooses."""

    control = OptionalAttr(kinds.ANY)
    choices = Attr(kinds.array_of(INTEGERS.where("a factor and a position", lambda pair: len(pair) == 2)), ())
    insert_split_dimension = Attr(kinds.I64, 0)  # where the function gives only a factor
    inner_parallel = flag()
    init_or_alloc_op = Result(OPS)
    fill_op = Result(OPS)
    split_linalg_op = Result(OPS)
    combining_linalg_op = Result(OPS)
