"""`edgeinfer classify`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from edgeinfer.cli import SOME_FAILED
from edgeinfer.cli.options import (
    InferenceOptions,
    ModelOptions,
    OutputOptions,
    SinkOptions,
    StepsOptions,
    show_logs,
)
from edgeinfer.cli.pipeline import Pipeline
from edgeinfer.cli.report import Tally, printer, show_stats
from edgeinfer.cli.terminal import say
from edgeinfer.errors import ConfigError, InputError, MissingExtraError
from edgeinfer.sources.files import files
from edgeinfer.sources.pace import check_rate
from edgeinfer.stream import Stream


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class ClassifyOutput(OutputOptions):
    format: Literal["table", "jsonl", "csv", "pipe", "parquet"] | None = None  # type: ignore[assignment]
    """By default table, or parquet with --ray. `pipe` is a line of a|b|c|d|e for each image."""


def classify(
    *inputs: Annotated[str, Parameter(name="INPUT")],
    fps: float | None = None,
    ray: str | None = None,
    sort_into: Path | None = None,
    target: Annotated[str | None, Parameter(name="--output")] = None,
    steps: StepsOptions = StepsOptions(),
    sinks: SinkOptions = SinkOptions(),
    model: ModelOptions = ModelOptions(),
    hardware: InferenceOptions = InferenceOptions(),
    output: ClassifyOutput = ClassifyOutput(),
) -> int:
    """Classify images and videos.

    Parameters
    ----------
    inputs
        Image files, videos, folders, glob patterns, or - for one image on standard input.
    fps
        How many frames to take from each second of a video. By default all, or 5 for verdicts.
    ray
        HOST:PORT of a Ray cluster to spread the work over. Inputs may then be URIs, such as s3://.
    sort_into
        Copy each file into this folder's subfolder for its label, or into empty/ or unsure/.
    target
        A .csv or .jsonl file for the results. Run it again, and it goes on where it stopped.
        With --ray: a new or empty folder, as a path or a URI.
    """
    if not inputs:
        raise ConfigError("classify needs an image, a video, a folder, a pattern or -")
    if ray is not None:
        if steps != StepsOptions() or sinks != SinkOptions() or sort_into:
            raise ConfigError("--ray classifies each image whole, and takes no steps or sinks")
        return _classify_on_ray(inputs, fps, ray, target, model, hardware, output)
    if output.format == "parquet":
        raise ConfigError("--format parquet goes with --ray")
    if target is not None or sort_into is not None:
        from edgeinfer.cli.card import classify_card, format_for

        file = None if target is None else Path(target).expanduser()
        output = replace(output, format=format_for(file, output.format))
        return classify_card(inputs, fps, sort_into, file, steps, sinks, model, hardware, output)
    output = replace(output, format=output.format or "table")
    frames = files(*inputs, fps=fps, patience=steps.patience)
    pipeline = Pipeline(steps, sinks, model, hardware, output, watched=inputs)
    tally = Tally()

    def count(stream: Stream[Any]) -> Stream[Any]:
        return stream.tap(tally.add, name="progress")

    def as_record(error: InputError) -> InputError:
        tally.add(error)
        return error

    results = pipeline.results(frames, observe=count)
    results = results.catch(InputError, replace=as_record, inline=True)
    show = printer(output, found=pipeline.finds)
    stats = pipeline.deliver(results.tap(show, inline=True)).run()
    if output.verbose:
        show_stats(stats)
    say(f"{tally} on {pipeline.model.predictor.placement}")
    return SOME_FAILED if tally.failed else 0


def _classify_on_ray(
    inputs: Sequence[str],
    fps: float | None,
    address: str,
    folder: str | None,
    model: ModelOptions,
    hardware: InferenceOptions,
    output: ClassifyOutput,
) -> int:
    if not folder:
        raise ConfigError("--ray needs --output FOLDER")
    if output.format not in (None, "parquet", "jsonl"):
        raise ConfigError(f"--ray writes parquet or jsonl, not {output.format}")
    if not all(map(find_spec, ("ray", "pyarrow"))):
        raise MissingExtraError("--ray", "ray")
    from edgeinfer.distributed.job import connected, packed, spread
    from edgeinfer.distributed.output import OutputFolder
    from edgeinfer.distributed.storage import job_input

    check_rate(fps)
    show_logs(output.verbose)
    settings = hardware.settings | {"top": output.top}
    archives = [job_input(name, fps) for name in inputs]
    results = OutputFolder(folder, "jsonl" if output.format == "jsonl" else "parquet")
    content = packed(model.model, **model.overrides)
    tally, placements = Tally(), set[str]()

    def records() -> Iterator[Any]:
        record: Any  # a tally only tells failures from the rest
        for record, placement in spread(archives, content, settings):
            placements.add(placement)
            failure = "error" in record and InputError(record["source"], record["error"])
            tally.add(failure or record)
            yield record

    with connected(address, verbose=output.verbose):
        results.write(records())
    say(f"{tally} on {' and '.join(sorted(placements))}, through Ray at {address}")
    return SOME_FAILED if tally.failed else 0
