import itertools

import numpy as np
import pytest
from helpers.scheduling import assert_compiles, preserved_by

from tilery.dialects import memref, vector
from tilery.ir import constant_int

M, V = "memref<?x5xi32>", "vector<2x4xi32>"


def extract(s):
    s.match("func.func").apply_patterns("memref.extract_address_computations")


def function(body):
    return f"func.func @f(%m: {M}, %i: index, %j: index) {{ %pad = arith.constant 9 : i32 {body} return }}"


def arguments(i, j):
    return [np.arange(20, dtype=np.int32).reshape(4, 5), i, j]


@pytest.mark.parametrize(
    "body",
    [
        f"%x = memref.load %m[%i, %j] : {M} memref.store %x, %m[%j, %i] : {M}",
        f"""%x = vector.transfer_read %m[%i, %j], %pad {{in_bounds = [true, true]}} : {M}, {V}
        vector.transfer_write %x, %m[%j, %j] {{in_bounds = [true, true]}} : {V}, {M}""",
    ],
)
def test_accesses_start_at_the_origin_of_a_view(body):
    module = preserved_by(function(body), extract, args=arguments(2, 1))
    accesses = [op for op in module.walk() if isinstance(op, memref.Access | vector.Transfer)]
    assert [constant_int(index) for op in accesses for index in op.indices] == [0] * 4


def test_a_window_may_start_outside_the_memref():
    text = function(f"""%x = vector.transfer_read %m[%i, %j], %pad : {M}, {V}
        vector.transfer_write %x, %m[%j, %i] : {V}, {M}""")
    for i, j in itertools.product([-5, -1, 3, 6], repeat=2):
        assert len(preserved_by(text, extract, args=arguments(i, j)).walk(memref.SubView)) == 2
    assert_compiles(text, extract, arguments(-1, 6))
