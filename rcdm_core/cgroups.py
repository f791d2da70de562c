"""The CPU quota of a Linux container or systemd unit, which the CPU affinity does not reflect."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
_MOUNT_POINT = Path("/sys/fs/cgroup")


def read_cpu_quota() -> float:
    """Returns the lowest quota of this process's cgroup and its ancestors, in CPUs, or infinity if there is none."""
    quotas = [math.inf]
    for files in _find_quota_files():
        with suppress(OSError):  # absent where the CPU controller is not enabled
            quota, period = " ".join(file.read_text() for file in files).split()
            if quota not in ("max", "-1"):
                quotas.append(int(quota) / int(period))
    return min(quotas)


def _find_quota_files() -> Iterator[list[Path]]:
    """Yields the files that hold the quota and the period of each cgroup, from the process's own to the root."""
    try:
        memberships = _MEMBERSHIP_FILE.read_text(errors="surrogateescape").splitlines()
    except OSError:  # not Linux
        return
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        cgroup = Path(path.lstrip("/"))
        # A container may see the host's path for its cgroup, which it has mounted as the root.
        for ancestor in (cgroup, *cgroup.parents):
            if not controllers:  # v2
                yield [_MOUNT_POINT / ancestor / "cpu.max"]
            elif "cpu" in controllers.split(","):  # v1
                yield [_MOUNT_POINT / "cpu" / ancestor / name for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")]
