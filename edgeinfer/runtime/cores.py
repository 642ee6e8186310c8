"""How many cores this process may use. ONNX Runtime would count those of the host."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def usable_cores(root: Path = Path("/")) -> int:
    """The CPU affinity, cut down to the tightest cgroup quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return min([cores, *(math.ceil(quota) for quota in _quotas(root))])


def _quotas(root: Path) -> Iterator[float]:
    """In cores, of this process's cgroups and their ancestors: a systemd slice counts too."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controllers, group in (line.split(":", 2) for line in memberships):
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        path = Path(group.lstrip("/"))
        for level in (path, *path.parents):
            folder = root / "sys/fs/cgroup" / controllers / level
            with suppress(OSError, ValueError):  # no such file, or "max"
                quota, period = map(int, " ".join((folder / f).read_text() for f in files).split())
                if quota > 0:
                    yield quota / period
