"""A seeded slice of ONNX's own node tests. `make conformance-onnx` runs them all."""

import random
from importlib import import_module

import pytest
from helpers.onnx_models import onnx  # noqa: F401 (it skips these tests without ONNX)

nodes = import_module("conformance.onnx_nodes")

_OPERATORS = """argmax attention batch_normalization col2im conv convtranspose cumsum einsum expand gathernd gemm
gridsample gru if layernormalization loop lstm mod nonmaxsuppression onehot pad qlinearconv qlinearmatmul
reducemean reshape resize scan scatternd slice softmax split squeeze topk unique""".split()


@pytest.fixture(scope="module")
def cases():
    loaded = nodes.load_cases(each for each in nodes.MODULES if each.rpartition(".")[2] in _OPERATORS)
    return sorted(loaded, key=lambda case: case.name)


@pytest.mark.parametrize(
    ("form", "count", "is_interpreted"),
    [("as-written", 12, False), ("as-written", 50, True), ("constants", 40, True), ("symbolic", 40, True)],
)
def test_most_pass_and_none_is_wrong(cases, form, count, is_interpreted):
    chosen = filter(nodes.passes_in_onnx_runtime, random.Random(f"{form}{count}").sample(cases, count))
    outcomes = {
        case.name: nodes.run_in_tilery(nodes.FORMS[form](case), is_interpreted=is_interpreted)
        for case in chosen
    }
    others = {name: each for name, each in outcomes.items() if each.verdict != "passed"}
    assert all(each.verdict == "refused" for each in others.values()), others
    assert len(others) < 0.1 * len(outcomes), others


def test_the_harness_notices_a_wrong_answer(cases):
    case = next(each for each in cases if each.name == "test_gemm_default_no_bias")
    assert nodes.run_in_tilery(case, is_interpreted=True).verdict == "passed"
    shifted = case._replace(outputs=[case.outputs[0] + 1])
    assert nodes.run_in_tilery(shifted, is_interpreted=True).verdict != "passed"
    assert not nodes.passes_in_onnx_runtime(shifted)
