import numpy as np
import pytest
from helpers.oracle import needs_mlir
from helpers.running import assert_preserves
from helpers.text import assert_mlir_reads_the_same, assert_rejected, assert_round_trips, op_names

from tilery.rewrite import canonicalize

ADD = "%s = arith.addi %a, %i : index"
CAST = "%u = tensor.cast %t : tensor<4xindex> to tensor<?xindex>"
WRITE = """%e = tensor.from_elements %i : tensor<1xindex>
  scf.forall.in_parallel { tensor.parallel_insert_slice %e into %o[%i] [1] [1] : tensor<1xindex> into tensor<?xindex> }"""
PICK = "%r = tensor.extract %l[%c1] : tensor<?xindex>"
REDUCE = """scf.reduce(%i : index) { ^bb0(%x: index, %y: index): %s = arith.addi %x, %y : index
  scf.reduce.return %s : index }"""

# The body, the scf op that it has, and the text that takes that op's place or None if it goes.
CASES = {
    "no trips": (f"%r = scf.for %i = %c4 to %c1 step %c1 iter_args(%a = %n) -> index {{ {ADD} scf.yield %s : index }}", "scf.for", None),
    "one trip": (f"%r = scf.for %i = %c1 to %c4 step %c4 iter_args(%a = %n) -> index {{ {ADD} scf.yield %s : index }}", "scf.for", None),
    "idle iter args": (
        f"""%r, %f, %g = scf.for %i = %c0 to %n step %c1 iter_args(%a = %n, %b = %n, %c = %n) -> (index, index, index) {{
          {ADD} %p = arith.muli %c, %b : index scf.yield %s, %b, %p : index, index, index }}""",
        "scf.for", "-> (index) {",
    ),
    "cast through for": (
        f"""{CAST} %l = scf.for %i = %c0 to %c4 step %c1 iter_args(%o = %u) -> tensor<?xindex> {{
          %x = tensor.insert %i into %o[%i] : tensor<?xindex> scf.yield %x : tensor<?xindex> }} {PICK}""",
        "scf.for", "-> (tensor<4xindex>) {",
    ),
    "unit forall dimension": (
        f"{CAST} %l = scf.forall (%j, %i) in (%c1, %c4) shared_outs(%o = %u) -> tensor<?xindex> {{ {WRITE} }} {PICK}",
        "scf.forall", "in (4) shared_outs",
    ),
    "one forall trip": (
        f"{CAST} %l = scf.forall (%i) = (1) to (3) step (2) shared_outs(%o = %u) -> tensor<?xindex> {{ {WRITE} }} {PICK}",
        "scf.forall", None,
    ),
    "one parallel trip": (f"%r = scf.parallel (%i) = (%c1) to (%c4) step (%c4) init (%n) -> index {{ {REDUCE} }}", "scf.parallel", None),
    "select": (
        "%p = arith.cmpi slt, %n, %c4 : index %r = scf.if %p -> index { scf.yield %n : index } else { scf.yield %c1 : index }",
        "scf.if", None,
    ),
    "known condition": (
        """%p = arith.cmpi slt, %n, %c4 : index %r = scf.if %p -> index {
          %s = arith.select %p, %c1, %c4 : index scf.yield %s : index } else { scf.yield %n : index }""",
        "scf.if", None,
    ),
    "known case": (
        "%r = scf.index_switch %c1 -> index case 1 { scf.yield %n : index } default { scf.yield %c0 : index }",
        "scf.index_switch", None,
    ),
    "one block": ("%r = scf.execute_region -> index { scf.yield %n : index }", "scf.execute_region", None),
    "invariant in while": (
        """%r, %f = scf.while (%a = %c0, %b = %n) : (index, index) -> (index, index) {
          %p = arith.cmpi slt, %a, %b : index scf.condition(%p) %a, %b : index, index
        } do { ^bb0(%a: index, %b: index): %s = arith.addi %a, %c4 : index scf.yield %s, %b : index, index }""",
        "scf.while", ": (index) -> index {",
    ),
}  # fmt: skip


def program(name):
    constants = "".join(f"%c{i} = arith.constant {i} : index\n" for i in (0, 1, 4))
    return f"func.func @f(%n: index, %t: tensor<4xindex>) -> index {{\n{constants}{CASES[name][0]}\nreturn %r : index\n}}"


@pytest.mark.parametrize("name", CASES)
def test_canonical_form(name):
    assert_round_trips(program(name))
    _, op, text = CASES[name]
    for n in (2, 7):
        module = assert_preserves(program(name), canonicalize, args=[n, np.arange(10, 14)])
    assert op not in op_names(module) if text is None else text in str(module)


@needs_mlir
def test_mlir_reads_the_same():
    assert_mlir_reads_the_same(
        "\n".join(program(name).replace("@f", f"@f{i}") for i, name in enumerate(CASES))
    )


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("one trip", "scf.yield %s : index", "", "0 yielded values"),
        ("one trip", "-> index { %s", "-> index : i32 { %s", "used here as i32"),
        ("one forall trip", "to (3)", "to (3, 3)", "the loop needs 1"),
        ("one forall trip", "into %o", "into %u", "only into a shared output"),
        ("one parallel trip", "step (%c4)", "step (%c0)", "not positive"),
        ("select", " else { scf.yield %c1 : index }", "", "needs an else region"),
        ("known case", "default", "case 1 { scf.yield %n : index } default", "case 1 twice"),
        ("invariant in while", "%a, %b : index, index", "%a : index", "1 forwarded value"),
    ],
)
def test_slips_are_rejected(name, old, new, message):
    assert_rejected(program(name).replace(old, new), message)
