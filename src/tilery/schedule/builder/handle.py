"""Handles, whose methods are the steps of a schedule."""

from __future__ import annotations

import inspect
from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tilery.dialects import transform
from tilery.ir import UNIT, Op, Value, plural
from tilery.passes.runner import parse_pass
from tilery.schedule.builder.assembly import Wanted, record
from tilery.schedule.builder.caller import blaming_the_caller, mistake
from tilery.schedule.builder.knobs import Knob
from tilery.schedule.builder.recorder import Recorder
from tilery.schedule.builder.regions import Steps
from tilery.schedule.builder.values import declared_op, plain
from tilery.schedule.steps.basics import REQUIRED_MATCH

_MOST_RESULTS = 1000  # of one step
_ONE_RESULT = Wanted()


class Handle:
    """Stands for a list of the payload's ops. A step that rewrites them uses the handle up."""

    def __init__(self, recorder: Recorder, value: Value) -> None:
        self._recorder, self._value = recorder, value

    def __repr__(self) -> str:
        op = self._value.owner
        if op is None or self._value is self._recorder.root:
            return "<handle to the payload>"
        return f"<handle from '{op.name}' at {op.loc}>"

    def _step(
        self, step_class: type[transform.Step], wanted: Wanted = _ONE_RESULT, /, **given: Any
    ) -> tuple[Handle, ...]:
        """This handle is the step's first operand."""
        fields = {name: _unwrapped(self._recorder, plain(value)) for name, value in given.items()}
        for first in step_class.schema.operands[:1]:
            if first.variadic:
                others = fields.get(first.name, ())
                fields[first.name] = (self._value, *(others if isinstance(others, tuple) else [others]))
            elif first.optional and not first.constraint.accepts(self._value.type):
                continue
            elif fields.setdefault(first.name, self._value) is not self._value:
                raise mistake(f"{first.name} is the handle whose method is called")
        return tuple(
            Handle(self._recorder, each) for each in record(self._recorder, step_class, fields, wanted)
        )

    def _derived(self, step_class: type[transform.Step], /, **fields: Any) -> Handle:
        return self._step(step_class, **fields)[0]

    def _tiled(self, step_class: type[transform.Step], loops: int, /, **fields: Any) -> Tiled:
        tiled, *others = self._step(step_class, Wanted(loops), **fields)
        return Tiled(self._recorder, tiled._value, tuple(others))

    def match(self, *names: str, attributes: Mapping[str, object] | None = None) -> Handle:
        """The ops in these that have one of the names, and the attributes. It is an error if none has."""
        for name in names:
            declared_op(name, Op, "op")
        wanted = Wanted(marks={REQUIRED_MATCH: UNIT})
        return self._step(transform.Match, wanted, ops=names or None, op_attrs=attributes)[0]

    def separate(self, count: int) -> tuple[Handle, ...]:
        """A handle for each op, of which there must be `count`."""
        count = plain(count)
        if not isinstance(count, int) or not 0 < count <= _MOST_RESULTS:
            raise mistake(f"expected a count from 1 to {_MOST_RESULTS}, but got {count!r}")
        return self._step(transform.SplitHandle, Wanted(count))

    def merge(self, *others: Handle) -> Handle:
        """One handle for the ops of this one and of the others, each once."""
        return self._derived(transform.MergeHandles, handles=others, deduplicate=True)

    def parent(self, name: str | None = None) -> Handle:
        """The closest op around each op, or the closest with that name."""
        if name is not None:
            declared_op(name, Op, "op")
        return self._derived(transform.GetParent, op_name=name, deduplicate=True)

    def producer(self, operand: int) -> Handle:
        """The op that computes that operand of each op."""
        return self._derived(transform.GetProducerOfOperand, operand_number=operand)

    def foreach(self, write: Callable[..., object], *others: Handle) -> Any:
        """Applies the steps of `write(op)` to one op at a time, and gathers the handles that it returns.

        With `others`, it also gets an item of each of those.
        """
        return one_or_several(self._step(transform.Foreach, targets=others, body=write))

    def alternatives(self, *writers: Callable[[Handle], object]) -> Any:
        """Tries the steps of each `write(scope)` on this function or module, until none is refused."""
        return one_or_several(self._step(transform.Alternatives, alternatives=writers))

    def tile(self, *sizes: Size, interchange: Sequence[int] | Knob = (), fuse: bool = False) -> Tiled:
        """Tiles with a loop for each size that is not 0. With `fuse`, producers move into the loops."""
        loops = sum(1 for size in plain(sizes) if size != 0)
        if fuse:
            return self._tiled(
                transform.Fuse, loops, static_tile_sizes=sizes, static_tile_interchange=interchange
            )
        return self._tiled(transform.TileUsingFor, loops, static_sizes=sizes, interchange=interchange)

    def parallelize(self, *sizes: Size, fuse: bool = False) -> Tiled:
        """Tiles with one loop, whose iterations threads share. With `fuse`, producers move into it."""
        if fuse:
            return self._tiled(transform.Fuse, 1, static_tile_sizes=sizes, use_forall=True)
        return self._tiled(transform.TileUsingForall, 1, static_tile_sizes=sizes)

    def fuse_into(self, loop: Handle) -> Handle:
        """Computes inside the loop the part of each op that the loop uses."""
        return self._derived(transform.FuseIntoContaining, containing_op=loop)

    def split_reduction(
        self,
        factor: int | Knob | Callable[[Any], object],
        *,
        position: int | Knob = 0,
        inner_parallel: bool | Knob = False,
    ) -> Split:
        """Computes `factor` partial results, along a new dimension at `position`, and combines them.

        `factor` may be a function that gets each op when the schedule is applied, and returns a factor or a
        pair of a factor and a position. A factor of 1 or less leaves the op alone.
        """
        options = {"insert_split_dimension": position, "inner_parallel": inner_parallel}
        if callable(factor):
            control = transform.PythonFunction.of(factor)
            return Split(*self._step(transform.SplitReductionsAsChosen, control=control, **options))
        return Split(*self._step(transform.SplitReduction, split_factor=factor, **options))

    def pad(self, *loops: int, multiples: Sequence[Size] = (), copy: Sequence[bool] = ()) -> Handle:
        """Pads the loops to a static size or to multiples. Operand i is copied anyway if `copy[i]`."""
        copy = plain(copy)
        return self._derived(
            transform.Pad,
            padding_dimensions=loops,
            static_pad_to_multiple_of=multiples,
            nofold_flags=[int(bool(flag)) for flag in copy] if isinstance(copy, Sequence) else copy,
            copy_back_op="none",
        )

    def hoist_pad(self, loops: int | Knob, *, transpose: Sequence[int] = ()) -> Handle:
        """Computes a `tensor.pad` for all the iterations of that many loops, before them."""
        return self._derived(transform.HoistPad, num_loops=loops, transpose=transpose)

    def pack(self, *sizes: Size) -> Handle:
        """Lays the operands out in tiles, with a size for each loop."""
        return self._derived(transform.Pack, static_packed_sizes=sizes)

    def vectorize(self, *sizes: Size) -> None:
        """Turns each op into vector ops: of its own shape, or of these sizes and masked."""
        self._step(transform.Vectorize, static_vector_sizes=sizes)

    def build_kernel(self, **plan: int | Knob | Sequence[int | Knob]) -> Handle:
        """Turns each op into threads, cache blocks and register tiles. Returns the loops, outermost first."""
        return self._derived(transform.BuildKernel, plan=plan)

    def replace_with_call(self, callee: str | Knob) -> Handle:
        """Replaces each op by a call of that function, which gets the op's operands as memrefs."""
        return self._derived(transform.ReplaceWithCall, callee=callee)

    def peel(self) -> Peeled:
        """Splits the last, partial iteration off each loop."""
        return Peeled(*self._step(transform.LoopPeel))

    def unroll(self, factor: int | Knob) -> None:
        """Repeats the body of each loop."""
        self._step(transform.LoopUnroll, factor=factor)

    def hoist_vectors(self) -> Handle:
        """In each function, keeps in registers the vectors that loops read and write again and again."""
        return self.apply_patterns("canonicalization")._derived(transform.HoistRedundantVectorTransfers)

    def apply_patterns(self, *names: str | tuple[str, Mapping[str, object]]) -> Handle:
        """Applies sets of patterns, such as "canonicalization", inside each op. Returns this handle.

        A set with options is a pair of its name and a dict.
        """
        self._step(transform.ApplyPatterns, body=names)
        return self

    def run_pass(self, name: str, /, **options: object) -> Handle:
        """Runs a pass of `tilery opt` on each op."""
        with blaming_the_caller():
            parse_pass(str(name))
        given = {key.replace("_", "-"): value for key, value in options.items()}
        return self._derived(transform.ApplyRegisteredPass, pass_name=name, options=given)

    def apply(
        self, name: str, /, *, results: int = 1, result_type: str | None = None, **fields: object
    ) -> Any:
        """Adds any step by its name. Returns None, its one result, or a named tuple of its results.

        `fields` are its attributes, regions and other operands. `results` is the length of a variadic
        result, and `result_type` the type of every result.
        """
        step_class = declared_op(name, transform.Step, "transform", "transform.")
        results = plain(results)
        if not isinstance(results, int) or not 0 <= results <= _MOST_RESULTS:
            raise mistake(f"expected from 0 to {_MOST_RESULTS} results, but got {results!r}")
        handles = list(self._step(step_class, Wanted(results, result_type), **fields))
        declared = step_class.schema.results
        spare = len(handles) - sum(not (field.variadic or field.optional) for field in declared)
        found: dict[str, object] = {}
        for field in declared:
            taken = tuple(handles.pop(0) for _ in range(spare if field.variadic or field.optional else 1))
            found[field.name] = taken if field.variadic else one_or_several(taken)
        if len(found) <= 1:
            return next(iter(found.values()), None)
        Results = namedtuple("Results", list(found), rename=True)  # type: ignore[misc]
        return Results(*found.values())


