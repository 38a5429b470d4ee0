"""Each flag runs the transformation that it names."""

import numpy as np
import pytest
from helpers.running import run
from helpers.text import op_names

from tilery.dialects.reader import read_module
from tilery.ir import Error, verify
from tilery.passes import PASSES

TEXT = """
func.func @main(%t: tensor<*xf32>) -> index {
  %s = shape.shape_of %t : tensor<*xf32> -> tensor<?xindex>
  %again = shape.shape_of %t : tensor<*xf32> -> tensor<?xindex>
  %w = shape.cstr_eq %s, %again : tensor<?xindex>, tensor<?xindex>
  %f = constant @count : (tensor<?xindex>) -> index
  %n = call_indirect %f(%s) : (tensor<?xindex>) -> index
  return %n : index
}
func.func private @count(%s: tensor<?xindex>) -> index {
  %n = shape.num_elements %s : tensor<?xindex> -> index
  return %n : index
}
func.func private @unused(%x: index) -> index {
  %y = arith.muli %x, %x : index
  return %y : index
}"""


@pytest.mark.parametrize(
    ("flag", "gone", "new"),
    [
        ("convert-shape-to-scf", {"shape.shape_of"}, "memref.alloca"),
        ("convert-shape-to-std", {"shape.shape_of", "shape.cstr_eq"}, "shape.cstr_require"),
        ("shape-to-shape-lowering", {"shape.num_elements"}, "shape.reduce"),
        ("convert-shape-constraints", {"shape.cstr_eq"}, "cf.assert"),
        ("remove-shape-constraints", {"shape.cstr_eq"}, None),
        ("lower-all-shapes", {"shape.shape_of", "shape.cstr_eq", "shape.num_elements"}, "cf.assert"),
        ("inline", {"func.constant", "func.call_indirect", "arith.muli"}, None),
        ("symbol-dce", {"arith.muli"}, None),
    ],
)
def test_flags(flag, gone, new):
    module = read_module(TEXT)
    before = set(op_names(module))
    PASSES.get(flag).function(module)
    verify(module)
    after = set(op_names(module))
    assert before - after == gone
    assert new in after if new else after < before
    assert run(module, np.zeros((2, 3, 5), np.float32)) == 30


def test_inline_refuses_another_pipeline():
    with pytest.raises(Error, match="default-pipeline"):
        PASSES.get("inline").function(read_module(TEXT), default_pipeline="cse")
