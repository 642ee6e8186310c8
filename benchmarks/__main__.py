"""The command line of `scripts/bench`."""

import os
import tempfile
from pathlib import Path
from unittest import SkipTest

import cyclopts

from benchmarks import (
    chart,
    daemon,
    detector,
    embedding,
    evaluation,
    finding,
    freshness,
    history,
    library,
    live,
    patience,
    recordings,
    throughput,
    tuned,
)
from benchmarks.settings import Settings
from edgeinfer.cli.demo import PHOTOS
from edgeinfer.cli.terminal import say, show_table
from edgeinfer.models.hub import DEFAULT_MODEL

SUITES = (
    throughput,
    library,
    live,
    recordings,
    patience,
    freshness,
    tuned,
    daemon,
    history,
    detector,
    finding,
    evaluation,
    embedding,
)


def bench(
    *workloads: str,
    photos: Path | None = None,
    model: str = DEFAULT_MODEL,
    rounds: int = 3,
    seconds: float = 10,
    other: Path | None = None,
    ultralytics: Path | None = None,
    yolo: Path | None = None,
    draw: Path | None = None,
) -> None:
    """Measure edgeinfer beside a tutorial loop, SPDL and OpenVINO, in turns.

    Parameters
    ----------
    workloads
        Which to run: photos, thumbnails, 1080p, progressive, png, 4k, 12mp, 48mp, h264 and h265 for
        throughput; interfaces, engine, lone, predictor and startup for the library; mjpeg, still,
        rtsp, three-h264 and three-h265 for the CPU that cameras take; latency, change and
        slow-model for the age of results; tuned-photos for the default model after `tune`, and
        tuned for ResNet-50; http, http-1080p, overload, sixteen, sixteen-quiet and idle for the
        daemon; detector for YOLO11n beside Ultralytics; motion for what finding things costs;
        history and history-one-day for the daemon's history with 100,000 events; evaluate for its
        cost beside classify; embed for embeddings; teach and teach-bursts for 500 and 5,000
        examples; recording for a result every 5 s of a file, and hour for a search for visits in
        one; quiet, visitor-h264 and visitor-h265 for what --patience saves. All by default. Those
        on RTSP need mediamtx.
    photos
        Any folder of photos. By default those in $EDGEINFER_TEST_DATA, or else the demo's.
    model
        An ImageNet model with a 224x224 input, which the peers need.
    rounds
        How many turns each program gets.
    seconds
        How long each turn on a camera lasts.
    other
        The Python of a second install of edgeinfer, such as one with OpenVINO. Its throughput is
        measured too.
    ultralytics
        A Python that has Ultralytics, for the workload `detector`.
    yolo
        The Ultralytics export for that workload. By default an untrained YOLO11n is exported.
    draw
        Where to write an SVG chart of the throughput.
    """
    suite_of = {name: suite for suite in SUITES for name in suite.WORKLOADS}
    for name in workloads:
        if name not in suite_of:
            raise SystemExit(f"no workload {name!r}: choose from {', '.join(suite_of)}")

    throughput_rows: list[list[str]] = []
    with tempfile.TemporaryDirectory() as scratch:
        settings = Settings(
            model=model,
            photos=photos or default_photos(),
            rounds=rounds,
            seconds=seconds,
            other=other,
            ultralytics=ultralytics,
            yolo=yolo,
            scratch=Path(scratch),
        )
        for name in workloads or suite_of:
            say(f"measuring {name}")
            suite = suite_of[name]
            try:
                rows = list(suite.compare(name, settings))
            except SkipTest as reason:
                say(f"skipped: {reason}")
                continue
            show_table(rows, suite.HEADERS)  # now, in case a later workload fails
            if suite is throughput:
                throughput_rows += rows
    if draw:
        draw.write_text(chart.bars(throughput_rows))


def default_photos() -> Path:
    """The tests' outside photos if they are there, and else the demo's."""
    data = os.environ.get("EDGEINFER_TEST_DATA")
    return Path(data, "photos") if data else PHOTOS


cyclopts.run(bench)
