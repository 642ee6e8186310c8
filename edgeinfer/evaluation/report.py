"""The HTML report: one file with its styles and pictures inside, and no script."""

import base64
import html
import io
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from edgeinfer.errors import ConfigError, InputError
from edgeinfer.evaluation import tables
from edgeinfer.evaluation.result import MIN_SCORES, Answer, Evaluation
from edgeinfer.evaluation.tables import Table, percent, short
from edgeinfer.filesystem import write_atomically
from edgeinfer.runtime.output_file import check_destination
from edgeinfer.vision import Box, Frame

_START = '<!doctype html>\n<!-- edgeinfer evaluation report, version 1 -->\n<html lang="en">'
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"

# These bound the file's size, however many pictures and classes there are.
_MOST_PICTURES = 48  # of all models together
_MOST_CLASSES = 1000
_MOST_DOTS = 3000
_MOST_ROWS = 12
_MOST_WARNINGS = 50
_LARGEST_GRID = 20  # classes
_THUMBNAIL_SIDE = 280


class _Html(str):
    """Markup. Every other string is text, and is escaped."""


def check_report_path(path: Path, overwrite: bool) -> None:
    """Raise `ConfigError` unless `path` is free or holds an earlier report."""
    check_destination(path, overwrite=overwrite, kind="a report", is_of_kind=_is_report)


def write_report(path: Path, evaluations: Sequence[Evaluation], overwrite: bool = False) -> None:
    """Write the report of one or more models on the same pictures."""
    page = _page(evaluations).encode(errors="backslashreplace")  # a file's name may be any bytes
    check_report_path(path, overwrite)
    try:
        write_atomically(path, page)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be written: {error.strerror}") from error


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_START)) == _START.encode()


