"""Folds and canonical forms of the vector dialect."""

import math
import random

import numpy as np
import pytest
from helpers.running import assert_preserves
from helpers.text import canonicalized, op_names
from helpers.vectorizing import numbers, shaped

from tilery.dialects import vector
from tilery.rewrite import canonicalize

V, A, T = "vector<4xi32>", "vector<2x4xi32>", "tensor<?x8xi32>"


def simplified(body, type):
    """The module after canonicalization, once its results are the same, and its ops apart from constants."""
    text = f"""func.func @f(%x: i32, %v: {V}, %a: {A}, %t: {T}, %m: memref<8xi32>, %n: index) -> {type} {{
      %0 = arith.constant 0 : index %2 = arith.constant 2 : index %4 = arith.constant 4 : index
      {body}
      return %r : {type}
    }}"""
    args = [7, numbers(4), numbers((2, 4), seed=1), numbers((5, 8), seed=2), numbers(8, seed=3), 3]
    module = assert_preserves(text, canonicalize, args=args)
    return module, [name.removeprefix("vector.") for name in op_names(module) if name != "arith.constant"]


WRITE = f"%w = vector.transfer_write %a, %t[%0, %0] {{in_bounds = [true, true]}} : {A}, {T}"
READ = f"vector.transfer_read %w[%0, %0], %x {{in_bounds = [true, true]}} : {T}, {A}"


