"""Applies the automatic scheduler's steps, and writes each down as the transform ops that do the same."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tilery.dialects import linalg
from tilery.ir import Attribute, Operation, StringAttr
from tilery.passes.context import Context
from tilery.passes.runner import parse_pass, run_pass
from tilery.passes.saved_ops import CHECK_OPS, listed_ops
from tilery.rewrite import Rewriter
from tilery.transforms.graph.siblings import stack_siblings
from tilery.transforms.split_reduction import split_reduction
from tilery.transforms.structured.elementwise import fuse_elementwise
from tilery.transforms.structured.offsets import offset_factor
from tilery.transforms.structured.rescaling.division import defer_division
from tilery.transforms.structured.rescaling.tiles import tile_rescaled_using_for, tile_rescaled_using_forall
from tilery.transforms.structured.schedule_attributes import NUMBER
from tilery.transforms.structured.selections import separate_selection
from tilery.transforms.structured.transposing import copy_input, transpose_result
from tilery.transforms.tiling.tile import tile_using_for, tile_using_forall
from tilery.transforms.vector.vectorize import vectorize

_OP, _PARAMETER = "!transform.any_op", "!transform.any_param"
_NUMBERING_PASSES = (
    "tilery-simplify-graph",
    "tilery-unroll-windows",
    "tilery-prepare",
    "tilery-spell-out-copies",
    "tilery-make-versions",
    "tilery-fuse-groups",
    "tilery-number-ops",
)


class Script:
    """A step that is refused leaves both the module and the script as they were."""

    def __init__(self, module: Operation) -> None:
        self.module, self.rewriter = module, Rewriter()
        self.lines: list[str] = []
        self._handles: dict[Operation, str] = {}  # for new ops, which have no number yet
        self._root, self._count = "%root", 0

    def _step(self, text: str, results: int = 1, parameters: int = 0) -> str:
        """Adds a step on one handle, and returns the name of its first result."""
        name, types = self._new_name(), ", ".join([_OP] * results)
        operand_types = ", ".join([_OP, *[_PARAMETER] * parameters])
        self.lines.append(f"{name}:{results} = transform.{text} : ({operand_types}) -> ({types})")
        return f"{name}#0"

    def _new_name(self) -> str:
        self._count += 1
        return f"%{self._count}"

    def _parameter(self, value: Attribute) -> str:
        name = self._new_name()
        self.lines.append(f"{name} = transform.param.constant {value} -> {_PARAMETER}")
        return name

    def _handle(self, op: Operation) -> str:
        if op in self._handles:
            return self._handles.pop(op)
        return self._step(f"structured.match attributes {{{NUMBER} = {op.attrs[NUMBER]}}} in {self._root}")

    def run_pass(self, name: str, context: Context | None = None) -> None:
        run_pass(self.module, parse_pass(name), context or Context())
        self.write_pass(name)

    def write_pass(self, name: str, options: Sequence[str] = (), parameters: int = 0) -> None:
        """Adds the step, but doesn't apply it. The options use so many parameters."""
        self._handles = {}
        listed = f" with options = {{{', '.join(options)}}}" if options else ""
        self._root = self._step(f'apply_registered_pass "{name}"{listed} to {self._root}', 1, parameters)

    def annotate(self, op: Operation, name: str, value: Attribute) -> None:
        op.attrs[name] = value
        handle, parameter = self._handle(op), self._parameter(value)
        self.lines.append(f'transform.annotate {handle} "{name}" = {parameter} : {_OP}, {_PARAMETER}')

    def split_reduction(self, op: linalg.StructuredOp, factor: int) -> linalg.Generic:
        """Returns the op that computes the partial results."""
        partial = split_reduction(self.rewriter, op, factor).partial
        first = self._step(f"structured.split_reduction {self._handle(op)} {{split_factor = {factor}}}", 4)
        self._handles = {partial: first.replace("#0", "#2")}
        return partial

    @contextmanager
    def numbering(self) -> Iterator[None]:
        """Gives numbers to the ops that the steps inside make, if there are any steps."""
        before = len(self.lines)
        yield
        if len(self.lines) > before:
            self.run_pass("tilery-number-ops")

    def defer_division(self, maximum: linalg.StructuredOp) -> None:
        defer_division(self.rewriter, maximum)
        self._step(f"tilery.defer_division {self._handle(maximum)}")

    def transpose_result(self, op: linalg.StructuredOp, permutation: Sequence[int]) -> linalg.Generic:
        changed = transpose_result(self.rewriter, op, permutation)
        self._step(f"tilery.transpose_result {self._handle(op)} {{permutation = {list(permutation)}}}")
        return changed

    def copy_input(
        self, op: linalg.StructuredOp, position: int, permutation: Sequence[int]
    ) -> linalg.Generic:
        changed, _ = copy_input(self.rewriter, op, position, permutation)
        options = f"input = {position}, permutation = {list(permutation)}"
        self._step(f"tilery.copy_input {self._handle(op)} {{{options}}}", 2)
        return changed

    def tile_rescaled_using_for(self, maximum: linalg.StructuredOp, size: int, *, skip_masked: bool) -> None:
        tile_rescaled_using_for(self.rewriter, maximum, size, skip_masked=skip_masked)
        options = f"tile_size = {size}, skip_masked" if skip_masked else f"tile_size = {size}"
        self._step(f"tilery.tile_rescaled_using_for {self._handle(maximum)} {{{options}}}")

    def tile_rescaled_using_forall(self, maximum: linalg.StructuredOp, sizes: Sequence[int]) -> None:
        tile_rescaled_using_forall(self.rewriter, maximum, sizes)
        self._step(
            f"tilery.tile_rescaled_using_forall {self._handle(maximum)} {{tile_sizes = {list(sizes)}}}"
        )

    def stack_siblings(self, ops: Sequence[linalg.StructuredOp]) -> None:
        stack_siblings(self.rewriter, ops)
        handles, merged = ", ".join(self._handle(op) for op in ops), self._new_name()
        self.lines.append(f"{merged} = transform.merge_handles {handles} : {_OP}")
        self._step(f"tilery.stack_siblings {merged}")

    def offset_factor(self, op: linalg.StructuredOp, position: int) -> None:
        offset_factor(self.rewriter, op, position)
        self._step(f"tilery.offset_factor {self._handle(op)} {{input = {position}}}")

    def fuse_input(self, op: linalg.StructuredOp, position: int) -> None:
        fuse_elementwise(self.rewriter, op, position)
        self._step(f"tilery.fuse_input {self._handle(op)} {{input = {position}}}")

    def separate_selection(self, op: linalg.StructuredOp) -> None:
        separate_selection(self.rewriter, op)
        self._step(f"tilery.separate_selection {self._handle(op)}", 2)

    def tile(self, op: Operation, sizes: Sequence[int], *, on_threads: bool) -> Operation:
        """The tiled op keeps its number."""
        if on_threads:
            tiled = tile_using_forall(self.rewriter, op, sizes)
            step, loops = "tile_using_forall", 1
        else:
            tiled = tile_using_for(self.rewriter, op, sizes)
            step, loops = "tile_using_for", sum(size != 0 for size in sizes)
        self._step(f"structured.{step} {self._handle(op)} tile_sizes {list(sizes)}", 1 + loops)
        return tiled.op

    def vectorize(self, op: Operation, sizes: Sequence[int]) -> None:
        vectorize(self.rewriter, op, sizes)
        self.lines.append(
            f"transform.structured.vectorize {self._handle(op)} vector_sizes {list(sizes)} : {_OP}"
        )


class SavedScript(Script):
    """One that will be replayed. Whenever its ops get numbers, it lists what it expects each to be."""

    _has_checked = False

    def run_pass(self, name: str, context: Context | None = None) -> None:
        run_pass(self.module, parse_pass(name), context or Context())
        # Widening adds ops that later steps name, so a replay must widen even if it is strict.
        self.write_pass(name, ["always = true"] if name == "tilery-widen-accumulators" else [])
        if name in _NUMBERING_PASSES:
            self._write_check()

    def _write_check(self) -> None:
        listed = [self._parameter(StringAttr(line)) for line in listed_ops(self.module)]
        options = [f"ops = [{', '.join(listed)}]"] if listed else []
        if self._has_checked:  # the first check has seen the program's own sizes
            options.append('"any-sizes" = true')
        self.write_pass(CHECK_OPS, options, len(listed))
        self._has_checked = True
