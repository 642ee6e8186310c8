"""The daemon's history: how soon it answers when it is large, and whether memory stays level."""

import random
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

import psutil

from benchmarks.inputs import FULL_HD, scenes
from benchmarks.settings import Settings
from edgeinfer.daemon.history.tables import Change
from edgeinfer.testing import LoopbackCamera
from tests.daemon import past
from tests.daemon.client import ask, ask_on, connect
from tests.daemon.running import Daemon

HEADERS = ("workload", "measure", "figure")
WORKLOADS = {"history": 29, "history-one-day": 0.9}  # the days over which the events are spread

EVENTS = 100_000

_DAY = 86400
_WITH_PICTURES = 500  # the newest
_REQUESTS = 20  # of each kind
_BUSY_LIMIT = 100_000_000  # bytes, which the busy camera reaches, so that pruning is measured too
_BUSY_STEPS = """
import edgeinfer as ei

def build(frames, model):
    def events(frame):
        kept = [frame, *[None] * 49]
        return [ei.Event(frame.origin, f"label {n}", "a", 0.9, frame=kept[n]) for n in range(50)]

    return frames.flat_map(events)
"""

Figures = Iterator[tuple[str, str]]


def compare(name: str, settings: Settings) -> Iterator[list[str]]:
    """Yield a row for each figure."""
    folder = settings.scratch / name
    now = time.time()
    start = now - WORKLOADS[name] * _DAY
    pictures = list(scenes(settings.photos, FULL_HD, 5))
    past.write(folder / "state", _past(start, now, past.pictures_of(pictures[0])))
    (folder / "steps.py").write_text(_BUSY_STEPS)
    with LoopbackCamera(*pictures, fps=5) as camera:
        config = f'cameras.busy = {{ source = "{camera.url}", fps = 5, steps = "steps.py:build" }}'
        switched_off = config.replace("fps = 5", "enabled = false")
        paths = _paths(start, now)
        with Daemon(folder, switched_off, "--model", settings.model) as daemon:
            yield from ([name, *figure] for figure in _answer_times(daemon, paths))
        if name == "history":
            config += f"\nhistory.max_bytes = {_BUSY_LIMIT}"
            with Daemon(folder, config, "--model", settings.model) as daemon:
                figures = _memory(daemon, paths, 12 * settings.seconds)
                yield from ([name, *figure] for figure in figures)


def _past(start: float, end: float, pictures: past.Pictures) -> Iterator[Change]:
    """Sixteen cameras, of which one has half of all. Two give visits, and the rest states."""
    chance = random.Random(0)
    yield past.entry(start, "c15", "rare", "rare", duration=1)
    since: dict[tuple[str, str], float] = {}
    for number in range(1, EVENTS):
        moment = start + (end - start) * number / EVENTS
        camera = f"c{chance.choice([0, chance.randrange(16)])}"
        region = chance.choice(["door", "path"])
        kept = pictures if number >= EVENTS - _WITH_PICTURES else None
        if camera in ("c14", "c15"):
            label = f"bird {chance.randrange(40)}"
            yield past.entry(moment, camera, region, label, duration=3, pictures=kept)
        else:
            label = chance.choice(["open", "shut"])
            yield past.entry(moment, camera, region, label, pictures=kept)
            yield past.span(since.get((camera, region), start), moment, label, camera, region)
            since[camera, region] = moment


def _paths(start: float, end: float) -> dict[str, str]:
    day = {"after": _iso(end - _DAY), "before": _iso(end)}
    queries = {
        "the newest page": {},
        "a page of one camera": {"camera": "c7"},
        "a page of one region": {"camera": "c7", "region": "door"},
        "a page of one label": {"label": "bird 7"},
        "a label that only the oldest event has": {"label": "rare"},
        "a region that only the oldest event has": {"region": "rare"},
        "a page far back": {"before": _iso(start + (end - start) / 100)},
        "a page of one day and camera": day | {"camera": "c7"},
    }
    paths = {name: f"/v1/history?{urlencode(query)}" for name, query in queries.items()}
    paths["a day's timeline and counts, all cameras"] = f"/page/history/day?{urlencode(day)}"
    paths["the choices of the filters"] = "/page/history/places"
    return paths


def _answer_times(daemon: Daemon, paths: dict[str, str]) -> Figures:
    thumbnail = ask(daemon, "/v1/history").json["events"][0]["picture"]["thumbnail"]
    with connect(daemon) as connection:
        for name, path in (paths | {"a thumbnail": thumbnail}).items():
            times = []
            for _ in range(_REQUESTS):
                start = time.perf_counter()
                answer = ask_on(connection, path)
                times.append(1000 * (time.perf_counter() - start))
                if answer.status != 200:
                    raise SystemExit(f"{path} failed: {answer}")
            yield name, f"median {median(times):.0f}, longest {max(times):.0f} ms"
    start = time.perf_counter()
    rows = ask(daemon, "/v1/history.csv").body.count(b"\n") - 1
    yield f"CSV of {rows:,} events", f"{time.perf_counter() - start:.1f} s"


def _memory(daemon: Daemon, paths: dict[str, str], seconds: float) -> Figures:
    """While a camera gives 250 events and 5 pictures a second, and a client reads on and on."""
    process = psutil.Process(daemon.process.pid)
    quarters = []
    for _ in range(4):
        sizes = []
        end = time.monotonic() + seconds / 4
        while time.monotonic() < end:
            for path in paths.values():
                ask(daemon, path)
                sizes.append(process.memory_info().rss / 1e6)
                time.sleep(0.1)
        quarters.append(f"{median(sizes):.0f}")
    yield f"memory in each quarter of {seconds:.0f} s", f"{', '.join(quarters)} MB"
    yield f"files, of {_BUSY_LIMIT / 1e6:.0f} MB", f"{_size_of(daemon.state) / 1e6:.0f} MB"
    yield "alerts", str(len(ask(daemon, "/v1/status").json["alerts"]))


def _size_of(state_folder: Path) -> int:
    return sum(file.stat().st_size for file in state_folder.glob("history.db*"))


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()
