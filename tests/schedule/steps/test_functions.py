import numpy as np
import pytest
from helpers.scheduling import assert_compiles, preserved_by, refusal_by

import tilery
from tilery.dialects import func


def program(second_call="%x, %y, %x"):
    signature = "(i32, i64, i32) -> (i32, i64)"
    return f"""func.func @f(%x: i32, %y: i64) -> (i32, i64) {{
      %r:2 = call @g(%x, %y, %x) : {signature}
      %s:2 = call @g({second_call}) : {signature}
      return %s#0, %r#1 : i32, i64
    }}
    func.func private @g(%a: i32, %b: i64 {{my.mark}}, %c: i32) -> (i32, i64) {{
      %square = arith.muli %a, %a : i32
      %d = arith.subi %square, %c : i32
      return %d, %b : i32, i64
    }}"""


def reorder(arguments, results=(1, 0), name="g", adjust=True):
    options = {"args_interchange": arguments, "results_interchange": results, "adjust_func_calls": adjust}
    return lambda s: s.root.apply("func.replace_func_signature", function_name=name, **options)


def deduplicate(s):
    s.root.apply("func.deduplicate_func_args", function_name="g")


@pytest.mark.parametrize(
    ("text", "write", "signature"),
    [
        (
            program("%r#0, %y, %x"),
            reorder([1, 2, 0]),
            "(%arg0: i64 {my.mark}, %arg1: i32, %arg2: i32) -> (i64, i32)",
        ),
        (program("%r#0, %y, %r#0"), deduplicate, "(%arg0: i32, %arg1: i64 {my.mark}) -> (i32, i64)"),
    ],
)
def test_calls_follow_a_new_signature(text, write, signature):
    assert f"@g{signature}" in str(preserved_by(text, write))
    assert_compiles(text, write)
    write(schedule := tilery.Schedule())
    assert "g" not in tilery.compile(text, schedule)


def test_signatures_that_calls_could_not_follow_are_refused():
    assert "in every call" in refusal_by(program("%r#0, %y, %x"), deduplicate)
    assert "adjust_func_calls" in refusal_by(program(), reorder([1, 2, 0], adjust=False))
    assert "not an order" in refusal_by(program(), reorder([1, 1, 0]))
    reorder([1, 0], name="f")(schedule := tilery.Schedule())
    with pytest.raises(tilery.Error, match="only a private function"):
        tilery.compile(program(), schedule)


def with_callee(ours, theirs):
    return f"""func.func @f(%a: {ours}) -> {ours} {{
      %r = arith.addi %a, %a : {ours}
      return %r : {ours}
    }}
    func.func private @twice(%a: {theirs}) -> {theirs} {{
      %r = linalg.add ins(%a, %a : {theirs}, {theirs}) outs(%a : {theirs}) -> {theirs}
      return %r : {theirs}
    }}"""


def calling(*rules, after=False, given="get_operand"):
    def write(s):
        op = s.match("func.func", attributes={"sym_name": "f"}).match("arith.addi")
        inputs, outputs = (op.apply(step, raw_position_list=[0]) for step in (given, "get_result"))
        op.apply(
            "func.cast_and_call",
            function_name="twice",
            inputs=inputs,
            outputs=outputs,
            body=rules,
            insert_after=after,
        )

    return write


CASTS = "tensor.cast_shape_dynamic_dims"
STATIC, DYNAMIC = "tensor<4xi32>", "tensor<?xi32>"


def test_a_call_takes_over_the_uses_of_a_result():
    module = preserved_by(with_callee(STATIC, DYNAMIC), calling(CASTS))
    assert module.walk(func.Return)[0].operands[0].op.operands[0].defined_by(func.Call)
    assert "no allowed cast" in refusal_by(with_callee(STATIC, DYNAMIC), calling())
    assert "no allowed cast" in refusal_by(with_callee(DYNAMIC, STATIC), calling(CASTS))
    assert "computed after" in refusal_by(with_callee(STATIC, STATIC), calling(given="get_result"))


def test_a_size_that_a_cast_adds_is_checked():
    calling((CASTS, {"ignore_dynamic_info": True}))(schedule := tilery.Schedule())
    f = tilery.compile(with_callee(DYNAMIC, STATIC), schedule).f
    assert list(f(np.arange(4, dtype=np.int32))) == [0, 2, 4, 6]
    with pytest.raises(tilery.Error, match="is not a tensor<4xi32>"):
        f(np.arange(3, dtype=np.int32))
