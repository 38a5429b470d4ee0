"""Frees and writes that are faults: mostly only if an argument says so, and now and then in every call."""

from __future__ import annotations

from fuzz.programs.memrefs.draft import Buffer, Choice, Draft
from fuzz.programs.memrefs.operands import (
    allocation,
    argument,
    constant_global,
    either,
    operand,
    subview,
    with_dynamic_sizes,
)
from fuzz.programs.text import Dim, ins_and_outs, listed


def _trigger(draft: Draft) -> str:
    return draft.constant("i1", True) if draft.chance(0.15) else draft.trigger()


def _free(buffer: Buffer) -> str:
    return f"memref.dealloc {buffer.name} : {buffer.type}"


def _release(draft: Draft, buffer: Buffer) -> None:
    """Frees the memref here, in a callee, or by moving it to a larger allocation."""
    way = draft.rng.choice(["here", "here", "callee", "realloc"])
    if way == "callee":
        draft.features.add("free in a called function")
        symbol, body = draft.name("@"), _free(buffer._replace(name="%m"))
        draft.symbols.append(f"func.func private {symbol}(%m: {buffer.type}) {{ {body} return }}")
        draft.line(f"func.call {symbol}({buffer.name}) : ({buffer.type}) -> ()")
    elif way == "realloc" and len(buffer.dims) == 1:
        draft.features.add("memref.realloc")
        larger = buffer._replace(name=draft.name(), dims=(Dim(2 * buffer.sizes[0] + 9),))
        draft.line(f"{larger.name} = memref.realloc {buffer.name} : {buffer.type} to {larger.type}")
        draft.line(_free(larger))
    else:
        draft.line(_free(buffer))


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
    buffer, way = _scratch(draft), draft.rng.choice(["branch", "loop", "choice", "argument", "view"])
    if way == "branch":
        draft.line(_free(buffer))
        draft.line(f"scf.if {_trigger(draft)} {{ {_free(buffer)} }}")
    elif way == "loop":
        zero, one = (draft.constant("index", number) for number in (0, 1))
        trips = draft.parameter("index", Choice([1], [2, 3]))
        draft.line(f"scf.for {draft.name()} = {zero} to {trips} step {one} {{ {_free(buffer)} }}")
    elif way == "view":
        draft.line(_free(with_dynamic_sizes(draft, buffer)))
        draft.line(f"scf.if {_trigger(draft)} {{")
        _release(draft, buffer)
        draft.line("}")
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
    _release(draft, buffer)
    if draft.chance(0.4):
        allocation(draft, buffer.sizes)  # which may be given the same address
    if not is_chosen:
        draft.line(f"scf.if {_trigger(draft)} {{")
    _move(draft, *draft.shuffled([view, other]))
    if not is_chosen:
        draft.line("}")


def scratch_in_loop(draft: Draft) -> None:
    """Each iteration frees the last one's memref and passes on a new one, or the freed one."""
    sizes = tuple(draft.sizes(draft.rng.randint(1, 2)))
    source, target = operand(draft, sizes), argument(draft, sizes)
    name, last = draft.name(), draft.name()
    first = Buffer(name, tuple(map(Dim, sizes)), draft.element, frozenset([name]))
    draft.line(f"{name} = memref.alloc() : {first.type}")
    draft.line(f"memref.copy {source.name}, {name} : {source.type} to {first.type}")
    old, new = (first._replace(name=draft.name()) for _ in range(2))
    zero, one = (draft.constant("index", number) for number in (0, 1))
    trips, passes_on_freed = draft.parameter("index", Choice([0, 1, 2, 3])), _trigger(draft)
    carried = f"iter_args({old.name} = {name}) -> {first.type}"
    draft.line(f"{last} = scf.for {draft.name()} = {zero} to {trips} step {one} {carried} {{")
    draft.line(f"{new.name} = memref.alloc() : {new.type}")
    draft.line(f"linalg.add {ins_and_outs([old, source], [new])}")
    _release(draft, old)
    draft.line(f"scf.yield {either(draft, passes_on_freed, old, new).name} : {new.type} }}")
    _move(draft, first._replace(name=last), target)
    draft.line(_free(first._replace(name=last)))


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
