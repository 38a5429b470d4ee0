import numpy as np
import pytest
from helpers.oracle import mlir_opt, needs_mlir
from helpers.processes import needs_cc, shared_library

import tilery
from tilery.schedule import apply_schedule, remove_schedule

C = r"""
#include <stdint.h>
typedef struct { float *allocated, *base; int64_t offset, sizes[2], strides[2]; } Matrix;
#define AT(m, i, j) m->base[m->offset + (i) * m->strides[0] + (j) * m->strides[1]]
void _mlir_ciface_gemm(Matrix *a, Matrix *b, Matrix *c) {
  for (int64_t i = 0; i < c->sizes[0]; i++)
    for (int64_t k = 0; k < a->sizes[1]; k++)
      for (int64_t j = 0; j < c->sizes[1]; j++) AT(c, i, j) += AT(a, i, k) * AT(b, k, j);
}
void _mlir_ciface_idle(Matrix *a, Matrix *b, Matrix *c) {}
"""
T, M = "tensor<?x?xf32>", "memref<?x?xf32>"
ON_TENSORS = f"""func.func @f(%a: {T}, %b: {T}, %c: {T}) -> {T} {{
  %r = linalg.matmul ins(%a, %b : {T}, {T}) outs(%c : {T}) -> {T}
  return %r : {T}
}}"""
ON_MEMREFS = f"""func.func @f(%a: {M}, %b: {M}, %c: {M}) -> {M} {{
  linalg.matmul ins(%a, %b : {M}, {M}) outs(%c : {M})
  return %c : {M}
}}"""
IN_MLIR = f"""func.func private @own(%a: {M}, %b: {M}, %c: {M}) {{
  linalg.generic {{indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>],
    iterator_types = ["parallel", "parallel", "reduction"]}} ins(%a, %b : {M}, {M}) outs(%c : {M}) {{
  ^bb0(%x: f32, %y: f32, %z: f32):
    %p = arith.mulf %x, %y : f32
    %s = arith.addf %z, %p : f32
    linalg.yield %s : f32
  }}
  return
}}"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return shared_library(tmp_path_factory.mktemp("c"), "gemm", C)


def calling(callee):
    schedule = tilery.Schedule()
    tile = schedule.match("linalg.matmul").parallelize(8, 16).tile(0, 0, 5)
    tile.replace_with_call(callee)
    return schedule


def operands(seed):
    draw = np.random.default_rng(seed)
    m, n, k = draw.integers(0, 40, 3)
    return [draw.integers(-4, 5, shape).astype(np.float32) for shape in ((m, k), (k, n), (m, n))]


@needs_cc
@pytest.mark.parametrize(
    ("text", "callee"), [(ON_TENSORS, "gemm"), (ON_MEMREFS, "gemm"), (ON_TENSORS + IN_MLIR, "own")]
)
def test_a_microkernel_computes_each_tile(text, callee, library):
    f = tilery.compile(text, calling(callee), libraries=[library]).f
    for a, b, c in map(operands, range(8)):
        before, expected = c.copy(), c + a @ b
        assert np.array_equal(f(a, b, c), expected)
        assert np.array_equal(c, expected if text is ON_MEMREFS else before)


@needs_cc
def test_check_compares_a_microkernel_with_the_op(library):
    assert tilery.check(ON_TENSORS, calling("gemm"), trials=1, libraries=[library])
    report = tilery.check(ON_TENSORS, calling("idle"), trials=1, libraries=[library])
    assert report.failure.culprit == "'transform.tilery.replace_with_call'"


@needs_mlir
def test_mlir_accepts_the_call():
    apply_schedule(module := tilery.parse(ON_TENSORS), tilery.parse(calling("gemm")))
    remove_schedule(module)
    assert "call @gemm" in mlir_opt(module)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ON_MEMREFS + IN_MLIR, "operand #0 is a memref<.*strided.*, which may not fit @own's"),
        (ON_TENSORS + "func.func private @own(f32)", "must take the op's 3 operands"),
        (ON_TENSORS + "memref.global @own : memref<f32>", "@own is not a function"),
    ],
)
def test_a_function_that_does_not_fit_is_refused(text, message):
    with pytest.raises(tilery.Error, match=message):
        tilery.compile(text, calling("own"))
