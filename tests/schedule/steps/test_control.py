"""Control flow, navigation and matching in schedules."""

import pytest
from helpers.scheduling import assert_refused, scheduled

from tilery.ir import Error
from tilery.ir.diagnostics import handling_diagnostics

PAYLOAD = """func.func @f(%a: tensor<4x8xf32>, %b: tensor<8x2xf32>, %c: tensor<4x2xf32>, %n: i32) -> (tensor<4x2xf32>, i32) {
  %one = arith.constant 1 : i32
  %x = arith.addi %n, %one : i32
  %y = arith.addi %x, %x : i32
  %z = arith.muli %x, %y : i32
  %p = linalg.matmul ins(%a, %b : tensor<4x8xf32>, tensor<8x2xf32>) outs(%c : tensor<4x2xf32>) -> tensor<4x2xf32>
  return %p, %z : tensor<4x2xf32>, i32
}"""
ADDS = '%adds = transform.structured.match ops{["arith.addi"]} in %root : (OP) -> OP\n'
REFUSED = "transform.match.operation_empty %h : OP"
SEQUENCES = """
transform.named_sequence @is_add(%h: OP {transform.readonly}) -> OP {
  transform.match.operation_name %h ["arith.addi"] : OP
  transform.yield %h : OP
}
transform.named_sequence @mark(%h: OP {transform.readonly}) {
  transform.annotate %h "test.seen" : OP
  transform.yield
}
transform.named_sequence @meddle(%h: OP {transform.readonly}) -> OP {
  transform.apply_cse to %h : OP
  transform.yield %h : OP
}
transform.named_sequence @forever(%h: OP {transform.readonly}) {
  transform.include @forever failures(suppress) (%h) : (OP) -> ()
  transform.yield
}
transform.named_sequence @outwards(%h: OP {transform.readonly}) {
  %up = transform.get_parent_op %h {allow_empty_results} : (OP) -> OP
  transform.foreach %up : OP {
  ^bb0(%each: OP):
    transform.include @outwards failures(propagate) (%each) : (OP) -> ()
  }
  transform.annotate %h "test.seen" : OP
  transform.yield
}
"""


def typed(text):
    return text.replace("OP", "!transform.any_op").replace("INT", "!transform.param<i64>")


def marked_lines(steps):
    module = scheduled(PAYLOAD, typed(ADDS + steps), typed(SEQUENCES))
    return sorted(op.loc.line for op in module.walk() if "test.seen" in op.attrs)


def mark(handle):
    return f'\ntransform.annotate {handle} "test.seen" : OP\n'


