"""Frees and writes that are faults: mostly only if an argument says so, and now and then in every call."""

from __future__ import annotations

from fuzz.programs.memrefs.draft import Buffer, Choice, Draft
from fuzz.programs.memrefs.operands import allocation, argument, constant_global, either, operand, subview
from fuzz.programs.text import ins_and_outs, listed


def _trigger(draft: Draft) -> str:
    return draft.constant("i1", True) if draft.chance(0.15) else draft.trigger()


def _free(buffer: Buffer) -> str:
    return f"memref.dealloc {buffer.name} : {buffer.type}"


def _move(draft: Draft, source: Buffer, target: Buffer) -> None:
    """Reads one memref and writes the other."""
    draft.note_access(target, [source])
    way = draft.rng.choice(["memref.copy", "linalg.add", "element"])
    if way == "memref.copy":
        draft.line(f"memref.copy {source.name}, {target.name} : {source.type} to {target.type}")
    elif way == "linalg.add":
        draft.line(f"linalg.add {ins_and_outs([source, target], [target])}")
    else:
        indices = listed(draft.constant("index", draft.rng.randrange(size)) for size in source.sizes)
        value = draft.combined([draft.value(f"memref.load {source.name}[{indices}] : {source.type}")])
        draft.line(f"memref.store {value}, {target.name}[{indices}] : {target.type}")


def _scratch(draft: Draft) -> Buffer:
    """An allocation that has been put to use, and that the caller frees."""
    sizes = tuple(draft.sizes(draft.rng.randint(1, 2)))
    source, target = operand(draft, sizes), argument(draft, sizes)
    buffer = allocation(draft, sizes)
    draft.allocations.remove(buffer)
    draft.buffers.remove(buffer)
    _move(draft, source, buffer)
    _move(draft, buffer, target)
    return buffer


def _whole_view(draft: Draft, buffer: Buffer) -> Buffer:
    rank = len(buffer.dims)
    return subview(draft, buffer, [0] * rank, buffer.sizes, [1] * rank) if draft.chance(0.4) else buffer


def double_free(draft: Draft) -> None:
    buffer, way = _scratch(draft), draft.rng.choice(["branch", "loop", "choice", "argument"])
    if way == "branch":
        draft.line(_free(buffer))
        draft.line(f"scf.if {_trigger(draft)} {{ {_free(buffer)} }}")
    elif way == "loop":
        zero, one = (draft.constant("index", number) for number in (0, 1))
        trips = draft.parameter("index", Choice([1], [2, 3]))
        draft.line(f"scf.for {draft.name()} = {zero} to {trips} step {one} {{ {_free(buffer)} }}")
    elif way == "choice":
        other = allocation(draft, buffer.sizes)
        draft.line(_free(either(draft, _trigger(draft), other, buffer)))
    else:
        draft.line(_free(either(draft, _trigger(draft), argument(draft, buffer.sizes), buffer)))


def use_after_free(draft: Draft) -> None:
    buffer = _scratch(draft)
    view, other = _whole_view(draft, buffer), argument(draft, buffer.sizes)
    is_chosen = draft.chance(0.5)
    if is_chosen:
        view = either(draft, _trigger(draft), view, argument(draft, buffer.sizes))
    draft.line(_free(buffer))
    if draft.chance(0.4):
        allocation(draft, buffer.sizes)  # which may be given the same address
    if not is_chosen:
        draft.line(f"scf.if {_trigger(draft)} {{")
    _move(draft, *draft.shuffled([view, other]))
    if not is_chosen:
        draft.line("}")


def write_to_constant(draft: Draft) -> None:
    sizes = tuple(draft.sizes(draft.rng.randint(1, 2)))
    source, other, constant = operand(draft, sizes), argument(draft, sizes), constant_global(draft, sizes)
    view = _whole_view(draft, constant)
    if draft.chance(0.5):
        _move(draft, source, either(draft, _trigger(draft), view, other))
    else:
        draft.line(f"scf.if {_trigger(draft)} {{")
        _move(draft, source, view)
        draft.line("}")
    _move(draft, constant, other)
