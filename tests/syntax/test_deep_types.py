"""Types and attributes that are nested as deeply as the parser allows."""

import random

import pytest
from helpers.processes import output_of

import tilery
from tilery.ir import interning
from tilery.syntax import limits

# What comes before and after the inner part, and the levels that this adds.
TYPES = [("tuple<", ">", 1), ("(", ") -> i1", 1), ("memref<1x", ">", 1), ("tensor<1xf32, ", ">", 2)]
ATTRIBUTES = [("[", "]", 1), ("{a = ", "}", 1), ('"s" : tensor<1xf32, ', ">", 2)]


def nested(before, after, levels):
    count = (limits.NESTING - 5) // levels
    return before * count + "i32" + after * count


def holding(attribute):
    return f"module attributes {{test.a = {attribute}}} {{\n}}\n"


def test_a_thread_with_a_small_stack_reads_prints_and_refuses_them():
    script = """if True:
        import tilery
        from runtime.test_guest import on_small_stack
        from syntax.test_deep_types import ATTRIBUTES, TYPES, holding, nested
        def is_kept(text):
            module = tilery.parse(holding(text))
            return str(module.attrs["test.a"]) == text and text in str(module)
        def refusal():
            try:
                tilery.parse(holding(f"tensor<1x{nested(*TYPES[0])}>"))
            except tilery.Error as error:
                return error.message[:49]
        print([on_small_stack(lambda: is_kept(nested(*kind)), 128) for kind in TYPES + ATTRIBUTES])
        print(on_small_stack(refusal, 128))"""
    assert output_of(script) == f"{[True] * 7}\na tensor can't have elements of type tuple<tuple<\n"


def random_attribute(rng, depth):
    if depth == 0:
        return f"affine_map<(d0) -> (d0 + {rng.randrange(1, 9)})>"
    parts = [random_attribute(rng, depth - 1), random_attribute(rng, rng.randrange(min(depth, 3)))]
    a, b = rng.sample(parts, 2)
    return rng.choice([f"[{a}, {b}]", f"{{x = {a}, y = {b}}}", f"(tensor<1xf32, {a}>) -> tensor<2xf32, {b}>"])


@pytest.mark.parametrize("seed", range(10))
def test_the_text_and_its_aliases_are_as_recursion_would_make_them(seed, monkeypatch):
    module = tilery.parse(holding(random_attribute(random.Random(seed), 20)))
    without_recursion = str(module)
    monkeypatch.setattr(interning, "_DEEPEST_RECURSION", limits.NESTING)
    assert without_recursion == str(module)
