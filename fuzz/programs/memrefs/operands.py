"""The ways in which a memref comes to be: an argument, an allocation, a global, a view or a choice."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from fuzz.programs.memrefs.draft import Buffer, Choice, Draft, Layout, Stride, row_major, times
from fuzz.programs.text import Dim, dense, listed, volume, width

Sizes = tuple[int, ...]
Source = Callable[[Draft, Sizes], Buffer | None]

_MOST_ELEMENTS = 1200  # of a memref that is made only to take a view of it


def operand(
    draft: Draft, sizes: Sequence[int], *, is_written: bool = False, has_unit_stride: bool = False
) -> Buffer:
    """A memref of these sizes. It often shares memory with an earlier one."""
    for _ in range(8):
        found = draft.weighted(_SOURCES)(draft, tuple(sizes))
        if found is None or (is_written and found.is_constant):
            continue
        if not has_unit_stride or found.strided.strides[-1] == 1:
            return found
    return _argument_in(draft, tuple(map(draft.dim, sizes)), None)


def _argument_in(draft: Draft, dims: tuple[Dim, ...], layout: Layout | None) -> Buffer:
    name = f"%arg{len(draft.arguments)}"
    buffer = Buffer(name, dims, draft.element, frozenset([name]), layout)
    draft.parameter(buffer.type, buffer)
    return draft.offer(buffer)


def argument(draft: Draft, sizes: Sizes) -> Buffer:
    free: tuple[Stride, ...] = (None,) * len(sizes)
    fixed = tuple(draft.rng.choice([1, 1, 2, 3, 20, -1]) for _ in sizes)
    layouts = {None: 5, Layout(free): 3, Layout((*free, 1)[1:]): 2, Layout(fixed): 0.5}
    return _argument_in(draft, tuple(map(draft.dim, sizes)), draft.weighted(layouts))


def _earlier(draft: Draft, sizes: Sizes) -> Buffer | None:
    fitting = [buffer for buffer in draft.buffers if buffer.sizes == sizes]
    return draft.rng.choice(fitting) if fitting else None


def _filled(draft: Draft, buffer: Buffer) -> Buffer:
    if (source := _earlier(draft, buffer.sizes)) and draft.chance(0.7):
        draft.line(f"memref.copy {source.name}, {buffer.name} : {source.type} to {buffer.type}")
    else:
        value = draft.constant(draft.element)
        draft.line(f"linalg.fill ins({value} : {draft.element}) outs({buffer.name} : {buffer.type})")
    return draft.offer(buffer)


def allocation(draft: Draft, sizes: Sizes, op: str = "alloc") -> Buffer:
    draft.features.add(f"memref.{op}")
    name, dims = draft.name(), tuple(map(draft.dim, sizes))
    buffer = Buffer(name, dims, draft.element, frozenset([name]))
    extents = listed(draft.count(dim.size) for dim in dims if dim.is_dynamic)
    draft.line(f"{name} = memref.{op}({extents}) : {buffer.type}")
    if op == "alloc":
        draft.allocations.append(buffer)
    return _filled(draft, buffer)


def _on_stack(draft: Draft, sizes: Sizes) -> Buffer:
    return allocation(draft, sizes, "alloca")


def _global(draft: Draft, sizes: Sizes, *, is_constant: bool = False) -> Buffer:
    """A mutable one is overwritten first, so that no call depends on the one before."""
    draft.features.add("constant global" if is_constant else "mutable global")
    symbol = draft.name("@")
    buffer = Buffer(
        draft.name(), tuple(map(Dim, sizes)), draft.element, frozenset([symbol]), None, is_constant
    )
    kind = '"private" constant' if is_constant else '"private"'
    draft.symbols.append(f"memref.global {kind} {symbol} : {buffer.type} = {dense(draft.data(sizes))}")
    draft.line(f"{buffer.name} = memref.get_global {symbol} : {buffer.type}")
    return draft.offer(buffer) if is_constant else _filled(draft, buffer)


def constant_global(draft: Draft, sizes: Sizes) -> Buffer:
    return _global(draft, sizes, is_constant=True)


def _derived(draft: Draft, source: Buffer, dims: Sequence[Dim], layout: Layout | None, op: str) -> Buffer:
    """`op` is the text up to the result's type."""
    draft.features.add(op.split()[0])
    view = source._replace(name=draft.name(), dims=tuple(dims), layout=layout)
    draft.line(f"{view.name} = {op} {view.type}")
    return view


