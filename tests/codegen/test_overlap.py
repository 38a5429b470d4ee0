"""The run-time tests of addresses, against the sets of addresses themselves."""

import random

import numpy as np
import pytest
from helpers.compiling import compiled
from helpers.sharing import random_view, strided, view

import tilery.dialects.tilery.addresses  # noqa: F401


def bytes_of(array):
    places = np.tensordot(array.strides, np.indices(array.shape), 1).ravel() + array.ctypes.data
    return [int(place) + byte for place in places for byte in range(array.itemsize)]


@pytest.mark.parametrize("other", ["i32", "i8"])
def test_a_yes_is_never_wrong_and_is_the_usual_answer(other):
    a, b = strided("?", "?"), strided("?", "?", element=other)
    f = compiled(f"""func.func @f(%a: {a}, %b: {b}) -> (i1, i1, i1) {{
      %apart = tilery.apart %a, %b : {a}, {b}
      %or_same = tilery.apart %a, %b or_same : {a}, {b}
      %one_to_one = tilery.one_to_one %a : {a}
      return %apart, %or_same, %one_to_one : i1, i1, i1
    }}""").f
    rng, storage, answers = random.Random(0), np.zeros(48, np.int32), []
    narrow = storage.view(np.int8) if other == "i8" else storage
    for _ in range(1500):
        first, second = (
            view(x, *random_view(rng, (rng.randint(1, 4), rng.randint(1, 4)), x.size))
            for x in (storage, narrow)
        )
        second = first if narrow is storage and rng.random() < 0.1 else second
        apart, or_same, one_to_one = f(first, second)
        mine, theirs = bytes_of(first), bytes_of(second)
        is_same = mine == theirs and first.shape == second.shape
        assert or_same == (apart or (is_same and narrow is storage))
        answers += [(apart, set(mine).isdisjoint(theirs)), (one_to_one, len(set(mine)) == len(mine))]
    assert (True, False) not in answers
    assert answers.count((True, True)) > 9 * answers.count((False, True))
