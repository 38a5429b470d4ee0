import random

import numpy as np
import pytest
from helpers.oracle import mlir_opt, needs_mlir
from helpers.scheduling import assert_compiles, preserved_by, refusal_by
from helpers.structured import generic

import tilery
from tilery.dialects import linalg, memref


def product(combine="addi"):
    body = f"%p = arith.muli %x0, %x1 : i32 %y0 = arith.{combine} %a0, %p : i32"
    operands = [("i, k", "7x5xi32"), ("k, j", "5x6xi32")], [("i, j", "7x6xi32")]
    return generic("ijk", *operands, body, "k", "memref")


def promoting(*sizes, name="linalg.generic", **options):
    return lambda s: s.match(name).tile(*sizes).apply("structured.promote", **options)


def shapes(module):
    return [value.type.shape for value in module.walk(linalg.Generic)[0].operands]


@needs_mlir
def test_an_op_runs_on_whole_buffers_only_where_padding_is_harmless():
    module = preserved_by(product(), promoting(4, 4, 2, use_full_tiles_by_default=True, alignment=64))
    assert shapes(module) == [(4, 2), (2, 4), (4, 4)] and "alignment = 64" in mlir_opt(module)
    for text, options in [
        (product("muli"), {"operands_to_promote": [0, 2]}),
        (product("subi").replace("%a0, %p", "%p, %a0"), {}),
    ]:
        module = preserved_by(text, promoting(4, 4, 2, use_full_tiles_by_default=True, **options))
        assert all(min(shape) < 0 for shape in shapes(module))


@pytest.mark.parametrize("seed", range(24))
def test_any_options_keep_the_answer(seed):
    rng = random.Random(seed)
    flags = {name: rng.random() < 0.5 for name in ("use_full_tiles_by_default", "use_alloca")}
    write = promoting(
        *(rng.randint(1, 4) for _ in range(3)),
        operands_to_promote=rng.sample(range(3), rng.choice([0, 0, 1, 2])),
        use_original_subview_size=rng.random() < 0.2,
        **flags,
    )
    text = product(rng.choice(["addi", "addi", "maxsi", "andi"]))
    assert preserved_by(text, write, seeds=[seed]).walk(memref.Allocation)
    if seed < 3:
        assert_compiles(text, write)


M = "memref<9xi32>"
COPY = f"func.func @f(%a: {M}, %b: {M}) {{ linalg.copy ins(%a : {M}) outs(%b : {M}) return }}"


def test_a_primitive_keeps_operands_of_one_shape():
    text = (
        f"func.func @f(%a: {M}, %b: {M}) {{ linalg.map {{ math.absi }} ins(%a : {M}) outs(%b : {M}) return }}"
    )
    preserved_by(text, promoting(4, name="linalg.map", use_full_tiles_by_default=True))
    preserved_by(text, promoting(4, name="linalg.map", operands_to_promote=[1]))


@pytest.mark.parametrize(
    "write",
    [
        promoting(4, name="linalg.copy"),
        lambda s: s.match("linalg.copy").apply("structured.linalg_copy_to_memref"),
    ],
)
def test_arguments_that_overlap_are_an_error(write):
    assert_compiles(COPY, write)
    write(schedule := tilery.Schedule())
    data = np.arange(10, dtype=np.int32)
    with pytest.raises(tilery.Error, match="can't run on these memrefs"):
        tilery.compile(COPY, schedule).f(data[:9], data[1:])


@pytest.mark.parametrize(
    ("write", "reason"),
    [
        (lambda s: s.match("linalg.generic").apply("structured.promote"), "tile the op first"),
        (promoting(2, operands_to_promote=[3]), "so no #3"),
        (promoting(2, alignment=3), "power of two"),
    ],
)
def test_refusals(write, reason):
    assert reason in refusal_by(product(), write)
