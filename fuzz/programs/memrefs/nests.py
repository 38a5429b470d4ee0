"""Loop nests of the affine and scf dialects, with scalar and vector accesses."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fuzz.programs.memrefs.draft import Buffer, Choice, Draft, Result
from fuzz.programs.memrefs.operands import operand
from fuzz.programs.text import is_float, listed, shaped


class _Nest:
    """Loops over a memref, but for a margin at each end by which subscripts may be shifted."""

    def __init__(self, draft: Draft, over: Buffer, *, is_affine: bool) -> None:
        draft.features.add("affine loops" if is_affine else "scf loops")
        self.draft, self.is_affine, self._over = draft, is_affine, over
        self.extents = [draft.size(over, axis) for axis in range(len(over.dims))]
        self.margins = [draft.rng.choice([0, 0, 1, 2]) for _ in over.dims]
        self.indices: list[str] = []

    def _plus(self, value: str, number: int) -> str:
        if not number:
            return value
        return self.draft.value(f"arith.addi {value}, {self.draft.constant('index', number)} : index")

    def loop(self, step: int = 1, past_end: int = 0, carried: str = "") -> str:
        """The head of the next loop."""
        draft, axis = self.draft, len(self.indices)
        end = draft.count(self._over.sizes[axis]) if draft.chance(0.15) else self.extents[axis]
        start, past_end = self.margins[axis], past_end - self.margins[axis] + draft.chance(0.015)
        is_triangular = axis > 0 and self.margins[axis - 1] >= start and draft.chance(0.2)
        outer, index = self.indices[-1:], draft.name()
        self.indices.append(index)
        if self.is_affine:
            lower = f"affine_map<(i) -> (i)>({outer[0]})" if is_triangular else start
            upper = f"affine_map<()[n] -> (n + {past_end})>()[{end}]"
            return f"affine.for {index} = {lower} to {upper} step {step} {carried} {{"
        lower = outer[0] if is_triangular else draft.constant("index", start)
        upper, stride = self._plus(end, past_end), draft.constant("index", step)
        return f"scf.for {index} = {lower} to {upper} step {stride} {carried} {{"

    def subscripts(self, *, may_reverse: bool = True) -> str:
        return listed(self._subscript(axis, may_reverse) for axis in range(len(self.indices)))

    def _subscript(self, axis: int, may_reverse: bool) -> str:
        draft, index, extent = self.draft, self.indices[axis], self.extents[axis]
        shift = draft.rng.randint(-self.margins[axis], self.margins[axis])
        is_reversed = may_reverse and draft.chance(0.12)
        symbol = draft.offset(shift, self._over.sizes[axis]) if draft.chance(0.2) else None
        divisor = draft.rng.randint(2, 3) if draft.chance(0.08) else None
        divides = draft.chance(0.5)
        if self.is_affine:
            text = f"symbol({extent}) - 1 - {index}" if is_reversed else index
            if divisor and not symbol:
                return f"({text} + {shift}) {'floordiv' if divides else 'mod'} {divisor}"
            return f"{text} + symbol({symbol})" if symbol else f"{text} + {shift}"
        if is_reversed:
            index = draft.value(f"arith.subi {self._plus(extent, -1)}, {index} : index")
        index = draft.value(f"arith.addi {index}, {symbol} : index") if symbol else self._plus(index, shift)
        if divisor:
            op = "divsi" if divides else "remsi"
            return draft.value(f"arith.{op} {index}, {draft.constant('index', divisor)} : index")
        return index

    def load(self, source: Buffer) -> str:
        op = "affine.load" if self.is_affine else "memref.load"
        return self.draft.value(f"{op} {source.name}[{self.subscripts()}] : {source.type}")

    def store(self, value: str, target: Buffer) -> None:
        op = "affine.store" if self.is_affine else "memref.store"
        self.draft.line(f"{op} {value}, {target.name}[{self.subscripts()}] : {target.type}")

    def guard(self) -> None:
        """Opens a branch that undoes a loop's running past its end."""
        draft, index, extent, margin = self.draft, self.indices[-1], self.extents[-1], self.margins[-1]
        draft.features.add("access under a condition")
        if self.is_affine:
            draft.line(f"affine.if affine_set<(i)[n] : (n - i - {margin + 1} >= 0)>({index})[{extent}] {{")
        else:
            is_inside = draft.value(f"arith.cmpi slt, {index}, {self._plus(extent, -margin)} : index")
            draft.line(f"scf.if {is_inside} {{")


def _accessed(
    draft: Draft, sizes: Sequence[int], *, has_unit_stride: bool = False
) -> tuple[list[Buffer], Buffer]:
    count = draft.rng.randint(1, 2)
    sources = [operand(draft, sizes, has_unit_stride=has_unit_stride) for _ in range(count)]
    target = operand(draft, sizes, is_written=True, has_unit_stride=has_unit_stride)
    draft.note_access(target, sources)
    return sources, target


