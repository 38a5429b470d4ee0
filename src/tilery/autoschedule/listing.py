"""Turns the automatic scheduler's steps into a schedule that stands alone."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects.builtin import Module
from tilery.dialects.reader import read_module
from tilery.ir import Operation, symbol_name
from tilery.schedule import find_schedule


def joined_schedule(own: Operation | None, steps: Sequence[str]) -> Module:
    """The schedule in `own`, if there is one, and then the steps."""
    entry = None if own is None else find_schedule(own)
    if own is None or entry is None:
        return _main_sequence("%root", "consumed", steps)
    # The user's steps may consume the root. A sequence without an operand gets a new handle to it.
    opening = "transform.sequence failures(propagate) {\n^bb0(%root: !transform.any_op):"
    module = _main_sequence("%payload", "readonly", [opening, *steps, "}"] if steps else [])
    main = module.body.block.terminator
    body = main.regions[0].block
    (root,) = body.args
    first = body.first
    if symbol_name(entry) is None:
        body.insert(entry.clone(), first)
    else:
        from tilery.dialects import transform

        argument = entry.regions[0].block.args[0]
        handle = body.insert(transform.Cast.create([root], [argument.type]), first).result
        mapping = {argument: handle}
        for step in entry.regions[0].block.without_terminator():
            body.insert(step.clone(mapping), first)
    for sequence in own.walk():
        if sequence.name == main.name and sequence is not entry:
            module.body.block.insert(sequence.clone(), main)
    return module


def _main_sequence(root: str, effect: str, lines: Sequence[str]) -> Module:
    return read_module(
        "module attributes {transform.with_named_sequence} {\n"
        f"transform.named_sequence @__transform_main({root}: !transform.any_op {{transform.{effect}}}) {{\n"
        + "\n".join([*lines, "transform.yield }}"])
    )
