"""What a caller can choose about bufferization."""

from typing import NamedTuple


class Options(NamedTuple):
    function_boundaries: bool = True  # otherwise functions and calls keep their tensors
    allow_unknown_ops: bool = False  # leave an op that has no form on buffers as it is, rather than fail
    mark_checks: bool = False  # mark the accesses whose bounds the code generator must check
    copy_with_linalg: bool = False  # linalg.copy in place of memref.copy
