"""Inlining, and the removal of dead symbols."""

from functools import partial

import pytest
from helpers.running import assert_preserves, run
from helpers.text import op_names

from tilery.dialects import func
from tilery.dialects.reader import read_module
from tilery.ir import symbol_name, verify
from tilery.transforms.cleanup.inline import inline_calls
from tilery.transforms.cleanup.symbol_dce import eliminate_dead_symbols

ABS = """func.func private @abs(%x: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %negative = arith.cmpi slt, %x, %zero : i32
  cf.cond_br %negative, ^flip, ^done(%x : i32)
^flip:
  %flipped = func.call @minus(%zero, %x) : (i32, i32) -> i32
  return %flipped : i32
^done(%same: i32):
  return %same : i32
}
func.func private @minus(%a: i32, %b: i32) -> i32 {
  %r = arith.subi %a, %b : i32
  return %r : i32
}"""


def callees(module, name="main"):
    (function,) = (f for f in module.walk(func.Func) if f.sym_name == name)
    return [call.callee for call in function.walk(func.Call)]


def symbols(module):
    return [name for op in module.walk() if (name := symbol_name(op))]


def in_a_loop(callee):
    return f"""func.func @main(%x: i32) -> i32 {{
      %one = arith.constant 1 : index
      %three = arith.constant 3 : index
      %r = scf.for %i = %one to %three step %one iter_args(%acc = %x) -> i32 {{
        %y = func.call @{callee}(%acc) : (i32) -> i32
        scf.yield %y : i32
      }}
      return %r : i32
    }}"""


@pytest.mark.parametrize("x", [-7, 4])
@pytest.mark.parametrize("erase", [False, True])
def test_nested_calls_and_several_blocks(x, erase):
    text = f"""func.func @main(%x: i32) -> i32 {{
      %a = call @abs(%x) : (i32) -> i32
      %b = call @minus(%x, %a) : (i32, i32) -> i32
      %c = call @abs(%b) : (i32) -> i32
      %d = arith.addi %a, %c : i32
      return %d : i32
    }}{ABS}"""
    module = assert_preserves(text, partial(inline_calls, erase_unused=erase), args=[x])
    assert "func.call" not in op_names(module)
    assert symbols(module) == (["main"] if erase else ["main", "abs", "minus"])


@pytest.mark.parametrize(
    ("body", "is_inlined"),
    [
        ("{ %r = arith.muli %x, %x : i32 return %r : i32 }", True),
        ("attributes {no_inline} { return %x : i32 }", False),
        ("{ cf.br ^next ^next: return %x : i32 }", False),
        ("{ %m = memref.alloca() : memref<i32> return %x : i32 }", False),
        ("{ %n = arith.index_cast %x : i32 to index affine.for %i = 0 to %n {} return %x : i32 }", False),
    ],
)
def test_what_may_move_into_a_loop(body, is_inlined):
    text = f"{in_a_loop('g')}\nfunc.func private @g(%x: i32) -> i32 {body}"
    module = assert_preserves(text, partial(inline_calls, erase_unused=True), args=[3])
    assert callees(module) == ([] if is_inlined else ["g"])


def test_recursive_and_external_functions_stay():
    module = read_module("""
      func.func @main() { call @wrapper() : () -> () return }
      func.func private @wrapper() { call @even() : () -> () call @self() : () -> () call @outside() : () -> () return }
      func.func private @even() { call @odd() : () -> () return }
      func.func private @odd() { call @even() : () -> () return }
      func.func private @self() { call @self() : () -> () return }
      func.func private @outside()""")
    inline_calls(module, erase_unused=True)
    verify(module)
    assert callees(module) == ["even", "self", "outside"]
    assert "wrapper" not in symbols(module)


def chain(depth, calls):
    functions = ["func.func private @f0(%v: i32) -> i32 { %r = arith.addi %v, %v : i32 return %r : i32 }"]
    for i in range(1, depth + 1):
        body = " ".join(f"%v{j + 1} = call @f{i - 1}(%v{j}) : (i32) -> i32" for j in range(calls))
        name = "@main" if i == depth else f"private @f{i}"
        functions.append(f"func.func {name}(%v0: i32) -> i32 {{ {body} return %v{calls} : i32 }}")
    return read_module("\n".join(functions))


def test_a_deep_chain_is_inlined_whole():
    module = chain(2000, 1)
    inline_calls(module, erase_unused=True)
    assert op_names(module) == ["arith.addi"]
    assert run(module, 4) == 8


def test_growth_is_bounded():
    module = chain(60, 2)
    inline_calls(module)
    verify(module)
    assert 1000 < len(module.walk()) < 20_000


def test_symbols_that_nothing_reaches_are_erased():
    module = read_module("""
      func.func @main() attributes {a.b = [@inner::@named]} { call @used() : () -> () return }
      func.func private @used() { %g = memref.get_global @data : memref<f32> return }
      func.func private @ping() { call @pong() : () -> () return }
      func.func private @pong() { call @ping() : () -> () return }
      memref.global "private" @data : memref<f32>
      memref.global "private" @spare : memref<f32>
      module @inner attributes {sym_visibility = "private"} {
        func.func nested @named()
        func.func @unreachable() { return }
      }
      module @open {
        func.func @visible() { return }
        func.func private @hidden()
      }""")
    eliminate_dead_symbols(module)
    verify(module)
    assert symbols(module) == ["main", "used", "data", "inner", "named", "open", "visible"]


@pytest.mark.parametrize(("argument", "calls"), [("%i", 1), ("%n", 0)])
def test_an_affine_loops_variable_never_becomes_a_symbol(argument, calls):
    text = f"""func.func @f(%n: index) -> index {{
      %r = affine.for %i = 0 to 4 iter_args(%a = %n) -> index {{
        %v = func.call @square({argument}) : (index) -> index
        affine.yield %v : index
      }}
      return %r : index
    }}
    func.func private @square(%x: index) -> index {{
      %r = affine.apply affine_map<()[s] -> (s * s)>()[%x]
      return %r : index
    }}"""
    assert len(assert_preserves(text, inline_calls, args=[5]).walk(func.Call)) == calls
