"""The daemon: requests beside the library and LitServe, overload, many cameras, and rest."""

import asyncio
import base64
import json
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from urllib.parse import urlsplit
from urllib.request import urlopen

import psutil

from benchmarks import throughput
from benchmarks.cameras import mjpeg_camera, rtsp_cameras
from benchmarks.measure import (
    Measurement,
    cpu_seconds,
    measure,
    resident_bytes,
    running,
    speedup,
    spread,
)
from benchmarks.programs import best_class, classify_command, crop_of, plain_model
from benchmarks.quiet_clip import KEY_SECONDS, quiet_clip
from benchmarks.settings import Settings
from benchmarks.traffic import at_rate, in_turn, post
from edgeinfer.daemon.main import TRIM_SECONDS
from tests.broker import eventually
from tests.daemon.client import ask
from tests.daemon.running import TOKEN, Daemon
from tests.servers import free_port

HEADERS = ("workload", "measure", "figure")

_LITSERVE_OPTIONS = {"LitServe": [], "tuned LitServe": ["--tuned"]}

Figures = Iterator[tuple[str, str]]


def http(stills: str, settings: Settings, folder: Path) -> Figures:
    """Post the images of a throughput workload, beside the command line and LitServe."""
    inputs = _make_inputs(stills, settings, folder)
    images = _read_all(inputs)
    our_requests = list(map(_our_request, images))
    litserve_requests = list(map(_litserve_request, images))
    runs: dict[str, list[Measurement]] = defaultdict(list)
    for _ in range(settings.rounds):  # one at a time, since an idle LitServe polls
        runs["in-process"].append(measure(classify_command(settings.model, inputs), len(images)))
        with _daemon(settings, folder) as daemon:
            runs["edgeinfer"].append(
                _measure_server(daemon.process.pid, _port(daemon), our_requests)
            )
        for peer, options in _LITSERVE_OPTIONS.items():
            with _litserve(settings, options) as (pid, port):
                runs[peer].append(_measure_server(pid, port, litserve_requests))

    for program, own in runs.items():
        rate = median(run.rate for run in own)
        cpu = median(run.cpu for run in own)
        yield program, f"{rate:.0f} images/s, {cpu * 1000:.2f} CPU ms each"
    ours = runs.pop("edgeinfer")
    for other, theirs in runs.items():
        cpu_ratios = [their.cpu / our.cpu for our, their in zip(ours, theirs, strict=True)]
        lines = zip(ours[0].lines, theirs[0].lines, strict=True)
        same = sum(best_class(our) == best_class(their) for our, their in lines)
        yield f"against {other}, for the same CPU", spread(cpu_ratios)
        yield f"against {other}, by the clock", speedup(ours, theirs)
        yield f"agrees with {other}", f"{same / len(images):.1%}"


def overload(settings: Settings, folder: Path) -> Figures:
    """Send five times as many requests as the daemon can answer, while it follows two cameras."""
    requests = list(map(_our_request, _read_all(_make_inputs("photos", settings, folder))))
    with _daemon_with_cameras(settings, folder, count=2, fps=5) as daemon:
        port = _port(daemon)
        capacity = _measure_server(daemon.process.pid, port, requests).rate
        read_camera_rates = _camera_meter(daemon)
        start = time.perf_counter()
        answers = asyncio.run(at_rate(port, requests, 5 * capacity, settings.seconds))
        elapsed = time.perf_counter() - start
        camera_rates = read_camera_rates()

    yield "capacity beside two cameras", f"{capacity:.0f}/s"
    yield "sent", f"{len(answers) / elapsed:.0f}/s"
    for status in sorted({answer.status for answer in answers}):
        times = [answer.seconds * 1000 for answer in answers if answer.status == status]
        p99 = quantiles(times * 2, n=100)[-1]  # doubled, since it needs two values
        spans = f"p50 {median(times):.0f}, p99 {p99:.0f}, longest {max(times):.0f} ms"
        yield f"answered {status}", f"{len(times) / elapsed:.0f}/s; {spans}"
    yield "the slower camera, of 5 results/s", f"{min(camera_rates):.2f}"


def sixteen(settings: Settings, folder: Path) -> Figures:
    """Follow sixteen cameras."""
    with _daemon_with_cameras(settings, folder, count=16, fps=2) as daemon:
        read_camera_rates = _camera_meter(daemon)
        yield from _resource_use(daemon, settings.seconds)
        rates = read_camera_rates()
        yield "results/s of each, of 2", f"{min(rates):.2f}-{max(rates):.2f}"


def sixteen_quiet(settings: Settings, folder: Path) -> Figures:
    """Follow sixteen quiet RTSP cameras with patience."""
    video = quiet_clip(folder / "quiet.mp4", settings.photos, 6 * KEY_SECONDS)
    with rtsp_cameras(video, 16) as cameras:
        steps = f"fps = 5, gate = true, patience = {KEY_SECONDS}"
        config = "".join(
            f'cameras.c{number} = {{ source = "{camera.url}", {steps} }}\n'
            for number, camera in enumerate(cameras)
        )
        with _daemon(settings, folder, config) as daemon:
            time.sleep(TRIM_SECONDS + KEY_SECONDS)  # all are decoded until they prove to be still
            read_camera_rates = _camera_meter(daemon)
            yield from _resource_use(daemon, max(settings.seconds, 10 * KEY_SECONDS))
            rates = read_camera_rates()
            yield "results/s of each, of 5", f"{min(rates):.2f}-{max(rates):.2f}"
            status = ask(daemon, "/v1/status").json["cameras"]
    labels = {camera["label"] for camera in status.values()}
    if len(labels) != 1 or None in labels:
        raise SystemExit(f"the cameras show one scene, but have the labels {labels}")
    yield "the label of all", labels.pop()


