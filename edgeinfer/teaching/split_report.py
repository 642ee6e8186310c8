"""Tries a new head on the held-out split of a data set."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from edgeinfer.errors import InputError
from edgeinfer.evaluation.scores import Confusion
from edgeinfer.models.embedder import Embedder
from edgeinfer.steps.run_model import run_model
from edgeinfer.stream import Stream
from edgeinfer.teaching.head import Head
from edgeinfer.teaching.lesson import Lesson, Suspect, surest_first
from edgeinfer.vision import Box, Frame


def tested_on(
    lesson: Lesson,
    name: str,
    classes: dict[str, list[str]],
    boxes: Mapping[str, Box],
    backbone: Embedder,
    head: Head,
) -> Lesson:
    """The `lesson`, with the figures of the split that has this `name` and these `classes`."""
    labels = lesson.labels
    class_of = {path: labels.index(label) for label, own in classes.items() for path in own}
    paths = [path for path in class_of if path in boxes]
    frames = Stream(paths).map(lambda path: replace(Frame.of(path), box=boxes[path]))
    failures: list[InputError] = []
    true = []
    predicted = []
    mistakes = []
    for embedding in run_model(frames, backbone).catch(InputError, do=failures.append):
        scores = head.scores(embedding.vector)
        filed_as = class_of[embedding.source]
        taken_for = int(np.argmax(scores))
        true.append(filed_as)
        predicted.append(taken_for)
        if taken_for != filed_as:
            score = float(scores[taken_for])
            mistakes.append(Suspect(embedding.source, labels[filed_as], labels[taken_for], score))
    lesson = replace(lesson, unreadable=(*lesson.unreadable, *failures))
    if not true:
        return lesson
    confusion = Confusion.of(true, predicted, len(labels))
    return replace(lesson, split=name, confusion=confusion.matrix, mistakes=surest_first(mistakes))
