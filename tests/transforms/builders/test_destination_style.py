import pytest
from helpers.layouts import after, function, steps
from helpers.scheduling import assert_refused
from helpers.text import op_names

REWRITE = "%n = rewrite_in_destination_passing_style %m"
CAST = "arith.index_cast %i : index to i32"


def padding(formula, amounts="low[1] high[2]"):
    body = f"%r = tensor.pad %a {amounts} {{ ^bb0(%i: index): {formula} tensor.yield %v : i32 }} : <?xi32> to <?xi32>"
    return function(["?xi32", "i32"], body, "?xi32")


@pytest.mark.parametrize(
    ("name", "text", "writer"),
    [
        ("pad", padding("%v = arith.constant 7 : i32"), "linalg.fill"),
        ("pad", padding(f"%v = {CAST}"), "linalg.generic"),
        ("pad", padding(f"%v = {CAST}", "nofold low[0] high[0]"), "linalg.copy"),
        (
            "generate",
            function(
                [],
                f"%r = tensor.generate {{ ^bb0(%j: index, %i: index): %v = {CAST} tensor.yield %v : i32 }} : <2x3xi32>",
                "2x3xi32",
            ),
            "linalg.generic",
        ),
        (
            "from_elements",
            function(["i32"] * 3, "%r = tensor.from_elements %a, %b, %c, %c, %a, %b : <2x3xi32>", "2x3xi32"),
            "tensor.insert",
        ),
        (
            "concat",
            function(
                ["2x?xi32", "?x3xi32"],
                "%r = tensor.concat dim(1) %a, %b, %a : (<2x?xi32>, <?x3xi32>, <2x?xi32>) -> <2x?xi32>",
                "2x?xi32",
            ),
            "tensor.insert_slice",
        ),
    ],
)
def test_a_new_tensor_becomes_writes_into_an_empty_one(name, text, writer):
    names = op_names(after(text, f"%m = match tensor.{name}", REWRITE))
    assert {"tensor.empty", writer} <= set(names)
    assert f"tensor.{name}" not in names


def test_padding_that_may_fault_is_not_computed_for_the_inside():
    text = padding(f"%n = {CAST} %v = arith.divsi %b, %n : i32")
    assert_refused(text, steps("%m = match tensor.pad", REWRITE), "may fault")


def test_an_insertion_gets_a_copy():
    body = "%r = tensor.insert_slice %a into %b[1, 2] [1, 3] [1, 2] : <3xf32> into <4x9xf32>"
    module = after(
        function(["3xf32", "4x9xf32"], body, "4x9xf32"),
        "%m = match tensor.insert_slice",
        "%c = insert_slice_to_copy %m",
    )
    assert op_names(module) == ["tensor.extract_slice", "linalg.copy", "tensor.insert_slice"]
