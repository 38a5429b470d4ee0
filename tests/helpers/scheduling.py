"""Applying a few steps to a payload."""

import pytest

from tilery.dialects.reader import read_module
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
