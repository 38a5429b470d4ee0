"""Runs programs on memrefs both ways, with memory around each argument that must stay as it is."""

import numpy as np

import tilery
from tilery.dialects import scf
from tilery.dialects.tilery import Guard
from tilery.driver import compiler
from tilery.driver.options import Options

_MARGIN = 64
_UNTOUCHED = 77


def _outcome(function, arguments):
    storages, given = [], []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            storages.append(np.full(argument.size + 2 * _MARGIN, _UNTOUCHED, argument.dtype))
            storages[-1][_MARGIN:-_MARGIN] = argument.ravel()
            argument = storages[-1][_MARGIN:-_MARGIN].reshape(argument.shape)
        given.append(argument)
    try:
        result = function(*given)
    except tilery.Error as error:
        result = error
    for storage in storages:
        assert (storage[:_MARGIN] == _UNTOUCHED).all()
        assert (storage[-_MARGIN:] == _UNTOUCHED).all()
    return result, storages


class Both:
    """The function @f of a source, interpreted and compiled."""

    def __init__(self, source, **options):
        self.source = source
        self.interpreted, self.compiled = tilery.interpret(source).f, tilery.compile(source, **options).f

    def fault(self, *arguments):
        """The compiled code's error or None, once the interpreter is seen to agree."""
        (expected, wanted), (actual, found) = (
            _outcome(f, arguments) for f in (self.interpreted, self.compiled)
        )
        context = f"{expected!s} / {actual!s} for {arguments} in\n{self.source}"
        assert isinstance(actual, tilery.Error) == isinstance(expected, tilery.Error), context
        if isinstance(actual, tilery.Error):
            assert actual.location is not None, context
            return actual
        np.testing.assert_equal((actual, found), (expected, wanted), context)
        return None


def hot_guards(source, **options):
    """The guards in innermost loops, apart from those in the versions that run when a loop's test fails."""
    module = tilery.parse(source)
    compiler.lower(module, Options.for_host(**options))

    def is_hot(op):
        loop = op.enclosing(scf.Loop)
        if loop is None or len(loop.walk(scf.Loop)) > 1:
            return False
        holders = [outer for outer in op.ancestors() if isinstance(outer, scf.Loop)]
        return not any(
            isinstance(each.parent_op, scf.If) and each.block.parent is each.parent_op.else_region
            for each in holders
        )

    return [guard for guard in module.walk(Guard) if is_hot(guard)]
