import itertools

import numpy as np
import pytest
from helpers.memory_safety import Both

import tilery
from tilery.dialects.tilery.lifetimes import Track
from tilery.driver import compiler
from tilery.driver.options import Options

T = "memref<4xi32>"
HELPERS = f"""
memref.global "private" constant @table : {T} = dense<[1, 2, 3, 4]>
memref.global "private" @state : {T} = dense<0>
func.func private @fill(%m: {T}) {{
  %v = arith.constant 9 : i32  linalg.fill ins(%v : i32) outs(%m : {T})  return }}
func.func private @free(%m: {T}) {{ memref.dealloc %m : {T}  return }}
func.func private @same(%m: {T}) -> {T} {{ return %m : {T} }}
func.func private @new() -> {T} {{
  %m = memref.alloc() : {T}  call @fill(%m) : ({T}) -> ()  return %m : {T} }}
func.func private @either(%m: {T}, %own: i1) -> {T} {{
  %s = memref.alloca() : {T}  call @fill(%s) : ({T}) -> ()
  %r = arith.select %own, %s, %m : {T}  return %r : {T} }}
func.func private @constants() -> {T} {{ %t = memref.get_global @table : {T}  return %t : {T} }}
"""
PRELUDE = f"""
  %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %v = arith.constant 5 : i32
  %a = memref.alloc() : {T}  linalg.fill ins(%v : i32) outs(%a : {T})
  %t = memref.get_global @table : {T}
"""


def read(name):
    return f"memref.copy {name}, %m : {T} to {T}"


def free(name):
    return f"memref.dealloc {name} : {T}"


def write(name):
    return f"memref.store %v, {name}[%c1] : {T}"


BODIES = {
    "second free": f"{free('%a')} scf.if %p {{ {free('%a')} }}",
    "free in a loop": f"scf.for %i = %c0 to %n step %c1 {{ {free('%a')} }}",
    "second free after reuse": f"{free('%a')} %b = call @new() : () -> {T} scf.if %p {{ {free('%a')} }} {read('%b')}",
    "free of an argument": f"%s = arith.select %p, %m, %a : {T} {free('%s')}",
    "free of an alloca": f"%s = memref.alloca() : {T} scf.if %p {{ {free('%s')} }}",
    "free of a global": f"%g = memref.get_global @state : {T} scf.if %p {{ func.call @free(%g) : ({T}) -> () }}",
    "free of a constant": f"scf.if %p {{ {free('%t')} }}",
    "free through a view": f"%s = memref.cast %a : {T} to memref<*xi32> memref.dealloc %s : memref<*xi32> scf.if %p {{ {read('%a')} }}",
    "read": f"scf.if %p {{ {free('%a')} }} {read('%a')}",
    "write in a loop": f"{free('%a')} scf.for %i = %c0 to %n step %c1 {{ {write('%a')} }}",
    "free between iterations": f"scf.for %i = %c0 to %n step %c1 {{ {write('%a')} scf.if %p {{ func.call @free(%a) : ({T}) -> () }} }}",
    "view": f"%s = memref.subview %a[1] [2] [1] : {T} to memref<2xi32, strided<[1], offset: 1>> scf.if %p {{ {free('%a')} }} "
    "memref.store %v, %s[%c0] : memref<2xi32, strided<[1], offset: 1>>",
    "select": f"%b = call @new() : () -> {T} %s = arith.select %p, %a, %b : {T} {free('%a')} {read('%s')}",
    "reuse": f"{free('%a')} %b = call @new() : () -> {T} %s = arith.select %p, %a, %b : {T} {read('%s')}",
    "callee": f"scf.if %p {{ func.call @free(%a) : ({T}) -> () }} %s = call @same(%a) : ({T}) -> {T} call @fill(%s) : ({T}) -> ()",
    "indirect callee": f"%g = func.constant @free : ({T}) -> () scf.if %p {{ func.call_indirect %g(%a) : ({T}) -> () }} {read('%a')}",
    "passed on but unused": f"{free('%a')} %s = call @same(%a) : ({T}) -> {T} scf.if %p {{ {read('%s')} }}",
    "carried": f"""%s = scf.for %i = %c0 to %n step %c1 iter_args(%x = %a) -> {T} {{
        %y = memref.alloc() : {T}  memref.copy %x, %y : {T} to {T}  {free("%x")}  scf.yield %y : {T} }}
      {read("%s")} scf.if %p {{ {read("%a")} }}""",
    "blocks": f"cf.cond_br %p, ^one(%a : {T}), ^two ^one(%x: {T}): {free('%x')} cf.br ^two ^two: {read('%a')}",
    "realloc": f"%b = memref.realloc %a : {T} to memref<8xi32> scf.if %p {{ {read('%a')} }} memref.dealloc %b : memref<8xi32>",
    "realloc of an argument": f"%s = arith.select %p, %m, %a : {T} %b = memref.realloc %s : {T} to {T} {read('%b')}",
    "alloca of a callee": f"%s = call @either(%a, %p) : ({T}, i1) -> {T} {read('%s')}",
    "own alloca through a callee": f"%o = memref.alloca() : {T} call @fill(%o) : ({T}) -> () %s = call @either(%o, %p) : ({T}, i1) -> {T} {read('%s')}",
    "alloca scope": f"""%s = memref.alloca_scope -> {T} {{ %o = memref.alloca() : {T}
        %e = arith.select %p, %o, %a : {T}  memref.alloca_scope.return %e : {T} }} {write("%s")}""",
    "to a tensor": f"scf.if %p {{ {free('%a')} }} %x = bufferization.to_tensor %a : {T} to tensor<4xi32> "
    f"bufferization.materialize_in_destination %x in writable %m : (tensor<4xi32>, {T}) -> ()",
    "from a tensor": f"%x = arith.constant dense<3> : tensor<4xi32> %b = bufferization.to_buffer %x : tensor<4xi32> to {T} "
    f"scf.if %p {{ {free('%b')} }} {read('%b')}",
    "conditional dealloc": f"bufferization.dealloc (%a : {T}) if (%p) {read('%a')}",
    "threads": f"scf.forall (%i) in (%n) {{ {free('%a')} }}",
    "constant": f"%s = arith.select %p, %t, %a : {T} {write('%s')} {read('%t')}",
    "constant in a callee": f"%s = arith.select %p, %t, %a : {T} call @fill(%s) : ({T}) -> () {read('%t')}",
    "constant from a callee": f"%s = call @constants() : () -> {T} {read('%s')} scf.for %i = %c0 to %n step %c1 {{ {write('%s')} }}",
    "constant's view": f"%s = memref.expand_shape %t [[0, 1]] output_shape [2, 2] : {T} into memref<2x2xi32> "
    "scf.if %p { linalg.fill ins(%v : i32) outs(%s : memref<2x2xi32>) }",
    "copy to a constant": f"scf.if %p {{ memref.copy %a, %t : {T} to {T} }}",
    "reinterpreted choice": f"%b = memref.alloc() : memref<9xi32> %c = memref.reinterpret_cast %b to offset: [0], sizes: [4], strides: [1] : memref<9xi32> to {T} "
    f"%s = arith.select %p, %m, %c : {T} %w = memref.reinterpret_cast %s to offset: [0], sizes: [9], strides: [1] : {T} to memref<9xi32> "
    "linalg.fill ins(%v : i32) outs(%w : memref<9xi32>)",
}


