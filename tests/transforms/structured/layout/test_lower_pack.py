import random

import numpy as np
import pytest
from helpers.layouts import after, function
from helpers.oracle import mlir_opt, needs_mlir
from helpers.structured import transformed
from helpers.text import op_names

from tilery.dialects import linalg
from tilery.transforms.structured.layout.lower_pack import lower_pack, lower_unpack


def relayout(rng, kind, *, single_tile=False):
    """The text of a random pack or unpack, and arguments for it."""
    rank = rng.randint(1, 3)
    positions, order = rng.sample(range(rank), rng.randint(0, rank)), rng.sample(range(rank), rank)
    tiles = [rng.randint(1, 4) for _ in positions]
    limits = dict(zip(positions, tiles)) if single_tile else {}
    plain = [rng.randint(1, limits.get(d, 6)) for d in range(rank)]
    packed = linalg.packed_shape(plain, positions, tiles, order)
    hidden = [rng.random() < 0.3 for _ in plain]
    counts = [hidden[d] and d not in limits for d in order] + [False] * len(tiles)
    types = [
        "".join("?x" if hide else f"{n}x" for n, hide in zip(*each)) + "i32"
        for each in ((plain, hidden), (packed, counts))
    ]
    args = [np.arange(1, np.prod(shape) + 1, dtype=np.int32).reshape(shape) for shape in (plain, packed)]
    padding = "padding_value(%c : i32)"
    if kind == "unpack":
        types, args, padding = types[::-1], args[::-1], ""
    layout = f"outer_dims_perm = {order} inner_dims_pos = {positions} inner_tiles = {tiles}"
    body = f"%r = linalg.{kind} %a {padding} {layout} into %b : <{types[0]}> -> <{types[1]}>"
    return function([*types, "i32"], body, types[1]), [*args, -7]


@pytest.mark.parametrize(("kind", "lower"), [("pack", lower_pack), ("unpack", lower_unpack)])
def test_random_layouts_are_lowered(kind, lower):
    rng = random.Random(kind)
    for i in range(50):
        text, args = relayout(rng, kind, single_tile=i % 3 == 0)
        module, _ = transformed(text, lower, args=args)
        assert not module.walk(linalg.Relayout)


@pytest.mark.parametrize("kind", ["pack", "unpack"])
def test_random_single_tiles_are_decomposed(kind):
    rng = random.Random(kind)
    for _ in range(40):
        text, args = relayout(rng, kind, single_tile=True)
        assert not after(text, "patterns linalg.decompose_pack_unpack", args=args).walk(linalg.Relayout)


def packing(plain, tiles, packed):
    body = (
        f"%r = linalg.pack %a padding_value(%c : f32) inner_dims_pos = [0, 1] inner_tiles = {tiles} into %b"
    )
    return function([plain, packed, "f32"], f"{body} : <{plain}> -> <{packed}>", packed)


def test_several_tiles_are_not_decomposed():
    module = after(packing("5x3xf32", [4, 3], "2x1x4x3xf32"), "patterns linalg.decompose_pack_unpack")
    assert op_names(module) == ["linalg.pack"]


def test_a_pack_that_only_pads_becomes_an_insertion_unless_told_otherwise():
    text = packing("3x2xf32", [4, 3], "1x1x4x3xf32")
    module, lowered = transformed(text, lower_pack)
    assert op_names(module) == ["tensor.pad", "tensor.insert_slice"]
    assert lowered[1:] == (None, None)
    _, lowered = transformed(text, lambda rw, op: lower_pack(rw, op, insert_if_only_padded=False))
    assert [op.name for op in lowered] == ["tensor.pad", "tensor.expand_shape", "linalg.transpose"]


@needs_mlir
def test_mlir_accepts_what_is_lowered():
    rng, modules = random.Random(0), []
    for kind, lower in [("pack", lower_pack), ("unpack", lower_unpack)] * 10:
        text, args = relayout(rng, kind)
        modules.append(str(transformed(text, lower, args=args)[0]))
    assert "linalg.transpose" in mlir_opt("\n// -----\n".join(modules), "--split-input-file")
