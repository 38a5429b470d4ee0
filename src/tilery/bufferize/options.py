"""What a caller can choose about bufferization."""

from collections.abc import Collection
from typing import NamedTuple

from tilery.ir import Operation


class Options(NamedTuple):
    function_boundaries: bool = True  # otherwise functions and calls keep their tensors
    allow_unknown_ops: bool = False  # leave an op that has no form on buffers as it is, rather than fail
    mark_checks: bool = False  # mark the accesses whose bounds the code generator must check
    copy_with_linalg: bool = False  # linalg.copy in place of memref.copy
    strided_arguments: bool = False  # functions take memrefs of any strides and offset
    strided_results: bool = False  # and give them under such types
    strided_unknowns: bool = False  # a tensor from an op that stays on tensors may have any strides
    copy_before_write: bool = False  # no op writes in the buffer of an operand whose elements it needs
    dialects: Collection[str] | None = None  # the ops of others stay on tensors

    def covers(self, op: Operation) -> bool:
        is_bridge = op.name in ("bufferization.to_buffer", "bufferization.to_tensor")
        return self.dialects is None or op.dialect in self.dialects or is_bridge