@pytest.mark.parametrize("name", BODIES)
def test_faults_where_the_interpreter_does(name):
    both = Both(f"{HELPERS} func.func @f(%m: {T}, %p: i1, %n: index) {{ {PRELUDE} {BODIES[name]}\n return }}")
    faults = [both.fault(np.zeros(4, np.int32), p, n) for p, n in itertools.product((True, False), range(4))]
    assert any(faults)
    assert not all(faults)


@pytest.mark.parametrize(
    "body",
    [
        f"%r = call @same(%a) : ({T}) -> {T} scf.if %p {{ {free('%a')} }}",
        f"%s = memref.alloca() : {T} %r = arith.select %p, %s, %m : {T}",
        f"%r = call @either(%m, %p) : ({T}, i1) -> {T}",
    ],
)
def test_freed_memory_does_not_go_back_to_the_caller(body):
    both = Both(f"{HELPERS} func.func @f(%m: {T}, %p: i1) -> {T} {{ {PRELUDE} {body} return %r : {T} }}")
    assert both.fault(np.arange(4, dtype=np.int32), False) is None
    assert "returns memory that has been freed" in str(both.fault(np.arange(4, dtype=np.int32), True))


def test_a_stale_memref_stays_stale_however_often_its_record_is_used_again():
    f = tilery.compile(f"""{HELPERS} func.func @f(%m: {T}, %n: index) {{ {PRELUDE} {free("%a")}
      scf.for %i = %c0 to %n step %c1 {{ %b = func.call @new() : () -> {T} func.call @free(%b) : ({T}) -> () }}
      %c = call @new() : () -> {T} call @fill(%a) : ({T}) -> () {read("%c")} return }}""").f
    for count in range(2**16 - 3, 2**16 + 2):
        with pytest.raises(tilery.Error, match="uses memory that has been freed"):
            f(np.zeros(4, np.int32), count)


def test_orderly_programs_keep_no_records():
    module = tilery.parse(f"""
      memref.global "private" constant @table : {T} = dense<[1, 2, 3, 4]>
      func.func private @add(%x: {T}, %y: {T}) {{ linalg.add ins(%x, %y : {T}, {T}) outs(%y : {T})  return }}
      func.func @f(%m: {T}) {{ {PRELUDE} call @add(%t, %a) : ({T}, {T}) -> () {read("%a")} {free("%a")} return }}""")
    compiler.lower(module, Options.for_host())
    assert not module.walk(Track)


def test_a_write_to_a_read_only_buffer_leaves_its_tensor_alone():
    f = tilery.compile(f"""{HELPERS} func.func @f() -> tensor<4xi32> {{
      %x = arith.constant dense<[1, 2, 3, 4]> : tensor<4xi32>
      %b = bufferization.to_buffer %x read_only : tensor<4xi32> to {T}
      call @fill(%b) : ({T}) -> ()
      return %x : tensor<4xi32> }}""").f
    assert f().tolist() == [1, 2, 3, 4]
