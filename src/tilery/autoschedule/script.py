"""Applies the automatic scheduler's steps, and writes each down as the transform ops that do the same."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects import linalg
from tilery.ir import Attribute, Operation
from tilery.passes.context import Context
from tilery.passes.runner import parse_pass, run_pass
from tilery.rewrite import Rewriter
from tilery.transforms.split_reduction import split_reduction
from tilery.transforms.structured.marks import NUMBER
from tilery.transforms.tiling.tile import tile_using_for, tile_using_forall
from tilery.transforms.vector.vectorize import vectorize

_OP = "!transform.any_op"


class Script:
    """A step that is refused leaves both the module and the script as they were."""

    def __init__(self, module: Operation) -> None:
        self.module, self.rewriter = module, Rewriter()
        self.lines: list[str] = []
        self._handles: dict[Operation, str] = {}  # for new ops, which have no number yet
        self._root, self._count = "%root", 0

    def _step(self, text: str, results: int = 1) -> str:
        """Adds a step on one handle, and returns the name of its first result."""
        self._count += 1
        name, types = f"%{self._count}", ", ".join([_OP] * results)
        self.lines.append(f"{name}{f':{results}' * (results > 1)} = transform.{text} : ({_OP}) -> ({types})")
        return name + "#0" * (results > 1)

    def _handle(self, op: Operation) -> str:
        if op in self._handles:
            return self._handles.pop(op)
        return self._step(f"structured.match attributes {{{NUMBER} = {op.attrs[NUMBER]}}} in {self._root}")

    def run_pass(self, name: str, context: Context | None = None) -> None:
        run_pass(self.module, parse_pass(name), context or Context())
        self.write_pass(name)

    def write_pass(self, name: str) -> None:
        """Adds the step, but doesn't apply it."""
        self._handles = {}
        self._root = self._step(f'apply_registered_pass "{name}" to {self._root}')

    def annotate(self, op: Operation, name: str, value: Attribute) -> None:
        op.attrs[name], handle = value, self._handle(op)
        parameter = f"%value{self._count}"
        self.lines.append(f"{parameter} = transform.param.constant {value} -> !transform.any_param")
        self.lines.append(f'transform.annotate {handle} "{name}" = {parameter} : {_OP}, !transform.any_param')

    def split_reduction(self, op: linalg.StructuredOp, factor: int) -> linalg.Generic:
        """Returns the op that computes the partial results."""
        partial = split_reduction(self.rewriter, op, factor).partial
        first = self._step(f"structured.split_reduction {self._handle(op)} {{split_factor = {factor}}}", 4)
        self._handles = {partial: first.replace("#0", "#2")}
        return partial

    def tile(self, op: Operation, sizes: Sequence[int], *, on_threads: bool) -> Operation:
        """The tiled op keeps its number."""
        tiled = (tile_using_forall if on_threads else tile_using_for)(self.rewriter, op, sizes)
        name, loops = ("forall", 1) if on_threads else ("for", sum(map(bool, sizes)))
        self._step(f"structured.tile_using_{name} {self._handle(op)} tile_sizes {list(sizes)}", 1 + loops)
        return tiled.op

    def vectorize(self, op: Operation, sizes: Sequence[int]) -> None:
        vectorize(self.rewriter, op, sizes)
        self.lines.append(
            f"transform.structured.vectorize {self._handle(op)} vector_sizes {list(sizes)} : {_OP}"
        )
