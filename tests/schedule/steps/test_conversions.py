import numpy as np
import pytest
from helpers.oracle import mlir_opt, needs_mlir
from helpers.scheduling import assert_compiles, preserved_by, refusal_by
from helpers.text import op_names

import tilery
from tilery.dialects import transform
from tilery.ir import registry
from tilery.ir.diagnostics import handling_diagnostics
from tilery.schedule.state import STEPS
from tilery.schedule.wiring import PATTERN_SETS

ROW = "memref<4xi32, strided<[1], offset: ?>>"
PAYLOAD = f"""func.func @f(%m: memref<12xi32>, %shape: memref<2xindex>, %n: index) {{
  %c1 = arith.constant 1 : index
  %rows = memref.reshape %m(%shape) : (memref<12xi32>, memref<2xindex>) -> memref<?x4xi32>
  scf.forall (%i) in (3) {{
    %row = memref.subview %rows[%i, 0] [1, 4] [1, 1] : memref<?x4xi32> to {ROW}
    scf.for %j = %c1 to %n step %c1 {{
      %k = arith.subi %j, %c1 : index
      %v = memref.load %row[%k] : {ROW}
      memref.store %v, %row[%j] : {ROW}
    }}
  }}
  return
}}"""
ARGS = [np.arange(12, dtype=np.int32), np.array([3, 4]), 3]
CONVERTER = "memref.memref_to_llvm_type_converter"


def converting(*patterns, **options):
    return lambda s: s.match("func.func").apply("apply_conversion_patterns", patterns=patterns, **options)


def test_every_step_and_set_of_patterns_has_an_implementation():
    ours = [kind for kind in registry.OPS.values() if kind.__module__.startswith(transform.__name__)]
    steps = [kind for kind in ours if issubclass(kind, transform.Step)]
    sets = [kind for kind in ours if issubclass(kind, transform.PatternSet)]
    assert steps and [kind.name for kind in steps if STEPS.get(kind) is None] == []
    assert sets and [kind.name for kind in sets if PATTERN_SETS.get(kind) is None] == []


def test_views_are_spelled_out():
    def write(s):
        s.match("func.func").apply_patterns("memref.expand_ops", "memref.expand_strided_metadata")

    names = op_names(preserved_by(PAYLOAD, write, args=ARGS))
    assert "memref.reinterpret_cast" in names and not {"memref.reshape", "memref.subview"} & set(names)
    assert_compiles(PAYLOAD, write, ARGS)


@pytest.mark.parametrize(("rows", "message"), [(2, "'memref.reshape'"), (400, "'memref.reshape'"), (3, None)])
def test_a_view_that_is_spelled_out_is_still_checked(rows, message):
    s = tilery.Schedule()
    s.match("func.func").apply_patterns("memref.expand_ops", "memref.expand_strided_metadata")
    if message is None:
        text, message = PAYLOAD.replace("in (3)", "in (4)"), "'memref.subview' is out of bounds"
    else:
        text = PAYLOAD
    storage = np.arange(40, dtype=np.int32)
    with pytest.raises(tilery.Error, match=message):
        tilery.compile(text, s).f(storage[:12], np.array([rows, 4]), 3)
    assert list(storage[12:]) == list(range(12, 40))


def test_a_reshape_of_unknown_rank_is_still_checked():
    text = """func.func @f(%m: memref<*xi32>, %shape: memref<1xindex>) {
      %flat = memref.reshape %m(%shape) : (memref<*xi32>, memref<1xindex>) -> memref<?xi32>
      %one = arith.constant 1 : i32
      linalg.fill ins(%one : i32) outs(%flat : memref<?xi32>)
      return
    }"""
    s = tilery.Schedule()
    s.match("func.func").run_pass("memref-expand")
    f, matrix = tilery.compile(text, s).f, np.zeros((2, 3), np.int32)
    with pytest.raises(tilery.Error, match="number of elements"):
        f(matrix, np.array([7]))
    f(matrix, np.array([6]))
    assert matrix.all()


@needs_mlir
def test_loops_become_branches_and_the_rest_is_left_with_one_remark():
    patterns = [
        "scf.scf_to_control_flow",
        ("dialect_to_llvm", {"dialect_name": "memref"}),
        "func.func_to_llvm",
    ]
    write, remarks = converting(*patterns, type_converter=[CONVERTER], legal_dialects=["arith"]), []
    with handling_diagnostics(remarks.append):
        module = preserved_by(PAYLOAD, write, args=ARGS)
    assert "cf.cond_br" in mlir_opt(module) and "scf." not in str(module)
    assert len(remarks) == 1 and "left to the code generator" in remarks[0].message
    assert_compiles(PAYLOAD, write, ARGS)


def test_legal_ops_stay():
    write = converting("scf.scf_to_control_flow", legal_ops=["scf.forall"], partial_conversion=True)
    assert {"scf.forall", "scf.for"} <= set(op_names(preserved_by(PAYLOAD, write, args=ARGS)))
    write = converting("scf.scf_to_control_flow", legal_ops=["scf.for"], partial_conversion=True)
    names = op_names(preserved_by(PAYLOAD, write, args=ARGS))
    assert "scf.for" in names and "scf.forall" not in names


@pytest.mark.parametrize(
    ("write", "reason"),
    [
        (converting("scf.scf_to_control_flow"), "is not legal"),
        (
            converting(illegal_ops=["memref.load"], legal_dialects=["memref"], partial_conversion=True),
            "'memref.load' is not",
        ),
        (converting(("dialect_to_llvm", {"dialect_name": "linalg"})), "no conversion to LLVM"),
        (converting(type_converter=[(CONVERTER, {"index_bitwidth": 32})]), "have 64 bits"),
        (
            lambda s: s.root.apply_patterns(
                "memref.fold_memref_alias_ops", "memref.extract_address_computations"
            ),
            "undo each other",
        ),
    ],
)
def test_what_would_not_be_converted_is_refused(write, reason):
    assert reason in refusal_by(PAYLOAD, write)
