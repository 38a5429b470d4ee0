import pytest
from helpers.oracle import needs_mlir, run_mlir_opt
from helpers.text import assert_mlir_reads_the_same, assert_rejected, assert_round_trips

from tilery.dialects import pdl, transform
from tilery.ir import registry
from tilery.syntax.formats import syntax_of


def schedule(steps, mark="consumed"):
    text = f"""module attributes {{transform.with_named_sequence}} {{
    transform.named_sequence @main(%h: OP {{transform.{mark}}}, %p: INT {{transform.readonly}}) {{\n{steps}\ntransform.yield\n}} }}"""
    return text.replace("OP", "!transform.any_op").replace("INT", "!transform.param<i64>")


VALID = schedule("""
%0:3 = transform.structured.tile_using_for %h tile_sizes [[4], 0, %p] interchange = [1, 0] : (OP, INT) -> (OP, OP, OP)
%1:2 = transform.structured.tile_using_forall %h tile_sizes *(%p) : (OP, INT) -> (OP, OP)
%2:2 = transform.structured.tile_using_forall %h num_threads [] tile_sizes [2] : (OP) -> (OP, OP)
%3 = transform.structured.split %h after %p {dimension = 0} : OP, INT
%4 = transform.apply_registered_pass "cse" with options = {"b" = %p, "a" = [1, %p]} to %h : (OP, INT, INT) -> OP
%5 = transform.get_operand %h[except(0, -1)] : (OP) -> !transform.any_value
%6 = transform.tune.knob<"k"> = 2 from options = [1, 2] -> !transform.any_param
transform.structured.vectorize %h vector_sizes [] : OP
transform.tune.alternatives<"a"> selected_region = %p : INT {
}, {
}
transform.annotate %h "a" = %p : OP, INT
transform.sequence %h, %p : OP, INT failures(suppress) {
^bb0(%a: OP, %b: INT):
}
""")
FAULTY = [
    (schedule("transform.structured.generalize %h : (OP) -> OP", "readonly"), "consumes argument #0"),
    (schedule("transform.structured.tile_using_for %h tile_sizes [4, 4] : (OP) -> (OP, OP)"), "makes 2 loops"),
    (schedule("transform.structured.interchange %h iterator_interchange = [0, 2] : (OP) -> OP"), "a permutation"),
    (schedule("transform.include @other failures(propagate) () : () -> ()"), "no named sequence"),
    (schedule("transform.apply_patterns to %h { transform.print } : OP"), "only sets of patterns"),
    (schedule("transform.split_handle %h : (OP) -> INT"), "can't split"),
    (schedule("transform.get_result %h[1, 1] : (OP) -> !transform.any_value"), "a position twice"),
    (schedule("").replace("attributes {transform.with_named_sequence}", ""), "must be in a module that has"),
    ('pdl.pattern : benefit(1) {\n%t = type\n%op = operation\nrewrite %op with "f"\n}', "not used by anything"),
]  # fmt: skip


def test_round_trip():
    assert_round_trips(VALID)


@needs_mlir
def test_mlir_agrees():
    assert_mlir_reads_the_same(VALID)
    refused = run_mlir_opt("\n// -----\n".join(text for text, _ in FAULTY), "--split-input-file")
    assert refused.stderr.count(" error: ") == len(FAULTY)


@pytest.mark.parametrize(("text", "message"), FAULTY)
def test_faults(text, message):
    assert_rejected(text, message)


@pytest.mark.parametrize("dialect", [pdl, transform])
def test_every_op_is_exported_and_has_a_format_that_compiles(dialect):
    ops = [op for op in registry.OPS.values() if op.__module__.startswith(dialect.__name__)]
    assert ops
    for op in ops:
        assert getattr(dialect, op.__name__) is op
        assert syntax_of(op).is_custom


def test_only_a_sequences_own_steps_count_as_consuming_its_arguments():
    nested = (
        "transform.foreach %p : INT {\n^bb0(%i: INT):\ntransform.structured.generalize %h : (OP) -> OP\n}"
    )
    assert_round_trips(schedule(nested, "readonly"))


@pytest.mark.parametrize(
    ("step", "flag"),
    [
        ("transform.structured.bufferize_to_allocation %h {FLAG} : OP", "bufferize_destination_only"),
        (
            'transform.apply_conversion_patterns to %h {} {legal_ops = ["a.b"] FLAG} : OP',
            ", preserve_handles",
        ),
    ],
)
def test_a_flag_may_keep_a_step_from_consuming_its_handle(step, flag):
    assert_round_trips(schedule(step.replace("FLAG", flag), "readonly"))
    assert_rejected(schedule(step.replace("FLAG", ""), "readonly"), "consumes argument #0")
