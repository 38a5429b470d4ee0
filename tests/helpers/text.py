"""Checks on IR as text."""

import pytest

from helpers.oracle import mlir_opt
from tilery.dialects.reader import read_module
from tilery.ir import Error, verify
from tilery.rewrite import canonicalize
from tilery.syntax import print_ir


def assert_round_trips(text):
    """Both printed forms read back as the same IR."""
    module = read_module(text, allow_unregistered=True)
    generic = print_ir(module, generic=True)
    for printed in (str(module), generic):
        assert print_ir(read_module(printed, allow_unregistered=True), generic=True) == generic


def assert_mlir_reads_the_same(text):
    """MLIR sees no difference between the text and either form that Tilery prints."""
    flags = ("--mlir-print-op-generic", "--allow-unregistered-dialect")
    module, expected = read_module(text, allow_unregistered=True), mlir_opt(text, *flags)
    assert mlir_opt(module, *flags) == expected
    assert mlir_opt(print_ir(module, generic=True), *flags) == expected


def assert_rejected(text, message):
    with pytest.raises(Error) as raised:
        read_module(text)
    assert message in raised.value.message
    assert raised.value.location is not None


def canonicalized(text):
    module = read_module(text)
    canonicalize(module)
    verify(module)
    return module


def op_names(root):
    """The names of the ops inside the functions, terminators apart."""
    skipped = ("builtin.module", "func.func", "func.return")
    return [op.name for op in root.walk() if op.name not in skipped and not op.name.endswith(".yield")]
