import random

import pytest
from helpers.layouts import after, function
from helpers.text import op_names


def extract(result, source, box, whole, part):
    return f"{result} = tensor.extract_slice {source}{box} : <{whole}> to <{part}>\n"


def insert(result, source, dest, box, part, whole):
    return f"{result} = tensor.insert_slice {source} into {dest}{box} : <{part}> into <{whole}>\n"


def test_strided_extractions_merge():
    body = extract("%x", "%a", "[1, 2, 3] [4, 1, 5] [2, 1, 3]", "9x4x17xf32", "4x5xf32")
    body += extract("%r", "%x", "[1, 1] [1, 2] [1, 2]", "4x5xf32", "2xf32")
    module = after(
        function(["9x4x17xf32"], body, "2xf32"), "patterns tensor.merge_consecutive_insert_extract_slice"
    )
    assert "%arg0[3, 2, 6] [1, 1, 2] [2, 1, 6]" in str(module)


@pytest.mark.parametrize("patterns", ["merge_consecutive_insert_extract_slice", "fold_tensor_subset_ops"])
@pytest.mark.parametrize(("size", "count"), [(4, 1), (3, 2)])
def test_insertions_merge_if_the_first_leaves_nothing_of_its_destination(patterns, size, count):
    body = insert("%x", "%a", "%b", f"[0, 0] [1, {size}] [1, 1]", f"{size}xf32", "1x4xf32")
    body += insert("%r", "%x", "%c", "[2, 1] [1, 4] [1, 1]", "1x4xf32", "3x6xf32")
    module = after(
        function([f"{size}xf32", "1x4xf32", "3x6xf32"], body, "3x6xf32"), f"patterns tensor.{patterns}"
    )
    assert len(op_names(module)) == count


def test_a_rank_that_grows_beside_an_extraction():
    patterns = "patterns tensor.drop_redundant_insert_slice_rank_expansion"
    grow = ("%b", "[0, 0] [1, 4] [1, 1]", "4xf32", "1x4xf32")
    body = insert("%x", "%a", *grow) + extract("%r", "%x", "[0, 1] [1, 2] [1, 1]", "1x4xf32", "2xf32")
    assert op_names(after(function(["4xf32", "1x4xf32"], body, "2xf32"), patterns)) == [
        "tensor.extract_slice"
    ]
    body = extract("%x", "%a", "[2, 1] [1, 4] [1, 1]", "3x6xf32", "4xf32") + insert("%r", "%x", *grow)
    assert op_names(after(function(["3x6xf32", "1x4xf32"], body, "1x4xf32"), patterns)) == [
        "tensor.extract_slice"
    ]


def test_reshapes_of_unit_dims_join_slices():
    body = extract("%x", "%a", "[2, 1] [1, 4] [1, 1]", "3x6xf32", "1x4xf32")
    body += """%y = tensor.collapse_shape %x [[0, 1]] : <1x4xf32> into <4xf32>
      %n = arith.negf %y : <4xf32>
      %z = tensor.expand_shape %n [[0, 1]] output_shape [1, 4] : <4xf32> into <1x4xf32>
      """ + insert("%r", "%z", "%a", "[0, 2] [1, 4] [1, 1]", "1x4xf32", "3x6xf32")
    module = after(function(["3x6xf32"], body, "3x6xf32"), "patterns tensor.reassociative_reshape_folding")
    assert op_names(module) == ["tensor.extract_slice", "arith.negf", "tensor.insert_slice"]


@pytest.mark.parametrize("expands", [True, False])
def test_random_slices_move_before_reshapes_where_they_are_runs_and_boxes(expands):
    rng, moved = random.Random(7), 0
    whole, extents = ("2x3x4xf32", [2, 3, 4]) if expands else ("24xf32", [24])
    source = "24xf32" if expands else "2x3x4xf32"
    reshape = (
        "expand_shape %a [[0, 1, 2]] output_shape [2, 3, 4]" if expands else "collapse_shape %a [[0, 1, 2]]"
    )
    for _ in range(40):
        sizes = [rng.choice([1, n, rng.randint(1, min(n, 8))]) for n in extents]
        offsets = [rng.randint(0, n - size) for n, size in zip(extents, sizes)]
        part = "".join(f"{size}x" for size in sizes) + "f32"
        body = f"%x = tensor.{reshape} : <{source}> into <{whole}>\n"
        body += extract("%r", "%x", f"{offsets} {sizes} {[1] * len(sizes)}", whole, part)
        module = after(function([source], body, part), "patterns tensor.bubble_up_extract_slice", seeds=[0])
        moved += op_names(module)[0] == "tensor.extract_slice"
    assert 10 < moved < 40