@pytest.mark.parametrize(
    ("body", "type", "expected"),
    [
        (f"%b = vector.broadcast %x : i32 to {V} %c = vector.broadcast %b : {V} to {A} %r = vector.transpose %c, [1, 0] : {A} to vector<4x2xi32>", "vector<4x2xi32>", ["broadcast"]),
        (f"%b = vector.transpose %a, [1, 0] : {A} to vector<4x2xi32> %r = vector.transpose %b, [1, 0] : vector<4x2xi32> to {A}", A, []),
        (f"%b = vector.insert %v, %a[0] : {V} into {A} %c = vector.insert %x, %b[1, 1] : i32 into {A} %r = vector.extract %c[%0] : {V} from {A}", V, []),
        (f"%b = vector.extract %a[1] : {V} from {A} %r = vector.insert %b, %a[1] : {V} into {A}", A, []),
        (f"%e:4 = vector.to_elements %v : {V} %r = vector.from_elements %e#0, %e#1, %e#2, %e#3 : {V}", V, []),
        (f"%r = vector.from_elements %x, %x, %x, %x : {V}", V, ["broadcast"]),
        (f"%r = vector.shuffle %v, %v [4, 5, 6, 7] : {V}, {V}", V, []),
        ("%b = vector.broadcast %x : i32 to vector<1xi32> %r = vector.reduction <mul>, %b, %x : vector<1xi32> into i32", "i32", ["arith.muli"]),
        ("%s = vector.step : vector<4xindex> %r = vector.extract %s[2] : index from vector<4xindex>", "index", []),
        ("%r = vector.create_mask %2, %4 : vector<4x3xi1>", "vector<4x3xi1>", ["constant_mask"]),
        ("%r = vector.create_mask %n, %0 : vector<4x3xi1>", "vector<4x3xi1>", []),
        ("%k = vector.create_mask %n, %2 : vector<4x3xi1> %r = vector.transpose %k, [1, 0] : vector<4x3xi1> to vector<3x4xi1>", "vector<3x4xi1>", ["create_mask"]),
        ("%k = vector.create_mask %2, %n : vector<4x5xi1> %r = vector.extract %k[1] : vector<5xi1> from vector<4x5xi1>", "vector<5xi1>", ["create_mask"]),
        ("%k = vector.create_mask %2, %n : vector<4x5xi1> %r = vector.extract %k[2] : vector<5xi1> from vector<4x5xi1>", "vector<5xi1>", []),
        (f"%k = vector.create_mask %4 : vector<4xi1> %r = vector.maskedload %m[%2], %k, %v : memref<8xi32>, vector<4xi1>, {V} into {V}", V, ["load"]),
        (f"%k = vector.create_mask %0 : vector<4xi1> %r = vector.gather %m[%2] [%v], %k, %v : memref<8xi32>, {V}, vector<4xi1>, {V} into {V}", V, []),
        (f"%k = vector.create_mask %n : vector<4xi1> %b = arith.addi %v, %v : {V} %r = vector.mask %k, %v {{ vector.yield %b : {V} }} : vector<4xi1> -> {V}", V, ["create_mask", "arith.addi", "arith.select"]),
        (f"%b = vector.broadcast %v : {V} to vector<6x4xi32> %r = vector.shape_cast %b : vector<6x4xi32> to vector<2x3x4xi32>", "vector<2x3x4xi32>", ["broadcast"]),
        (f"%b = vector.broadcast %v : {V} to vector<1x4xi32> %r = vector.shape_cast %b : vector<1x4xi32> to vector<2x2xi32>", "vector<2x2xi32>", ["shape_cast"]),
        (f"%b = vector.shape_cast %v : {V} to vector<4x1xi32> %r = vector.broadcast %b : vector<4x1xi32> to vector<4x4xi32>", "vector<4x4xi32>", ["shape_cast", "broadcast"]),
        (f"%b = vector.shuffle %a, %a [3, 0] : {A}, {A} %r = vector.extract %b[0, 2] : i32 from {A}", "i32", ["extract"]),
        *(
            (f"%c = arith.constant dense<{values}> : vector<4xi16> %r = vector.bitcast %c : vector<4xi16> to {type}", type, [])
            for values in (-300, [1, -2, 3, 400]) for type in ("vector<2xi32>", "vector<8xi8>", "vector<4xf16>")
        ),
        (f"%b = vector.broadcast %v : {V} to vector<1x4xi32> %r = vector.multi_reduction <mul>, %b, %v [0] : vector<1x4xi32> to {V}", V, ["arith.muli"]),
        (
            "%k = vector.create_mask %n, %2 : vector<5x4xi1> %r = vector.extract_strided_slice %k {offsets = [2], sizes = [2], strides = [1]} : vector<5x4xi1> to vector<2x4xi1>",
            "vector<2x4xi1>", ["affine.max", "affine.apply", "create_mask"],
        ),
        (f"{WRITE} %r = {READ}", A, []),
        (f"{WRITE.replace('%w', '%u')} %w = vector.transfer_write %v, %u[%2, %0] : {V}, {T} %r = {READ}", A, []),
        (f"{WRITE.replace('%w', '%u')} %w = vector.transfer_write %v, %u[%0, %2] : {V}, {T} %r = {READ}", A, ["transfer_write", "transfer_write", "transfer_read"]),
        (f"{WRITE} %r = vector.transfer_read %w[%0, %0], %x {{in_bounds = [true, true], permutation_map = affine_map<(i, j) -> (j, i)>}} : {T}, vector<4x2xi32>", "vector<4x2xi32>", ["transpose"]),
        (f"%w = vector.transfer_write %a, %t[%4, %0] : {A}, {T} %r = vector.transfer_read %w[%4, %0], %x : {T}, {A}", A, ["tensor.dim", "affine.apply", "create_mask", "broadcast", "arith.select"]),
        (f"%k = vector.constant_mask [1, 3] : vector<2x4xi1> {WRITE.replace('] {', '], %k {')} %r = {READ}", A, ["constant_mask", "transfer_write", "transfer_read"]),
        (f"%w = linalg.fill ins(%x : i32) outs(%t : {T}) -> {T} %r = {READ}", A, ["broadcast"]),
        (f"%b = {READ.replace('%w', '%t')} %r = vector.transfer_write %b, %t[%0, %0] : {A}, {T}", T, []),
        (f"{WRITE} %b = arith.addi %a, %a : {A} %r = vector.transfer_write %b, %w[%0, %0] : {A}, {T}", T, ["arith.addi", "transfer_write"]),
        (f"%c = memref.cast %m : memref<8xi32> to memref<?xi32> %r = vector.transfer_read %c[%n], %x : memref<?xi32>, {V}", V, ["transfer_read"]),
    ],
)  # fmt: skip
def test_simplifications(body, type, expected):
    assert simplified(body, type)[1] == expected


@pytest.mark.parametrize(("index", "in_bounds"), [("%4", True), ("%5", False), ("%n", False)])
def test_in_bounds_is_set_where_it_is_proved(index, in_bounds):
    body = f"%5 = arith.constant 5 : index %r = vector.transfer_read %m[{index}], %x : memref<8xi32>, {V}"
    assert simplified(body, V)[0].walk(vector.Transfer)[0].in_bounds == (in_bounds,)


@pytest.mark.parametrize(("size", "is_masked"), [(8, False), (7, True)])
def test_full_tiles_lose_their_masks(size, is_masked):
    body = f"""%size = arith.constant {size} : index
      %r = scf.for %i = %0 to %size step %4 iter_args(%sum = %x) -> i32 {{
        %rest = affine.apply affine_map<(i) -> ({size} - i)>(%i)
        %k = vector.create_mask %rest : vector<4xi1>
        %s = vector.mask %k {{ vector.reduction <add>, %v, %sum : {V} into i32 }} : vector<4xi1> -> i32
        scf.yield %s : i32
      }}"""
    assert ("mask" in simplified(body, "i32")[1]) == is_masked


