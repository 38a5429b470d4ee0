"""The platforms on which compiled code can run. Reading, transforming and interpreting need only Python."""

from __future__ import annotations

import platform
import sys

from tilery.ir import Error

_SYSTEMS = ("linux", "darwin")
_PROCESSORS = ("x86_64", "amd64", "aarch64", "arm64")


def require_supported(processor: str | None = None) -> None:
    """`processor` is the one that LLVM sees. It differs from the system's under some emulators."""
    python, bits = platform.python_implementation(), sys.maxsize.bit_length() + 1
    processor = processor or platform.machine()
    if (
        (python, bits) != ("CPython", 64)
        or sys.platform not in _SYSTEMS
        or processor.lower() not in _PROCESSORS
    ):
        raise Error(
            f"compiling is not supported on this platform ({bits}-bit {python}, {sys.platform}, {processor}): "
            "it needs 64-bit CPython on Linux or macOS, on x86-64 or AArch64"
        )
