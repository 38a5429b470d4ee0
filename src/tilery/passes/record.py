"""A module's record of the stages that it has been through, by which the pipeline can resume."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tilery.ir import Operation
from tilery.syntax import kinds

STAGES_DONE = "tilery.stages"
_NAMES = kinds.array_of(kinds.STRING)


def stages_done(module: Operation) -> Sequence[str]:
    """In the order in which each was last begun."""
    names = module.attrs.get(STAGES_DONE)
    if names is None:
        return ()
    if not _NAMES.accepts(names):
        raise module.error(f"needs '{STAGES_DONE}' to be a list of the names of passes")
    return _NAMES.decode(names)


@contextmanager
def record_hidden(module: Operation) -> Iterator[None]:
    """For telling whether a stage has changed anything else."""
    record = module.attrs.pop(STAGES_DONE, None)
    try:
        yield
    finally:
        if record is not None:
            module.attrs[STAGES_DONE] = record


def record_stage(module: Operation, name: str) -> None:
    others = [each for each in stages_done(module) if each != name]
    module.attrs[STAGES_DONE] = _NAMES.encode((*others, name))
