"""The limits of a container or a systemd slice, from a mock of /proc and /sys."""

import math

import pytest

from fastx8._base.checks import require_memory
from fastx8._kernels.cgroups import cpu_quota, memory_limit

SERVICE = "0::/work.slice/job.service\n"
VERSION_1 = "5:memory:/job\n3:cpu,cpuacct:/job\n1:name=systemd:/other\n"


def machine(root, membership, files):
    files = {f"sys/fs/cgroup/{name}": content for name, content in files.items()}
    for name, content in (files | {"proc/self/cgroup": membership}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
    return root


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/\n", {}, math.inf),
        ("0::/\n", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/\n", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": ""}, math.inf),
        (SERVICE, {"other.slice/cpu.max": "100000 100000\n"}, math.inf),
        (SERVICE, {"work.slice/cpu.max": "3 1\n", "work.slice/job.service/cpu.max": "5 1\n"}, 3),
        (VERSION_1, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "10\n"}, math.inf),
        (VERSION_1, {"cpu/cpu.cfs_quota_us": "30\n", "cpu/cpu.cfs_period_us": "10\n"}, 3),
        (VERSION_1, {"cpu/job/cpu.cfs_quota_us": "40\n", "cpu/job/cpu.cfs_period_us": "10\n"}, 4),
    ],
)
def test_cpu_quota(tmp_path, membership, files, cores):
    assert cpu_quota(machine(tmp_path, membership, files)) == cores


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        ("0::/\n", {"memory.max": "max\n"}, math.inf),
        ("0::/\n", {"memory.max": "1000\n"}, 1000),
        (SERVICE, {"work.slice/memory.max": "7\n", "work.slice/job.service/memory.max": "max"}, 7),
        (VERSION_1, {"memory/job/memory.limit_in_bytes": "9\n"}, 9),
    ],
)
def test_memory_limit(tmp_path, membership, files, limit):
    assert memory_limit(machine(tmp_path, membership, files)) == limit


def test_no_cgroups_is_no_limit(tmp_path):
    assert cpu_quota(tmp_path) == memory_limit(tmp_path) == math.inf


def test_a_request_past_the_containers_limit_is_refused(monkeypatch):
    monkeypatch.setattr("fastx8._base.checks.memory_limit", lambda: 5e8)
    with pytest.raises(ValueError, match=r"needs 1\.0 GB of memory; this process may use 0\.5"):
        require_memory(1e9, "this")
