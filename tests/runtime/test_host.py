import functools
import os

import numpy as np
import pytest
from runtime.native_programs import build, scalar, tensor

from tilery import runtime
from tilery.runtime import support
from tilery.runtime.host import cgroup_quotas


@pytest.mark.parametrize(("membership", "files", "quotas"), [
    ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, [3]),
    ("3:cpu,cpuacct:/outside", {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, [1]),
    ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
    ("4:memory:/m\n3:cpuacct,cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, [2]),
    ("0::/a/b", {"a/b/cpu.max": "700000 100000", "cpu.max": "400000 100000"}, [7, 4]),
])  # fmt: skip
def test_control_group_quotas(tmp_path, membership, files, quotas):
    for name, text in {**files, "self": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(cgroup_quotas(tmp_path / "self", tmp_path)) == quotas
    paths = (np.frombuffer(bytes(path) + b"\0", np.int8) for path in (tmp_path / "self", tmp_path))
    assert native_quota()(*paths) == min(quotas, default=-1)


@functools.cache
def native_quota():
    """What a library finds."""
    body = "%quota = call i64 @cpu_quota(ptr %p0, ptr %p2)\nstore i64 %quota, ptr %s4\nret i32 0"
    extra = support.native_text(["quota"], runtime.host_target())
    return build(body, [tensor((None,), "int8")] * 2, [scalar("int64")], extra)


def test_affinity_limits_the_cpus(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {5}, raising=False)
    assert runtime.available_cpus() == 1
