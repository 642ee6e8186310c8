"""The `evaluate` command."""

import json
import os
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from edgeinfer.cli import SOME_FAILED
from edgeinfer.cli.options import InferenceOptions, parse_region
from edgeinfer.cli.report import Tally
from edgeinfer.cli.terminal import printable, say
from edgeinfer.errors import ConfigError
from edgeinfer.evaluation import tables
from edgeinfer.evaluation.evaluate import Exam, open_classifier
from edgeinfer.evaluation.result import Evaluation
from edgeinfer.evaluation.tables import Table
from edgeinfer.models.hub import DEFAULT_MODEL, locate
from edgeinfer.pipeline.spec import ModelSpec

JSON_VERSION = 1
_MOST_CLASSES = 20
_MOST_ROWS = 10
_LARGEST_MATRIX = 12  # classes
_WIDEST_HEADERS = 60  # characters, beyond which a matrix's columns are numbered


@Parameter(name="*", group="Model")
@dataclass(frozen=True, kw_only=True)
class ModelsOptions(ModelSpec):
    model: Annotated[tuple[str, ...], Parameter(alias="-m")] = (DEFAULT_MODEL,)  # type: ignore[assignment]
    """A hub name or an ONNX file. Give it several times to compare models."""


def evaluate(
    folder: Path,
    *,
    min_accuracy: float | None = None,
    region: str | None = None,
    format: Literal["table", "json"] = "table",
    report: Path | None = None,
    force: bool = False,
    models: ModelsOptions = ModelsOptions(),
    hardware: InferenceOptions = InferenceOptions(),
) -> int:
    """Measure how often a model is right on labelled pictures, and show its mistakes.

    Parameters
    ----------
    folder
        Holds a subfolder of pictures for each class, or splits such as train and val that do.
    min_accuracy
        Exit with 1 if a model's top-1 accuracy is under this share, such as 0.95.
    region
        LEFT,TOP,RIGHT,BOTTOM in fractions: show the model only this box of each picture.
    format
        What to print.
    report
        Also write this HTML file, with the matrix and the misjudged pictures.
    force
        Let --report replace a file that is not a report.
    """
    _check_share(min_accuracy)
    box = parse_region(region)[1] if region else None
    if report:
        from edgeinfer.evaluation.report import check_report_path, write_report

        _check_is_html(report)
        check_report_path(report, force)
    exam = Exam(folder)
    for name in models.model[1:]:
        locate(name)  # a slip in the last name should not cost the run of the first

    evaluations = []
    for name in models.model:
        with open_classifier(name, **models.overrides, **hardware.settings) as model:
            evaluation = exam.evaluate(model, box, Tally().add)
        evaluations.append(replace(evaluation, model=name))  # two files may share a name

    if report:
        write_report(report, evaluations, force)
    shortfalls = list(_shortfalls(evaluations, min_accuracy))
    _print(_json(evaluations) if format == "json" else _tables(evaluations))
    for line in *tables.warnings(evaluations), *shortfalls:
        say(f"edgeinfer: {line}")
    if report:
        say(f"wrote {report}")
    is_complete = all(one.is_complete for one in evaluations)
    return 0 if is_complete and not shortfalls else SOME_FAILED


def _check_share(min_accuracy: float | None) -> None:
    if min_accuracy is None or 0 <= min_accuracy <= 1:
        return
    advice = (
        f": for {min_accuracy:g}%, give {min_accuracy / 100:g}" if 1 < min_accuracy <= 100 else ""
    )
    raise ConfigError(f"--min-accuracy is a share from 0 to 1, not {min_accuracy:g}{advice}")


def _check_is_html(report: Path) -> None:
    """So that not even --force can put a report in the place of a model or a picture."""
    if report.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(f"{report}: a report's name must end in .html")


def _shortfalls(evaluations: Sequence[Evaluation], min_accuracy: float | None) -> Iterator[str]:
    if min_accuracy is None:
        return
    for one in evaluations:
        if one.top1 < min_accuracy:
            right = f"{one.confusion.right:,} of {one.confusion.total:,}"
            yield f"{one.model}: {right} right is under --min-accuracy {min_accuracy:g}"
        elif not one.is_complete:
            yield f"{one.model}: --min-accuracy is not met while pictures are left out"


def _print(text: str) -> None:
    """A reader that stops early, as `head` does, must not turn a failed check into status 0."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _json(evaluations: Sequence[Evaluation]) -> str:
    return json.dumps({"version": JSON_VERSION, "models": [one.as_dict() for one in evaluations]})


def _tables(evaluations: Sequence[Evaluation]) -> str:
    """The summary comes last, where a terminal leaves it in sight."""
    if len(evaluations) == 1:
        [only] = evaluations
        is_small = len(only.classes) <= _LARGEST_MATRIX
        shown = [
            tables.classes(only, _MOST_CLASSES),
            _matrix(only) if is_small else tables.confusions(only, _MOST_ROWS),
            tables.mistakes(only, _MOST_ROWS),
            tables.min_scores(only),
        ]
    else:
        shown = [tables.recalls(evaluations, _MOST_CLASSES)]
    shown.append(tables.summary(evaluations)._replace(title=f"On {tables.subject(evaluations[0])}"))
    return "\n\n".join(_text(table) for table in shown if table.rows)


def _matrix(evaluation: Evaluation) -> Table:
    labels = headers = [tables.short(one.label) for one in evaluation.classes]
    if len("  ".join(labels)) > _WIDEST_HEADERS:
        headers = [str(one.number) for one in evaluation.classes]
        labels = [f"{label} ({number})" for label, number in zip(labels, headers, strict=True)]
    rows = [
        [label, *(f"{count:,}" if count else "." for count in counts)]
        for label, counts in zip(labels, evaluation.confusion.matrix.tolist(), strict=True)
    ]
    return Table("Confusion matrix", ["true \\ taken for", *headers], rows)


def _text(table: Table) -> str:
    """Laid out here, since rich is slow to import and a run on a small folder is short."""
    rows = [list(map(printable, row)) for row in (table.headers, *table.rows)]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    lines = [printable(table.title)]
    for row in rows:
        line = ""
        for at, cell in enumerate(row):
            padding = " " * (widths[at] - _width(cell))
            line += f"  {cell}{padding}" if at < table.text_columns else f"  {padding}{cell}"
        lines.append(line)
    return "\n".join(lines)


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)
