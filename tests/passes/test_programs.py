"""Each pass of MLIR's runs on a program of `programs/`, which must compute what it did before.

A comment `// PASSES => 2 text; 0 other text` counts texts in the result. `=> unchanged` expects a refusal.
"""

import re
from pathlib import Path

import numpy as np
import pytest
from helpers.oracle import needs_mlir
from helpers.passes import after, assert_passes_preserve
from helpers.running import run

from conformance.oracle import generic_forms
from tilery.dialects.reader import read_module
from tilery.passes import PASSES

CASES = [
    pytest.param(program, passes, expected, id=f"{path.stem}-{number}-{passes}")
    for path in sorted((Path(__file__).parent / "programs").glob("*.mlir"))
    for number, program in enumerate(path.read_text().split("// -----"))
    for passes, expected in re.findall(r"(?m)^// (.*) => (.*)$", program)
]
# The passes of these modules are tested with the stages that they belong to.
TESTED_ELSEWHERE = r"tilery\.(schedule|driver|frontends|passes\.shapes)"


@pytest.mark.parametrize(("program", "passes", "expected"), CASES)
def test_a_pass_does_its_job_and_keeps_the_answer(program, passes, expected):
    text = str(assert_passes_preserve(program, passes))
    if expected == "unchanged":
        assert re.sub(r" \{tilery\.\w+\}", "", text) == str(read_module(program))
        return
    counts = dict(reversed(each.split(" ", 1)) for each in expected.split("; "))
    assert {part: str(text.count(part)) for part in counts} == counts, text


def test_every_pass_has_a_program():
    used = {name for case in CASES for name in re.findall(r"[\w-]+", case.values[1])}
    untested = [
        name
        for name, definition in PASSES.everything().items()
        if definition.function.__module__.startswith("tilery.")
        and not re.match(TESTED_ELSEWHERE, definition.function.__module__)
        and not name.startswith("tilery-")
        and name not in used
    ]
    assert not untested


@needs_mlir
def test_mlir_accepts_what_the_passes_leave():
    forms = generic_forms([str(after(*case.values[:2])) for case in CASES])
    assert not [case.id for case, form in zip(CASES, forms) if not form]


@pytest.mark.parametrize("source", ["tensor<3x?xf32>", "tensor<*xf32>"])
def test_the_size_of_a_tosa_transpose_is_its_inputs(source):
    text = f"""func.func @f(%a: tensor<3x?xf32>) -> index {{
      %c0 = arith.constant 0 : index
      %b = tensor.cast %a : tensor<3x?xf32> to {source}
      %t = tosa.transpose %b {{perms = array<i32: 1, 0>}} : ({source}) -> tensor<?x3xf32>
      %n = tensor.dim %t, %c0 : tensor<?x3xf32>
      return %n : index
    }}"""
    module = after(text, "resolve-ranked-shaped-type-result-dims")
    assert "tosa" not in str(module)
    assert run(module, np.zeros((3, 7), np.float32)) == 7
