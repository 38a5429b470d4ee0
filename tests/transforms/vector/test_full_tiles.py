import numpy as np
import pytest
from helpers.kernels import whole_numbers
from helpers.oracle import ROOT

import tilery
from tilery.dialects import scf
from tilery.schedule import apply_schedule, remove_schedule
from tilery.transforms.vector.full_tiles import add_unmasked_versions


@pytest.mark.parametrize(("m", "n"), [(4, 16), (3, 16), (9, 21)])
def test_full_and_partial_tiles_take_different_loops(m, n):
    module = tilery.parse(ROOT / "examples" / "dynamic_matmul.mlir")
    apply_schedule(module)
    remove_schedule(module)
    loops = len(module.walk(scf.For))
    add_unmasked_versions(module)
    assert len(module.walk(scf.For)) > loops
    a, b = whole_numbers((m, 5), (5, n))
    np.testing.assert_array_equal(tilery.interpret(module).dynamic_matmul(a, b), a @ b)