def subview(
    draft: Draft,
    source: Buffer,
    offsets: Sequence[int | str],
    sizes: Sequence[int | None],
    steps: Sequence[int],
) -> Buffer:
    """An axis whose size is None is dropped."""
    strides, offset = source.strided
    for start, stride in zip(offsets, strides):
        distance = times(start if isinstance(start, int) else None, stride)
        offset = None if offset is None or distance is None else offset + distance
    dims = {axis: draft.dim(size) for axis, size in enumerate(sizes) if size is not None}
    every = [dims.get(axis, Dim(1)) for axis in range(len(sizes))]
    extents = listed(draft.count(dim.size) if dim.is_dynamic else dim.size for dim in every)
    layout = Layout(tuple(times(strides[axis], steps[axis]) for axis in dims), offset)
    op = f"memref.subview {source.name}[{listed(offsets)}] [{extents}] [{listed(steps)}] : {source.type} to"
    return _derived(draft, source, list(dims.values()), layout, op)


def _part(draft: Draft, sizes: Sizes) -> Buffer | None:
    rng = draft.rng
    kept: list[int | None] = list(sizes)
    if len(sizes) < 3 and 1 not in sizes and draft.chance(0.2):
        kept.insert(rng.randint(0, len(sizes)), None)
    least = [size or 1 for size in kept]
    larger = [
        buffer
        for buffer in draft.buffers
        if len(buffer.dims) == len(least) and all(a >= b for a, b in zip(buffer.sizes, least))
    ]
    grown = [size * rng.choice([1, 1, 2]) + rng.randint(0, 3) for size in least]
    if not kept or (not larger and math.prod(grown) > _MOST_ELEMENTS):
        return None
    is_new = not larger or (draft.chance(0.25) and math.prod(grown) <= _MOST_ELEMENTS)
    source = operand(draft, grown) if is_new else rng.choice(larger)
    offsets: list[int | str] = []
    steps = []
    for size, whole in zip(least, source.sizes):
        step = rng.choice([1, 1, 1, 1, 2, 2, -1])
        step = step if (size - 1) * step < whole else 1
        reach = (size - 1) * abs(step)
        start = rng.randint(0, whole - 1 - reach) + (reach if step < 0 else 0)
        offsets.append(draft.offset(start, whole) if draft.chance(0.4) else start)
        steps.append(step)
    return draft.offer(subview(draft, source, offsets, kept, steps))


def _transposed(draft: Draft, sizes: Sizes) -> Buffer | None:
    if len(sizes) != 2:
        return None
    source = operand(draft, sizes[::-1])
    strides, offset = source.strided
    op = f"memref.transpose {source.name} (i, j) -> (j, i) : {source.type} to"
    return draft.offer(_derived(draft, source, source.dims[::-1], Layout(strides[::-1], offset), op))


def _contiguous(draft: Draft, sizes: Sizes) -> Buffer:
    fitting = [buffer for buffer in draft.buffers if buffer.sizes == sizes and buffer.layout is None]
    return draft.rng.choice(fitting) if fitting else _argument_in(draft, tuple(map(draft.dim, sizes)), None)


def _reshaped(draft: Draft, sizes: Sizes) -> Buffer | None:
    if len(sizes) == 2:
        source = _contiguous(draft, (math.prod(sizes),))
        dims = [Dim(sizes[0], source.dims[0].is_dynamic), Dim(sizes[1])]
        rows = draft.count(sizes[0]) if dims[0].is_dynamic else sizes[0]
        op = f"memref.expand_shape {source.name} [[0, 1]] output_shape [{rows}, {sizes[1]}]"
    elif len(sizes) == 1:
        columns = draft.rng.choice([n for n in range(1, sizes[0] + 1) if sizes[0] % n == 0])
        source = _contiguous(draft, (sizes[0] // columns, columns))
        dims = [Dim(sizes[0], any(dim.is_dynamic for dim in source.dims))]
        op = f"memref.collapse_shape {source.name} [[0, 1]]"
    else:
        return None
    return draft.offer(_derived(draft, source, dims, None, f"{op} : {source.type} into"))


def _reinterpreted(draft: Draft, sizes: Sizes) -> Buffer | None:
    """With small strides, several of its elements have one address."""
    if not sizes:
        return None
    dims = tuple(map(Dim, sizes))
    repeats = draft.chance(0.5)
    strides = [draft.rng.randint(0, 2) if repeats else stride or 1 for stride in row_major(dims).strides]
    span = 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides))
    roomy = [b for b in draft.buffers if b.layout is None and b.name in b.roots and volume(b.dims) >= span]
    source = draft.rng.choice(roomy) if roomy else _argument_in(draft, (draft.dim(span + 2),), None)
    start = draft.rng.randint(0, volume(source.dims) - span)
    is_dynamic = draft.chance(0.5)
    offset = draft.offset(start, volume(source.dims)) if is_dynamic else start
    draft.overlaps_itself |= repeats
    place = f"offset: [{offset}], sizes: {list(sizes)}, strides: {strides}"
    op = f"memref.reinterpret_cast {source.name} to {place} : {source.type} to"
    layout = Layout(tuple(strides), None if is_dynamic else start)
    return draft.offer(_derived(draft, source, dims, layout, op))


