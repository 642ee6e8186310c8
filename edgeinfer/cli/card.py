"""`classify` with --sort-into or --output: each file is finished as a whole, and only once."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from edgeinfer.cli import SOME_FAILED
from edgeinfer.cli.options import (
    InferenceOptions,
    ModelOptions,
    OutputOptions,
    SinkOptions,
    StepsOptions,
)
from edgeinfer.cli.pipeline import Pipeline
from edgeinfer.cli.report import Tally, show_stats
from edgeinfer.cli.rows import ResultRows, VerdictRows
from edgeinfer.cli.terminal import counted, say
from edgeinfer.errors import ConfigError, InputError
from edgeinfer.events import FeedEnd
from edgeinfer.findings import Look
from edgeinfer.pipeline.build import is_detector
from edgeinfer.sinks.files.journal import Journal
from edgeinfer.sinks.sorted_folder import SortedFolder
from edgeinfer.sources.card import Card
from edgeinfer.steps.motion.reach import REACH
from edgeinfer.steps.verdicts import verdicts
from edgeinfer.stream import End, Notice, Stream, stage
from edgeinfer.verdict import EMPTY, MIN_SCORE, UNSURE, Verdict

CLIP_FPS = 5.0  # for verdicts

_FORMATS = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}


@dataclass
class _Done:
    """A file with all its rows."""

    source: str
    rows: list[str] = field(default_factory=list)
    error: str | None = None
    label: str | None = None


def classify_card(
    inputs: Sequence[str],
    fps: float | None,
    sort_into: Path | None,
    target: Path | None,
    steps: StepsOptions,
    sinks: SinkOptions,
    model: ModelOptions,
    hardware: InferenceOptions,
    output: OutputOptions,
) -> int:
    """`output.format` is the format of `target`, if there is one."""
    _check(inputs, steps, sinks, is_sorting=sort_into is not None)
    has_verdicts = sort_into is not None or (steps.find is not None and not steps.visits)
    if has_verdicts and fps is None:
        fps = CLIP_FPS
    card = Card(inputs)
    folder = None if sort_into is None else SortedFolder(sort_into)
    if folder:
        for name in inputs:
            folder.check_outside(name)
    pipeline = Pipeline(steps, sinks, model, hardware, output, watched=inputs)
    rows: VerdictRows | ResultRows
    if has_verdicts:
        rows = VerdictRows(output, has_copies=folder is not None)
    else:
        rows = ResultRows(output, found=steps.find is not None or is_detector(pipeline.model))
    reach = REACH if steps.find and not steps.detector else 0
    wanted = set(card.paths)
    settings = _settings(pipeline, steps, output, fps, folder)
    tally = Tally()
    labels = Counter[str | None]()

    with closing(Journal(target, settings, rows.header)) if target else nullcontext() as journal:
        if journal:
            wanted = {path for path in wanted if not journal.has(path)}
            if len(wanted) < len(card.paths):
                done = len(card.paths) - len(wanted)
                say(f"{target} has {done:,} of the {counted(len(card.paths), 'file')} already")
        else:
            print(rows.header, end="")

        def finish(done: _Done) -> None:
            if done.error:
                say(f"edgeinfer: {done.source}: {done.error}")
            tally.add(InputError(done.source, done.error) if done.error else done)
            labels[done.label] += 1
            if journal:
                journal.add(done.source, "".join(done.rows))
            else:
                print("".join(done.rows), end="", flush=True)

        results = pipeline.results(card.frames(wanted, reach, fps, steps.patience))
        if isinstance(rows, VerdictRows):
            files = _judged(results, steps, wanted, folder, rows)
        else:
            files = results.catch(InputError, replace=lambda error: error).flat_map(_by_file(rows))
        stats = files.filter(lambda done: done.source in wanted).tap(finish, inline=True).run()

    if output.verbose:
        show_stats(stats)
    summary = counted(labels.total(), "file")
    if has_verdicts:
        named = labels.total() - labels[EMPTY] - labels[UNSURE]
        summary += f": {named:,} named, {labels[EMPTY]:,} empty, {labels[UNSURE]:,} unsure"
    if tally.failed:
        summary += f" ({tally.failed:,} failed)"
    say(f"{summary}, on {pipeline.model.predictor.placement}")
    return SOME_FAILED if tally.failed else 0


def format_for(target: Path | None, chosen: str | None) -> Any:
    """`chosen`, or else the format that the suffix of --output stands for."""
    if target is None:
        return chosen or "table"
    format = chosen or _FORMATS.get(target.suffix.lower())
    if format not in ("csv", "jsonl"):
        raise ConfigError(f"{target}: name a .csv or .jsonl file, or give --format csv or jsonl")
    return format


def _check(
    inputs: Sequence[str], steps: StepsOptions, sinks: SinkOptions, is_sorting: bool
) -> None:
    option = "--sort-into" if is_sorting else "--output"
    if "-" in inputs:
        raise ConfigError(f"{option} takes files, and not standard input")
    if steps.gate or steps.changes or steps.steps:
        raise ConfigError(f"{option} judges each file alone, without --gate, --changes or --steps")
    if sinks != SinkOptions():
        raise ConfigError(f"{option} goes with no other sink, and no --limit")
    if is_sorting and steps.visits:
        raise ConfigError("--sort-into gives one verdict for each file, and takes no --visits")


def _settings(
    pipeline: Pipeline,
    steps: StepsOptions,
    output: OutputOptions,
    fps: float | None,
    folder: SortedFolder | None,
) -> dict[str, object]:
    """All that decides the rows, by the name of its option."""
    settings = {f"--{name.replace('_', '-')}": value for name, value in asdict(steps).items()}
    settings["--region"] = settings.pop("--regions")
    settings["--find"] = pipeline.detector.digest if pipeline.detector else bool(steps.find)
    settings["--model"] = pipeline.model.digest
    settings["--fps"] = fps
    settings["--top"] = output.top
    settings["--format"] = output.format
    settings["--sort-into"] = str(folder.path.resolve()) if folder else None
    return settings


def _judged(
    results: Stream[Any],
    steps: StepsOptions,
    wanted: set[str],
    folder: SortedFolder | None,
    rows: VerdictRows,
) -> Stream[_Done]:
    def sort(verdict: Verdict) -> _Done:
        copy = None
        try:
            if folder:
                copy = folder.add(verdict.source, verdict.label)
        except InputError as error:
            verdict = replace(verdict, error=verdict.error or error.cause)
        return _Done(verdict.source, [rows.text(verdict, copy)], verdict.error, verdict.label)

    min_score = MIN_SCORE if steps.min_score is None else steps.min_score
    judged = results.pipe(verdicts, min_score=min_score)
    return judged.filter(lambda verdict: verdict.source in wanted).map(sort, inline=True)


@stage(notices="expand", flush=True)
def _by_file(rows: ResultRows) -> Iterator[Callable[[Any], list[_Done]]]:
    """The results of one file come one after the other. A `Look` tells of a file that has none."""
    current: _Done | None = None

    def hear(item: Any) -> list[_Done]:
        nonlocal current
        if isinstance(item, End):
            return [current] if current and not item.is_stop else []
        if isinstance(item, Notice) and not isinstance(item, Look | FeedEnd):
            return []
        source = item.frame.source if isinstance(item, Look) else item.source
        finished = []
        if current is None or current.source != source:
            finished = [current] if current else []
            current = _Done(source)
        if isinstance(item, InputError):
            current.error = item.cause
        if not isinstance(item, Notice):
            current.rows.append(rows.text(item))
        if isinstance(item, FeedEnd):
            finished.append(current)
            current = None
        return finished

    yield hear
