"""The processors that can be named in place of this one."""

from __future__ import annotations

from tilery import runtime
from tilery.ir import Error, suggestion
from tilery.target.catalog import PROCESSORS
from tilery.target.processor import Target


def target_named(name: str) -> Target:
    if name == "native":
        return runtime.host_target()
    if name not in PROCESSORS:
        hint = suggestion(name, PROCESSORS) or f"; the names are native, {', '.join(PROCESSORS)}"
        raise Error(f"there is no processor '{name}'{hint}")
    return PROCESSORS[name]
