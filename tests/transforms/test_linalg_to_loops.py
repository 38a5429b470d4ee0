import random

import numpy as np
import pytest
from helpers.running import assert_preserves
from helpers.structured import generic, random_program, refusal_of

from tilery.dialects import linalg, scf
from tilery.transforms.linalg_to_loops import convert_to_loops, linalg_to_loops

SUM = "%y0 = arith.addi %a0, %x0 : i32"


def lowered(text, carry=True, **options):
    module = assert_preserves(text, lambda m: linalg_to_loops(m, carry_accumulators=carry), **options)
    assert not module.walk(linalg.StructuredOp)
    return [len(loop.inits) for loop in module.walk(scf.For)]


@pytest.mark.parametrize("carry", [False, True])
def test_random_programs(carry):
    rng = random.Random(carry)
    for _ in range(15):
        program = random_program(rng, kind="memref", ordered=True)
        assert len(lowered(program.text, carry, args=program.args)) == len(program.loops)


def test_only_the_inner_reduction_loops_carry_the_accumulator():
    text = generic("hijk", [("h, i, j, k", "2x3x2x2xi32")], [("i", "3xi32")], SUM, "hjk", "memref")
    assert lowered(text) == [0, 0, 1, 1]
    assert lowered(text, carry=False) == [0, 0, 0, 0]


def test_an_accumulator_that_the_op_also_reads_stays_in_memory():
    text = generic("ik", [("k", "3xi32")], [("i", "3xi32")], SUM, "k", "memref").replace(
        "ins(%tx0", "ins(%ta0"
    )
    text = text.replace("%tx0: memref<3xi32>, ", "")
    assert lowered(text, args=[np.int32([1, 2, 3])]) == [0, 0]


def test_an_op_without_loops():
    assert lowered(generic("", [("", "i32")], [("", "i32")], SUM, kind="memref")) == []


def test_tensors_are_refused():
    assert "bufferize it first" in refusal_of(
        generic("i", [("i", "3xi32")], [("i", "3xi32")], SUM), convert_to_loops
    )
