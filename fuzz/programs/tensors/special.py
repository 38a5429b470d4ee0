"""Ops that only a few steps apply to. Each writer adds some that use `x`, and returns their result."""

from __future__ import annotations

from fuzz.programs.tensors.draft import Draft, Tensor
from fuzz.programs.text import Dim, ins_and_outs, listed, shaped

_STRIDED = "strided<[?, ?], offset: ?>"


def _linalg(draft: Draft, name: str, inputs: list[Tensor], out: Tensor) -> Tensor:
    return draft.tensor(
        f"linalg.{name} {ins_and_outs(inputs, [out])} -> {out.type}", out.dims, out.element, False
    )


def _matrix(draft: Draft, x: Tensor, elements: list[str]) -> Tensor:
    fits = len(x.dims) == 2 and x.element in elements
    return x if fits else draft.input(draft.dims(2, [Dim(8)]), draft.rng.choice(elements))


def _times_a_matrix(draft: Draft, x: Tensor) -> Tensor:
    columns = draft.dim(x.dims)
    other = draft.operand([x.dims[1], columns], x.element)
    return _linalg(draft, "matmul", [x, other], draft.accumulator([x.dims[0], columns], x.element))


def small_filters(draft: Draft, x: Tensor) -> Tensor:
    """A convolution that Winograd's algorithm takes. Its error is not that of a sum, and spreads NaNs."""
    rng, draft.has_extremes = draft.rng, False
    size = rng.choice([3, 3, 5])
    window = rng.choice([(size, size), (size, size), (size, 1), (1, size)])
    images, channels, filters = (Dim(rng.randint(1, 3), draft.chance(draft.dynamic_share)) for _ in range(3))
    outputs = [Dim(rng.randint(1, 6), reach > 1 and draft.chance(draft.dynamic_share)) for reach in window]
    inputs = [Dim(dim.size + reach - 1, dim.is_dynamic) for dim, reach in zip(outputs, window)]
    image = draft.input([images, *inputs, channels], "f64")
    weights = draft.operand([filters, *map(Dim, window), channels], "f64")
    wide = _linalg(
        draft, "conv_2d_nhwc_fhwc", [image, weights], draft.accumulator([images, *outputs, filters], "f64")
    )
    # Far from 0 and in f32, the result no longer shows that error, but still shows any wrong term.
    type, empty = wide.type, draft.empty(wide.dims, "f64")
    fill = f"linalg.fill ins({draft.constant('f64', 1000)} : f64) outs({empty.name} : {type}) -> {type}"
    offset = empty._replace(name=draft.value(fill))
    moved = _linalg(draft, "add", [wide, offset], draft.empty(wide.dims, "f64"))
    return _linalg(draft, "copy", [moved], draft.empty(wide.dims, "f32"))


def attention(draft: Draft, x: Tensor) -> Tensor:
    scores = _matrix(draft, x, ["f32", "f64"])
    return _times_a_matrix(
        draft, _linalg(draft, "softmax dimension(1)", [scores], draft.empty(scores.dims, scores.element))
    )


def matmul_with_functions(draft: Draft, x: Tensor) -> Tensor:
    """With two functions that can take the matmul's place."""
    x = _matrix(draft, x, ["f32", "i32"])
    tensor, memref = f"tensor<?x?x{x.element}>", f"memref<?x?x{x.element}, {_STRIDED}>"
    for name, type, result in (("tensor", tensor, f"-> {tensor}"), ("memref", memref, "")):
        product = f"linalg.matmul ins(%a, %b : {type}, {type}) outs(%c : {type}) {result}"
        body = f"%r = {product}\nreturn %r : {type}" if result else f"{product}\nreturn"
        header = f"func.func private @matmul_{name}(%a: {type}, %b: {type}, %c: {type}) {result}"
        draft.symbols.append(f"{header} {{\n{body}\n}}")
    return _times_a_matrix(draft, x)


def byte_product(draft: Draft, x: Tensor) -> Tensor:
    """Of signed bytes, into 32 bits."""
    x = _matrix(draft, x, ["i8"])
    columns = draft.dim(x.dims)
    other = draft.operand([x.dims[1], columns], "i8")
    return _linalg(draft, "matmul", [x, other], draft.accumulator([x.dims[0], columns], "i32"))


