"""An evaluation in words and cells, which the terminal and the HTML report both show."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from edgeinfer.evaluation.result import MIN_SCORES, Evaluation

_LONGEST_LABEL = 60
_FEW_CLASSES = 20


class Table(NamedTuple):
    """The first `text_columns` hold words, and the others numbers."""

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1


def subject(evaluation: Evaluation) -> str:
    """Which pictures were scored."""
    if evaluation.split:
        return f"{evaluation.folder}, the held-out split"
    return evaluation.folder


def has_top5(evaluation: Evaluation) -> bool:
    """With five classes or fewer, top-5 is always perfect and says nothing."""
    return len(evaluation.labels) > 5


def summary(evaluations: Sequence[Evaluation]) -> Table:
    """A row for each model."""
    headers = ["model", "runs on", "pictures", "top-1", "top-5", "mean recall", "pictures/s"]
    rows = [
        [
            one.model,
            one.device,
            f"{len(one.answers):,}",
            percent(one.top1),
            percent(one.top5 if has_top5(one) else math.nan),
            percent(one.confusion.balanced_accuracy),
            f"{one.rate:,.1f}",
        ]
        for one in evaluations
    ]
    return Table("Models", headers, rows, text_columns=2)


def classes(evaluation: Evaluation, most: int) -> Table:
    """A few classes in the model's order, or many with the lowest recall first."""
    title = "Classes"
    shown = list(evaluation.classes)
    if len(shown) > _FEW_CLASSES:
        shown = [one for one in shown if one.pictures]
        shown.sort(key=lambda one: (one.recall, -one.pictures))
        title = _titled("Classes, lowest recall first", most, len(shown))
    rows = [
        [short(one.label), f"{one.pictures:,}", percent(one.precision), percent(one.recall)]
        for one in shown[:most]
    ]
    return Table(title, ["class", "pictures", "precision", "recall"], rows)


def recalls(evaluations: Sequence[Evaluation], most: int) -> Table:
    """Each model's recall of each label, starting with those on which they differ most."""
    by_model = [{one.label: one.recall for one in e.classes if one.pictures} for e in evaluations]

    def spread(label: str) -> float:
        values = [recall[label] for recall in by_model]
        return max(values) - min(values)

    shared = [label for label in by_model[0] if all(label in recall for recall in by_model)]
    shared.sort(key=spread, reverse=True)
    rows = [[short(label), *(percent(one[label]) for one in by_model)] for label in shared[:most]]
    title = _titled("Recall, where the models differ most", most, len(shared))
    return Table(title, ["class", *(one.model for one in evaluations)], rows)


def confusions(evaluation: Evaluation, most: int) -> Table:
    """The fullest cells of the matrix off its diagonal."""
    pairs = Counter((answer.true, answer.predicted) for answer in evaluation.mistakes)
    rows = [
        [short(evaluation.labels[true]), short(evaluation.labels[predicted]), f"{count:,}"]
        for (true, predicted), count in pairs.most_common(most)
    ]
    title = _titled("Commonest confusions", most, len(pairs))
    return Table(title, ["true class", "taken for", "pictures"], rows, text_columns=2)


def mistakes(evaluation: Evaluation, most: int) -> Table:
    """The wrong answers with the highest scores."""
    labels = evaluation.labels
    rows = [
        [one.path, short(labels[one.true]), short(labels[one.predicted]), percent(one.score)]
        for one in evaluation.mistakes[:most]
    ]
    title = _titled("Surest mistakes", most, len(evaluation.mistakes))
    return Table(title, ["file", "true class", "taken for", "score"], rows, text_columns=3)


def min_scores(evaluation: Evaluation) -> Table:
    """A row for each of the usual values."""
    rows = [
        [f"{min_score:g}", f"{right:,}", f"{wrong:,}", f"{unknown:,}"]
        for min_score, right, wrong, unknown in map(evaluation.at, MIN_SCORES)
    ]
    return Table("What min_score would leave", ["min_score", "right", "wrong", "unknown"], rows)


def warnings(evaluations: Sequence[Evaluation]) -> list[str]:
    """All that was not scored or may flatter a model, each said once."""
    first = evaluations[0]
    lines = []
    if first.unlabelled:
        count = len(first.unlabelled)
        lines.append(f"left out {count:,} in no class folder, such as {first.unlabelled[0]}")
    if first.copies:
        path, twin = next(iter(first.copies.items()))
        lines.append(
            f"the figures may flatter: another split has {len(first.copies):,} of these pictures "
            f"too, such as {path}, which is {twin}"
        )
    for one in evaluations:
        whose = f" for {one.model}" if len(evaluations) > 1 else ""
        lines += (f"left out{whose} {error}" for error in one.unmatched)
        lines += (f"left out {error}" for error in one.unreadable)
    return list(dict.fromkeys(lines))


def percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    if math.isnan(share):
        return "-"
    if 0 < share < 1:
        share = min(max(share, 0.001), 0.999)
    return f"{share:.1%}"


def short(label: str) -> str:
    """A label that fits in a cell."""
    return label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 3]}..."


def _titled(title: str, shown: int, total: int) -> str:
    return f"{title} ({shown:,} of {total:,})" if shown < total else title
