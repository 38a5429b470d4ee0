"""Applies the vector pattern sets to small functions, and generates such functions."""

from collections import Counter

import numpy as np

from helpers.running import assert_preserves
from helpers.scheduling import apply_steps

FLOAT_KINDS = ["add", "mul", "maximumf", "minnumf"]
INTEGER_KINDS = ["add", "mul", "maxsi", "minui", "xor", "and"]


def steps_for(*sets):
    listed = "\n".join(f"transform.apply_patterns.vector.{each}" for each in sets)
    return f"""%f = transform.structured.match ops{{["func.func"]}} in %root
        : (!transform.any_op) -> !transform.any_op
    transform.apply_patterns to %f {{ {listed} }} : !transform.any_op"""


def lowered(text, *sets, **options):
    """The module after those sets, which must have kept its results."""
    return assert_preserves(text, lambda module: apply_steps(module, steps_for(*sets)), **options)


def counts(module):
    return Counter(op.name for op in module.walk())


def types_of_op(module, name):
    return {str(op.results[0].type) for op in module.walk() if op.name == name}


def function(arguments, result, body):
    """The arguments are %a, %b and so on, and the body defines %r."""
    listed = ", ".join(f"%{name}: {type}" for name, type in zip("abcdefgh", arguments))
    if result is None:
        return f"func.func @f({listed}) {{\n{body}\nreturn\n}}"
    return f"func.func @f({listed}) -> ({result}) {{\n{body}\nreturn %r : {result}\n}}"


def shaped(kind, shape, element):
    return f"{kind}<{''.join(f'{size}x' for size in shape)}{element}>"


def vec(shape, element="f32"):
    return shaped("vector", shape, element)


def vec_or_scalar(shape, element):
    return vec(shape, element) if shape else element


def affine_map(rank, results):
    listed = ", ".join("0" if d is None else f"d{d}" for d in results)
    return f"affine_map<({', '.join(f'd{d}' for d in range(rank))}) -> ({listed})>"


def maybe_masked(rng, arguments, result, op, mask_shape):
    if rng.random() < 0.5:
        return function(arguments, result, f"%r = {op}")
    mask, name = vec(mask_shape, "i1"), "abcdefgh"[len(arguments)]
    return function([*arguments, mask], result, f"%r = vector.mask %{name} {{ {op} }} : {mask} -> {result}")


def random_contraction(rng):
    roles = [
        "reduced",
        *rng.choices(["reduced", "left", "left", "right", "right", "batch"], k=rng.randint(0, 3)),
    ]
    rng.shuffle(roles)
    sizes = [rng.randint(1, 4) for _ in roles]
    dims = [[d for d, role in enumerate(roles) if role != absent] for absent in ("right", "left", "reduced")]
    for each in dims:
        rng.shuffle(each)
    narrow, wide = rng.choice([("f32", "f32"), ("f16", "f32"), ("i32", "i32"), ("i8", "i32")])
    types = [vec_or_scalar([sizes[d] for d in each], e) for each, e in zip(dims, (narrow, narrow, wide))]
    iterators = ", ".join('"reduction"' if role == "reduced" else '"parallel"' for role in roles)
    kind = rng.choice(["add", rng.choice(FLOAT_KINDS if wide == "f32" else INTEGER_KINDS)])
    op = f"""vector.contract {{indexing_maps = [{", ".join(affine_map(len(roles), each) for each in dims)}],
        iterator_types = [{iterators}], kind = #vector.kind<{kind}>}}
        %a, %b, %c : {types[0]}, {types[1]} into {types[2]}"""
    return maybe_masked(rng, types, types[2], op, sizes)


def random_multi_reduction(rng):
    shape = [rng.randint(1, 4) for _ in range(rng.randint(1, 4))]
    reduced = sorted(rng.sample(range(len(shape)), rng.randint(0, len(shape))))
    element, kinds = rng.choice([("f32", FLOAT_KINDS), ("i32", INTEGER_KINDS)])
    source = vec(shape, element)
    result = vec_or_scalar([size for d, size in enumerate(shape) if d not in reduced], element)
    op = f"vector.multi_reduction <{rng.choice(kinds)}>, %a, %b {reduced} : {source} to {result}"
    return maybe_masked(rng, [source, result], result, op, shape)


def random_transfer(rng, *, simple=False):
    """A read or a write that may start before its base and end after it, with arguments for a call.

    A `simple` one is on a memref, along its last dimensions, and has no mask.
    """
    rank = rng.randint(1, 3)
    sizes, is_read = [rng.randint(1, 5) for _ in range(rank)], rng.random() < 0.5
    dims = rng.sample([*range(rank), *[None] * is_read], rng.randint(1, rank))
    if simple or rng.random() < 0.3:
        dims = list(range(rank - len(dims), rank))
    shape = [rng.choice([1, 1, 2, 3, 4]) for _ in dims]
    starts = [
        rng.randint(-2, size) if d in dims and rng.random() < 0.6 else rng.randrange(size)
        for d, size in enumerate(sizes)
    ]
    flags = [
        d is None or (0 <= starts[d] <= sizes[d] - n and rng.random() < 0.5) for d, n in zip(dims, shape)
    ]
    kind = "memref" if simple else rng.choice(["memref", "tensor"])
    base = shaped(kind, [rng.choice([size, "?"]) for size in sizes], "f32")
    mask_shape = [shape[dims.index(d)] for d in range(rank) if d in dims]
    masking = rng.choice(["none", "operand", "region"]) if mask_shape and not simple else "none"
    mask, vector = vec(mask_shape or [1], "i1"), vec(shape)
    place = f"%a[{', '.join('%' + name for name in 'efg'[:rank])}]"
    attrs = f"{{in_bounds = {str(flags).lower()}, permutation_map = {affine_map(rank, dims)}}}"
    tail = f"{', %d' * (masking == 'operand')} {attrs}"
    if is_read:
        op, result = f"vector.transfer_read {place}, %c{tail} : {base}, {vector}", vector
    else:
        op, result = (
            f"vector.transfer_write %b, {place}{tail} : {vector}, {base}",
            base if kind == "tensor" else None,
        )
    if masking == "region":
        op = f"vector.mask %d {{ {op} }} : {mask}{f' -> {result}' if result else ''}"
    text = function([base, vector, "f32", mask, *["index"] * rank], result, f"%r = {op}" if result else op)
    numbers = np.random.default_rng(rng.randrange(2**32))
    arrays = [numbers.random(each, np.float32) for each in (sizes, shape)]
    return text, [*arrays, np.float32(-7), numbers.random(mask_shape or [1]) < 0.7, *starts]
