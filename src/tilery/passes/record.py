"""A module's record of the stages that it has been through, by which the pipeline can resume."""

from __future__ import annotations

from collections.abc import Sequence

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


def record_stage(module: Operation, name: str) -> None:
    module.attrs[STAGES_DONE] = _NAMES.encode((*(each for each in stages_done(module) if each != name), name))
