"""Structured ops, named and generic. Each writer adds an op that uses `x`, and returns its result."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from fuzz.programs.tensors.bodies import Body
from fuzz.programs.tensors.draft import Draft, Tensor
from fuzz.programs.text import CONTRACTIONS, Dim, ins_and_outs, is_float, listed, volume, width

Access = tuple[Tensor, Sequence[object]]  # an operand and its subscripts: loop numbers, or expressions

_WIDER = {"i8": "i32", "i16": "i32", "f16": "f32", "bf16": "f32", "i1": "i32"}
_CONTRACTIONS = CONTRACTIONS | {"mmt4d": "mkac,nkbc,mnab"}
# The input's, the window's and the output's dimensions. The window slides along h and w.
_WINDOWED = {
    "conv_1d_nwc_wcf": "nwc,wcf,nwf",
    "conv_1d_ncw_fcw": "ncw,fcw,nfw",
    "depthwise_conv_1d_nwc_wc": "nwc,wc,nwc",
    "pooling_nwc_max": "nwc,w,nwc",
    "conv_2d_nhwc_hwcf": "nhwc,hwcf,nhwf",
    "conv_2d_nhwc_fhwc": "nhwc,fhwc,nhwf",
    "conv_2d_nchw_fchw": "nchw,fchw,nfhw",
    "depthwise_conv_2d_nhwc_hwc": "nhwc,hwc,nhwc",
    "pooling_nhwc_sum": "nhwc,hw,nhwc",
    "pooling_nhwc_min": "nhwc,hw,nhwc",
    "pooling_nchw_max": "nchw,hw,nchw",
}
_SUBSCRIPTS: list[
    tuple[str, Callable[[int, int], int]]
] = [  # and the greatest value, given d{0}'s and d{1}'s
    ("d{0} + d{1}", lambda a, b: a + b),
    ("d{0} * 2 + d{1} + 1", lambda a, b: 2 * a + b + 1),
    ("d{0} floordiv 2", lambda a, b: a // 2),
    ("d{0} mod 3", lambda a, b: 2),
    ("{2} - d{0}", lambda a, b: a),
    ("(d{0} + d{1}) ceildiv 3", lambda a, b: (a + b + 2) // 3),
    ("1", lambda a, b: 1),
]


def _named(
    draft: Draft, head: str, inputs: Sequence[Tensor], out: Tensor, tail: str | None = None, *, rounds: bool
) -> Tensor:
    is_exact = not is_float(out.element) or (not rounds and all(each.is_exact for each in inputs))
    text = f"linalg.{head} {ins_and_outs(inputs, [out])} {f'-> {out.type}' if tail is None else tail}"
    return draft.tensor(text, out.dims, out.element, is_exact)


def _maps(loops: int, accesses: Sequence[Access]) -> str:
    names = listed(f"d{i}" for i in range(loops))
    results = (listed(f"d{s}" if isinstance(s, int) else s for s in subscripts) for _, subscripts in accesses)
    return f"indexing_maps = [{listed(f'affine_map<({names}) -> ({each})>' for each in results)}]"


def _generic(
    draft: Draft,
    loops: int,
    inputs: Sequence[Access],
    outputs: Sequence[Access],
    compute: Callable[[Body, list[str]], list[str]],
) -> Tensor:
    """Loops that some output leaves out are reductions."""
    ins, outs = ([tensor for tensor, _ in accesses] for accesses in (inputs, outputs))
    kinds = ('"parallel"' if all(i in each for _, each in outputs) else '"reduction"' for i in range(loops))
    names, args = [draft.name() for _ in outs], [draft.name() for _ in (*ins, *outs)]
    attributes = f"{_maps(loops, [*inputs, *outputs])}, iterator_types = [{listed(kinds)}]"
    draft.line(f"{listed(names)} = linalg.generic {{{attributes}}} {ins_and_outs(ins, outs)} {{")
    draft.line(f"^bb0({listed(f'{arg}: {t.element}' for arg, t in zip(args, (*ins, *outs)))}):")
    body = Body(draft, all(tensor.is_exact for tensor in (*ins, *outs)))
    draft.line(f"linalg.yield {listed(compute(body, args))} : {listed(out.element for out in outs)}")
    draft.line(f"}} -> ({listed(out.type for out in outs)})")
    results = [draft.offer(out._replace(name=name, is_exact=body.is_exact)) for out, name in zip(outs, names)]
    return results[0]


def _element_after(draft: Draft, element: str) -> str:
    other = draft.element()
    return other if draft.chance(0.2) and (is_float(other) or not is_float(element)) else element


def _second_input(draft: Draft, loops: Sequence[Dim], element: str, order: Sequence[int]) -> Access:
    """One like the first, or an earlier tensor broadcast over the loops, or a new one in any layout."""
    rng = draft.rng
    earlier = rng.choice(draft.tensors)
    if earlier.element == element and set(earlier.dims) <= set(loops) and draft.chance(0.6):
        return earlier, [loops.index(dim) for dim in earlier.dims]
    kept = order if draft.chance(0.4) else rng.sample(range(len(loops)), rng.randint(0, len(loops)))
    subscripts: list[object] = list(kept)
    dims = [loops[i] for i in kept]
    if kept and Dim(0) not in loops and draft.chance(0.25):  # MLIR's verifier misreads an empty loop
        axis, (text, greatest) = rng.randrange(len(kept)), rng.choice(_SUBSCRIPTS)
        a, b = kept[axis], rng.randrange(len(loops))
        last_a, last_b = (max(loops[i].size - 1, 0) for i in (a, b))
        extent = Dim(greatest(last_a, last_b) + 1, loops[a].is_dynamic or loops[b].is_dynamic)
        if volume([*dims, extent]) <= 4 * draft.most_points * max(dims[axis].size, 1):
            subscripts[axis], dims[axis] = text.format(a, b, last_a), extent
    return draft.operand(dims, element, is_loose=True), subscripts


def generic(draft: Draft, x: Tensor) -> Tensor:
    """A map or a reduction, with any number of operands and loops in any order."""
    rng, element = draft.rng, _element_after(draft, x.element)
    count = len(x.dims) + (len(x.dims) < 4 and draft.chance(0.25))
    order = draft.shuffled(range(count)) if draft.chance(0.4) else list(range(count))
    loops = [dim for _, dim in sorted(zip(order, (*x.dims, draft.dim(x.dims))))]
    reduced = rng.sample(order[: len(x.dims)], min(len(x.dims), rng.choice([0, 0, 0, 1, 1, 1, 2, 3])))
    inputs: list[Access] = [(x, order[: len(x.dims)])]
    inputs += [_second_input(draft, loops, x.element, order) for _ in range(rng.choice([0, 1, 1, 2]))]
    table = (
        draft.input([Dim(rng.randint(1, 5))] * rng.randint(1, 2), x.element) if draft.chance(0.06) else None
    )
    outputs: list[Access] = []
    accumulates, is_mixed = [], not draft.is_large and draft.chance(0.3)  # a map beside a reduction
    for i in range(1 + draft.chance(0.15)):
        kept = [loop for loop in order if loop not in reduced or (i and is_mixed)]
        kept = draft.shuffled(kept) if draft.chance(0.3) else kept
        accumulates.append(len(kept) < count or draft.chance(0.15))
        make = draft.accumulator if accumulates[-1] else draft.destination
        outputs.append((make([loops[loop] for loop in kept], element), kept))

    def compute(body: Body, args: list[str]) -> list[str]:
        values = args[: len(inputs)] + ([body.lookup(count, table)] if table and count else [])
        values = [body.converted(value, x.element, element) for value in values]
        values += [body.position(count, element)] if count and draft.chance(0.2) else []
        yielded = []
        for total, reads in zip(args[len(inputs) :], accumulates):
            term = values[0] if reduced and len(values) == 1 else body.expression(values, element)
            terms = volume(loops[loop] for loop in reduced)
            yielded.append(body.accumulated(total, term, element, terms) if reads else term)
        return yielded

    return _generic(draft, count, inputs, outputs, compute)


def argmax(draft: Draft, x: Tensor) -> Tensor:
    if not x.dims or not x.is_exact or draft.is_large:
        return generic(draft, x)
    loops = range(len(x.dims))
    axis = draft.rng.choice(loops)
    kept = [i for i in loops if i != axis]
    outputs = [(draft.accumulator([x.dims[i] for i in kept], type), kept) for type in (x.element, "i32")]

    def compute(body: Body, args: list[str]) -> list[str]:
        value, best, place = args
        test = draft.rng.choice(["cmpf ogt", "cmpf olt"] if is_float(x.element) else ["cmpi sgt", "cmpi slt"])
        wins = draft.value(f"arith.{test}, {value}, {best} : {x.element}")
        here = draft.value(f"arith.index_cast {draft.value(f'linalg.index {axis} : index')} : index to i32")
        choices = (f"{value}, {best} : {x.element}", f"{here}, {place} : i32")
        return [draft.value(f"arith.select {wins}, {choice}") for choice in choices]

    return _generic(draft, len(loops), [(x, loops)], outputs, compute)


def pointwise(draft: Draft, x: Tensor) -> Tensor:
    rng, out = draft.rng, draft.destination(x.dims, x.element)
    unary = ["copy", "abs", "negf", "tanh", "square"] if is_float(x.element) else ["copy"]
    name = rng.choice(unary + ([] if x.element == "i1" else ["add", "sub", "mul", "max", "min"]))
    inputs = [x] if name in unary else draft.shuffled([x, draft.operand(x.dims, x.element)])
    if name in ("add", "sub", "mul") and draft.chance(0.3):
        name = f"elementwise kind=#linalg.elementwise_kind<{name}>"
    return _named(draft, name, inputs, out, rounds=name not in ("copy", "abs", "negf", "max", "min"))


def transpose(draft: Draft, x: Tensor) -> Tensor:
    order = draft.shuffled(range(len(x.dims)))
    out = draft.destination([x.dims[i] for i in order], x.element)
    return _named(draft, "transpose", [x], out, f"permutation = {order}", rounds=False)


def broadcast(draft: Draft, x: Tensor) -> Tensor:
    axis = draft.rng.randint(0, len(x.dims))
    out = draft.destination([*x.dims[:axis], draft.dim(x.dims), *x.dims[axis:]], x.element)
    return _named(draft, "broadcast", [x], out, f"dimensions = [{axis}]", rounds=False)


def reduce(draft: Draft, x: Tensor) -> Tensor:
    if not x.dims:
        return broadcast(draft, x)
    axes = sorted(draft.rng.sample(range(len(x.dims)), draft.rng.randint(1, min(2, len(x.dims)))))
    out = draft.accumulator([dim for i, dim in enumerate(x.dims) if i not in axes], x.element)
    name, term, total, body = (
        draft.name(),
        draft.name(),
        draft.name(),
        Body(draft, x.is_exact and out.is_exact),
    )
    arguments = f"({term}: {x.element}, {total}: {x.element})"
    draft.line(f"{name} = linalg.reduce {ins_and_outs([x], [out])} dimensions = {axes} {arguments} {{")
    combined = body.accumulated(total, term, x.element, volume(x.dims[i] for i in axes))
    draft.line(f"linalg.yield {combined} : {x.element} }}")
    return draft.offer(out._replace(name=name, is_exact=body.is_exact))


def softmax(draft: Draft, x: Tensor) -> Tensor:
    if not x.dims or not is_float(x.element) or (width(x.element) == 16 and draft.is_large):
        return reduce(draft, x)
    head = f"softmax dimension({draft.rng.randrange(len(x.dims))})"
    return _named(draft, head, [x], draft.destination(x.dims, x.element), rounds=True)


def _sum_element(draft: Draft, element: str) -> str:
    """Long sums of short floats have little meaning, so they are widened."""
    widens = draft.is_large or element == "i1" or draft.chance(0.7)
    return _WIDER.get(element, element) if widens else element


def contraction(draft: Draft, x: Tensor) -> Tensor:
    rng, element = draft.rng, _sum_element(draft, x.element)
    fitting = [
        (name, side) for name, spec in _CONTRACTIONS.items() for side in (0, 1)
        if len(spec.split(",")[side]) == len(x.dims)
    ]  # fmt: skip
    if not fitting:
        return generic(draft, x)
    name, side = rng.choices(fitting, [4 if name.endswith("matmul") else 1 for name, _ in fitting])[0]
    specs, form = _CONTRACTIONS[name].split(","), rng.choice(["named", "named", "contract", "generic"])
    if form != "named":
        specs = ["".join(draft.shuffled(spec)) if draft.chance(0.4) else spec for spec in specs]
    sizes = dict(zip(specs[side], x.dims))
    missing = [letter for letter in specs[1 - side] if letter not in sizes]
    sizes |= zip(missing, draft.dims(len(missing), x.dims))
    other = draft.operand([sizes[letter] for letter in specs[1 - side]], x.element, is_loose=True)
    inputs, out = [other, x] if side else [x, other], draft.accumulator([sizes[c] for c in specs[2]], element)
    if form == "named":
        return _named(draft, name, inputs, out, rounds=True)
    letters = draft.shuffled(sizes)
    accesses = [(tensor, [letters.index(c) for c in spec]) for tensor, spec in zip((*inputs, out), specs)]
    if form == "contract":
        return _named(draft, f"contract {_maps(len(letters), accesses)}", inputs, out, rounds=True)

    def compute(body: Body, args: list[str]) -> list[str]:
        a, b = (body.converted(arg, x.element, element) for arg in args[:2])
        kind = "f" if is_float(element) else "i"
        return [body.binary(f"add{kind}", args[2], body.binary(f"mul{kind}", a, b, element), element)]

    return _generic(draft, len(letters), accesses[:2], accesses[2:], compute)


def windowed(draft: Draft, x: Tensor) -> Tensor:
    rng = draft.rng
    names = [name for name, spec in _WINDOWED.items() if spec.index(",") == len(x.dims)]
    if not names or any(not dim.size for dim in x.dims):
        return contraction(draft, x)
    name = rng.choice(names)
    image, window, result = _WINDOWED[name].split(",")
    sizes = dict(zip(image, x.dims)) | {"f": draft.dim([*x.dims, Dim(2)])}
    windows, strides, dilations = {}, [], []
    for letter in (letter for letter in image if letter in "hw"):
        size, is_dynamic = sizes[letter]
        strides.append(rng.choice([1, 1, 2, 3]))
        dilations.append(rng.choice([1, 1, 2]))
        windows[letter] = Dim(rng.randint(1, min(3, (size - 1) // dilations[-1] + 1)))
        reach = (windows[letter].size - 1) * dilations[-1]
        sizes[letter] = Dim((size - 1 - reach) // strides[-1] + 1, is_dynamic)
    weights = draft.operand([(sizes | windows)[letter] for letter in window], x.element)
    out = draft.accumulator([sizes[letter] for letter in result], _sum_element(draft, x.element))
    steps = (("strides", strides), ("dilations", dilations))
    attributes = listed(f"{key} = dense<{values}> : tensor<{len(values)}xi64>" for key, values in steps)
    return _named(draft, f"{name} {{{attributes}}}", [x, weights], out, rounds=True)
