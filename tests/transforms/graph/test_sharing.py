import numpy as np
import pytest
from helpers.graphs import Graph
from helpers.kernels import compile_like
from helpers.running import assert_preserves, assert_same_results, random_arguments, run

import tilery
from tilery.dialects import func
from tilery.driver import compiler
from tilery.driver.options import Options
from tilery.target.processor import AVX2
from tilery.transforms.graph.sharing import share_equal_kernels, share_planned_kernels
from tilery.transforms.structured.kernel import build_planned_kernels


def loops(*parts, check=""):
    """A loop for each (buffer, factor) that multiplies the buffer by the factor, sixteen times over."""
    text = "func.func @main(%a: memref<8xi32>, %b: memref<8xi32>, %longer: memref<9xi32>) {\n"
    text += "".join(f"%c{n} = arith.constant {n} : index\n" for n in (0, 1, 8))
    for n, (buffer, factor) in enumerate(parts):
        place = f"%{buffer}[%i] : memref<{9 if buffer == 'longer' else 8}xi32>"
        steps = "".join(f"%x{i + 1} = arith.muli %x{i}, %f{n} : i32\n" for i in range(16))
        text += f"""%f{n} = arith.constant {factor} : i32
          scf.for %i = %c0 to %c8 step %c1 {{
            %x0 = memref.load {place}
            {check}{steps} memref.store %x16, {place}
          }}\n"""
    return text + "return\n}"


@pytest.mark.parametrize(
    ("parts", "calls"),
    [
        ([("a", 3), ("b", 3), ("a", 3)], 3),
        ([("a", 3), ("b", 5)], 0),
        ([("a", 3), ("longer", 3)], 0),
        ([("a", 3), ("a", 5), ("b", 3), ("b", 5)], 4),
    ],
)
def test_only_equal_loops_share_a_function(parts, calls):
    assert len(assert_preserves(loops(*parts), share_equal_kernels).walk(func.Call)) == calls


def test_a_failing_check_names_its_own_place():
    check = '%t = arith.trunci %x0 : i32 to i1\ncf.assert %t, "even"\n'
    text = loops(("a", 3), ("b", 3), check=check)
    line = text[: text.rindex("cf.assert")].count("\n") + 1
    with pytest.raises(tilery.Error, match=f":{line}:.*even"):
        tilery.compile(text).main(np.ones(8, np.int32), np.zeros(8, np.int32), np.ones(9, np.int32))


def layers(count):
    graph = Graph()
    x = graph.argument(1, 64, 96)
    for _ in range(count):
        x = graph.unary("math.tanh", graph.binary("mulf", graph.linear(x, 96), graph.constant(96)))
    return graph.text(x)


@pytest.mark.parametrize("threads", [1, 4])
def test_layers_with_other_weights_add_no_arithmetic_to_the_code(threads):
    def products(count):
        llvm = compiler.lower(tilery.parse(layers(count)), Options(AVX2, threads)).native.llvm
        return llvm.count("fmul") + llvm.count("fma")

    assert products(6) == products(3) > 0
    (x,) = random_arguments(layers(3))
    assert_same_results(compile_like(layers(2), threads=threads).main(x / 8), run(layers(2), x / 8))


def test_a_kernel_that_reads_a_view_of_its_output_sees_the_fill():
    whole, view = "memref<64x64xf32>", "memref<64x64xf32, strided<[64, 1], offset: ?>>"
    plan = "{tilery.kernel = {order = [0, 1], registers = [1, 8], lanes = 1}}"
    branches = "".join(
        f"""%{name}_view = memref.cast %{name} : {whole} to {view}
        scf.if %flag {{
          linalg.fill {plan} ins(%two : f32) outs(%{name} : {whole})
          linalg.square {plan} ins(%{name}_view : {view}) outs(%{name} : {whole})
        }}\n"""
        for name in "ab"
    )
    text = f"func.func @main(%a: {whole}, %b: {whole}, %two: f32, %flag: i1) {{ {branches} return }}"

    def build(module):
        share_planned_kernels(module)
        build_planned_kernels(module)

    ones = np.ones((64, 64), np.float32)
    assert_preserves(text, build, args=[ones, ones, np.float32(2), True])
