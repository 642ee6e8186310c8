"""The `teach` command."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from edgeinfer.cli import SOME_FAILED
from edgeinfer.cli.options import ModelOptions, parse_region
from edgeinfer.cli.terminal import counted, printable, say, show_table
from edgeinfer.errors import ConfigError
from edgeinfer.teaching.lesson import Lesson, Suspect
from edgeinfer.teaching.teach import teach as teach_model

_SUSPECTS_SHOWN = 10


def teach(
    folder: Path,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    region: str | None = None,
    find: str | None = None,
    force: bool = False,
    model: ModelOptions = ModelOptions(),
) -> int:
    """Make a model for your own classes, from five or more pictures of each.

    Parameters
    ----------
    folder
        Holds a subfolder of pictures for each class, or splits of those: train, and val or test.
    output
        The ONNX file to write.
    region
        LEFT,TOP,RIGHT,BOTTOM in fractions: the pictures are whole frames, and only this box counts.
        The model remembers it.
    find
        `motion`, or a detector's file: learn from the thing that it finds in each picture. The
        subfolders empty and unsure are then no classes.
    force
        Replace the output even if it is not a taught model.
    """
    if model.labels:
        raise ConfigError("teach takes no --labels: the subfolders' names are the labels")
    box = parse_region(region)[1] if region else None
    lesson = teach_model(
        folder,
        output,
        region=box,
        find=find,
        model=model.model,
        preset=model.preset,
        card=model.card,
        overwrite=force,
    )
    for error in lesson.unreadable:
        say(f"edgeinfer: left out {error}")
    for path in lesson.nothing_found:
        say(f"edgeinfer: left out {path}: nothing was found in it")
    for stray in lesson.left_out:
        say(f"edgeinfer: left out {stray.path}: it is just like the pictures of another class")
    for path, cause in lesson.untested.items():
        say(f"edgeinfer: left out {path}: {cause}")
    _show(lesson)
    say(f"wrote {output}")
    return SOME_FAILED if lesson.unreadable else 0


def _show(lesson: Lesson) -> None:
    headers = ["class", "images", "scenes"]
    rows = [list(row) for row in zip(lesson.labels, lesson.images, lesson.scenes, strict=True)]
    if lesson.accuracy is not None:  # or else its zeros would look like failure
        headers += [f"taken for {printable(label)}" for label in lesson.labels]
        rows = [[*row, *taken_for] for row, taken_for in zip(rows, lesson.confusion, strict=True)]
    show_table(rows, headers)
    print(f"\n{_summary(lesson)}\n")
    _show_suspects(lesson.suspects, "perhaps misfiled")
    if lesson.suspects and lesson.mistakes:
        print()
    _show_suspects(lesson.mistakes, f"mistaken in {lesson.split}")


def _summary(lesson: Lesson) -> str:
    if lesson.accuracy is None:
        return "Taught, but not tested: a class shows just one scene. Add varied pictures."
    if lesson.split is None:
        scenes = counted(sum(lesson.scenes), "scene")
        return f"Cross-validated accuracy: {lesson.accuracy:.0%} on {scenes}."
    counts = lesson.confusion.sum(axis=1)
    pictures = counted(int(counts.sum()), "picture")
    summary = f"Accuracy: {lesson.accuracy:.0%} on {pictures} of {lesson.split}, not learnt from."
    absent = [label for label, count in zip(lesson.labels, counts, strict=True) if not count]
    if absent:
        summary += f" Not tested: {printable(', '.join(absent))}."
    return summary


def _show_suspects(suspects: Sequence[Suspect], heading: str) -> None:
    rows = [(one.path, one.looks_like, f"{one.score:.0%}") for one in suspects[:_SUSPECTS_SHOWN]]
    if rows:
        show_table(rows, [heading, "looks like", "score"])
