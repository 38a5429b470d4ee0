import os

import pytest

from tilery import runtime
from tilery.runtime.host import cgroup_quotas, describe_processor


@pytest.mark.parametrize(("membership", "files", "quotas"), [
    ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, [3]),
    ("3:cpu,cpuacct:/outside", {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}, [1]),
    ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
])  # fmt: skip
def test_control_group_quotas(tmp_path, membership, files, quotas):
    for name, text in {**files, "self": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(cgroup_quotas(tmp_path / "self", tmp_path)) == quotas


def test_affinity_limits_the_cpus(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {5}, raising=False)
    assert runtime.available_cpus() == 1


@pytest.mark.parametrize(("triple", "features", "expected"), [
    ("x86_64-linux", "sse2", (16, 16, False)),
    ("x86_64-linux", "avx avx2 fma", (32, 16, True)),
    ("x86_64-linux", "avx avx2 fma avx512f avx512bw avx512dq avx512vl", (64, 32, True)),
    ("arm64-apple-darwin", "", (16, 32, True)),
])  # fmt: skip
def test_features_decide_the_vector_unit(triple, features, expected):
    target = describe_processor(triple, "generic", dict.fromkeys(features.split(), True))
    assert (target.vector_bytes, target.vector_registers, target.has_fma) == expected
