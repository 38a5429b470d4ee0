import pytest
from helpers.scheduling import preserved_by, refusal_by

from tilery.dialects import scf


def copy(type):
    t = f"tensor<{type}>"
    return f"func.func @f(%a: {t}, %b: {t}) -> {t} {{ %r = linalg.copy ins(%a : {t}) outs(%b : {t}) -> {t} return %r : {t} }}"


def mapping(threads, bits):
    options = {"total_num_threads": threads, "desired_bit_alignment": bits}
    return lambda s: s.match("linalg.copy").apply("structured.gpu.map_copy_to_threads", **options)


@pytest.mark.parametrize(
    ("type", "threads", "bits", "counts"),
    [
        ("24xf32", 16, 128, [6]),  # no narrower vector uses all the threads
        ("32xf32", 16, 128, [16]),
        ("6x10x12xi16", 40, 64, [6, 2, 3]),
        ("4x4x8xi32", 8, 128, [1, 4, 2]),
    ],
)
def test_threads_get_the_widest_vectors_that_keep_them_busy(type, threads, bits, counts):
    (loop,) = preserved_by(copy(type), mapping(threads, bits)).walk(scf.Forall)
    assert loop.static_trip_counts == counts and str(loop.mapping[-1]) == "#gpu.thread<linear_dim_0>"


@pytest.mark.parametrize(
    ("type", "bits", "reason"),
    [("37xf32", 128, "only 8 threads"), ("?xf32", 128, "static sizes"), ("8xf32", 48, "whole number")],
)
def test_refusals(type, bits, reason):
    assert reason in refusal_by(copy(type), mapping(8, bits))
