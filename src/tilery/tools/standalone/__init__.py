"""Compiles ahead of time, to code that C can call and that needs no Python."""

from tilery.tools.standalone.interface import c_name
from tilery.tools.standalone.library import Library, build_library
from tilery.tools.standalone.processors import target_named
from tilery.tools.standalone.shared import link_shared

__all__ = ["Library", "build_library", "c_name", "link_shared", "target_named"]