def _page(evaluations: Sequence[Evaluation]) -> str:
    subject = tables.subject(evaluations[0])
    style = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
    head = _tag(
        "head",
        _Html('<meta charset="utf-8">'),
        _Html('<meta name="viewport" content="width=device-width, initial-scale=1">'),
        _Html(f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'),
        _tag("title", f"Evaluation on {subject}"),
        _tag("style", _Html(style)),
    )
    parts = [_tag("header", _tag("h1", "Evaluation"), _tag("p", subject)), _warnings(evaluations)]
    if len(evaluations) > 1:
        parts.append(_comparison(evaluations))
    pictures_each = max(1, _MOST_PICTURES // len(evaluations))
    parts += (_model(one, pictures_each) for one in evaluations)
    return f"{_START}{head}{_tag('body', _tag('main', *parts))}</html>\n"


def _warnings(evaluations: Sequence[Evaluation]) -> _Html:
    lines = tables.warnings(evaluations)
    if len(lines) > _MOST_WARNINGS:
        lines[_MOST_WARNINGS:] = [f"and {len(lines) - _MOST_WARNINGS:,} more"]
    items = [_tag("li", line[0].upper() + line[1:]) for line in lines]
    return _tag("ul", *items, class_="warnings", tabindex=0) if items else _Html()


def _comparison(evaluations: Sequence[Evaluation]) -> _Html:
    """A column for each model, since a row of all its figures is too wide for a phone."""
    summary = tables.summary(evaluations)
    headers, *rows = zip(summary.headers, *summary.rows, strict=True)
    both = Table(summary.title, headers, rows), tables.recalls(evaluations, len(rows))
    return _tag("div", *(_table_card(table, "models") for table in both), class_="cards")


def _model(evaluation: Evaluation, most_pictures: int) -> _Html:
    cards = [
        _grid(evaluation) if len(evaluation.classes) <= _LARGEST_GRID else _map(evaluation),
        _min_scores(evaluation),
        _table_card(tables.classes(evaluation, _MOST_CLASSES)),
        _table_card(tables.confusions(evaluation, _MOST_ROWS)),
    ]
    return _tag(
        "article",
        _tag("h2", evaluation.model),
        _figures(evaluation),
        _tag("div", *cards, class_="cards"),
        _gallery(evaluation, most_pictures),
    )


def _figures(evaluation: Evaluation) -> _Html:
    confusion = evaluation.confusion
    classes = np.count_nonzero(confusion.support)
    figures = [
        ("Top-1", percent(evaluation.top1), f"{confusion.right:,} of {confusion.total:,} right"),
        ("Top-5", percent(evaluation.top5), "among the five best"),
        (
            "Mean recall",
            percent(confusion.balanced_accuracy),
            f"over {classes:,} of {len(evaluation.labels):,} classes",
        ),
        ("Pictures a second", f"{evaluation.rate:,.1f}", f"on {evaluation.device}"),
    ]
    if not tables.has_top5(evaluation):
        del figures[1]
    tiles = (
        _tag("div", _tag("dt", name), _tag("dd", _tag("b", value), detail))
        for name, value, detail in figures
    )
    return _tag("dl", *tiles)


def _grid(evaluation: Evaluation) -> _Html:
    """The matrix of a few classes. A cell's shade is its share of the row."""
    labels = [short(one.label) for one in evaluation.classes]
    columns = (_tag("th", _tag("span", label), scope="col", title=label) for label in labels)
    rows = []
    for row, counts in enumerate(evaluation.confusion.matrix.tolist()):
        cells = [
            _tag(
                "td",
                f"{count:,}",
                class_="none" if not count else "right" if row == column else "wrong",
                style=f"--share:{count / max(sum(counts), 1):.2f}",
            )
            for column, count in enumerate(counts)
        ]
        rows.append(_tag("tr", _tag("th", labels[row], scope="row", title=labels[row]), *cells))
    size = "few" if len(labels) <= 4 else "many"
    grid = _tag("table", _tag("tr", _tag("td"), *columns), *rows, class_=f"matrix {size}")
    hint = "Each row is a true class, and each column an answer."
    return _card("Confusion matrix", _tag("p", hint), _tag("div", grid, class_="wide", tabindex=0))


def _map(evaluation: Evaluation) -> _Html:
    """The matrix of many classes, as a dot for each cell that is not empty."""
    matrix = evaluation.confusion.matrix
    classes = evaluation.classes
    cells = sorted(np.argwhere(matrix).tolist(), key=lambda cell: -matrix[*cell])
    side = len(matrix)
    dots = []
    for row, column in cells[:_MOST_DOTS]:
        count = matrix[row, column]
        radius = max(0.5, side / 130) * (0.45 + 0.55 * (count / matrix[*cells[0]]) ** 0.5)
        tip = f"{short(classes[row].label)} taken for {short(classes[column].label)}: {count:,}"
        kind = "right" if row == column else "wrong"
        title = _tag("title", tip)
        dots.append(_tag("circle", title, cx=column, cy=row, r=f"{radius:.2f}", class_=kind))
    margin = side / 40
    view = f"{-margin} {-margin} {side - 1 + 2 * margin} {side - 1 + 2 * margin}"
    hint = (
        f"{side:,} classes in the model's order: true ones downwards, and answers across. "
        "Dots off the diagonal are mistakes. Point at one for its classes."
    )
    if len(cells) > _MOST_DOTS:
        hint += f" The fullest {_MOST_DOTS:,} of {len(cells):,} cells are drawn."
    chart = _tag("svg", *dots, viewBox=view, role="img", aria_label="Confusion matrix")
    return _card("Confusion matrix", _tag("p", hint), chart)


def _min_scores(evaluation: Evaluation) -> _Html:
    table = tables.min_scores(evaluation)
    rows = []
    for (min_score, *counts), outcome in zip(
        table.rows, map(evaluation.at, MIN_SCORES), strict=True
    ):
        parts = (
            _tag("i", class_=kind, style=f"flex:{getattr(outcome, kind)}")
            for kind in ("right", "wrong", "unknown")
        )
        rows.append([min_score, _tag("span", *parts, class_="bar"), *counts])
    headers = [table.headers[0], "share", *table.headers[1:]]
    return _table_card(Table(table.title, headers, rows, text_columns=2), "outcomes")


def _gallery(evaluation: Evaluation, most: int) -> _Html:
    if not evaluation.mistakes:
        return _Html()
    figures = (_mistake(evaluation, answer) for answer in evaluation.mistakes[:most])
    title = tables.mistakes(evaluation, most).title
    return _card(title, _tag("div", *figures, class_="gallery"))


def _mistake(evaluation: Evaluation, answer: Answer) -> _Html:
    caption = _tag(
        "figcaption",
        _tag("b", short(evaluation.labels[answer.true])),
        _tag("span", f"taken for {short(evaluation.labels[answer.predicted])}"),
        _tag("small", answer.path.removeprefix(evaluation.folder).lstrip("/\\")),
    )
    score = _tag("mark", percent(answer.score))
    return _tag("figure", _thumbnail(answer.path, evaluation.box), score, caption)


def _thumbnail(path: str, box: Box | None) -> _Html:
    """The part of the picture that the model was asked about."""
    frame = replace(Frame.of(path), box=box)
    try:
        left, top, right, bottom = frame.bounds
        scale = _THUMBNAIL_SIDE / max(right - left, bottom - top)
        size = max(1, round((right - left) * scale)), max(1, round((bottom - top) * scale))
        pixels = frame.view(size)
    except InputError as error:  # it has changed since it was scored
        return _tag("p", error.cause)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=75)
    data = base64.b64encode(file.getvalue()).decode()
    return _Html(f'<img alt="" src="data:image/jpeg;base64,{data}">')


def _table_card(table: Table, kind: str = "") -> _Html:
    def row(tag: str, cells: Iterable[str]) -> _Html:
        tags = (
            _tag(tag, cell, class_="text") if at < table.text_columns else _tag(tag, cell)
            for at, cell in enumerate(cells)
        )
        return _tag("tr", *tags)

    if not table.rows:
        return _Html()
    head = _tag("thead", row("th", table.headers))
    body = _tag("tbody", *(row("td", cells) for cells in table.rows))
    content = _tag("table", head, body, class_=f"list {kind}")
    return _card(table.title, _tag("div", content, class_="wide long", tabindex=0))


def _card(title: str, *content: str) -> _Html:
    return _tag("section", _tag("h3", title), *content)


def _tag(tag: str, /, *children: str, **attributes: object) -> _Html:
    """An element. In an attribute's name, `_` is a hyphen, and one at the end is dropped."""
    opening = tag
    for name, value in attributes.items():
        opening += f' {name.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"'
    content = "".join(one if isinstance(one, _Html) else html.escape(one) for one in children)
    return _Html(f"<{opening}>{content}</{tag}>")
