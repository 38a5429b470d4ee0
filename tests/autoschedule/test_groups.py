import pytest
from helpers.graphs import Graph, kernels_in
from helpers.kernels import automatic_schedule, compile_like
from helpers.running import assert_preserves, assert_same_results, random_arguments, run

import tilery
from tilery.analysis.contractions import is_contraction
from tilery.autoschedule import Script, schedule_automatically
from tilery.dialects import scf
from tilery.driver import compiler
from tilery.driver.options import Options
from tilery.target.processor import AVX2
from tilery.transforms.sums.policy import require_accurate_sums


def attention(batch, length, heads):
    graph = Graph()
    q, k, v = (graph.argument(batch, length, 16 * heads) for _ in range(3))
    return graph.text(graph.attention(q, k, v, graph.argument(batch, 1, 1, length), heads))


def scheduled(text):
    def schedule(module):
        require_accurate_sums(module)
        schedule_automatically(Script(module), AVX2, 2)

    return assert_preserves(text, schedule, seeds=[0])


@pytest.mark.parametrize(
    ("batch", "length", "heads", "tasks"), [(1, 40, 4, [4]), (3, 33, 3, [3, 3]), (1, 256, 2, [2, 2])]
)
def test_attention_is_one_parallel_loop(batch, length, heads, tasks):
    text = attention(batch, length, heads)
    module = scheduled(text)
    (loop,) = module.walk(scf.Forall)
    assert loop.upper_bounds == tasks
    assert kernels_in(loop) == kernels_in(module)
    arguments = random_arguments(text)
    assert_same_results(compile_like(text, threads=2).main(*arguments), run(text, *arguments))


def test_heads_that_the_threads_cannot_share_evenly_are_not_a_group():
    loops = scheduled(attention(1, 40, 3)).walk(scf.Forall)
    assert all(sum(map(is_contraction, kernels_in(loop))) < 2 for loop in loops)


def test_a_bias_that_a_product_starts_from_is_written_in_its_tile():
    graph = Graph()
    x = graph.argument(90, 64)
    bias = graph.generic("n,m0->mn", [graph.argument(96), x], "")
    y = graph.unary("math.tanh", graph.product("mk,kn->mn", x, graph.constant(64, 96), bias))
    (loop,) = scheduled(graph.text(y)).walk(scf.Forall)
    assert len(kernels_in(loop)) == 3


def test_the_printed_schedule_of_a_network_gives_the_same_code():
    graph = Graph()
    x = graph.argument(2, 24, 32)
    mixed = graph.attention(*(graph.linear(x, 32) for _ in range(3)), graph.constant(2, 1, 1, 24), heads=2)
    text = graph.text(graph.binary("addf", graph.linear(mixed, 32), x))

    def code(**options):
        return compiler.lower(tilery.parse(text), Options(AVX2, 4, **options)).native.llvm

    assert code(schedule=tilery.parse(automatic_schedule(text, AVX2)), auto=False) == code()
