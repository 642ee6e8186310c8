"""What embedding costs beside classifying, and how the cost of `teach` grows with its pictures."""

import os
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

import edgeinfer as ei
from benchmarks.inputs import Stills, clean_scenes, with_noise
from benchmarks.measure import spread
from benchmarks.programs import EDGEINFER
from benchmarks.settings import Settings

HEADERS = ("workload", "measure", "figure")
_COUNTS = (500, 5000)
_TILE = 112

Figures = Iterator[tuple[str, str]]


class _Cost(NamedTuple):
    cpu: float  # seconds
    memory: int  # the most resident bytes


def embed(settings: Settings) -> Figures:
    """Time `ei.embed` and `ei.classify` on the same photos, in turns."""
    count = 100
    photos = ei.files(Stills(count).make(settings.photos, settings.scratch / "embed"))
    model = ei.Classifier(settings.model)
    streams = {"embed": photos.pipe(ei.embed, model), "classify": photos.pipe(ei.classify, model)}
    times: dict[str, list[float]] = {name: [] for name in streams}
    for _ in range(3 * settings.rounds + 1):
        for name, stream in streams.items():
            start = time.process_time()
            stream.run()
            times[name].append((time.process_time() - start) / count)
    embedding, classifying = (np.array(each[1:]) for each in times.values())  # the first warms up
    yield "CPU for a photo", f"{np.median(embedding) * 1000:.1f} ms"
    yield "share of classifying's", spread(embedding / classifying)


def teach(settings: Settings, burst: int) -> Figures:
    """Run `edgeinfer teach` on few and on many pictures, `burst` of which show each scene."""
    output = settings.scratch / "taught.onnx"
    ei.Classifier(settings.model).embed(Image.new("RGB", (8, 8)))  # fills the cache
    costs = []
    for count in _COUNTS:
        folder = settings.scratch / f"teach-{burst}-{count}"
        _write_classes(folder, settings.photos, count, burst)
        cost = _cost_of("teach", folder, "--model", settings.model, "--output", output)
        costs.append(cost.cpu)
        yield f"{count:,} pictures", f"{cost.cpu:.1f} s of CPU, {cost.memory / 1e6:.0f} MB"
    yield "ten times the pictures", f"{costs[1] / costs[0]:.1f} times the CPU"


WORKLOADS = {
    "embed": embed,
    "teach": partial(teach, burst=1),
    "teach-bursts": partial(teach, burst=50),
}


def compare(name: str, settings: Settings) -> Iterator[list[str]]:
    """Yield a row for each figure of the workload called `name`."""
    for figure in WORKLOADS[name](settings):
        yield [name, *figure]


def _write_classes(folder: Path, photos: Path, count: int, burst: int) -> None:
    """Two classes of collages of four photos, so that a few photos make any number of scenes."""
    tiles = np.stack(list(clean_scenes(photos, (_TILE, _TILE), 200)))
    random = np.random.default_rng(0)
    for scene in range(count // burst):
        a, b, c, d = tiles[random.integers(len(tiles), size=4)]
        collage = Image.fromarray(np.vstack([np.hstack([a, b]), np.hstack([c, d])]))
        label = folder / ("dark" if scene % 2 else "light")
        label.mkdir(parents=True, exist_ok=True)
        if scene % 2:
            collage = collage.point(lambda level: level * 3 // 4)
        for frame in range(burst):
            with_noise(collage, seed=frame).save(label / f"{scene:05}-{frame:02}.jpg")


def _cost_of(*arguments: object) -> _Cost:
    command = [*EDGEINFER, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return _Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