def idle(settings: Settings, folder: Path) -> Figures:
    """Leave the daemon alone, after a few requests."""
    images = _read_all(_make_inputs("photos", settings, folder))[:20]
    with _daemon(settings, folder) as daemon:
        asyncio.run(in_turn(_port(daemon), list(map(_our_request, images))))
        yield from _resource_use(daemon, settings.seconds)


WORKLOADS = {
    "http": partial(http, "photos"),
    "http-1080p": partial(http, "1080p"),
    "overload": overload,
    "sixteen": sixteen,
    "sixteen-quiet": sixteen_quiet,
    "idle": idle,
}


def compare(name: str, settings: Settings) -> Iterator[list[str]]:
    """Yield a row for each figure of the workload called `name`."""
    folder = settings.scratch / name
    folder.mkdir()
    for figure in WORKLOADS[name](settings, folder):
        yield [name, *figure]


# Requests


def _make_inputs(stills: str, settings: Settings, folder: Path) -> Path:
    return throughput.WORKLOADS[stills].make(settings.photos, folder)


def _read_all(folder: Path) -> list[bytes]:
    return [path.read_bytes() for path in sorted(folder.iterdir())]


def _our_request(image: bytes) -> bytes:
    return post("/v1/classify", image, f"Authorization: Bearer {TOKEN}")


def _litserve_request(image: bytes) -> bytes:
    body = json.dumps({"image": base64.b64encode(image).decode()}).encode()
    return post("/predict", body, "Content-Type: application/json")


# Servers


def _daemon(settings: Settings, folder: Path, config: str = "") -> Daemon:
    return Daemon(folder, config, "--model", settings.model)


@contextmanager
def _daemon_with_cameras(
    settings: Settings, folder: Path, *, count: int, fps: int
) -> Iterator[Daemon]:
    """The cameras send 1080p MJPEG at 30 fps, with a new scene in each frame."""
    with mjpeg_camera(settings.photos, still=False) as camera:
        table = f'{{ source = "{camera.url}", fps = {fps} }}'
        config = "".join(f"cameras.c{number} = {table}\n" for number in range(count))
        with _daemon(settings, folder, config) as daemon:
            eventually(lambda: min(_result_counts(daemon)) >= 3 * fps, pause=0.5)
            yield daemon


@contextmanager
def _litserve(settings: Settings, options: list[str]) -> Iterator[tuple[int, int]]:
    """Yields its process id and its port."""
    port = free_port()

    def is_up() -> bool:
        with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
            return True
        return False

    arguments = [plain_model(settings.model, settings.scratch), crop_of(settings.model), port]
    with running([sys.executable, "-m", "benchmarks.litserve_peer", *arguments, *options]) as peer:
        try:
            eventually(is_up, 60)
            yield peer.pid, port
        finally:
            for worker in peer.children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    worker.kill()


def _port(daemon: Daemon) -> int:
    return urlsplit(daemon.url).port


# Measuring


def _measure_server(pid: int, port: int, requests: list[bytes]) -> Measurement:
    """After a warm-up, with the CPU time of the server and its children."""
    asyncio.run(in_turn(port, requests[:50]))
    start = time.perf_counter()
    cpu_before = cpu_seconds(_with_children(pid))
    answers = asyncio.run(in_turn(port, requests))
    seconds = time.perf_counter() - start
    cpu = cpu_seconds(_with_children(pid)) - cpu_before
    for answer in answers:
        if answer.status != 200:
            raise SystemExit(f"a request failed: {answer}")
    bodies = [answer.body for answer in answers]
    return Measurement(rate=len(answers) / seconds, cpu=cpu / len(answers), memory=0, lines=bodies)


def _resource_use(daemon: Daemon, seconds: float) -> Figures:
    pid = daemon.process.pid
    memory = 0
    start = time.perf_counter()
    cpu_before = cpu_seconds(_with_children(pid))
    while time.perf_counter() - start < seconds:
        memory = max(memory, resident_bytes(_with_children(pid)))
        time.sleep(0.25)
    elapsed = time.perf_counter() - start
    cpu = cpu_seconds(_with_children(pid)) - cpu_before
    yield "of one core", f"{cpu / elapsed:.1%}"
    yield "MB", f"{memory / 1e6:.0f}"


def _camera_meter(daemon: Daemon) -> Callable[[], list[float]]:
    """Return a function that gives each camera's results a second, from now until it is called."""
    start = time.perf_counter()
    before = _result_counts(daemon)

    def rates() -> list[float]:
        after = _result_counts(daemon)
        elapsed = time.perf_counter() - start
        return [(last - first) / elapsed for first, last in zip(before, after, strict=True)]

    return rates


def _result_counts(daemon: Daemon) -> list[int]:
    return [camera["results"] for camera in ask(daemon, "/v1/status").json["cameras"].values()]


def _with_children(pid: int) -> list[psutil.Process]:
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]
