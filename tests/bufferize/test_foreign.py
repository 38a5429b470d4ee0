"""`to_tensor` is a snapshot and `to_buffer` a private copy, whatever the program does with its memrefs."""

import numpy as np
import pytest
from helpers.buffers import bufferized
from helpers.running import assert_preserves

from tilery.bufferize import bufferize
from tilery.transforms.cleanup.cse import eliminate_common_subexpressions

T, M = "tensor<4x4xi32>", "memref<4x4xi32>"
SNAPSHOT = f"%t = bufferization.to_tensor %m : {M} to {T}"
SCRATCH = f"%w = bufferization.to_tensor %m restrict writable : {M} to {T}"
STORE = f"memref.store %zero, %m[%c3, %c3] : {M}"


def program(lines):
    return f"""func.func @f(%m: {M}, %a: {T}) -> {T} {{
      %zero = arith.constant 0 : i32
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      {lines}
      return %r : {T}
    }}"""


def put_back(value):
    return f"bufferization.materialize_in_destination {value} in restrict writable %m : ({T}, {M}) -> ()"


CASES = {
    "a memref is transposed into itself": f"""{SCRATCH}
      %e = tensor.empty() : {T}
      %u = linalg.transpose ins(%w : {T}) outs(%e : {T}) permutation = [1, 0]
      {put_back("%u")}
      %r = arith.addi %a, %a : {T}""",
    "an earlier tensor is read after the memref is updated": f"""{SNAPSHOT}
      {SCRATCH}
      %u = tensor.insert %zero into %w[%c0, %c0] : {T}
      %r = arith.addi %t, %t : {T}
      {put_back("%u")}""",
    "a structured op stores to the memref that it reads": f"""{SNAPSHOT}
      %r = linalg.map ins(%t : {T}) outs(%a : {T}) (%x: i32, %y: i32) {{
        {STORE}
        linalg.yield %x : i32
      }}""",
    "blocks form a loop that reads and then stores": f"""{SNAPSHOT}
      %last = scf.execute_region -> i32 {{
        cf.br ^head(%c0 : index)
      ^head(%i: index):
        %x = tensor.extract %t[%c3, %c3] : {T}
        {STORE}
        %next = arith.addi %i, %c1 : index
        %again = arith.cmpi slt, %next, %c3 : index
        cf.cond_br %again, ^head(%next : index), ^exit
      ^exit:
        scf.yield %x : i32
      }}
      %r = tensor.insert %last into %a[%c0, %c0] : {T}""",
}
ARGUMENTS = [np.arange(start, start + 16, dtype=np.int32).reshape(4, 4) for start in (1, 20)]


@pytest.mark.parametrize("lines", CASES.values(), ids=CASES)
def test_a_tensor_keeps_the_elements_that_its_memref_had(lines):
    bufferized(program(lines), args=ARGUMENTS)


def test_two_buffers_of_one_tensor_are_not_merged():
    lines = f"""%first = bufferization.to_buffer %a : {T} to {M}
      memref.store %zero, %first[%c0, %c0] : {M}
      %second = bufferization.to_buffer %a : {T} to {M}
      %r = bufferization.to_tensor %second : {M} to {T}"""
    assert_preserves(program(lines), eliminate_common_subexpressions, args=ARGUMENTS)


def test_a_buffer_may_have_a_layout_of_its_own():
    columns = "memref<4x4xi32, strided<[1, 4]>>"
    lines = f"""%b = bufferization.to_buffer %a : {T} to {columns}
      %x = memref.load %b[%c1, %c3] : {columns}
      %r = tensor.insert %x into %a[%c0, %c0] : {T}"""
    assert_preserves(program(lines), bufferize, args=ARGUMENTS)
