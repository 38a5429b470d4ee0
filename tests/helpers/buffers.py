"""Checks on bufferized programs: same results, no tensors, and no memory left behind."""

from unittest import mock

from helpers.running import assert_same_results, outcome, random_arguments
from tilery.bufferize import bufferize
from tilery.dialects.reader import read_module
from tilery.interpreter import memory
from tilery.ir import is_tensor, verify


def outcome_and_leftovers(module, args):
    """Also says how many heap buffers are live after the call, and the most that were at any time."""
    allocate, made, peak = memory.allocate, [], 0

    def live():
        return sum(each.owner == "the heap" and not each.is_freed for each in made)

    def recording(*parts):
        nonlocal peak
        buffer = allocate(*parts)
        made[:] = [*(each for each in made if not each.is_freed), buffer.allocation]
        peak = max(peak, live())
        return buffer

    with mock.patch.object(memory, "allocate", recording):
        return outcome(module, args, undefined=1), live(), peak


def bufferized(text, *, args=None, seeds=(0, 1), **options):
    """Returns the module and its copies, once it is shown to compute what it did, and to free all but its results."""
    original, module = read_module(text), read_module(text)
    copies = bufferize(module, **options)
    verify(module)
    assert not any(is_tensor(value.type) for op in module.walk() for value in (*op.operands, *op.results))
    entry = next(op for op in original.walk() if op.name == "func.func" and op.is_public)
    for inputs in [args] if args is not None else [random_arguments(original, seed) for seed in seeds]:
        results, live, _ = outcome_and_leftovers(module, inputs)
        assert_same_results(results, outcome(original, inputs))
        assert live == sum(map(is_tensor, entry.function_type.results))
    return module, copies


def count(module, name):
    return sum(op.name == name for op in module.walk())