@pytest.mark.parametrize(
    ("steps", "lines"),
    [
        ("transform.include @mark failures(propagate) (%adds) : (OP) -> ()", [3, 4]),
        ("transform.include @outwards failures(propagate) (%adds) : (OP) -> ()", [1, 1, 3, 4]),
        ("%r = transform.foreach_match in %root @is_add -> @mark : (OP) -> OP", [3, 4]),
        (f'transform.tune.alternatives<"a"> selected_region = 1 {{{mark("%root")}}}, {{{mark("%adds")}}}', [3, 4]),
        ("%r = transform.collect_matching @is_add in %root : (OP) -> OP" + mark("%r"), [3, 4]),
        (f"transform.sequence %adds : OP failures(suppress) {{\n^bb0(%h: OP):\n{REFUSED}{mark('%h')}}}", [3, 4]),
        ("%r = transform.foreach %adds : OP -> OP {\n^bb0(%h: OP):\n%p = transform.get_consumers_of_result %h[0] : (OP) -> OP\ntransform.yield %p : OP\n}" + mark("%r"), [4, 5]),
        ("%r = transform.get_producer_of_operand %adds[1] : (OP) -> OP" + mark("%r"), [2, 3]),
        ("%v = transform.get_operand %adds[-1] : (OP) -> !transform.any_value\n%r = transform.get_defining_op %v : (!transform.any_value) -> OP" + mark("%r"), [2, 3]),
        ('%all = transform.structured.match in %root : (OP) -> OP\n%r = transform.select "arith.muli" in %all : (OP) -> OP' + mark("%r"), [5]),
        ("%r = transform.structured.match interface{LinalgOp} in %root : (OP) -> OP" + mark("%r"), [6]),
        ("%r = transform.structured.match attributes {value = 1 : i32} in %root : (OP) -> OP" + mark("%r"), [2]),
        ("%m = transform.merge_handles %root, %adds : OP\n%r:2 = transform.split_handle %m {overflow_result = 1} : (OP) -> (OP, OP)" + mark("%r#1"), [3, 4]),
    ],
)  # fmt: skip
def test_which_ops_are_reached(steps, lines):
    assert marked_lines(steps) == lines


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        (f"transform.sequence %adds : OP failures(propagate) {{\n^bb0(%h: OP):\n{REFUSED}\n}}", "the handle is not empty"),
        ("transform.split_handle %adds : (OP) -> (OP, OP, OP)", "3 results, but the handle has 2 items"),
        ("transform.get_producer_of_operand %adds[0] : (OP) -> OP", "is a block argument"),
        ('transform.get_parent_op %adds {op_name = "scf.for"} : (OP) -> OP', "inside 0 'scf.for' ops"),
        ("transform.get_result %adds[1] : (OP) -> !transform.any_value", "position 1 is out of range"),
        ("transform.foreach %adds, %root : OP, OP {\n^bb0(%h: OP, %g: OP):\n}", "different lengths: 2, 1"),
        (f"transform.alternatives %root : OP {{\n^bb0(%h: OP):{mark('%h')}{REFUSED}\n}}", "every alternative was refused"),
    ],
)  # fmt: skip
def test_refusals(steps, reason):
    assert_refused(PAYLOAD, typed(ADDS + steps), reason)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("transform.include @forever failures(suppress) (%root) : (OP) -> ()", "the recursion never ends"),
        ("transform.collect_matching @meddle in %root : (OP) -> OP", "can't be part of a matcher"),
        ("transform.alternatives %adds : OP {\n^bb0(%h: OP):\n}", "only isolated-from-above ops can be alternative scopes"),
    ],
)  # fmt: skip
def test_definite_failures(steps, message):
    with pytest.raises(Error, match=message) as raised:
        marked_lines(steps)
    assert type(raised.value) is Error


def test_a_scope_that_is_not_isolated_is_pointed_at():
    with pytest.raises(Error) as raised:
        marked_lines("transform.alternatives %adds : OP {\n^bb0(%h: OP):\n}")
    assert [note.message for note in raised.value.notes] == ["this is the scope"]


def test_a_refused_alternative_is_undone():
    def branch(name, end):
        return f'{{\n^bb0(%h: OP):\n%m = transform.structured.match ops{{["{name}"]}} in %h : (OP) -> OP{mark("%m")}{end}\n}}'

    steps = f"transform.alternatives %root : OP {branch('arith.addi', REFUSED)}, {branch('arith.muli', '')}"
    assert marked_lines(steps) == [5]


@pytest.mark.parametrize(
    ("pattern", "lines"),
    [
        ('%all = operands\n%ts = types\n%op = operation "arith.addi"(%all : !pdl.range<value>) -> (%ts : !pdl.range<type>)', [3, 4]),
        ("%v = operand\n%t = type : i32\n%op = operation(%v, %v : !pdl.value, !pdl.value) -> (%t : !pdl.type)", [4]),
        ('%t = type\n%one = attribute = 1 : i32\n%c = operation {"value" = %one} -> (%t : !pdl.type)\n%r = result 0 of %c\n%v = operand\n%op = operation(%v, %r : !pdl.value, !pdl.value) -> (%t : !pdl.type)', [3]),
        ('%t = type\n%all = operands\n%op = operation(%all : !pdl.range<value>) -> (%t : !pdl.type)\n%r = result 0 of %op\n%v = operand\n%user = operation "arith.muli"(%v, %r : !pdl.value, !pdl.value) -> (%t : !pdl.type)\n%w = result 0 of %user\n%rest = operands\n%ret = operation "func.return"(%rest, %w : !pdl.range<value>, !pdl.value)', [4]),
        ('%op = operation "arith.addi"', []),
    ],
)  # fmt: skip
def test_pdl_patterns(pattern, lines):
    arguments = "(%ret : !pdl.operation)" if "%ret" in pattern else ""
    steps = f"""transform.with_pdl_patterns %root : OP {{
    ^bb0(%g: OP):
      pdl.pattern @p : benefit(1) {{\n{pattern}\nrewrite %op with "transform.dialect"{arguments} }}
      sequence %g : OP failures(propagate) {{\n^bb0(%h: OP):\n%m = pdl_match @p in %h : (OP) -> OP{mark("%m")}}}
    }}"""
    assert marked_lines(steps) == lines


