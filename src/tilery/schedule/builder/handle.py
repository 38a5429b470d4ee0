"""Handles, whose methods are the steps of a schedule."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from tilery.dialects import transform
from tilery.ir import UNIT, Block, DictAttr, Error, Op, Value
from tilery.passes.runner import parse_pass
from tilery.schedule.builder.caller import caller_location
from tilery.schedule.builder.recorder import (
    Recorder,
    as_attributes,
    blaming_the_caller,
    build,
    declared_op,
    plain,
)
from tilery.schedule.steps.basics import REQUIRED_MATCH

StepType = TypeVar("StepType", bound=transform.Step)

_MOST_RESULTS = 1000  # of one step


class Handle:
    """Stands for a list of the payload's ops. A step that rewrites them uses the handle up."""

    def __init__(self, recorder: Recorder, value: Value) -> None:
        self._recorder, self._value = recorder, value

    def __repr__(self) -> str:
        op = self._value.op
        return f"<handle from '{op.name}' at {op.loc}>" if op else "<handle to the payload>"

    def _step(self, step_class: type[StepType], result_count: int = 1, /, **fields: Any) -> StepType:
        """This handle is the step's first operand."""
        operands = step_class.schema.operands
        for field in operands[1:]:
            if field.name in fields:
                fields[field.name] = _values(field.name, fields[field.name])
        fields |= {field.name: self._value for field in operands[:1]}
        return self._recorder.add(build(step_class, result_count, **fields))

    def _handles(self, step: Op) -> tuple[Handle, ...]:
        return tuple(Handle(self._recorder, result) for result in step.results)

    def _derived(self, step_class: type[transform.Step], /, **fields: Any) -> Handle:
        return self._handles(self._step(step_class, **fields))[0]

    def _tiled(self, step: Op) -> Tiled:
        return Tiled(self._recorder, step.results[0], self._handles(step)[1:])

    def match(self, *names: str, attributes: Mapping[str, object] | None = None) -> Handle:
        """The ops in these that have one of the names, and the attributes. It is an error if none has."""
        for name in names:
            declared_op(name, Op, "op")
        wanted = None if attributes is None else as_attributes(attributes)
        step = self._step(transform.Match, ops=names or None, op_attrs=wanted)
        step.attrs[REQUIRED_MATCH] = UNIT
        return self._handles(step)[0]

    def separate(self, count: int) -> tuple[Handle, ...]:
        """A handle for each op, of which there must be `count`."""
        count = plain(count)
        if not isinstance(count, int) or not 0 < count <= _MOST_RESULTS:
            raise Error(f"expected a count from 1 to {_MOST_RESULTS}, but got {count!r}", caller_location())
        return self._handles(self._step(transform.SplitHandle, count))

    def parent(self, name: str | None = None) -> Handle:
        """The closest op around each op, or the closest with that name."""
        if name is not None:
            declared_op(name, Op, "op")
        return self._derived(transform.GetParent, op_name=name, deduplicate=True)

    def producer(self, operand: int) -> Handle:
        """The op that computes that operand of each op."""
        return self._derived(transform.GetProducerOfOperand, operand_number=operand)

    def tile(self, *sizes: int, interchange: Sequence[int] = (), fuse: bool = False) -> Tiled:
        """Tiles with a loop for each size that is not 0. With `fuse`, producers move into the loops."""
        loops = sum(1 for size in plain(sizes) if size)
        if fuse:
            step: Op = self._step(
                transform.Fuse, loops, static_tile_sizes=sizes, static_tile_interchange=interchange
            )
        else:
            step = self._step(transform.TileUsingFor, loops, static_sizes=sizes, interchange=interchange)
        return self._tiled(step)

    def parallelize(self, *sizes: int, fuse: bool = False) -> Tiled:
        """Tiles with one loop, whose iterations threads share. With `fuse`, producers move into it."""
        if fuse:
            return self._tiled(self._step(transform.Fuse, static_tile_sizes=sizes, use_forall=True))
        return self._tiled(self._step(transform.TileUsingForall, static_tile_sizes=sizes))

    def fuse_into(self, loop: Handle) -> Handle:
        """Computes inside the loop the part of each op that the loop uses."""
        return self._derived(transform.FuseIntoContaining, containing_op=loop)

    def split_reduction(self, factor: int, *, position: int = 0, inner_parallel: bool = False) -> Split:
        """Computes `factor` partial results, along a new dimension at `position`, and combines them."""
        step = self._step(
            transform.SplitReduction,
            split_factor=factor,
            insert_split_dimension=position,
            inner_parallel=inner_parallel,
        )
        return Split(*self._handles(step))

    def pad(self, *loops: int, multiples: Sequence[int] = (), copy: Sequence[bool] = ()) -> Handle:
        """Pads the loops to a static size or to multiples. Operand i is copied anyway if `copy[i]`."""
        copy = plain(copy)
        return self._derived(
            transform.Pad,
            padding_dimensions=loops,
            static_pad_to_multiple_of=multiples,
            nofold_flags=[int(bool(flag)) for flag in copy] if isinstance(copy, Sequence) else copy,
            copy_back_op="none",
        )

    def hoist_pad(self, loops: int, *, transpose: Sequence[int] = ()) -> Handle:
        """Computes a `tensor.pad` for all the iterations of that many loops, before them."""
        return self._derived(transform.HoistPad, num_loops=loops, transpose=transpose)

    def pack(self, *sizes: int) -> Handle:
        """Lays the operands out in tiles, with a size for each loop."""
        return self._derived(transform.Pack, static_packed_sizes=sizes)

    def vectorize(self, *sizes: int) -> None:
        """Turns each op into vector ops: of its own shape, or of these sizes and masked."""
        self._step(transform.Vectorize, static_vector_sizes=sizes)

    def build_kernel(self, **plan: int | Sequence[int]) -> Handle:
        """Turns each op into threads, cache blocks and register tiles. Returns the loops, outermost first."""
        entries = as_attributes(plan)
        return self._derived(transform.BuildKernel, plan=DictAttr(tuple(sorted(entries.items()))))

    def peel(self) -> Peeled:
        """Splits the last, partial iteration off each loop."""
        return Peeled(*self._handles(self._step(transform.LoopPeel)))

    def unroll(self, factor: int) -> None:
        """Repeats the body of each loop."""
        self._step(transform.LoopUnroll, factor=factor)

    def hoist_vectors(self) -> Handle:
        """In each function, keeps in registers the vectors that loops read and write again and again."""
        return self.apply_patterns("canonicalization")._derived(transform.HoistRedundantVectorTransfers)

    def apply_patterns(self, *names: str) -> Handle:
        """Applies sets of patterns, such as "canonicalization", inside each op. Returns this handle."""
        body = Block()
        for name in names:
            body.insert(
                build(declared_op(name, transform.PatternSet, "set of patterns", "transform.apply_patterns."))
            )
        self._step(transform.ApplyPatterns, body=body)
        return self

    def run_pass(self, name: str, /, **options: object) -> Handle:
        """Runs a pass of `tilery opt` on each op."""
        given = as_attributes({key.replace("_", "-"): value for key, value in options.items()})
        with blaming_the_caller():
            parse_pass(str(name))
        result = self._derived(transform.ApplyRegisteredPass, pass_name=name, options=given)
        if self._value is self._recorder.root:
            self._recorder.root = result._value
        return result

    def apply(self, name: str, /, *, results: int = 1, **fields: object) -> Any:
        """Adds any step by its name. Returns None, its one result, or a named tuple of its results.

        `fields` are its attributes and other operands, and `results` is the length of a variadic result.
        """
        step_class = declared_op(name, transform.Step, "transform", "transform.")
        results = plain(results)
        if not isinstance(results, int) or not 0 <= results <= _MOST_RESULTS:
            raise Error(f"expected from 0 to {_MOST_RESULTS} results, but got {results!r}", caller_location())
        step = self._step(step_class, results, **fields)
        found: dict[str, object] = {}
        for field in step_class.schema.results:
            handles = self._handles(step)[field.locate(step)]
            found[field.name] = handles if field.variadic else handles[0]
        if len(found) <= 1:
            return next(iter(found.values()), None)
        Results = namedtuple("Results", list(found), rename=True)  # type: ignore[misc]
        return Results(*found.values())


class Tiled(Handle):
    """A handle to the ops that compute one tile. `loops` are the new loops, from the outside in."""

    def __init__(self, recorder: Recorder, value: Value, loops: tuple[Handle, ...]) -> None:
        super().__init__(recorder, value)
        self.loops = loops


class Split(NamedTuple):
    init: Handle  # makes the tensor of partial results
    fill: Handle  # fills it with the neutral element
    partial: Handle
    combine: Handle


class Peeled(NamedTuple):
    main: Handle
    remainder: Handle


def _values(name: str, given: object) -> list[Value]:
    handles: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(handle, Handle) for handle in handles):
        raise Error(f"expected a handle for {name}, but got {given!r}", caller_location())
    return [handle._value for handle in handles]
