"""Measures any program that prints a line for each result."""

import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass

import psutil

Command = Sequence[object]


@dataclass(frozen=True)
class Measurement:
    rate: float  # results a second
    cpu: float  # CPU seconds for each result
    memory: int  # the most resident bytes seen
    lines: list[bytes]


def measure(command: Command, results: int) -> Measurement:
    """Times the middle four fifths of the results, which leaves out start-up and the last drain."""
    first, last = results // 10, results - results // 10
    marks, lines, memory = {}, [], 0
    with (
        tempfile.TemporaryFile() as errors,
        psutil.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        for count, line in enumerate(process.stdout, 1):
            lines.append(line)
            if count in (first, last):
                marks[count] = time.perf_counter(), sum(process.cpu_times()[:2])
            if count % first == 0 and count <= last:
                memory = max(memory, process.memory_info().rss)
        if process.wait() or len(lines) < last:
            errors.seek(0)
            raise SystemExit(f"{command} failed:\n{errors.read().decode()}")
    seconds, cpu = (end - start for start, end in zip(marks[first], marks[last], strict=True))
    return Measurement((last - first) / seconds, cpu / (last - first), memory, lines)
