import pytest
from helpers.layouts import after, function
from helpers.text import op_names

PATTERNS = "patterns tensor.fold_into_pack_and_unpack"
LAYOUT = "outer_dims_perm = [2, 0, 1] inner_dims_pos = [1, 2] inner_tiles = [2, 3]"
PLAIN, PACKED = "5x8x9xf32", "3x5x4x2x3xf32"


def permuted(shape, permutation):
    sizes = shape.split("x")
    return "x".join([*(sizes[d] for d in permutation), "f32"])


def relayout(kind, result, source, dest):
    types = (PLAIN, PACKED) if kind == "pack" else (PACKED, PLAIN)
    return f"{result} = linalg.{kind} {source} {LAYOUT} into {dest} : <{types[0]}> -> <{types[1]}>"


def transpose(result, source, dest, shape, permutation):
    operands = f"ins({source} : <{shape}>) outs({dest} : <{permuted(shape, permutation)}>)"
    return f"{result} = linalg.transpose {operands} permutation = {permutation}"


@pytest.mark.parametrize(
    ("kind", "permutation", "folds"),
    [("pack", [1, 2, 0, 4, 3], True), ("pack", [3, 1, 2, 0, 4], False), ("unpack", [1, 2, 0], True)],
)
def test_a_later_transpose(kind, permutation, folds):
    source, middle = (PLAIN, PACKED) if kind == "pack" else (PACKED, PLAIN)
    last = permuted(middle, permutation)
    body = relayout(kind, "%x", "%a", "%b") + "\n" + transpose("%r", "%x", "%c", middle, permutation)
    names = op_names(after(function([source, middle, last], body, last), PATTERNS))
    assert names == [f"linalg.{kind}"] + ([] if folds else ["linalg.transpose"])


@pytest.mark.parametrize(
    ("kind", "first", "permutation"),
    [("pack", "9x5x8xf32", [1, 2, 0]), ("unpack", "4x3x5x3x2xf32", [1, 2, 0, 4, 3])],
)
def test_an_earlier_transpose(kind, first, permutation):
    middle, last = (PLAIN, PACKED) if kind == "pack" else (PACKED, PLAIN)
    body = transpose("%x", "%a", "%b", first, permutation) + "\n" + relayout(kind, "%r", "%x", "%c")
    assert op_names(after(function([first, middle, last], body, last), PATTERNS)) == [f"linalg.{kind}"]


@pytest.mark.parametrize(
    ("source", "low", "high", "folds"),
    [
        ("5x7x7xf32", [0, 0, 0], [0, 1, 2], True),
        ("5x7x9xf32", [0, 1, 0], [0, 0, 0], False),
        ("5x6x9xf32", [0, 0, 0], [0, 2, 0], False),
        ("4x8x9xf32", [0, 0, 0], [1, 0, 0], False),
    ],
)
def test_a_pad_folds_if_it_only_completes_the_last_tiles(source, low, high, folds):
    body = f"""%x = tensor.pad %a low{low} high{high} {{
        ^bb0(%i: index, %j: index, %k: index): tensor.yield %c : f32
      }} : <{source}> to <{PLAIN}>
      {relayout("pack", "%r", "%x", "%b")}"""
    module = after(function([source, PACKED, "f32"], body, PACKED), PATTERNS)
    assert ("tensor.pad" not in op_names(module)) == folds


@pytest.mark.parametrize(("offset", "size", "folds"), [(0, 7, True), (1, 7, False), (0, 6, False)])
def test_a_slice_folds_if_it_only_shortens_the_last_tiles(offset, size, folds):
    part = f"5x{size}x9xf32"
    body = f"""{relayout("unpack", "%x", "%a", "%b")}
      %r = tensor.extract_slice %x[0, {offset}, 0] [5, {size}, 9] [1, 1, 1] : <{PLAIN}> to <{part}>"""
    module = after(function([PACKED, PLAIN], body, part), PATTERNS)
    assert ("tensor.extract_slice" not in op_names(module)) == folds
