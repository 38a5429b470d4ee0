"""Runs ONNX's own node tests, and fails if any gives a wrong answer or too many are refused."""

from __future__ import annotations

import argparse
import pkgutil
import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx.backend.test.case import node as node_tests

import tilery
from conformance.workers import CORES, Crash, run_each
from tilery.arrays.dtypes import Array, is_float
from tilery.frontends.onnx.files import DTYPES

MODULES = [each.name for each in pkgutil.walk_packages(node_tests.__path__, f"{node_tests.__name__}.")]
_VERDICTS = ("passed", "refused", "answered as ONNX Runtime does", "wrong")
_LEAST_SHARE = 0.9  # of the tests that ONNX Runtime passes
_MOST_SETTINGS = 16  # elements of an input that `with_constants` compiles in


class Case(NamedTuple):
    name: str
    model: Any
    inputs: list[Array]
    outputs: list[Array]
    rtol: float
    atol: float


class Outcome(NamedTuple):
    verdict: str  # one of _VERDICTS
    reason: str = ""


def _is_plain(declared: Any) -> bool:
    code = declared.type.tensor_type.elem_type
    return bool(code) and onnx.helper.tensor_dtype_to_np_dtype(code) in DTYPES


def _as_array(value: Any) -> Array:
    return np.asarray(onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value)


def load_cases(modules: Iterable[str] = MODULES) -> list[Case]:
    """Those on plain numeric tensors. Importing a module makes its tests, and all take ten seconds."""
    with warnings.catch_warnings(action="ignore"):
        for name in modules:
            import_module(name)
    cases = []
    for test in node_tests._NodeTestCases:
        if all(map(_is_plain, (*test.model.graph.input, *test.model.graph.output))):
            inputs, outputs = (list(map(_as_array, each)) for each in test.data_sets[0])
            cases.append(Case(test.name, test.model, inputs, outputs, test.rtol, test.atol))
    return cases


def with_constants(case: Case) -> Case:
    """As exporters write it: the sizes, axes and scales after the first input are initializers."""
    model, inputs = onnx.ModelProto.FromString(case.model.SerializeToString()), case.inputs[:1]
    for declared, array in zip(model.graph.input[1:], case.inputs[1:]):
        if array.size <= _MOST_SETTINGS:
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, declared.name))
        else:
            inputs.append(array)
    return case._replace(model=model, inputs=inputs)


def with_symbolic_sizes(case: Case) -> Case:
    """Each size of the first input gets a symbol of its own."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    for declared in model.graph.input[:1]:
        for axis, dim in enumerate(declared.type.tensor_type.shape.dim):
            dim.dim_param = f"size{axis}"
    return case._replace(model=model)


def _difference(case: Case, results: Sequence[Any]) -> str:
    """Empty if there is none. The tolerances are the test's, but at least two steps of its dtype."""
    for number, (got, expected) in enumerate(zip(map(np.asarray, results), case.outputs, strict=True)):
        if (got.dtype, got.shape) != (expected.dtype, expected.shape):
            return f"output {number} is {got.dtype}{got.shape}, not {expected.dtype}{expected.shape}"
        if is_float(got.dtype):
            rtol = max(case.rtol, {"float16": 2**-9, "bfloat16": 2**-6}.get(got.dtype.name, 0))
            agree = np.isclose(got.astype(float), expected.astype(float), rtol, case.atol, equal_nan=True)
        else:
            agree = got == expected
        if not agree.all():
            return f"output {number} has {got[~agree][:3]} for {expected[~agree][:3]}"
    return ""


def run_in_tilery(case: Case, *, is_interpreted: bool = False) -> Outcome:
    try:
        results = (tilery.interpret if is_interpreted else tilery.compile)(case.model).main(*case.inputs)
    except tilery.Error as error:
        return Outcome("refused", error.message)
    results = results if len(case.outputs) > 1 else [results]
    if not (difference := _difference(case, results)):
        return Outcome("passed")
    theirs = _run_in_onnx_runtime(case)
    is_shared = theirs is not None and not _difference(case._replace(outputs=theirs), results)
    return Outcome("answered as ONNX Runtime does" if is_shared else "wrong", difference)


def passes_in_onnx_runtime(case: Case) -> bool:
    results = _run_in_onnx_runtime(case)
    return results is not None and not _difference(case, results)


def _run_in_onnx_runtime(case: Case) -> list[Array] | None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = onnxruntime.InferenceSession(case.model.SerializeToString(), options)
        feeds = {each.name: array for each, array in zip(session.get_inputs(), case.inputs)}
        return list(session.run(None, feeds))
    except Exception:  # it has many kinds, with no common base
        return None


FORMS = {"as-written": lambda case: case, "constants": with_constants, "symbolic": with_symbolic_sizes}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m conformance.onnx_nodes", description=__doc__)
    parser.add_argument("--only", default="", metavar="TEXT", help="use the tests whose names hold this text")
    parser.add_argument("--form", choices=FORMS, default="as-written", help="of the tests' inputs")
    parser.add_argument("--interpret", action="store_true", help="use the reference interpreter")
    parser.add_argument("--workers", type=int, default=CORES)
    parser.add_argument("--verbose", action="store_true", help="list every test that doesn't pass")
    options = parser.parse_args(argv)
    cases = [case for case in load_cases() if options.only in case.name]
    theirs = run_each(passes_in_onnx_runtime, cases, options.workers)
    job = partial(run_in_tilery, is_interpreted=options.interpret)
    ours = run_each(job, list(map(FORMS[options.form], cases)), options.workers)
    counts = {True: Counter[str](), False: Counter[str]()}
    for case, they_pass, answer in zip(cases, theirs, ours):
        verdict, reason = ("wrong", answer.reason) if isinstance(answer, Crash) else answer
        counts[they_pass is True][verdict] += 1
        if verdict == "wrong" or (verdict != "passed" and options.verbose):
            print(f"{verdict}: {case.name}: {reason}")
    for they_pass, count in counts.items():
        listed = ", ".join(f"{count[verdict]} {verdict}" for verdict in _VERDICTS)
        print(f"Of {count.total()} tests that ONNX Runtime {'passes' if they_pass else 'fails'}: {listed}")
    is_enough = counts[True]["passed"] >= _LEAST_SHARE * counts[True].total() > 0
    return 0 if is_enough and not any(count["wrong"] for count in counts.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
