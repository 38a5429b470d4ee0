"""Applying a few steps to a payload."""

import pytest

import tilery
from helpers.running import assert_preserves, random_arguments
from tilery import Schedule
from tilery.dialects.reader import read_module
from tilery.interpreter.comparison import Reference, observe
from tilery.ir import Refusal, Source
from tilery.schedule import apply_schedule


def schedule_of(steps, sequences=""):
    """A schedule whose steps may use %root, and call the named `sequences`."""
    text = f"""module attributes {{transform.with_named_sequence}} {{
transform.named_sequence @__transform_main(%root: !transform.any_op) {{
{steps}
transform.yield
}}
{sequences}
}}"""
    return read_module(Source("<schedule>", text))


def apply_steps(module, steps, sequences=""):
    """Changes the module in place; fits `assert_preserves(text, lambda m: apply_steps(m, steps))`."""
    apply_schedule(module, schedule_of(steps, sequences))


def scheduled(payload, steps, sequences=""):
    module = read_module(payload)
    apply_steps(module, steps, sequences)
    return module


def assert_refused(payload, steps, reason, sequences=""):
    """The steps are refused for that reason, and the payload stays as it was. Returns the Refusal."""
    module = read_module(payload)
    before = str(module)
    with pytest.raises(Refusal) as raised:
        apply_steps(module, steps, sequences)
    assert reason in raised.value.message
    assert str(module) == before
    return raised.value


def preserved_by(payload, write, **options):
    """The module after the steps that `write(schedule)` records, once it gives the payload's answers."""
    write(schedule := Schedule())
    return assert_preserves(payload, lambda module: apply_schedule(module, schedule.to_module()), **options)


def refusal_by(payload, write):
    """Why the steps that `write(schedule)` records are refused."""
    write(schedule := Schedule())
    with pytest.raises(Refusal) as raised:
        apply_schedule(read_module(payload), schedule.to_module())
    return raised.value.message


def assert_compiles(payload, write, args=None, **options):
    """The compiled function @f, under those steps, does what the interpreter does with the payload."""
    write(schedule := Schedule())
    reference = Reference(read_module(payload), "f", args or random_arguments(payload, entry="f"))
    assert (
        reference.difference(observe(tilery.compile(payload, schedule, **options).f, reference.args)) is None
    )
