import pytest
from helpers.structured import last_op

from tilery.dialects.reader import read_module
from tilery.transforms.structured.kernel.fills import leading_fills

TYPE = "memref<64xi32>"


@pytest.mark.parametrize(
    ("source", "loaded", "is_taken"), [("%m", "%m", True), ("%again", "%m", False), ("%m", "%again", False)]
)
def test_a_fill_stays_if_the_op_reads_the_buffer_under_another_name(source, loaded, is_taken):
    text = f"""memref.global @g : {TYPE} = dense<1>
    func.func @f(%m: {TYPE}) {{
      %g = memref.get_global @g : {TYPE}
      %again = memref.get_global @g : {TYPE}
      %five = arith.constant 5 : i32
      linalg.fill ins(%five : i32) outs(%g : {TYPE})
      linalg.map ins({source} : {TYPE}) outs(%g : {TYPE}) (%x: i32, %old: i32) {{
        %i = linalg.index 0 : index
        %loaded = memref.load {loaded}[%i] : {TYPE}
        %y = arith.addi %x, %loaded : i32
        linalg.yield %y : i32
      }}
      return
    }}"""
    assert bool(leading_fills(last_op(read_module(text)))) == is_taken
