"""Structured ops and copies on memrefs: alone, in a loop or in a function of their own."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from fuzz.programs.memrefs.draft import Buffer, Draft
from fuzz.programs.memrefs.operands import of_one_type, operand, with_dynamic_sizes
from fuzz.programs.text import generic_attributes, ins_and_outs, is_float, listed

Emit = Callable[[Sequence[Buffer], Buffer], None]  # writes an op, given its inputs and its output

_CONTRACTIONS = {"matmul": "mk,kn,mn", "matvec": "mk,k,m", "vecmat": "k,kn,n", "dot": "k,k,"}


def _operands(draft: Draft, subscripts: Sequence[str]) -> list[Buffer]:
    """The last is the output."""
    loops = sorted(set("".join(subscripts)))
    sizes = dict(zip(loops, draft.sizes(len(loops))))
    inputs = [operand(draft, [sizes[loop] for loop in each]) for each in subscripts[:-1]]
    return [*inputs, operand(draft, [sizes[loop] for loop in subscripts[-1]], is_written=True)]


def _place(draft: Draft, operands: Sequence[Buffer], emit: Emit) -> None:
    *inputs, out = operands
    draft.note_access(out, inputs)
    if draft.chance(0.12):
        _in_callee(draft, operands, emit)
    elif inputs and inputs[0].sizes == out.sizes and not inputs[0].is_constant and draft.chance(0.15):
        _with_swapping(draft, inputs, out, emit)
    else:
        emit(inputs, out)


def _in_callee(draft: Draft, operands: Sequence[Buffer], emit: Emit) -> None:
    draft.features.add("op in a called function")
    symbol, outer, draft.lines = draft.name("@"), draft.lines, []
    parameters = [each._replace(name=draft.name()) for each in operands]
    emit(parameters[:-1], parameters[-1])
    head = f"func.func private {symbol}({listed(f'{each.name}: {each.type}' for each in parameters)})"
    draft.symbols.append("\n  ".join([f"{head} {{", *draft.lines, "return }"]))
    draft.lines = outer
    names, types = listed(each.name for each in operands), listed(each.type for each in operands)
    draft.line(f"func.call {symbol}({names}) : ({types}) -> ()")


def _with_swapping(draft: Draft, inputs: Sequence[Buffer], out: Buffer, emit: Emit) -> None:
    """Double buffering, or a loop whose next input is its last output."""
    draft.features.add("memrefs carried by a loop")
    draft.overlaps_itself = True
    first, out = of_one_type(draft, inputs[0], out)
    source, target = (each._replace(name=draft.name()) for each in (first, out))
    zero, one, trips = (draft.constant("index", number) for number in (0, 1, draft.rng.randint(2, 3)))
    carried = f"iter_args({source.name} = {first.name}, {target.name} = {out.name})"
    types = f"{out.type}, {out.type}"
    draft.line(
        f"{draft.name()}:2 = scf.for {draft.name()} = {zero} to {trips} step {one} {carried} -> ({types}) {{"
    )
    emit([source, *inputs[1:]], target)
    draft.line(f"scf.yield {target.name}, {draft.rng.choice([source, source, target]).name} : {types} }}")


def _named(draft: Draft, name: str, operands: Sequence[Buffer], tail: str = "") -> None:
    def emit(inputs: Sequence[Buffer], out: Buffer) -> None:
        is_dynamic = any(dim.is_dynamic for each in (*inputs, out) for dim in each.dims)
        if tail and is_dynamic:  # such an op's operands must agree on which sizes are dynamic
            *inputs, out = (with_dynamic_sizes(draft, each) for each in (*inputs, out))
        draft.line(f"linalg.{name} {ins_and_outs(inputs, [out])} {tail}")

    _place(draft, operands, emit)


def _loops(draft: Draft) -> str:
    return "ijk"[: draft.rng.choice([1, 1, 2, 2, 2, 3])]


def pointwise(draft: Draft) -> None:
    name = draft.rng.choice(["copy", "add", "add", "sub", "max", "max" if is_float(draft.element) else "mul"])
    _named(draft, name, _operands(draft, [_loops(draft)] * (2 if name == "copy" else 3)))


def copy(draft: Draft) -> None:
    def emit(inputs: Sequence[Buffer], out: Buffer) -> None:
        draft.line(f"memref.copy {inputs[0].name}, {out.name} : {inputs[0].type} to {out.type}")

    _place(draft, _operands(draft, [_loops(draft)] * 2), emit)


def fill(draft: Draft) -> None:
    (out,) = _operands(draft, [_loops(draft)])
    value = draft.constant(draft.element)
    draft.line(f"linalg.fill ins({value} : {draft.element}) outs({out.name} : {out.type})")


def transpose(draft: Draft) -> None:
    order = draft.rng.choice([[1, 0], [1, 0], [1, 0], [2, 0, 1], [0, 2, 1]])
    operands = _operands(draft, ["ijk"[: len(order)], "".join("ijk"[axis] for axis in order)])
    _named(draft, "transpose", operands, f"permutation = {order}")


def broadcast(draft: Draft) -> None:
    axis = draft.rng.randrange(2)
    _named(draft, "broadcast", _operands(draft, ["ji"[axis], "ij"]), f"dimensions = [{axis}]")


def reduce(draft: Draft) -> None:
    loops = _loops(draft)
    axis = draft.rng.randrange(len(loops))
    combiner = draft.rng.choice(["addf", "maximumf"] if is_float(draft.element) else ["addi", "maxsi"])
    operands = _operands(draft, [loops, loops.replace(loops[axis], "")])
    _named(draft, f"reduce {{ arith.{combiner} }}", operands, f"dimensions = [{axis}]")


def contraction(draft: Draft) -> None:
    name = draft.rng.choice(["matmul", *_CONTRACTIONS])
    _named(draft, name, _operands(draft, _CONTRACTIONS[name].split(",")))


def convolution(draft: Draft) -> None:
    sizes = draft.sizes(draft.rng.choice([1, 1, 2]))
    window = [draft.rng.randint(1, 3 if len(sizes) == 1 else 2) for _ in sizes]
    image = operand(draft, [size + taps - 1 for size, taps in zip(sizes, window)])
    _named(
        draft, f"conv_{len(sizes)}d", [image, operand(draft, window), operand(draft, sizes, is_written=True)]
    )


def two_outputs(draft: Draft) -> None:
    """They may overlap each other, though neither is read."""
    loops, element = _loops(draft), draft.element
    source, first = _operands(draft, [loops, loops])
    second = operand(draft, first.sizes, is_written=True)
    draft.note_access(first, [source, second])
    draft.note_access(second, [source])
    arguments = [draft.name() for _ in range(3)]
    operands = ins_and_outs([source], [first, second])
    draft.line(f"linalg.generic {generic_attributes(loops, [loops] * 3)} {operands} {{")
    draft.line(f"^bb0({listed(f'{name}: {element}' for name in arguments)}):")
    draft.line(f"linalg.yield {arguments[0]}, {draft.combined(arguments[:1])} : {element}, {element} }}")


def generic(draft: Draft) -> None:
    """Its maps permute, broadcast and reduce, and its body may load from a memref that is no operand."""
    rng, loops, element = draft.rng, _loops(draft), draft.element

    def subscript(least: int) -> str:
        return loops if draft.chance(0.5) else "".join(rng.sample(loops, rng.randint(least, len(loops))))

    subscripts = [subscript(len(loops)), *(subscript(0) for _ in range(rng.randint(1, 2)))]
    operands = _operands(draft, subscripts)
    has_table = draft.chance(0.2)
    if has_table:
        draft.features.add("load in a generic's body")
        extent = operands[0].sizes[subscripts[0].index(loops[-1])]
        table, shift = operand(draft, [extent + 1]), draft.offset(rng.randint(0, 1), extent)
        draft.note_access(operands[-1], [table])

    def emit(inputs: Sequence[Buffer], out: Buffer) -> None:
        *values, old = arguments = [draft.name() for _ in subscripts]
        draft.line(f"linalg.generic {generic_attributes(loops, subscripts)} {ins_and_outs(inputs, [out])} {{")
        draft.line(f"^bb0({listed(f'{name}: {element}' for name in arguments)}):")
        if has_table:
            index = draft.value(f"linalg.index {len(loops) - 1} : index")
            shifted = draft.value(f"arith.addi {index}, {shift} : index")
            values.append(draft.value(f"memref.load {table.name}[{shifted}] : {table.type}"))
        result = draft.combined(values)
        if len(subscripts[-1]) < len(loops) or draft.chance(0.3):
            result = draft.value(f"arith.add{'f' if is_float(element) else 'i'} {old}, {result} : {element}")
        draft.line(f"linalg.yield {result} : {element} }}")

    if has_table:
        draft.note_access(operands[-1], operands[:-1])
        emit(operands[:-1], operands[-1])
    else:
        _place(draft, operands, emit)
