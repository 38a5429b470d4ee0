import pytest
from helpers.running import assert_preserves
from helpers.scheduling import apply_steps, schedule_of, scheduled

from tilery.dialects.reader import read_module
from tilery.ir import F32, Error, IntegerAttr, TypeAttr
from tilery.schedule import apply_schedule
from tilery.schedule.entry import tagged_op

OP, PARAM = "!transform.any_op", "!transform.param<i64>"
IMAGE, FILTER, RESULT = "tensor<1x1x5x2xf32>", "tensor<3x1x2x2xf32>", "tensor<1x1x4x3xf32>"
PAYLOAD = f"""func.func @f(%a: {IMAGE}, %b: {FILTER}, %c: {RESULT}) -> {RESULT} {{
  %r = linalg.conv_2d_nhwc_fhwc ins(%a, %b : {IMAGE}, {FILTER}) outs(%c : {RESULT}) -> {RESULT}
  return {{transform.target_tag = "end"}} %r : {RESULT}
}}"""
CONV = f"%conv = transform.structured.match interface{{LinalgOp}} in %root : ({OP}) -> {OP}\n"


def parameter(steps, type=PARAM):
    """The value of the parameter %p that the steps define."""
    return scheduled(PAYLOAD, f'{CONV}{steps}\ntransform.annotate %root "test.p" = %p : {OP}, {type}').attrs[
        "test.p"
    ]


def test_the_element_type_of_a_result():
    steps = f"""%value = transform.get_result %conv[0] : ({OP}) -> !transform.any_value
    %p = transform.get_type elemental %value : (!transform.any_value) -> !transform.type"""
    assert parameter(steps, "!transform.type") is TypeAttr(F32)


def test_replicate_repeats_a_handle_for_each_op_of_another():
    steps = f"""%three = transform.merge_handles %conv, %conv, %conv : {OP}
    %many = transform.replicate num(%three) %three : {OP}, {OP}
    %p = transform.num_associations %many : ({OP}) -> {PARAM}"""
    assert parameter(steps) is IntegerAttr(9)


def test_a_knob_needs_a_selection():
    knob = '%p = transform.tune.knob<"size"> {} options = [2, 4] -> {}'.format
    assert parameter(knob("= 4 from", PARAM)) is IntegerAttr(4)
    with pytest.raises(Error, match="no option of the knob 'size' has been selected"):
        apply_schedule(read_module(PAYLOAD), schedule_of(knob("", PARAM)))


def test_a_tag_names_one_op():
    module = read_module(PAYLOAD)
    assert tagged_op(module, "end").name == "func.return"
    with pytest.raises(Error, match=r'no op has transform\.target_tag = "start"'):
        tagged_op(module, "start")


@pytest.mark.parametrize(("iterations", "is_folded"), [("0", False), ("%n", True)])
def test_a_registered_pass_takes_constants_and_parameters_as_options(iterations, is_folded):
    payload = "func.func @f(%a: i32) {\n%unused = arith.addi %a, %a : i32\nreturn\n}"
    types = f"{OP}, {PARAM}" if iterations == "%n" else OP
    steps = f"""%n = transform.param.constant 3 : i64 -> {PARAM}
    %f = transform.structured.match ops{{["func.func"]}} in %root : ({OP}) -> {OP}
    %g = transform.apply_registered_pass "canonicalize"
        with options = {{"top-down" = true, "region-simplify" = "normal", "max-iterations" = {iterations}}}
        to %f : ({types}) -> {OP}"""
    assert ("addi" not in str(scheduled(payload, steps))) == is_folded


def test_a_convolution_is_transposed_and_then_decomposed():
    steps = f"""{CONV}%moved = transform.structured.transpose_conv2d %conv : ({OP}) -> {OP}
    %flat = transform.structured.decompose %moved : ({OP}) -> {OP}"""
    assert "linalg.conv_1d_nwc_wcf" in str(assert_preserves(PAYLOAD, lambda m: apply_steps(m, steps)))
