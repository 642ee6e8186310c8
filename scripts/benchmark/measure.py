"""Measures any program that prints a line for each result."""

import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import psutil

Command = Sequence[object]

_SETTLE = 3.0  # seconds in which a program works off what came while it started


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


@dataclass(frozen=True)
class Load:
    rate: float  # results a second
    cores: float  # CPU seconds for each second
    memory: int


@contextmanager
def running(command: Command) -> Iterator[psutil.Popen]:
    """A program that never ends by itself."""
    with (
        tempfile.TemporaryFile() as errors,
        psutil.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        try:
            yield process
        finally:
            if process.poll() is not None:
                errors.seek(0)
                raise SystemExit(f"{command} failed:\n{errors.read().decode()}")
            process.kill()


def measure_load(commands: Sequence[Command], seconds: float) -> Load:
    """Adds up programs that run side by side, once all have settled after their first result."""
    lines: list[bytes] = []
    with ExitStack() as stack:
        processes = [stack.enter_context(running(command)) for command in commands]
        for process in processes:
            process.stdout.readline()
            threading.Thread(target=lines.extend, args=[process.stdout], daemon=True).start()

        def mark(after: float) -> tuple[float, int, float]:
            time.sleep(after)
            return time.perf_counter(), len(lines), sum(sum(p.cpu_times()[:2]) for p in processes)

        first, last = mark(_SETTLE), mark(seconds)
        elapsed, results, cpu = (end - start for start, end in zip(first, last, strict=True))
        return Load(results / elapsed, cpu / elapsed, sum(p.memory_info().rss for p in processes))
