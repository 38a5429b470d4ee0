import numpy as np
import pytest
from helpers.running import run

from tilery import interpreter
from tilery.dialects.reader import read_module
from tilery.ir import Error


def test_blocks_and_switches():
    text = """func.func @collatz(%start: i32) -> i32 {
      %c0 = arith.constant 0 : i32
      %c1 = arith.constant 1 : i32
      %c3 = arith.constant 3 : i32
      cf.br ^head(%start, %c0 : i32, i32)
    ^head(%n: i32, %steps: i32):
      %more = arith.addi %steps, %c1 : i32
      cf.switch %n : i32, [default: ^body, 1: ^done(%steps : i32)]
    ^body:
      %odd = arith.trunci %n : i32 to i1
      %half = arith.shrui %n, %c1 : i32
      %triple = arith.muli %n, %c3 : i32
      %up = arith.addi %triple, %c1 : i32
      cf.cond_br %odd, ^head(%up, %more : i32, i32), ^head(%half, %more : i32, i32)
    ^done(%count: i32):
      return %count : i32
    }"""
    assert run(text, 27) == 111


FACTORIAL = """func.func @f(%n: i64) -> i64 {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %end = arith.cmpi eq, %n, %c0 : i64
  %r = scf.if %end -> i64 {
    scf.yield %c1 : i64
  } else {
    %less = arith.subi %n, %c1 : i64
    %self = func.constant @f : (i64) -> i64
    %rest = func.call_indirect %self(%less) : (i64) -> i64
    %product = arith.muli %rest, %n : i64
    scf.yield %product : i64
  }
  return %r : i64
}"""


def test_recursion():
    assert run(FACTORIAL, 10) == 3628800
    assert run(FACTORIAL, 400) == 0
    with pytest.raises(Error, match=r"10:13: error: .* the calls of @f nest too deeply"):
        run(FACTORIAL, -1)


def test_structured_loops():
    text = """func.func @f(%n: index, %top: i8) -> (index, index, i8, index) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %power = scf.while (%p = %c1) : (index) -> index {
        %go = arith.cmpi slt, %p, %n : index
        scf.condition(%go) %p : index
      } do {
      ^bb0(%p: index):
        %next = arith.muli %p, %c2 : index
        scf.yield %next : index
      }
      %sum = scf.parallel (%i, %j) = (%c0, %c1) to (%n, %n) step (%c1, %c2) init (%c1) -> index {
        %term = arith.muli %i, %j : index
        scf.reduce(%term : index) {
        ^bb0(%a: index, %b: index):
          %s = arith.addi %a, %b : index
          scf.reduce.return %s : index
        }
      }
      %zero = arith.constant 0 : i8
      %step = arith.constant 100 : i8
      %last = scf.for unsigned %i = %zero to %top step %step iter_args(%x = %zero) -> i8 : i8 {
        scf.yield %i : i8
      }
      %case = scf.index_switch %n -> index
      case 4 { scf.yield %c1 : index }
      case 5 { scf.yield %c2 : index }
      default { scf.yield %c0 : index }
      return %power, %sum, %last, %case : index, index, i8, index
    }"""
    assert run(text, 5, -1) == (8, 1 + 10 * 4, 200 - 256, 2)


def test_affine_ops():
    text = """func.func @f(%m: memref<8xi32>, %n: index) -> (i32, index, index, index) {
      affine.for %i = max affine_map<()[s] -> (0, s - 9)>()[%n] to min affine_map<()[s] -> (8, s)>()[%n] {
        affine.if affine_set<(d) : (d mod 2 == 0, d - 1 >= 0)>(%i) {
          %x = affine.load %m[%i - 1] : memref<8xi32>
          affine.store %x, %m[%i] : memref<8xi32>
        }
      }
      %common = affine.parallel (%i) = (0) to (6) reduce ("andi") -> i32 {
        %x = affine.load %m[%i] : memref<8xi32>
        affine.yield %x : i32
      }
      %negative = affine.apply affine_map<()[s] -> (-s)>()[%n]
      %d:2 = affine.delinearize_index %negative into (3) : index, index
      %back = affine.linearize_index [%d#0, %d#1] by (3) : index
      return %common, %d#0, %d#1, %back : i32, index, index, index
    }"""
    memory = np.arange(-8, 0, dtype=np.int32)
    assert run(text, memory, 5) == (-8, -2, 1, -5)
    assert memory.tolist() == [-8, -7, -7, -5, -5, -3, -2, -1]


def test_a_race_shows_as_undefined():
    text = """func.func @f(%t: tensor<1xindex>) -> tensor<1xindex> {
      %r = scf.forall (%i) in (4) shared_outs(%o = %t) -> tensor<1xindex> {
        %x = tensor.from_elements %i : tensor<1xindex>
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %x into %o[0] [1] [1] : tensor<1xindex> into tensor<1xindex>
        }
      }
      return %r : tensor<1xindex>
    }"""
    assert run(text, [9]) != run(text, [9], undefined=1)


def test_the_step_budget_ends_an_endless_loop():
    with pytest.raises(interpreter.OutOfSteps, match="within 1000 steps"):
        run("func.func @f() { cf.br ^a\n^a: cf.br ^a }", max_steps=1000)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ('%no = arith.constant false\ncf.assert %no, "too {big}"', "3:1: error: assertion failed: too {big}"),
        ("scf.for %i = %n to %n step %n {}", "the step 0, which is not positive"),
        ("%r = affine.apply affine_map<()[s] -> (1 floordiv s)>()[%n]", "'affine.apply' op divides by zero"),
        ("%v = arith.constant dense<0> : vector<[4]xi8>", "scalable vectors are not supported"),
        ("%v = vector.vscale", "2:6: error: 'vector.vscale' is not supported at run time"),
        ("%v = arith.constant 1.0 : f8E5M2", "values of type f8E5M2 are not supported"),
        ("%v = tensor.empty() : tensor<2xcomplex<f32>>", "values of type complex<f32> are not supported"),
        (
            "func.call @elsewhere() : () -> ()",
            "2:1: error: the external function @elsewhere has no definition",
        ),
        ("func.call @printF32() : () -> ()", "the external function @printF32 has no definition"),
        ('"other.op"() : () -> ()', "'other.op' is not supported at run time"),
        (
            "%t = arith.constant dense_resource<gone> : tensor<2xf32>",
            "2:6: error: the data of the resource 'gone'",
        ),
    ],
)
def test_faults_and_refusals(body, message):
    text = f"func.func @f(%n: index) {{\n{body}\nreturn }}\nfunc.func private @elsewhere()\nfunc.func private @printF32()"
    with pytest.raises(Error) as raised:
        run(read_module(text, allow_unregistered=True), 0)
    assert message in str(raised.value)
