"""Which ops can be tiled."""

from __future__ import annotations

from typing import Any

from tilery.dialects import linalg, tensor
from tilery.ir import MemRefType, Operation, strided_layout
from tilery.transforms.tiling.interface import Tiling
from tilery.transforms.tiling.layouts import PackTiling, PadTiling, SoftmaxTiling, UnPackTiling
from tilery.transforms.tiling.structured import StructuredTiling
from tilery.transforms.tiling.winograd import (
    FilterTransformTiling,
    InputTransformTiling,
    OutputTransformTiling,
)

_TILINGS: dict[type[Operation], type[Tiling[Any]]] = {
    linalg.StructuredOp: StructuredTiling,
    linalg.Pack: PackTiling,
    linalg.UnPack: UnPackTiling,
    linalg.Softmax: SoftmaxTiling,
    tensor.Pad: PadTiling,
    linalg.WinogradFilterTransform: FilterTransformTiling,
    linalg.WinogradInputTransform: InputTransformTiling,
    linalg.WinogradOutputTransform: OutputTransformTiling,
}


def is_tileable(op: Operation | None) -> bool:
    return isinstance(op, tuple(_TILINGS))


def tiling_of(op: Operation) -> Tiling[Any]:
    for operand in op.operands:
        if isinstance(operand.type, MemRefType) and strided_layout(operand.type) is None:
            raise op.refusal(f"{operand.type} has no strides, so no tile can be a view of it")
    for kind, tiling in _TILINGS.items():
        if isinstance(op, kind):
            return tiling(op)
    raise op.refusal(
        f"{op.name} can't be tiled: only structured ops, pack, unpack, softmax, pad and winograd_* can"
    )