Size = int | Knob | Handle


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


def one_or_several(handles: Sequence[Handle]) -> Any:
    return tuple(handles) if len(handles) > 1 else next(iter(handles), None)


def returned_values(returned: object) -> list[Value]:
    """Of a function that adds steps."""
    items: Any = returned if isinstance(returned, list | tuple) else [] if returned is None else [returned]
    if not all(isinstance(item, Handle) for item in items):
        raise mistake(
            f"expected the function to return None, a handle or a tuple of them, but got {returned!r}"
        )
    return [item._value for item in items]


def check_arguments(function: object, count: int) -> None:
    try:
        inspect.signature(function).bind(*range(count))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise mistake(f"expected a function of {plural(count, 'argument')}, but got {function!r}") from None


def _unwrapped(recorder: Recorder, given: Any) -> Any:
    """With values of the IR for handles, in the fields and in the functions among them."""
    if isinstance(given, Handle):
        return given._value
    if isinstance(given, tuple):
        return tuple(_unwrapped(recorder, item) for item in given)
    if not callable(given):
        return given

    def write(*arguments: Value) -> list[Value]:
        check_arguments(given, len(arguments))
        return returned_values(given(*(Handle(recorder, each) for each in arguments)))

    name = getattr(given, "__name__", "")
    return Steps(name if name.isidentifier() else "steps", write)
