import numpy as np
import pytest
from helpers.scheduling import assert_compiles, preserved_by, refusal_by

import tilery
from tilery.dialects import memref, scf

M = "memref<16xindex>"


def loop(body, upper="%n", lower=1, step=2):
    return f"""func.func @f(%a: {M}, %b: {M}, %t: tensor<16xindex>, %n: index) -> index {{
      %lower = arith.constant {lower} : index
      %step = arith.constant {step} : index
      %c9 = arith.constant 9 : index
      %r = scf.for %i = %lower to {upper} step %step iter_args(%sum = %c9) -> index {{
        {body}
        %twice = arith.addi %sum, %sum : index
        %next = arith.addi %twice, %x : index
        scf.yield %next : index
      }}
      return %r : index
    }}"""


def ahead(distance):
    return lambda s: s.match("scf.for").apply(
        "loop.pipeline", read_latency=2 * distance, iteration_interval=2
    )


def arguments(n):
    return [np.arange(16) * 7 % 16, np.arange(16) + 100, np.arange(16) ** 2, n]


BODIES = {
    "another buffer": f"%x = memref.load %a[%i] : {M} memref.store %sum, %b[%i] : {M}",
    "in place": f"%x = memref.load %a[%i] : {M} memref.store %sum, %a[%i] : {M}",
    "indirect": f"%j = memref.load %a[%i] : {M} %x = tensor.extract %t[%j] : tensor<16xindex>",
    "one read stays": f"""%y = memref.load %a[%i] : {M} %x = memref.load %b[%step] : {M}
        %z = arith.addi %x, %y : index memref.store %z, %b[%step] : {M}""",
}


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("distance", [1, 3, 10])
def test_short_and_long_loops_keep_their_answers(body, distance):
    for n in (-3, 2, 6, 7, 16):
        preserved_by(loop(BODIES[body]), ahead(distance), args=arguments(n))
    preserved_by(loop(BODIES[body], "%c9"), ahead(distance), args=arguments(0))


def test_the_loop_carries_what_it_has_read_ahead():
    module = preserved_by(loop(BODIES["another buffer"], "%c9", step=1), ahead(3), args=arguments(0))
    (steady,) = module.walk(scf.For)
    (load,) = steady.walk(memref.Load)
    assert steady.static_trip_counts == [5] and list(load.result.users) == [steady.body.block.terminator]
    assert sum(isinstance(init.op, memref.Load) for init in steady.inits) == 3


def test_compiled_reads_stay_in_bounds():
    assert_compiles(loop(BODIES["indirect"]), ahead(3), arguments(16))
    ahead(3)(schedule := tilery.Schedule())
    with pytest.raises(tilery.Error, match="out of bounds"):
        tilery.compile(loop(BODIES["indirect"]), schedule).f(*arguments(18))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (
            f"%x = memref.load %a[%i] : {M} %j = arith.addi %i, %step : index memref.store %sum, %a[%j] : {M}",
            "same memory",
        ),
        (f"memref.store %sum, %a[%i] : {M} %x = memref.load %a[%i] : {M}", "same memory"),
        (f"%x = memref.load %a[%sum] : {M}", "no read that an earlier iteration could do"),
        (
            f'%p = arith.cmpi slt, %i, %c9 : index cf.assert %p, "far" %x = memref.load %a[%i] : {M}',
            "cf.assert",
        ),
    ],
)
def test_a_read_that_needs_an_earlier_iteration_is_refused(body, reason):
    assert reason in refusal_by(loop(body), ahead(2))