def on_the_matmul(condition):
    return typed(f"""%m = transform.structured.match ops{{["linalg.matmul"]}} in %root : (OP) -> OP
    transform.match.structured %m : OP {{\n^bb0(%h: OP):\n{condition}\n}}""")


@pytest.mark.parametrize(
    ("condition", "captured"),
    [
        ("%p = transform.match.structured.rank %h : (OP) -> INT", "3 : i64"),
        ("%p = transform.match.structured.dim %h[except(-1)] {parallel} : (OP) -> INT", "4 : i64, 2 : i64"),
        ('transform.match.structured.body %h {contraction = ["arith.mulf", "arith.addf"]} : OP\n%b, %i, %j, %p = transform.match.structured.classify_contraction_dims %h : (OP) -> (INT, INT, INT, INT)', "2 : i64"),
        ("%v = transform.match.structured.input %h[1] : (OP) -> !transform.any_value\n%p = transform.match.structured.elemental_bitwidth %v : (!transform.any_value) -> INT", "32 : i64"),
    ],
)  # fmt: skip
def test_structured_matchers_capture(condition, captured):
    remarks = []
    with handling_diagnostics(remarks.append):
        scheduled(PAYLOAD, on_the_matmul(f"{condition}\ntransform.debug.emit_param_as_remark %p : INT"))
    assert [remark.message for remark in remarks] == [captured]


@pytest.mark.parametrize(
    ("condition", "reason"),
    [
        ("transform.match.structured.dim %h[all] {parallel} : OP", "loop 2 is a reduction one"),
        ("transform.match.structured.input %h[0] {permutation} : OP", "input #0 is not a permutation"),
        ("transform.match.structured.body %h {elementwise} : OP", "doesn't compute each element"),
        ('transform.match.structured.body %h {contraction = ["arith.addf", "arith.addf"]} : OP', "the body is not"),
        ("%p = transform.match.structured.num_inputs %h : (OP) -> INT\ntransform.match.param.cmpi lt %p, %p : INT", "'2 lt 2' doesn't hold"),
    ],
)  # fmt: skip
def test_structured_matchers_refuse(condition, reason):
    assert_refused(PAYLOAD, on_the_matmul(condition), reason)


@pytest.mark.parametrize(("attributes", "has_body"), [("", True), (", skip_regions", False)])
def test_print(attributes, has_body, capsys):
    function = '%f = transform.structured.match ops{["func.func"]} in %root : (OP) -> OP\n'
    scheduled(PAYLOAD, typed(f'{function}transform.print %f {{name = "here"{attributes}}} : OP'))
    printed = capsys.readouterr().out
    assert printed.startswith("[[[ IR printer: here ]]]\n")
    assert ("func.func" in printed, "arith.muli" in printed) == (True, has_body)


def test_replace():
    steps = """%c = transform.structured.match ops{["arith.constant"]} in %root : (OP) -> OP
    %new = transform.structured.replace %c { arith.constant 7 : TYPE } : (OP) -> OP"""
    assert "arith.addi %arg3, %c7_i32" in str(scheduled(PAYLOAD, typed(steps.replace("TYPE", "i32"))))
    assert_refused(PAYLOAD, typed(steps.replace("TYPE", "i64")), "other result types")
