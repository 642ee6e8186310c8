"""Long recordings: a result every few seconds, and a search for visits."""

import json
import resource
import subprocess
import time
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import av
from PIL import Image

from benchmarks.inputs import FULL_HD, scenes
from benchmarks.measure import spread
from benchmarks.programs import Command, best_class, classify_command, peer_command
from benchmarks.settings import Settings
from edgeinfer.sources.files import find_images
from tests.footage import Footage, Visitor
from tests.servers import write_video

HEADERS = ("workload", "program", "seconds", "CPU seconds", "speed", "answers")
WORKLOADS = ("recording", "hour")

FPS = 25
KEY_SECONDS = 2
_SAMPLE_SECONDS = 5
_RECORDING_SECONDS = 300
_SCENE_SECONDS = 20  # for which the recording shows each photo
_SCENES = 5
_VISITS = 18
_CYCLE_SECONDS = 200  # of the hour, each with one visit
_VISIT_SECONDS = 20
_ARRIVES = 101.0  # in its cycle, between two key frames


class _Run(NamedTuple):
    seconds: float
    cpu: float
    lines: list[bytes]


def compare(name: str, settings: Settings) -> Iterator[list[str]]:
    """Yield a row for each program on the workload called `name`. Start-up is included."""
    rows = _sample(settings) if name == "recording" else _search(settings)
    for row in rows:
        yield [name, *row]


def _sample(settings: Settings) -> Iterator[list[str]]:
    path = _recording(settings)
    peer = peer_command("openvino", settings.model, path, settings.scratch)
    ours = classify_command(settings.model, path)
    commands = {
        "openvino": [*peer, "--stride", _SAMPLE_SECONDS * FPS],
        "edgeinfer": [*ours, "--fps", 1 / _SAMPLE_SECONDS],
    }
    rounds = [{name: _run(one) for name, one in commands.items()} for _ in range(settings.rounds)]
    theirs, own = ([runs[name] for runs in rounds] for name in commands)

    # A photo lasts for several samples, so the peer's middle one stands even if two swap places.
    expected = list(map(best_class, theirs[0].lines))
    same = 0
    for line in own[0].lines:
        start = json.loads(line)["seconds"] // _SCENE_SECONDS * _SCENE_SECONDS
        same += best_class(line) == expected[round((start + _SCENE_SECONDS / 2) / _SAMPLE_SECONDS)]
    wall = spread([one.seconds / other.seconds for one, other in zip(theirs, own, strict=True)])
    cpu = spread([one.cpu / other.cpu for one, other in zip(theirs, own, strict=True)])
    yield ["openvino", *_times(theirs), "", f"{len(expected)} results"]
    answers = f"{len(own[0].lines)} results, {same} as the peer's"
    yield ["edgeinfer", *_times(own), f"{wall}; CPU {cpu}", answers]


def _search(settings: Settings) -> Iterator[list[str]]:
    path = _hour(settings)
    options = ["--find", "motion", "--visits", "--fps", 5, "--patience", KEY_SECONDS]
    runs = [
        _run([*classify_command(settings.model, path), *options]) for _ in range(settings.rounds)
    ]
    visits = [json.loads(line) for line in runs[0].lines]
    arrivals = [_ARRIVES + number * _CYCLE_SECONDS for number in range(_VISITS)]
    found = sum(any(_is_visit(visit, start) for visit in visits) for start in arrivals)
    speed = spread([_VISITS * _CYCLE_SECONDS / run.seconds for run in runs])
    answers = f"{found} of {_VISITS} visits, and {len(visits) - found} others"
    yield ["edgeinfer", *_times(runs), f"{speed} real time", answers]


def _is_visit(visit: dict[str, Any], start: float) -> bool:
    is_on_time = abs(visit["seconds"] - start) <= 0.3
    return bool(is_on_time and abs(visit["duration"] - _VISIT_SECONDS) <= 1)


def _run(command: Command) -> _Run:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    start = time.perf_counter()
    ran = subprocess.run(list(map(str, command)), capture_output=True, check=False)
    seconds = time.perf_counter() - start
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if ran.returncode:
        raise SystemExit(f"{command} failed:\n{ran.stderr.decode()}")
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return _Run(seconds, cpu, ran.stdout.splitlines())


def _times(runs: Sequence[_Run]) -> list[str]:
    seconds = median(run.seconds for run in runs)
    return [f"{seconds:.1f}", f"{median(run.cpu for run in runs):.1f}"]


def _recording(settings: Settings) -> Path:
    """A few photos in turn, each as a still camera would show it."""
    groups = []
    for scene in scenes(settings.photos, FULL_HD, _SCENES):
        footage = Footage(KEY_SECONDS, size=FULL_HD, fps=FPS, background=scene)
        groups += _encode(footage, settings.scratch) * (_SCENE_SECONDS // KEY_SECONDS)
    repeats = _RECORDING_SECONDS // (_SCENES * _SCENE_SECONDS)
    return _join(groups * repeats, settings.scratch, "recording.mp4")


def _hour(settings: Settings) -> Path:
    """A garden with a visitor for a tenth of the time."""
    with Image.open(next(find_images(str(settings.photos)))) as photo:
        picture = photo.convert("RGB")
    start = 2 * KEY_SECONDS + _ARRIVES % KEY_SECONDS  # the encoder's rate has settled by then
    visitor = Visitor(picture, start, start + _VISIT_SECONDS, (0.3, 0.7), 0.12, to=(0.6, 0.6))
    footage = Footage(visitor.end + KEY_SECONDS / 2, [visitor], size=FULL_HD, fps=FPS)
    _, quiet, *visit = _encode(footage, settings.scratch)
    cycle = [quiet] * int(_ARRIVES // KEY_SECONDS) + visit
    cycle += [quiet] * (_CYCLE_SECONDS // KEY_SECONDS - len(cycle))
    return _join(cycle * _VISITS, settings.scratch, "hour.mp4")


def _encode(footage: Footage, scratch: Path) -> list[list[bytes]]:
    """The packets of each group of pictures, as a camera at 4 Mbit/s would send them."""
    pictures = map(Image.fromarray, footage.pictures())
    shape = {"fps": FPS, "key_every": KEY_SECONDS * FPS, "bit_rate": 4_000_000}
    groups: list[list[bytes]] = []
    with av.open(str(write_video(scratch / "clip.ts", pictures, **shape))) as clip:
        for packet in clip.demux():
            if packet.is_keyframe:
                groups.append([])
            if packet.size:
                groups[-1].append(bytes(packet))
    return groups


def _join(groups: Sequence[list[bytes]], scratch: Path, name: str) -> Path:
    """Write `groups` of the last `_encode` one after another, since encoding all takes too long."""
    with av.open(str(scratch / "clip.ts")) as clip, av.open(str(scratch / name), "w") as file:
        stream = file.add_stream_from_template(clip.streams.video[0])
        number = 0
        for group in groups:
            for index, content in enumerate(group):
                packet = av.Packet(content)
                packet.stream = stream
                packet.time_base = Fraction(1, FPS)
                packet.pts = packet.dts = number
                packet.duration = 1
                packet.is_keyframe = index == 0
                file.mux(packet)
                number += 1
    return scratch / name