def stencil(draft: Draft) -> None:
    sources, target = _accessed(draft, draft.sizes(draft.rng.choice([1, 1, 2, 2, 3])))
    nest, is_guarded = _Nest(draft, target, is_affine=draft.chance(0.5)), draft.chance(0.2)
    for axis in range(len(target.dims)):
        past_end = 3 if is_guarded and axis == len(target.dims) - 1 else 0
        draft.line(nest.loop(draft.rng.choice([1, 1, 1, 2, 3]), past_end))
    if is_guarded:
        nest.guard()
    for _ in range(draft.rng.choice([1, 1, 2])):
        loaded = [*sources, target] if draft.chance(0.3) else sources
        nest.store(draft.combined([nest.load(source) for source in loaded]), target)
    draft.line("}" * (len(target.dims) + is_guarded))


def running_total(draft: Draft) -> None:
    """A loop that carries a value, which the function returns."""
    sources, target = _accessed(draft, draft.sizes(1))
    nest, element, total = _Nest(draft, target, is_affine=draft.chance(0.5)), draft.element, draft.name()
    head = nest.loop(carried=f"iter_args({total} = {draft.constant(element)}) -> {element}")
    draft.results.append(Result(draft.value(head), element))
    following = draft.combined([total, *map(nest.load, sources)])
    if draft.chance(0.6):
        nest.store(following, target)
    draft.line(f"{'affine' if nest.is_affine else 'scf'}.yield {following} : {element} }}")


def indirect(draft: Draft) -> None:
    """A gather, a scatter or a histogram, by a table of indices."""
    (size,) = draft.sizes(1)
    sources, target = _accessed(draft, [size])
    usual = draft.numbers.integers(size, size=size, dtype=np.int32)
    is_spoiled = np.arange(size) == draft.rng.randrange(size)
    wild = [np.where(is_spoiled, np.int32(index), usual) for index in (-1, size, 2**31 - 1)]
    table_type = f"memref<{size}xi32>"
    table = draft.parameter(table_type, Choice([usual], wild))
    nest, element = _Nest(draft, target, is_affine=False), draft.element
    draft.line(nest.loop())
    entry = draft.value(f"memref.load {table}[{nest.indices[0]}] : {table_type}")
    index = draft.value(f"arith.index_cast {entry} : i32 to index")
    way = draft.rng.choice(["gather", "scatter", "histogram"])
    if way == "gather":
        nest.store(draft.value(f"memref.load {sources[0].name}[{index}] : {sources[0].type}"), target)
    elif way == "scatter":
        draft.line(f"memref.store {nest.load(sources[0])}, {target.name}[{index}] : {target.type}")
    else:
        update = f"{'addf' if is_float(element) else 'addi'} {nest.load(sources[0])}, {target.name}[{index}]"
        draft.value(f"memref.atomic_rmw {update} : ({element}, {target.type}) -> {element}")
    draft.line("}")


# How to read and write a vector, and whether the lanes past the memref's end are left out.
_VECTOR_ACCESSES = {
    "vector.load": (
        "vector.load {at} : {memref}, {vector}",
        "vector.store {value}, {at} : {memref}, {vector}",
        False,
    ),
    "affine.vector_load": (
        "affine.vector_load {at} : {memref}, {vector}",
        "affine.vector_store {value}, {at} : {memref}, {vector}",
        False,
    ),
    "transfer in bounds": (
        "vector.transfer_read {at}, {padding} {{in_bounds = [true]}} : {memref}, {vector}",
        "vector.transfer_write {value}, {at} {{in_bounds = [true]}} : {vector}, {memref}",
        False,
    ),
    "transfer": (
        "vector.transfer_read {at}, {padding} : {memref}, {vector}",
        "vector.transfer_write {value}, {at} : {vector}, {memref}",
        True,
    ),
    "masked transfer": (
        "vector.transfer_read {at}, {padding}, {mask} {{in_bounds = [true]}} : {memref}, {vector}",
        "vector.transfer_write {value}, {at}, {mask} {{in_bounds = [true]}} : {vector}, {memref}",
        True,
    ),
    "vector.maskedload": (
        "vector.maskedload {at}, {mask}, {others} : {memref}, {bits}, {vector} into {vector}",
        "vector.maskedstore {at}, {mask}, {value} : {memref}, {bits}, {vector}",
        True,
    ),
    "vector.expandload": (
        "vector.expandload {at}, {mask}, {others} : {memref}, {bits}, {vector} into {vector}",
        "vector.compressstore {at}, {mask}, {value} : {memref}, {bits}, {vector}",
        True,
    ),
    "vector.gather": (
        "vector.gather {at} [{lanes}], {mask}, {others} "
        ": {memref}, {offsets}, {bits}, {vector} into {vector}",
        "vector.scatter {at} [{lanes}], {mask}, {value} : {memref}, {offsets}, {bits}, {vector}",
        True,
    ),
}