@pytest.mark.parametrize(("factor", "is_full"), [(4, True), (2, False)])
def test_a_scalable_mask_is_full_only_for_a_multiple_of_vscale(factor, is_full):
    module = canonicalized(f"""func.func @f() -> vector<[4]xi1> {{
      %v = vector.vscale %c = arith.constant {factor} : index %n = arith.muli %v, %c : index
      %k = vector.create_mask %n : vector<[4]xi1>
      return %k : vector<[4]xi1>
    }}""")
    assert ("vector.create_mask" not in op_names(module)) == is_full


def random_chain(rng, constant):
    """Ops that only move lanes, from an argument or from a constant."""
    first = [rng.randint(1, 3) for _ in range(rng.randint(1, 3))]
    shapes, lines = {"%x": [], "%a": first}, []

    def type_of(shape):
        return shaped(shape, kind="vector") if shape else "i32"

    def add(text, shape):
        shapes[f"%v{len(lines)}"] = shape
        lines.append(f"%v{len(lines)} = {text}")

    if constant:
        shapes.clear()
        add(f"arith.constant dense<{numbers(first).tolist()}> : {type_of(first)}", first)
    for _ in range(8):
        name = rng.choice(list(shapes)[-2:])
        shape = shapes[name]
        type, rank = type_of(shape), len(shape)
        choice = (
            rng.choice(["broadcast", "transpose", "cast", "extract", "extract", "insert", "slice", "place"])
            if shape
            else "broadcast"
        )
        if choice == "broadcast":
            new = [rng.randint(1, 2)] * (rank < 4) + [
                size if size > 1 else rng.randint(1, 2) for size in shape
            ]
            add(f"vector.broadcast {name} : {type} to {type_of(new)}", new)
        elif choice == "transpose":
            order = rng.sample(range(rank), rank)
            add(
                f"vector.transpose {name}, {order} : {type} to {type_of([shape[d] for d in order])}",
                [shape[d] for d in order],
            )
        elif choice == "cast":
            new = rng.choice(
                [
                    shape[::-1],
                    [math.prod(shape[:-1]), shape[-1]],
                    [math.prod(shape)],
                    [1, *shape[-3:]] if rank < 4 else shape,
                ]
            )
            add(f"vector.shape_cast {name} : {type} to {type_of(new)}", new)
        elif choice == "slice":
            offsets = [rng.randrange(size) for size in shape[: rng.randint(1, rank)]]
            sizes = [rng.randint(1, size - offset) for size, offset in zip(shape, offsets)]
            new = sizes + shape[len(sizes) :]
            add(
                f"vector.extract_strided_slice {name} {{offsets = {offsets}, sizes = {sizes}, strides = {[1] * len(sizes)}}} : {type} to {type_of(new)}",
                new,
            )
        elif choice == "place":
            part = rng.choice(
                [
                    n
                    for n, s in shapes.items()
                    if 0 < len(s) <= rank and all(np.less_equal(s, shape[-len(s) :]))
                ]
            )
            sizes = [1] * (rank - len(shapes[part])) + shapes[part]
            offsets = [rng.randint(0, size - length) for size, length in zip(shape, sizes)]
            add(
                f"vector.insert_strided_slice {part}, {name} {{offsets = {offsets}, strides = {[1] * len(shapes[part])}}} : {type_of(shapes[part])} into {type}",
                shape,
            )
        elif choice == "extract":
            position = [rng.randrange(size) for size in shape[: rng.randint(1, rank)]]
            add(
                f"vector.extract {name}{position} : {type_of(shape[len(position) :])} from {type}",
                shape[len(position) :],
            )
        else:
            part = rng.choice(
                [n for n, s in shapes.items() if len(s) <= rank and shape[rank - len(s) :] == s]
            )
            position = [rng.randrange(size) for size in shape[: rank - len(shapes[part])]]
            add(f"vector.insert {part}, {name}{position} : {type_of(shapes[part])} into {type}", shape)
    returned = [name for name in shapes if name.startswith("%v")]
    types = ", ".join(type_of(shapes[name]) for name in returned)
    header = f"func.func @f(%x: i32, %a: {type_of(first)}) -> ({types}) {{"
    return "\n".join([header, *lines, f"return {', '.join(returned)} : {types} }}"])


@pytest.mark.parametrize("seed", range(80))
def test_random_chains_keep_their_lanes(seed):
    assert_preserves(random_chain(random.Random(seed), constant=seed % 4 == 0), canonicalize, seeds=[0])
