"""Facts about this machine: its processor, the CPUs that this process may use, and a thread's stack."""

from __future__ import annotations

import ctypes
import functools
import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

from llvmlite import binding

from tilery.runtime import platforms
from tilery.target.catalog import describe_processor
from tilery.target.processor import KIB, MIB, Target

# What generated code leaves for libm, the runtime and a call back into Python.
STACK_MARGIN = 256 * KIB
MOST_STACK = 1024 * MIB

libc = ctypes.CDLL(None)


def trim_heap() -> None:
    """glibc keeps freed memory that lies below a block in use, until it is told to give that back."""
    if hasattr(libc, "malloc_trim"):
        libc.malloc_trim(0)


@functools.cache
def host_target() -> Target:
    platforms.require_supported(binding.get_process_triple().partition("-")[0])
    try:
        features = dict(binding.get_host_cpu_features())
    except RuntimeError:  # on some systems LLVM knows only the processor's name
        features = {}
    target = describe_processor(binding.get_process_triple(), binding.get_host_cpu_name(), features)
    sizes = _darwin_caches() if sys.platform == "darwin" else _linux_caches()
    return replace(
        target,
        l1_bytes=sizes.get("l1") or target.l1_bytes,
        l2_bytes=sizes.get("l2") or target.l2_bytes,
        cache_line_bytes=sizes.get("line") or target.cache_line_bytes,
        cores=os.cpu_count(),
    )


def _linux_caches() -> dict[str, int]:
    sizes = {}
    for index in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        with suppress(OSError, ValueError, KeyError, IndexError):
            if (index / "type").read_text().strip() != "Instruction":
                size = (index / "size").read_text().strip()
                level = int((index / "level").read_text())
                sizes[f"l{level}"] = int(size[:-1]) * {"K": KIB, "M": MIB}[size[-1]]
                sizes["line"] = int((index / "coherency_line_size").read_text())
    return sizes


def _darwin_caches() -> dict[str, int]:
    def read(name: str) -> int:
        value, size = ctypes.c_int64(0), ctypes.c_size_t(8)
        libc.sysctlbyname(name.encode(), ctypes.byref(value), ctypes.byref(size), None, ctypes.c_size_t(0))
        return value.value

    names = {"l1": "l1dcachesize", "l2": "l2cachesize", "line": "cachelinesize"}
    return {level: read(f"hw.{name}") for level, name in names.items()}


def available_cpus() -> int:
    """How many threads can run at once, given this process's affinity and its control groups' quotas."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min([cpus, *cgroup_quotas(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))]))


def cgroup_quotas(memberships: Path, root: Path) -> Iterator[int]:
    """The quota, in whole CPUs, of each control group that holds this process, under either version."""
    try:
        lines = memberships.read_text(errors="surrogateescape").splitlines()
    except OSError:
        return
    for line in lines:
        controllers, _, path = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        group = Path(path.lstrip("/"))
        mounts = {controllers, "cpu"} if controllers else {""}  # a container may have just one of these
        for mount, ancestor in product(mounts, (group, *group.parents)):
            with suppress(OSError, ValueError):  # no such file, or "max"
                text = " ".join((root / mount / ancestor / name).read_text() for name in names)
                quota, period = map(int, text.split())
                if quota > 0 and period > 0:
                    yield math.ceil(quota / period)


def stack_limit() -> int:
    """The lowest address that generated code may use on the calling thread's stack, or 0 if unknown."""
    top, size = thread_stack()
    return top - size + min(STACK_MARGIN, size // 4)


def thread_stack() -> tuple[int, int]:
    """Where the calling thread's stack starts, and its size. Both are 0 if unknown."""
    libc.pthread_self.restype = ctypes.c_void_p
    thread = ctypes.c_void_p(libc.pthread_self())
    lowest, size = ctypes.c_size_t(0), ctypes.c_size_t(0)
    if hasattr(libc, "pthread_get_stackaddr_np"):
        libc.pthread_get_stackaddr_np.restype = libc.pthread_get_stacksize_np.restype = ctypes.c_size_t
        size.value = libc.pthread_get_stacksize_np(thread)
        lowest.value = libc.pthread_get_stackaddr_np(thread) - size.value
    elif hasattr(libc, "pthread_getattr_np"):
        attributes = (ctypes.c_int64 * 16)()
        if libc.pthread_getattr_np(thread, attributes) == 0:
            libc.pthread_attr_getstack(attributes, ctypes.byref(lowest), ctypes.byref(size))
            libc.pthread_attr_destroy(attributes)
    # An unlimited stack is said to reach the next mapping, which is further than memory goes.
    return lowest.value + size.value, min(size.value, MOST_STACK)
