import os

import pytest

from edgeinfer.runtime.cores import usable_cores

V1 = "cpu,cpuacct/cpu.cfs_"


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "9900000 100000"}, 8),
        ("3:cpu,cpuacct:/docker/x", {f"{V1}quota_us": "200000", f"{V1}period_us": "100000"}, 2),
        ("3:cpu,cpuacct:/", {f"{V1}quota_us": "-1", f"{V1}period_us": "100000"}, 8),
    ],
)
def test_cores_follow_affinity_and_quota(tmp_path, monkeypatch, membership, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cores(tmp_path) == cores
