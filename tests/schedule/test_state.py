"""Handles, failures, and the mechanisms that steps are written with."""

import pytest
from helpers.oracle import SHARED, needs_shared
from helpers.scheduling import assert_refused, schedule_of, scheduled

from tilery.dialects import transform
from tilery.dialects.reader import read_module
from tilery.ir import Error, Refusal, Result, registry
from tilery.schedule import applies_to_each, apply_schedule, find_schedule, remove_schedule
from tilery.schedule.state import STEPS

OP = "!transform.any_op"
PAYLOAD = """func.func @f(%a: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %x = arith.muli %a, %a : i32
  %y = arith.muli %a, %a : i32
  %z = arith.addi %x, %zero : i32
  %w = arith.subi %z, %y : i32
  return %w : i32
}"""


def match(handle, name):
    return f'%{handle} = transform.structured.match ops{{["{name}"]}} in %root : ({OP}) -> {OP}\n'


def mark(handle):
    return f'transform.annotate %{handle} "test.seen" : {OP}\n'


def marked(module):
    return [op.name for op in module.walk() if "test.seen" in op.attrs]


@pytest.fixture(scope="module", autouse=True)
def extra_steps():
    """Steps that only these tests have."""

    class Forgetful(transform.Replacing, name="transform.test_wrong_number_of_results"):
        second = Result(transform.OPS)
        third = Result(transform.OPS)

    class Neighbours(transform.Replacing, name="transform.test_neighbours"):
        second = Result(transform.OPS)

    class Bare(transform.Updating, name="transform.test_bare"): ...

    applies_to_each(Forgetful)(lambda step, target, state: ())
    applies_to_each(Neighbours)(lambda step, target, state: (target.prev, [target, target.next]))
    yield
    for step in (Forgetful, Neighbours, Bare):
        del registry.OPS[step.name]
        STEPS._entries.pop(step, None)


def test_a_wrong_number_of_results():
    text = "transform.sequence {\n^bb0(%h: !pdl.operation):\ntransform.test_wrong_number_of_results %h\n}"
    with pytest.raises(Error, match=r"unexpected number of results \(got 0 expected 3\)") as raised:
        apply_schedule(read_module(text))
    assert raised.value.location.line == 3


@pytest.mark.parametrize(
    ("result", "expected"),
    [(0, ["arith.constant", "arith.muli"]), (1, ["arith.muli", "arith.muli", "arith.addi"])],
)
def test_each_result_lists_its_entry_of_every_target(result, expected):
    steps = match("m", "arith.muli") + f"%r:2 = transform.test_neighbours %m : ({OP}) -> ({OP}, {OP})\n"
    assert marked(scheduled(PAYLOAD, steps + mark(f"r#{result}"))) == expected


def test_a_step_without_an_implementation_says_so_even_when_failures_are_suppressed():
    steps = f"transform.sequence %root : {OP} failures(suppress) {{\n^bb0(%h: {OP}):\ntransform.test_bare %h : {OP}\n}}"
    with pytest.raises(Error, match="has no implementation"):
        scheduled(PAYLOAD, steps)


@pytest.mark.parametrize("stale", ["f", "alias", "m", "v"])
def test_consumption_invalidates_the_handle_its_aliases_and_what_is_nested(stale):
    steps = match("f", "func.func") + match("alias", "func.func") + match("m", "arith.muli")
    steps += f"%v = transform.get_result %m[0] : ({OP}) -> !transform.any_value\n"
    steps += f'%new = transform.apply_registered_pass "cse" to %f : ({OP}) -> {OP}\n'
    assert marked(scheduled(PAYLOAD, steps + mark("new"))) == ["func.func"]
    use = f'transform.debug.emit_remark_at %{stale}, "x" : {"!transform.any_value" if stale == "v" else OP}'
    with pytest.raises(Error, match="invalidated") as raised:
        scheduled(PAYLOAD, steps + use)
    assert not isinstance(raised.value, Refusal)
    assert (raised.value.location.line, raised.value.notes[1].location.line) == (8, 7)


def test_handles_follow_replaced_ops():
    steps = match("m", "arith.muli") + f"%two:2 = transform.split_handle %m : ({OP}) -> ({OP}, {OP})\n"
    module = scheduled(PAYLOAD, steps + f"transform.apply_cse to %root : {OP}\n" + mark("two#1"))
    assert marked(module) == ["arith.muli"]
    assert str(module).count("arith.muli") == 1


def test_a_handle_to_an_op_that_folded_away_is_refused():
    steps = match("add", "arith.addi") + f"transform.apply_patterns to %root {{}} : {OP}\n"
    with pytest.raises(Refusal, match="no op like it took its place"):
        scheduled(PAYLOAD, steps + mark("add"))


def test_handle_types_are_checked_and_a_refusal_names_both_places():
    steps = match("m", "arith.muli") + f'transform.cast %m : {OP} to !transform.op<"arith.addi">'
    refusal = assert_refused(PAYLOAD, steps, "can't hold a 'arith.muli'")
    assert (str(refusal.location), str(refusal.notes[0].location)) == ("<schedule>:4:1", "<string>:3:8")
    assert_refused(PAYLOAD, "transform.param.constant 1 : i32 -> !transform.param<i64>", "can't hold 1 : i32")


def test_a_schedule_neither_sees_nor_changes_itself():
    steps = f"%all = transform.structured.match in %root : ({OP}) -> {OP}\n" + mark("all")
    steps += (
        f'transform.apply_registered_pass "test-transform-dialect-erase-schedule" to %root : ({OP}) -> {OP}'
    )
    module = read_module(PAYLOAD + str(schedule_of(steps)))
    before = str(find_schedule(module).parent_op)
    apply_schedule(module)
    assert str(find_schedule(module).parent_op) == before
    remove_schedule(module)
    assert find_schedule(module) is None
    assert len(marked(module)) == len(module.walk()) == 8


def test_after_step_sees_every_step():
    seen = []
    schedule = schedule_of(match("m", "arith.muli") + mark("m"))
    apply_schedule(read_module(PAYLOAD), schedule, after_step=lambda step: seen.append(step.name))
    assert seen == ["transform.structured.match", "transform.annotate"]


def test_a_missing_entry_point_lists_the_sequences():
    with pytest.raises(Error, match="defines @other; the named sequences are @__transform_main"):
        apply_schedule(read_module(PAYLOAD), schedule_of(""), "other")


@needs_shared
def test_the_pitfall_of_a_reused_handle():
    with pytest.raises(Error, match="invalidated"):
        apply_schedule(read_module((SHARED / "pitfalls" / "handle-reused.mlir").read_text()))


def test_the_first_match_is_returned_if_none_finds_anything():
    def outcome(*names):
        steps = "".join(match(f"h{i}", name) for i, name in enumerate(names))
        return apply_schedule(read_module(PAYLOAD), schedule_of(steps))

    assert outcome("arith.divsi", "arith.andi").ops == ("arith.divsi",)
    assert outcome("arith.divsi", "arith.muli") is None
    assert outcome() is None


@pytest.mark.parametrize(("limit", "additions"), [(0, 1), (1, 0), (-1, 0)])
def test_patterns_run_for_at_most_the_given_iterations(limit, additions):
    steps = "transform.apply_patterns to %root {{ transform.apply_patterns.canonicalization }} {} : {}".format
    assert str(scheduled(PAYLOAD, steps(f"{{max_iterations = {limit}}}", OP))).count("addi") == additions
    assert_refused(PAYLOAD, steps("{max_iterations = -2}", OP), "must be a count or -1")
