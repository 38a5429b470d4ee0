"""Arrays that can't be overrun, or written to unless they are writable, without a crash."""

from __future__ import annotations

import ctypes
import mmap
from typing import Any

import numpy as np

_libc = ctypes.CDLL(None, use_errno=True)


def fenced(array: Any, *, at_end: bool, writable: bool = False) -> Any:
    """A copy in pages of its own, with its end or its start against a page that can't be touched."""
    if not isinstance(array, np.ndarray):
        return array
    page = mmap.PAGESIZE
    length = -(-array.nbytes // page) * page
    storage = np.frombuffer(mmap.mmap(-1, length + 2 * page), np.uint8)
    start = page + (length - array.nbytes if at_end else 0)
    copy = np.ndarray(array.shape, array.dtype, storage, start)
    copy[...] = array
    copy.flags.writeable = writable
    inside = mmap.PROT_READ | mmap.PROT_WRITE if writable else mmap.PROT_READ
    for offset, size, rights in ((0, length + 2 * page, 0), (page, length, inside)):
        if _libc.mprotect(ctypes.c_void_p(storage.ctypes.data + offset), ctypes.c_size_t(size), rights):
            raise OSError(ctypes.get_errno(), "mprotect failed")
    return copy