def _of_bytes(draft: Draft, sizes: Sizes) -> Buffer:
    name, itemsize = draft.name(), width(draft.element) // 8
    length, start = (math.prod(sizes) + 4) * itemsize, draft.rng.randint(0, 4) * itemsize
    storage = Buffer(name, (Dim(length),), "i8", frozenset([name]))
    draft.line(f"{name} = memref.alloc() : {storage.type}")
    draft.allocations.append(storage)
    draft.line(f"linalg.fill ins({draft.constant('i8', 0)} : i8) outs({name} : {storage.type})")
    shift = draft.parameter("index", Choice([start], [-itemsize, 5 * itemsize, length, 2**62]))
    op = f"memref.view {name}[{shift}][] : {storage.type} to"
    return _filled(
        draft, _derived(draft, storage._replace(element=draft.element), [*map(Dim, sizes)], None, op)
    )


def with_dynamic_sizes(draft: Draft, buffer: Buffer) -> Buffer:
    dims = [Dim(size, True) for size in buffer.sizes]
    return _derived(draft, buffer, dims, buffer.layout, f"memref.cast {buffer.name} : {buffer.type} to")


def of_one_type(draft: Draft, a: Buffer, b: Buffer) -> tuple[Buffer, Buffer]:
    if a.type == b.type:
        return a, b
    dims = [max(pair) for pair in zip(a.dims, b.dims)]
    strides = tuple(x if x == y else None for x, y in zip(a.strided.strides, b.strided.strides))
    layout = Layout(strides) if a.layout or b.layout else None
    a, b = (
        _derived(draft, each, dims, layout, f"memref.cast {each.name} : {each.type} to") for each in (a, b)
    )
    return a, b


def either(draft: Draft, flag: str, a: Buffer, b: Buffer) -> Buffer:
    """`a` if the flag is true, else `b`."""
    a, b = of_one_type(draft, a, b)
    type, way = a.type, draft.rng.choice(["select", "if", "loop", "call", "branch"])
    draft.features.add(f"memref out of: {way}")
    if way == "select":
        text = f"arith.select {flag}, {a.name}, {b.name} : {type}"
    elif way == "if":
        then, otherwise = (f"{{ scf.yield {each.name} : {type} }}" for each in (a, b))
        text = f"scf.if {flag} -> {type} {then} else {otherwise}"
    elif way == "branch":
        block, chosen = draft.name("^"), draft.name()
        edges = listed(f"{block}({each.name} : {type})" for each in (a, b))
        join = f"{block}({chosen}: {type}): scf.yield {chosen} : {type}"
        text = f"scf.execute_region -> {type} {{ cf.cond_br {flag}, {edges} {join} }}"
    elif way == "loop":
        zero, one = (draft.constant("index", number) for number in (0, 1))
        trips = draft.value(f"arith.index_castui {flag} : i1 to index")
        head = f"scf.for {draft.name()} = {zero} to {trips} step {one} iter_args({draft.name()} = {b.name})"
        text = f"{head} -> {type} {{ scf.yield {a.name} : {type} }}"
    else:
        symbol = draft.name("@")
        body = f"%m = arith.select %flag, %a, %b : {type} return %m : {type}"
        head = f"func.func private {symbol}(%flag: i1, %a: {type}, %b: {type}) -> {type}"
        draft.symbols.append(f"{head} {'attributes {no_inline} ' if draft.chance(0.5) else ''}{{ {body} }}")
        text = f"func.call {symbol}({flag}, {a.name}, {b.name}) : (i1, {type}, {type}) -> {type}"
    is_constant = a.is_constant or b.is_constant
    return a._replace(name=draft.value(text), roots=a.roots | b.roots, is_constant=is_constant)


def _chosen(draft: Draft, sizes: Sizes) -> Buffer:
    return draft.offer(either(draft, draft.flag(), operand(draft, sizes), operand(draft, sizes)))


_SOURCES: dict[Source, float] = {
    argument: 10,
    _earlier: 8,
    _part: 5,
    _chosen: 1.5,
    allocation: 1,
    _on_stack: 0.4,
    _global: 0.4,
    constant_global: 0.5,
    _transposed: 1,
    _reshaped: 0.7,
    _of_bytes: 0.25,
    _reinterpreted: 0.7,
}
