"""The CPU that a quiet camera takes with `--patience`, beside the OpenVINO peer."""

import json
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from statistics import median
from typing import Any, NamedTuple

from benchmarks.cameras import rtsp_cameras
from benchmarks.measure import cpu_seconds, running, spread
from benchmarks.programs import Command, best_class, peer_command, watch_command
from benchmarks.quiet_clip import KEY_SECONDS, VISIT_PERIOD, quiet_clip
from benchmarks.settings import Settings

HEADERS = ("workload", "program", "of one core", "patience takes less by", "answers")

_FPS = 5
# Past the clip's first visit, which a slow start may miss, and between two bursts of results.
_SETTLE_SECONDS = 25
_START_TOLERANCE = 0.3  # seconds


@dataclass(frozen=True)
class QuietCamera:
    codec: str = "libx264"
    visitor: bool = False


WORKLOADS = {
    "quiet": QuietCamera(),
    "visitor-h264": QuietCamera(visitor=True),
    "visitor-h265": QuietCamera("libx265", visitor=True),
}


class _Run(NamedTuple):
    cores: float  # CPU seconds for each second
    lines: list[bytes]


def compare(name: str, settings: Settings) -> Iterator[list[str]]:
    """Yield rows for the peer, and for edgeinfer without and with patience."""
    workload = WORKLOADS[name]
    video = settings.scratch / f"{name}.mp4"
    quiet_clip(video, settings.photos, VISIT_PERIOD, codec=workload.codec, visitor=workload.visitor)
    steps = ["--find", "motion", "--visits"] if workload.visitor else ["--gate"]
    seconds = VISIT_PERIOD if workload.visitor else max(settings.seconds, 10 * KEY_SECONDS)
    rounds = []
    for _ in range(settings.rounds):
        with rtsp_cameras(video, 1) as [camera]:
            peer = peer_command("openvino", settings.model, camera.url, settings.scratch)
            ours = watch_command(settings.model, camera.url, "--fps", _FPS, *steps)
            commands = {
                "openvino": [*peer, "--fps", _FPS],
                "edgeinfer": ours,
                "with patience": [*ours, "--patience", KEY_SECONDS],
            }
            rounds.append(_side_by_side(commands, seconds))

    for program in commands:
        ratios = [runs[program].cores / runs["with patience"].cores for runs in rounds]
        rate = median(len(runs[program].lines) / seconds for runs in rounds)
        answers = f"{rate:.1f} results/s"
        if workload.visitor and program != "openvino":
            answers = f"{sum(len(runs[program].lines) for runs in rounds)} visits"
        if program == "with patience":
            check = _check_visits if workload.visitor else _check_labels
            answers += f", {check(rounds)}"
        share = f"{median(runs[program].cores for runs in rounds):.1%}"
        yield [name, program, share, "" if program == "with patience" else spread(ratios), answers]


def _side_by_side(commands: Mapping[str, Command], seconds: float) -> dict[str, _Run]:
    """Run all at once on one camera, so that they see the same pictures and the same machine."""
    lines: dict[str, list[bytes]] = {name: [] for name in commands}
    with ExitStack() as stack:
        processes = {name: stack.enter_context(running(one)) for name, one in commands.items()}
        for name, process in processes.items():
            threading.Thread(target=lines[name].extend, args=[process.stdout], daemon=True).start()
        time.sleep(_SETTLE_SECONDS)
        printed = {name: len(lines[name]) for name in commands}
        used = {name: cpu_seconds([process]) for name, process in processes.items()}
        time.sleep(seconds)
        return {
            name: _Run((cpu_seconds([one]) - used[name]) / seconds, lines[name][printed[name] :])
            for name, one in processes.items()
        }


def _check_labels(rounds: list[dict[str, _Run]]) -> str:
    for runs in rounds:
        patient, plain = runs["with patience"].lines, runs["edgeinfer"].lines
        if not patient or len(patient) < len(plain) - _FPS * KEY_SECONDS:  # which may be held
            raise SystemExit(f"{len(patient)} results with patience, and {len(plain)} without")
        if set(map(best_class, patient)) - set(map(best_class, plain)):
            raise SystemExit("patience gave a label that was not given without it")
    return "the same labels"


def _check_visits(rounds: list[dict[str, _Run]]) -> str:
    shifts = []
    for runs in rounds:
        patient = [json.loads(line) for line in runs["with patience"].lines]
        plain = [json.loads(line) for line in runs["edgeinfer"].lines]
        if len(patient) != 1 or len(plain) != 1 or patient[0]["label"] != plain[0]["label"]:
            raise SystemExit(f"one visitor came. With patience: {patient}. Without: {plain}")
        shifts.append(abs(_start_of(patient[0]) - _start_of(plain[0])))
    if max(shifts) > _START_TOLERANCE:
        raise SystemExit(f"patience moved the start of a visit by {max(shifts):.2f} s")
    return f"the same labels, starts within {max(shifts):.2f} s"


def _start_of(visit: dict[str, Any]) -> float:
    return datetime.fromisoformat(visit["time"]).timestamp()
