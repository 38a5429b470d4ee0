"""What docs/reference/ir.md promises."""

import re
from importlib import import_module

import numpy as np
import pytest
from helpers.oracle import ROOT

import tilery
from tilery import ir
from tilery.affine import AffineMap
from tilery.dialects import arith, func, linalg, scf, tensor
from tilery.rewrite import Patterns, Rewriter, apply_patterns

SQUARE = "func.func @f(%x: i32) -> i32 {\n %y = arith.muli %x, %x : i32\n return %y : i32\n}"


def defined(inputs, body):
    module = tilery.parse("")
    func.define(module, "f", inputs, body)
    return module


def test_loops_and_branches_can_be_built():
    def collatz(rewriter, arguments):
        one, three = (arith.constant(rewriter, n, ir.I32) for n in (1, 3))

        def step(inside, index, carried):
            (n,) = carried
            is_odd = inside.value(arith.TruncI(n, result=ir.I1))
            return scf.branch(
                inside,
                is_odd,
                [ir.I32],
                lambda arm: [arm.value(arith.AddI(arm.value(arith.MulI(n, three)), one))],
                lambda arm: [arm.value(arith.ShRUI(n, one))],
            )

        return scf.loop(rewriter, (0, 5, 1), arguments, step)

    module = defined([ir.I32], collatz)
    assert tilery.interpret(module).f(7) == tilery.compile(str(module)).f(7) == 52


def test_a_generic_op_of_dynamic_size_can_be_built():
    def row_sums(rewriter, arguments):
        rows = rewriter.value(tensor.Dim(arguments[0], arith.constant(rewriter, 0)))
        zero = arith.constant(rewriter, 0, ir.F32)
        zeros = rewriter.value(ir.lookup_op("linalg.fill")([zero], [tensor.empty(rewriter, [rows], ir.F32)]))
        maps = [AffineMap.projection(2, [0, 1]), AffineMap.projection(2, [0])]
        return linalg.generic(
            rewriter,
            arguments,
            [zeros],
            maps,
            ["parallel", "reduction"],
            lambda inside, elements: [inside.value(arith.AddF(*elements))],
        ).results

    x = np.arange(12, dtype=np.float32).reshape(4, 3)
    module = defined([ir.TensorType((ir.DYNAMIC, 3), ir.F32)], row_sums)
    assert tilery.interpret(module).f(x).tolist() == x.sum(1).tolist()


def test_a_faulty_function_points_at_its_python_line_and_is_not_added():
    def body(rewriter, arguments):
        return [rewriter.value(arith.AddI(*arguments))]

    module = tilery.parse(SQUARE)
    before = str(module)
    with pytest.raises(tilery.Error, match=r"(?s)test_ir_interface.py:\d+:\d+: .*arith.addi.*arith.AddI\("):
        func.define(module, "g", [ir.I32, ir.I64], body)
    with pytest.raises(tilery.Error, match="has that symbol already"):
        func.define(module, "f", [], lambda rewriter, arguments: [])
    with pytest.raises(tilery.Error, match="return a list of values"):
        func.define(module, "g", [ir.I32], lambda rewriter, arguments: arguments[0])
    assert str(module) == before
    func.define(
        module, "g", [ir.I32], lambda r, args: r.insert(func.Call("f", args, outputs=[ir.I32])).results
    )
    assert tilery.interpret(module).g(5) == 25


def test_a_wrong_change_is_refused_before_it_is_made():
    module = tilery.parse(SQUARE)
    before, (product,) = str(module), module.walk(arith.MulI)
    with pytest.raises(tilery.Error, match=r"(?s):2:\d+: .*in use.*:3:\d+: note: it is used here"):
        Rewriter().erase(product)
    with pytest.raises(tilery.Error, match="has 1 result, but 2 would replace"):
        Rewriter().replace(product, product.operands)
    with pytest.raises(TypeError, match="the field rhs takes values, but got 2"):
        arith.AddI(product.result, 2)
    assert str(module) == before


def test_patterns_that_undo_each_other_are_an_error():
    patterns = Patterns()
    patterns.on(arith.MulI)(lambda op, rewriter: rewriter.replace(op, arith.MulI(*op.operands)))
    with pytest.raises(tilery.Error, match="undo each other"):
        apply_patterns(tilery.parse(SQUARE), [patterns])


@pytest.mark.parametrize(
    "passes",
    [
        ["cse", "canonicalize"],
        ["cse,func.func(canonicalize{top-down=false})"],
        ["builtin.module(canonicalize)"],
    ],
)
def test_passes_run_by_name_on_a_copy(passes):
    module = tilery.parse(SQUARE.replace("muli", "subi"))
    changed = tilery.run_passes(module, *passes)
    assert (len(module.walk(arith.SubI)), len(changed.walk(arith.SubI))) == (1, 0)
    assert tilery.interpret(changed).f(3) == 0


@pytest.mark.parametrize(
    ("passes", "message"),
    [
        ("canonicalise", "did you mean 'canonicalize'"),
        ("cse{a=1}", "no option 'a'"),
        (["cse"], "to be a str"),
    ],
)
def test_faulty_passes(passes, message):
    with pytest.raises(tilery.Error, match=message):
        tilery.run_passes(SQUARE, passes)


def test_the_members_on_the_page_exist():
    page = (ROOT / "docs/reference/ir.md").read_text(encoding="utf-8")
    walking = page[page.index("| Class |") : page.index("| Function |")]
    names = set(re.findall(r"`([a-z_]+)[`(]", walking))
    assert {
        name
        for name in names
        if not any(hasattr(c, name) for c in (tilery.Module, ir.Value, ir.Region, ir.Block))
    } == set()
    helpers = re.findall(r"(?m)^\| `(\w+)\.(\w+)\(", page[page.index("| In `tilery.dialects`") :])
    assert helpers and all(
        hasattr(import_module(f"tilery.dialects.{dialect}"), name) for dialect, name in helpers
    )
