"""Random programs in the shape dialect."""

import numpy as np

from helpers.running import run
from tilery.ir import Error

SHAPE, SIZE, EXTENTS = "!shape.shape", "!shape.size", "tensor<?xindex>"


def outcome(module, *arguments):
    """The results as lists, or the message and the line of the error."""
    try:
        results = run(module, *arguments, entry="f")
    except Error as error:
        return error.message, error.location.line
    return [result.tolist() for result in (results if isinstance(results, tuple) else [results])]


def random_program(rng, length=7, errors=True):
    """@f takes an unranked tensor, extents and an index. Without `errors` it uses no !shape type."""
    lines, types = [], {"%t": "tensor<*xf32>", "%e": EXTENTS, "%i": "index"}
    shapes, sizes = ([SHAPE, SHAPE, EXTENTS], [SIZE, "index"]) if errors else ([EXTENTS], ["index"])

    def add(text, type):
        name = f"%v{len(lines)}"
        lines.append(f"{name} = {text}")
        types[name] = type
        return name

    def pick(wanted):
        return rng.choice([name for name, type in types.items() if type in wanted][-4:])

    def op(name, operands, results, strict=True):
        can_fail = strict and any(types[operand].startswith("!") for operand in operands)
        type = results[0] if can_fail else rng.choice(results)
        return add(
            f'"shape.{name}"({", ".join(operands)}) : ({", ".join(map(types.get, operands))}) -> {type}', type
        )

    def reduce():
        shape, init = pick(shapes), pick(sizes)
        extent, type = SIZE if types[shape] == SHAPE else "index", types[init]
        body = f"%x = shape.size_to_index %b : {extent} %y = shape.add %c, %x : {type}, index -> {type}"
        region = f"{{ ^bb0(%a: index, %b: {extent}, %c: {type}): {body} shape.yield %y : {type} }}"
        add(f"shape.reduce({shape}, {init}) : {types[shape]} -> {type} {region}", type)

    def split():
        shape, index, type = pick(shapes), pick(sizes), rng.choice(shapes)
        signature = f"({types[shape]}, {types[index]}) -> ({type}, {type})"
        names = [f"%v{len(lines)}#{i}" for i in range(2)]
        lines.append(f'%v{len(lines)}:2 = "shape.split_at"({shape}, {index}) : {signature}')
        types.update(dict.fromkeys(rng.sample(names, 2), type))

    def constant():
        extents = [rng.randint(1, 3) for _ in range(rng.randint(0, 2))]
        if errors:
            return add(f"shape.const_shape {extents} : {SHAPE}", SHAPE)
        exact = f"tensor<{len(extents)}xindex>"
        return add(
            f"tensor.cast {add(f'shape.const_shape {extents} : {exact}', exact)} : {exact} to {EXTENTS}",
            EXTENTS,
        )

    def assume():
        witness = op(
            rng.choice(["cstr_eq", "cstr_broadcastable"]), [pick(shapes), pick(shapes)], ["!shape.witness"]
        )
        value = pick(shapes)
        add(
            f"shape.assuming {witness} -> ({types[value]}) {{ shape.assuming_yield {value} : {types[value]} }}",
            types[value],
        )

    def choose():
        test = op(rng.choice(["shape_eq", "is_broadcastable"]), [pick(shapes), pick(shapes)], ["i1"])
        a = pick(shapes + sizes)
        b, type = pick([types[a]]), types[a]
        add(f"scf.if {test} -> {type} {{ scf.yield {a} : {type} }} else {{ scf.yield {b} : {type} }}", type)

    steps = [
        *(reduce, split, constant, assume, choose),
        lambda: op("broadcast", [pick(shapes) for _ in range(rng.randint(1, 3))], shapes),
        lambda: op(rng.choice(["add", "mul", "div"]), [pick(sizes), pick(sizes)], sizes),
        lambda: op(rng.choice(["rank", "num_elements"]), [pick(shapes)], sizes),
        lambda: op("get_extent", [pick(shapes), pick(sizes)], sizes),
        lambda: op("dim", ["%t", pick(sizes)], sizes, strict=False),
        lambda: op("to_extent_tensor", [pick(shapes)], [EXTENTS]),
    ]
    op("shape_of", ["%t"], shapes[:1])
    if errors:
        add(f"shape.const_size {rng.randint(0, 2)}", SIZE)
        steps += [
            lambda: op("concat", [pick(shapes), pick(shapes)], shapes, strict=False),
            lambda: op("from_extents", [pick(sizes) for _ in range(rng.randint(0, 2))], [SHAPE]),
            lambda: op(rng.choice(["meet", "min", "max"]), [pick([SHAPE]), pick([SHAPE])], [SHAPE]),
            lambda: op(rng.choice(["meet", "min", "max"]), [pick([SIZE]), pick([SIZE])], [SIZE]),
            lambda: op("shape_of", [op("with_shape", ["%t", pick(shapes)], ["!shape.value_shape"])], [SHAPE]),
            lambda: op("value_as_shape", [pick([EXTENTS])], shapes),
            lambda: op("index_to_size", [op("size_to_index", [pick(sizes)], ["index"])], [SIZE]),
            lambda: add(
                f"func.call @g({pick([SHAPE])}, {pick([SHAPE])}) : ({SHAPE}, {SHAPE}) -> {SHAPE}", SHAPE
            ),
        ]
    for _ in range(length):
        rng.choice(steps)()
    results = [pick(shapes), pick(sizes), list(types)[-1]]
    signature = ", ".join(map(types.get, results))
    callee = f"""func.func private @g(%a: {SHAPE}, %b: {SHAPE}) -> {SHAPE} {{
      %r = shape.broadcast %a, %b {{error = "inside"}} : {SHAPE}, {SHAPE} -> {SHAPE}
      return %r : {SHAPE}
    }}"""
    header = f"func.func @f(%t: tensor<*xf32>, %e: {EXTENTS}, %i: index) -> ({signature}) {{"
    return "\n".join([header, *lines, f"return {', '.join(results)} : {signature}", "}", callee * errors])


def random_inputs(rng):
    sizes = [rng.randint(1, 3) for _ in range(rng.randint(0, 3))]
    extents = rng.choice([sizes, sizes[1:], [1], [rng.randint(0, 3), 2]])
    return np.zeros(sizes, np.float32), np.array(extents, np.int64), rng.choice([0, 0, 1, 1, 2, -1])
