"""Parallel loops whose iterations write slices that may overlap."""

from __future__ import annotations

from typing import NamedTuple

from fuzz.programs.memrefs.draft import Choice, Draft, Result
from fuzz.programs.memrefs.operands import operand, subview
from fuzz.programs.text import Dim, ins_and_outs, tensor_type


class _Slices(NamedTuple):
    trips: int
    length: int
    distance: int  # between the starts of two neighbours

    @property
    def span(self) -> int:
        return (self.trips - 1) * self.distance + self.length


def _random_slices(draft: Draft, length: int) -> _Slices:
    slices = _Slices(
        draft.rng.randint(2, 8), length, draft.rng.choice([0, 1, length - 1, length, length + 1])
    )
    if slices.distance < length:
        draft.features.add("forall with overlapping slices")
        draft.overlaps_itself = True
    return slices


def _start(draft: Draft, index: str, slices: _Slices) -> str:
    if draft.chance(0.5):
        return draft.value(f"affine.apply affine_map<(i) -> (i * {slices.distance})>({index})")
    distance = draft.parameter("index", Choice([slices.distance], [slices.distance + 1, -1]))
    return draft.value(f"arith.muli {index}, {distance} : index")


def forall_on_memrefs(draft: Draft) -> None:
    slices = _random_slices(draft, draft.rng.choice([2, 4, 8, 17]))
    source = operand(draft, [slices.trips, slices.length])
    target = operand(draft, [slices.span], is_written=True)
    draft.note_access(target, [source])
    index = draft.name()
    draft.line(f"scf.forall ({index}) in ({slices.trips}) {{")
    row = subview(draft, source, [index, 0], [None, slices.length], [1, 1])
    part = subview(draft, target, [_start(draft, index, slices)], [slices.length], [1])
    name, inputs = draft.rng.choice([("copy", [row]), ("add", [row, part])])
    draft.line(f"linalg.{name} {ins_and_outs(inputs, [part])} }}")


def forall_on_tensors(draft: Draft) -> None:
    """Its slices may be long, so that threads have time to race."""
    slices, element = _random_slices(draft, draft.rng.choice([3, 8, 100, 5000, 30000])), draft.element
    rows_dims, whole_dims = [draft.dim(slices.trips), Dim(slices.length)], [draft.dim(slices.span)]
    rows_type, whole_type = tensor_type(rows_dims, element), tensor_type(whole_dims, element)
    row_type = tensor_type([Dim(slices.length)], element)
    rows = draft.parameter(rows_type, Choice([draft.data([slices.trips, slices.length])]))
    whole = draft.parameter(whole_type, Choice([draft.data([slices.span])]))
    index, shared = draft.name(), draft.name()
    head = f"scf.forall ({index}) in ({slices.trips}) shared_outs({shared} = {whole}) -> {whole_type} {{"
    draft.results.append(Result(draft.value(head), whole_type))
    place = f"[{_start(draft, index, slices)}] [{slices.length}] [1]"
    row = draft.value(
        f"tensor.extract_slice {rows}[{index}, 0] [1, {slices.length}] [1, 1] : {rows_type} to {row_type}"
    )
    if draft.chance(0.5):
        old = Result(
            draft.value(f"tensor.extract_slice {shared}{place} : {whole_type} to {row_type}"), row_type
        )
        inputs = [Result(row, row_type), draft.rng.choice([Result(row, row_type), old])]
        row = draft.value(f"linalg.add {ins_and_outs(inputs, [old])} -> {row_type}")
    insertion = f"tensor.parallel_insert_slice {row} into {shared}{place} : {row_type} into {whole_type}"
    draft.line(f"scf.forall.in_parallel {{ {insertion} }} }}")
