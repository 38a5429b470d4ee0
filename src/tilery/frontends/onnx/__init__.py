"""ONNX models, as tables from their operators to the tensor builder."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any

from tilery.api import ModuleBuilder
from tilery.ir import Error


def builder_for(source: Any) -> ModuleBuilder:
    """For a `ModelProto`, or the path of a file."""
    if find_spec("onnx") is None:
        raise Error("reading an ONNX model needs the package onnx: pip install 'tilery[onnx]'")
    from tilery.frontends.onnx.files import model_from
    from tilery.frontends.onnx.functions import MainFunction

    return MainFunction(model_from(source))
