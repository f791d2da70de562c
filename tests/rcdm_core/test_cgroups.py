"""The CPU quota, in the cgroup layouts of container runtimes and of systemd."""

import os

import pytest

from rcdm_core.concurrency import count_available_cpus
from tests.support.processes import simulate_cgroups

V1_MEMBERSHIP = "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n1:name=systemd:/other\n0::/docker/abc\n"


def make_v1_files(directory, quota, period=100000):
    return {f"cpu/{directory}/cpu.cfs_quota_us": f"{quota}\n", f"cpu/{directory}/cpu.cfs_period_us": f"{period}\n"}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        pytest.param("0::/\n", {"cpu.max": "400000 100000\n"}, 4, id="v2 namespace"),
        pytest.param("0::/\n", {"cpu.max": "max 100000\n"}, 64, id="v2 unlimited"),
        pytest.param("0::/\n", {"cpu.max": "125000 50000\n"}, 2, id="fraction"),
        pytest.param("0::/\n", {"cpu.max": "10000 100000\n"}, 1, id="under one CPU"),
        pytest.param("0::/\n", {"cpu.max": "9600000 100000\n"}, 64, id="above the affinity"),
        pytest.param("0::/a/b:c\n", {"a/b:c/cpu.max": "300000 100000\n", "x/cpu.max": "1 1\n"}, 3, id="v2 nested"),
        pytest.param("0::/a/b/c\n", {"a/cpu.max": "2 1\n", "a/b/cpu.max": "8 1\n"}, 2, id="v2 ancestor"),
        pytest.param(V1_MEMBERSHIP, make_v1_files(".", 300000), 3, id="v1 container"),
        pytest.param(V1_MEMBERSHIP, make_v1_files(".", -1) | make_v1_files("docker/abc", 500000), 5, id="v1 host"),
        pytest.param(V1_MEMBERSHIP, make_v1_files(".", -1) | make_v1_files("other", 100000), 64, id="v1 unlimited"),
        pytest.param("0::/\n", {}, 64, id="no controller"),
        pytest.param(None, {}, 64, id="not Linux"),
    ],
)
def test_the_cpu_count_is_within_the_quota(monkeypatch, membership, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    simulate_cgroups(monkeypatch, membership, files)
    assert count_available_cpus() == expected
