"""Removes the casts that partial conversions of types leave behind."""

from __future__ import annotations

from tilery.dialects.builtin import UnrealizedConversionCast
from tilery.ir import Operation, types_of
from tilery.rewrite import Rewriter


def reconcile_casts(root: Operation) -> None:
    rewriter, casts = Rewriter(), root.walk(UnrealizedConversionCast)
    for cast in casts:
        seen: set[Operation] = set()  # in a graph region, a chain may be a circle
        earlier: UnrealizedConversionCast | None = cast
        while earlier is not None and earlier not in seen and earlier.inputs:
            seen.add(earlier)
            if types_of(earlier.inputs) == types_of(cast.outputs):
                for result, value in zip(cast.outputs, earlier.inputs):
                    rewriter.replace_uses(result, value)
                break
            producer = earlier.inputs[0].defined_by(UnrealizedConversionCast)
            earlier = producer if producer and producer.outputs == earlier.inputs else None
    for cast in reversed(casts):
        if cast.is_unused:
            rewriter.erase(cast)
