"""The cache never serves what an earlier version of someone's extension made."""

import pytest
from helpers.processes import output_of

SCRIPT = """
import tilery
from tilery.dialects import arith, transform
from tilery.rewrite import Patterns, apply_patterns
from tilery.rewrite.rules import canonicalizes
from tilery.schedule import register_pass
from tilery.schedule.wiring import applies_to_each, pattern_set

def swap(op, rewriter):
    rewriter.replace(op, arith.{replacement}(op.lhs, op.rhs))

PATTERNS = Patterns()
PATTERNS.on(arith.AddI)(swap)
s = tilery.Schedule()
function = s.match("func.func")
{extension}
source = "func.func @f(%a: i32, %b: i32) -> i32 {{ %c = arith.addi %a, %b : i32 return %c : i32 }}"
print(tilery.compile(source, schedule=str(s)).f(7, 3))
"""
EXTENSIONS = {
    "pass": """
register_pass("tilery-swap")(lambda root: apply_patterns(root, [PATTERNS]))
function.run_pass("tilery-swap")""",
    "step": """
class Swap(transform.Updating, name="transform.tilery.swap"):
    pass
applies_to_each(Swap)(lambda step, op, state: apply_patterns(op, [PATTERNS]) and None)
function.apply("tilery.swap")""",
    "pattern set": """
class Swaps(transform.PatternSet, name="transform.apply_patterns.tilery.swaps"):
    pass
pattern_set(Swaps)(lambda descriptor: PATTERNS)
function.apply_patterns("tilery.swaps")""",
    "canonical form": "canonicalizes(arith.AddI)(swap)",
}


@pytest.mark.parametrize("kind", EXTENSIONS)
def test_each_version_of_an_extension_has_its_own_effect(kind, tmp_path):
    def answer(extension, replacement="AddI"):
        script = SCRIPT.format(extension=extension, replacement=replacement)
        return int(output_of(script, TILERY_CACHE=str(tmp_path)))

    extension = EXTENSIONS[kind]
    assert [answer(""), answer(extension, "MulI"), answer(extension, "SubI"), answer("")] == [10, 21, 4, 10]


def test_none_of_tilerys_own_code_counts_as_an_extension():
    script = """if True:
        import importlib, pkgutil, tilery
        for package in ("dialects", "transforms", "bufferize", "schedule", "codegen", "interpreter"):
            path = importlib.import_module(f"tilery.{package}").__path__
            for module in pkgutil.walk_packages(path, f"tilery.{package}."):
                importlib.import_module(module.name)
        import numpy as np
        tilery.einsum("ij,jk", np.ones((50, 50)), np.ones((50, 50)))
        print(tilery.support.extensions.passes, tilery.support.extensions.rules)"""
    assert output_of(script, TILERY_CACHE="off") == "set() set()\n"
