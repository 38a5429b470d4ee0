"""Folds of the builtin dialect."""

from tilery.dialects.builtin import UnrealizedConversionCast
from tilery.ir import types_of
from tilery.rewrite import Folded, folds


@folds(UnrealizedConversionCast)
def skip_a_round_trip(op: UnrealizedConversionCast) -> Folded:
    if types_of(op.inputs) == types_of(op.outputs):
        return op.inputs
    producer = op.inputs[0].defined_by(UnrealizedConversionCast) if op.inputs else None
    if producer and producer.outputs == op.inputs and types_of(producer.inputs) == types_of(op.outputs):
        return producer.inputs
    return None
