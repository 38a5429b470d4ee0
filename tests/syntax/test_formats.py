"""The parts of declarative formats that an extension may use, though no op of Tilery's does."""

import pytest

from tilery.dialects import func, vector
from tilery.dialects.reader import read_module
from tilery.syntax import formats, print_ir

TEXT = """func.func @f(%v: vector<4xf32>) -> f32 {
  %r = vector.extract %v[1] : f32 from vector<4xf32>
  return %r : f32
}
func.func @g() { return }"""
POSITION = "(custom<MixedList>($dynamic_position, $static_position)^)?"


@pytest.mark.parametrize(
    ("op", "format", "spelling"),
    [
        (func.Return, "`with` $values (type($values)^)? attr-dict", "return with %0 f32"),
        (vector.Extract, f"{POSITION} `of` $source attr-dict `:` type($source)", "[1] of %arg0"),
    ],
)
def test_an_optional_group_may_start_with_a_type_or_a_directive(op, format, spelling, monkeypatch):
    module, compiled = read_module(TEXT), formats.Format(op, format)
    monkeypatch.setitem(formats._syntaxes, op, formats.Syntax(compiled.parse, compiled.print))
    assert spelling in str(module)
    assert print_ir(read_module(str(module)), generic=True) == print_ir(module, generic=True)
