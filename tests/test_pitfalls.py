"""Small programs of kinds on which MLIR has given wrong results."""

import json

import numpy as np
import pytest
from helpers.oracle import SHARED, needs_shared

import tilery
from tilery.arrays.dtypes import numpy_dtype
from tilery.cli.main import main

pytestmark = needs_shared

FOLDER = SHARED / "pitfalls"
CASES = list(map(json.loads, (FOLDER / "cases.jsonl").read_text().splitlines())) if FOLDER.is_dir() else []
RUNNERS = {
    "interpreted": lambda text: tilery.interpret(text),
    "compiled": lambda text: tilery.compile(text, schedule=False),
    "compiled as it stands": lambda text: tilery.compile(text, schedule=False, auto=False),
}


def test_there_are_cases():
    assert CASES


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case, runner, capsys):
    status = main(["opt", str(FOLDER / f"{case['name']}.mlir"), *case["flags"]])
    text, complaint = capsys.readouterr()
    if status or case["must"] == "refuse":
        assert status == 1 and "refuse" in case["must"], complaint
        assert (
            ".mlir:" in complaint
            and "no implementation" not in complaint
            and "doesn't handle" not in complaint
        )
        return
    function = RUNNERS[runner](text).f
    try:
        results = function(*(np.array(arg["value"], numpy_dtype(arg["dtype"])) for arg in case["args"]))
    except tilery.Error as error:  # where only run time can tell, the refusal comes then
        assert "refuse" in case["must"] and "assertion failed" in error.message
        return
    for actual, expected in zip(
        results if isinstance(results, tuple) else [results], case["results"], strict=True
    ):
        assert np.shape(actual) == np.shape(expected)
        if actual.dtype.kind in "biu":
            assert actual.tolist() == expected
        else:
            np.testing.assert_allclose(actual.astype(float), expected, rtol=1e-5, atol=1e-6)
