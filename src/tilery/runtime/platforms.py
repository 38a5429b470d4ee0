"""The platforms on which compiled code can run. Reading, transforming and interpreting need only Python."""

from __future__ import annotations

import platform
import sys

from tilery.ir import Error

_PYTHON = "64-bit CPython"
_SYSTEMS = ("linux", "darwin")
_PROCESSORS = ("x86_64", "amd64", "aarch64", "arm64")


def require_supported(processor: str | None = None) -> None:
    """`processor` is the one that LLVM sees. It differs from the system's under some emulators."""
    python = f"{sys.maxsize.bit_length() + 1}-bit {platform.python_implementation()}"
    processor = (processor or platform.machine()).lower()
    if python != _PYTHON or sys.platform not in _SYSTEMS or processor not in _PROCESSORS:
        raise Error(
            f"compiling is not supported on this platform ({sys.platform}, {processor}, {python}): "
            f"it needs Linux or macOS, x86-64 or AArch64, and {_PYTHON}"
        )
