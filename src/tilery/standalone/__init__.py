"""Compiles ahead of time, to code that C can call and that needs no Python."""

from tilery.standalone.interface import c_name
from tilery.standalone.library import Library, build_library
from tilery.standalone.processors import target_named
from tilery.standalone.shared import link_shared

__all__ = ["Library", "build_library", "c_name", "link_shared", "target_named"]
