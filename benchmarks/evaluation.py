"""What `evaluate` costs beside `classify` on the same folder, from start to exit."""

import resource
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.inputs import Stills
from benchmarks.measure import spread
from benchmarks.programs import EDGEINFER, Command
from benchmarks.settings import Settings
from edgeinfer.models.prepare import prepare

WORKLOADS = ("evaluate",)
HEADERS = ("pictures", "classify s", "evaluate s", "time", "CPU time")
_ROUNDS_BY_COUNT = {20: 5, 2000: 1}  # for each of `--rounds`: short runs are noisier


class _Cost(NamedTuple):
    seconds: float
    cpu_seconds: float


def compare(name: str, settings: Settings) -> Iterator[list[str]]:
    """Yield a row for a small folder and for a large one."""
    for count, rounds in _ROUNDS_BY_COUNT.items():
        folder = Stills(count).make(settings.photos, settings.scratch / f"{name}-{count}")
        _file_in_turn(folder, len(prepare(settings.model).scoring.labels))
        classify, evaluate = (
            [*EDGEINFER, command, folder, "--model", settings.model]
            for command in ("classify", "evaluate")
        )
        _cost(evaluate)  # warms the caches
        pairs = [(_cost(classify), _cost(evaluate)) for _ in range(rounds * settings.rounds)]
        yield [
            f"{count:,}",
            f"{median(base.seconds for base, _ in pairs):.2f}",
            f"{median(own.seconds for _, own in pairs):.2f}",
            spread([own.seconds / base.seconds for base, own in pairs]),
            spread([own.cpu_seconds / base.cpu_seconds for base, own in pairs]),
        ]


def _file_in_turn(folder: Path, classes: int) -> None:
    """Many classes, and nearly every answer a mistake: the most work that scoring can be."""
    for number, path in enumerate(sorted(folder.iterdir())):
        subfolder = folder / str(number % classes)
        subfolder.mkdir(exist_ok=True)
        path.rename(subfolder / path.name)


def _cost(command: Command) -> _Cost:
    start = time.perf_counter()
    cpu_before = _cpu_of_children()
    subprocess.run(list(map(str, command)), capture_output=True, check=True)
    return _Cost(time.perf_counter() - start, _cpu_of_children() - cpu_before)


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
