"""`edgeinfer watch`."""

import os
import re
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

import edgeinfer as ei
from edgeinfer.cli.options import (
    InferenceOptions,
    ModelOptions,
    OutputOptions,
    SinkOptions,
    SourceOptions,
    StepsOptions,
)
from edgeinfer.cli.pipeline import Pipeline
from edgeinfer.cli.report import printer, show_stats
from edgeinfer.cli.terminal import say
from edgeinfer.pipeline.build import live_frames

_NAMED = re.compile(r"(?!video=)([\w -]+)=(.+)")  # video=NAME is a device


@Parameter(name="*", group="Sinks")
@dataclass(frozen=True, kw_only=True)
class WatchSinks(SinkOptions):
    # Only here, so that a variable which is meant for cameras publishes nobody's photos.
    mqtt: Annotated[str | None, Parameter(env_var="EDGEINFER_MQTT")] = None
    webhook: Annotated[str | None, Parameter(env_var="EDGEINFER_WEBHOOK")] = None


def watch(
    *sources: Annotated[str, Parameter(name="SOURCE")],
    reading: SourceOptions = SourceOptions(),
    steps: StepsOptions = StepsOptions(),
    sinks: WatchSinks = WatchSinks(),
    model: ModelOptions = ModelOptions(),
    hardware: InferenceOptions = InferenceOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Follow cameras or folders, until stopped.

    Parameters
    ----------
    sources
        RTSP, MJPEG or snapshot URLs, camera numbers or devices, video files, or folders.
        NAME=SOURCE names one for records and MQTT topics.
    """
    if not sources:
        raise ei.ConfigError("watch needs a camera or a folder")
    named = [_split_name(source) for source in sources]
    memory = sinks.spool / "memory.db" if sinks.spool else None
    feeds = [
        live_frames(source, reading, patience=steps.patience, name=name, memory=memory)
        for name, source in named
    ]
    watched = [source for _, source in named]
    pipeline = Pipeline(steps, sinks, model, hardware, output, watched)
    results = pipeline.results(ei.merge(*feeds))
    run = pipeline.deliver(results.tap(printer(output, found=pipeline.finds))).open()
    say(f"watching on {pipeline.model.predictor.placement}; Ctrl-C stops")
    try:
        with run:
            for _ in run:
                pass
    except KeyboardInterrupt:
        if run.errors:  # such as a loss, which the status of a plain Ctrl-C would hide
            raise run.errors[0] from None
        raise
    finally:
        if output.verbose:
            show_stats(run.stats)


def _split_name(source: str) -> tuple[str | None, str]:
    """The name, if it has one, and the source itself."""
    named = _NAMED.fullmatch(source)
    if named is None or os.path.exists(source):  # noqa: PTH110 - a long URL is no error
        return None, source
    return named[1], named[2]
