import os
import tempfile
from pathlib import Path

import cyclopts

from benchmark import throughput
from benchmark.workloads import WORKLOADS
from edgeinfer.cli.demo import PHOTOS
from edgeinfer.cli.terminal import say, show_table
from edgeinfer.models.hub import DEFAULT_MODEL


def bench(
    *workloads: str, photos: Path | None = None, model: str = DEFAULT_MODEL, rounds: int = 3
) -> None:
    """Measure edgeinfer beside a tutorial loop, SPDL and OpenVINO, in turns.

    Parameters
    ----------
    workloads
        Which to run: photos, 1080p, 12mp. All by default.
    photos
        Any folder of photos. By default those in $EDGEINFER_TEST_DATA, or else the demo's.
    model
        An ImageNet model with a 224x224 input, which the peers need.
    rounds
        How many turns each program gets.
    """
    if unknown := set(workloads) - set(WORKLOADS):
        raise SystemExit(f"no workload {unknown.pop()!r}: choose from {', '.join(WORKLOADS)}")
    data = os.environ.get("EDGEINFER_TEST_DATA")
    photos = photos or (Path(data, "photos") if data else PHOTOS)
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in workloads or WORKLOADS:
            say(f"measuring {name}")
            rows += throughput.compare(name, model, photos, rounds, Path(scratch))
    show_table(rows, throughput.HEADERS)


cyclopts.run(bench)