def sibling_products(draft: Draft, x: Tensor) -> Tensor:
    """Two products of one matrix with constants, and an op that takes both."""
    rows, depth, columns = (Dim(draft.rng.randint(1, 9)) for _ in range(3))
    x, products = draft.input([rows, depth], "i32"), []
    for _ in range(2):
        empty, start = draft.empty([rows, columns], "i32"), draft.constant("i32", 1)
        fill = f"linalg.fill ins({start} : i32) outs({empty.name} : {empty.type}) -> {empty.type}"
        init = empty._replace(name=draft.value(fill))
        products.append(_linalg(draft, "matmul", [x, draft.weights([depth, columns], "i32")], init))
    return _linalg(draft, "sub", products, draft.empty([rows, columns], "i32"))


def two_alike(draft: Draft, x: Tensor) -> Tensor:
    """Two ops of one name, neither of which needs the other, and an op that takes both."""
    operands = [([x, draft.operand(x.dims, x.element)], draft.empty(x.dims, x.element)) for _ in range(2)]
    both = [_linalg(draft, "max", *each) for each in operands]
    return _linalg(draft, "min", both, draft.empty(x.dims, x.element))


def call(draft: Draft, x: Tensor) -> Tensor:
    """Of a function with two results, which may get one tensor twice."""
    name, type = draft.name("@"), x.type
    header = f"func.func private {name}(%a: {type}, %b: {type}, %c: {type}) -> ({type}, {type})"
    draft.symbols.append(f"""{header} {{
      %r = linalg.max ins(%a, %b : {type}, {type}) outs(%c : {type}) -> {type}
      return %r, %c : {type}, {type}\n}}""")
    arguments = draft.shuffled([x, draft.operand(x.dims, x.element), draft.operand(x.dims, x.element)])
    results = [
        x._replace(name=draft.name(), is_exact=all(each.is_exact for each in arguments)) for _ in range(2)
    ]
    signature = f"({listed([type] * 3)}) -> ({type}, {type})"
    draft.line(
        f"{listed(r.name for r in results)} = call {name}({listed(a.name for a in arguments)}) : {signature}"
    )
    return draft.rng.choice([draft.offer(result) for result in results])


def branch(draft: Draft, x: Tensor) -> Tensor:
    """Its attribute says which way the arguments send it."""
    other, is_taken = draft.operand(x.dims, x.element), draft.chance(0.5)
    ways = (f"{{ scf.yield {each.name} : {x.type} }}" for each in (x, other))
    text = f"scf.if {draft.parameter('i1', is_taken)} -> {x.type} {' else '.join(ways)}"
    return draft.tensor(
        f"{text} {{taken = {int(is_taken)}}}", x.dims, x.element, x.is_exact and other.is_exact
    )


def scratch_buffer(draft: Draft, x: Tensor) -> Tensor:
    """A loop that passes a tensor through one buffer in each iteration, and may use what is left in it."""
    x = draft.input(x.dims, "i8") if x.element == "i1" else x
    sizes = listed(draft.index(dim) for dim in x.dims if dim.is_dynamic)
    type, other = f"memref<{shaped(x.dims, x.element)}>", draft.operand(x.dims, x.element)
    buffer, carried, source = draft.value(f"memref.alloc({sizes}) : {type}"), draft.name(), draft.name()
    if reads_leftovers := draft.chance(0.2):
        draft.line(f"linalg.fill ins({draft.constant(x.element, 1)} : {x.element}) outs({buffer} : {type})")
    start, end, step = (
        draft.constant("index", draft.rng.randint(*span)) for span in ((-2, 2), (0, 7), (1, 2))
    )
    counter = f"{draft.name()} = {start} to {end} step {step}"
    result = draft.value(f"scf.for {counter} iter_args({carried} = {x.name}) -> {x.type} {{")
    draft.line(f"{source} = bufferization.to_buffer {carried} read_only : {x.type} to {type}")
    first = (
        f"linalg.max ins({source}, {buffer} : {type}, {type})"
        if reads_leftovers
        else f"linalg.copy ins({source} : {type})"
    )
    draft.line(f"{first} outs({buffer} : {type})")
    copy = draft.value(f"memref.alloca({sizes}) : {type}")
    draft.line(f"memref.copy {buffer}, {copy} : {type} to {type}")
    kept = x._replace(name=draft.value(f"bufferization.to_tensor {copy} : {type} to {x.type}"))
    operands = ins_and_outs([other, kept], [draft.empty(x.dims, x.element)])
    draft.line(f"scf.yield {draft.value(f'linalg.sub {operands} -> {x.type}')} : {x.type} }}")
    draft.line(f"memref.dealloc {buffer} : {type}")
    return draft.offer(x._replace(name=result, is_exact=False))