def vector_tiles(draft: Draft) -> None:
    """Transfers of two dimensions, which may be transposed on the way."""
    (source, *_), target = _accessed(draft, draft.sizes(2))
    tile, in_bounds = [draft.rng.choice([2, 3, 4]) for _ in range(2)], [draft.chance(0.5) for _ in range(2)]
    nest, padding = _Nest(draft, target, is_affine=False), draft.constant(draft.element)
    for size, is_inside in zip(tile, in_bounds):
        draft.line(nest.loop(size, 1 - size if is_inside else 0))
    order = draft.shuffled(range(2))
    type = f"vector<{shaped((tile[axis] for axis in order), draft.element)}>"
    attributes = (
        f"{{in_bounds = [{listed(str(in_bounds[axis]).lower() for axis in order)}], "
        f"permutation_map = affine_map<(i, j) -> ({listed('ij'[axis] for axis in order)})>}}"
    )
    origin, goal = (f"{each.name}[{nest.subscripts(may_reverse=False)}]" for each in (source, target))
    value = draft.value(f"vector.transfer_read {origin}, {padding} {attributes} : {source.type}, {type}")
    value = draft.combined([value], type)
    draft.line(f"vector.transfer_write {value}, {goal} {attributes} : {type}, {target.type} }} }}")


def search(draft: Draft) -> None:
    """A while loop that copies up to the first zero. Only its own test keeps it inside."""
    (source, *_), target = _accessed(draft, draft.sizes(1))
    start, end = draft.offset(0, target.sizes[0]), draft.count(target.sizes[0])
    index, zero = draft.name(), draft.constant(draft.element, 0)
    draft.results.append(Result(draft.value(f"scf.while ({index} = {start}) : (index) -> index {{"), "index"))
    is_inside = draft.value(f"arith.cmpi slt, {index}, {end} : index")
    goes_on = draft.value(f"scf.if {is_inside} -> i1 {{")
    value = draft.value(f"memref.load {source.name}[{index}] : {source.type}")
    draft.line(f"memref.store {value}, {target.name}[{index}] : {target.type}")
    test = "cmpf one" if is_float(draft.element) else "cmpi ne"
    draft.line(f"scf.yield {draft.value(f'arith.{test}, {value}, {zero} : {draft.element}')} : i1")
    draft.line(f"}} else {{ scf.yield {is_inside} : i1 }}")
    draft.line(f"scf.condition({goes_on}) {index} : index }} do {{ ^bb0({index}: index):")
    following = draft.value(f"arith.addi {index}, {draft.constant('index', 1)} : index")
    draft.line(f"scf.yield {following} : index }}")


def vector_loop(draft: Draft) -> None:
    kind, width = draft.rng.choice(list(_VECTOR_ACCESSES)), draft.rng.choice([2, 3, 4, 4, 8])
    draft.features.add(kind)
    read, write, has_tail = _VECTOR_ACCESSES[kind]
    sizes = draft.sizes(draft.rng.choice([1, 1, 2]))
    sources, target = _accessed(draft, sizes, has_unit_stride="transfer" not in kind)
    nest = _Nest(draft, target, is_affine=kind.startswith("affine"))
    for _ in sizes[:-1]:
        draft.line(nest.loop())
    draft.line(nest.loop(width, 0 if has_tail else 1 - width))
    types = {"vector": draft.element, "bits": "i1", "offsets": "i32"}
    words = {word: f"vector<{width}x{element}>" for word, element in types.items()}
    words["padding"] = draft.constant(draft.element)
    if "{mask}" in read:
        end = draft.value(
            f"arith.subi {nest.extents[-1]}, {draft.constant('index', nest.margins[-1])} : index"
        )
        left = draft.value(f"arith.subi {end}, {nest.indices[-1]} : index")
        words["mask"] = draft.value(f"vector.create_mask {left} : {words['bits']}")
        words["others"] = draft.value(
            f"vector.broadcast {words['padding']} : {draft.element} to {words['vector']}"
        )
        words["lanes"] = draft.value(f"arith.constant dense<{list(range(width))}> : {words['offsets']}")

    def access(template: str, buffer: Buffer, value: str = "") -> str:
        at = f"{buffer.name}[{nest.subscripts(may_reverse=False)}]"
        return template.format(at=at, memref=buffer.type, value=value, **words)

    values = [draft.value(access(read, source)) for source in sources]
    draft.line(access(write, target, draft.combined(values, words["vector"])))
    draft.line("}" * len(sizes))
