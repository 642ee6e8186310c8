"""`evaluate`: how well a classifier does on labelled pictures."""

import os
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from edgeinfer.errors import ConfigError, InputError, ModelError
from edgeinfer.evaluation.folders import Dataset, Labelled, Split, read_dataset
from edgeinfer.evaluation.result import Answer, Evaluation
from edgeinfer.evaluation.truth import Truth, truth_of
from edgeinfer.models.classifier import Classifier
from edgeinfer.models.describe import StrPath
from edgeinfer.models.hub import DEFAULT_MODEL
from edgeinfer.models.loading import load_model
from edgeinfer.sources.files import photo_frame
from edgeinfer.steps.classify import classify
from edgeinfer.steps.regions import regions
from edgeinfer.stream import Stream
from edgeinfer.vision import Box, ImageLike, Prediction

Progress = Callable[[Prediction | InputError], None]


def evaluate(
    pictures: StrPath | Labelled,
    model: StrPath | Classifier = DEFAULT_MODEL,
    *,
    region: Box | None = None,
    progress: Progress = lambda _: None,
) -> Evaluation:
    """Classify labelled pictures, and report how often the model is right and where it is wrong.

    Args:
        pictures: A folder with a subfolder for each class, or a mapping from each label to its
            folder or its files. Of a folder with splits, the test or validation split is taken.
        model: A `Classifier` or a `Cascade`, or else an ONNX file or a hub name.
        region: Show the model this box of each picture, in place of any box of its own.
        progress: Is given each picture's prediction or error.
    """
    exam = Exam(pictures)
    if isinstance(model, Classifier):
        return exam.evaluate(model, region, progress)
    if not isinstance(model, str | os.PathLike):
        raise ConfigError(f"evaluate takes a classifier, not a {type(model).__name__}")
    with open_classifier(model) as classifier:
        return exam.evaluate(classifier, region, progress)


def open_classifier(model: StrPath, **settings: Any) -> Classifier:
    """Load `model` with the `settings` of a `Classifier`, and refuse a detector."""
    loaded = load_model(model, top=1, **settings)
    if isinstance(loaded, Classifier):
        return loaded
    loaded.close()
    raise ModelError(
        f"{model}: is a detector, and evaluate scores classifiers: "
        "a folder's name says what a picture shows, but not where"
    )


class Exam:
    """The pictures to score models on. They are listed once, before any model is loaded."""

    def __init__(self, pictures: StrPath | Labelled) -> None:
        dataset = read_dataset(pictures)
        self._split = _split_to_score(dataset, pictures)
        self._unlabelled = (*dataset.beside_splits, *self._split.unlabelled)
        self._copies = dataset.copies(self._split)

    def evaluate(self, model: Classifier, region: Box | None, progress: Progress) -> Evaluation:
        """Score one `model`, as `evaluate` does."""
        truth = truth_of([self._split], model.labels)
        if not truth.pictures:
            cause = f"no folder names a class of {model.spec.name}"
            raise ConfigError(f"{cause}; for one, {truth.unmatched[0]}")
        answers, unreadable, seconds = _run(truth, model, region, progress)
        if not answers:
            raise ConfigError(f"none of the pictures can be read; for one, {unreadable[0]}")
        return Evaluation(
            model=model.spec.name,
            device=model.predictor.placement,
            labels=model.labels,
            folder=self._split.folder,
            split=self._split.name or None,
            box=region or model.spec.geometry.box,
            answers=tuple(answers),
            seconds=seconds,
            unreadable=tuple(unreadable),
            unmatched=tuple(truth.unmatched),
            unlabelled=self._unlabelled,
            copies=self._copies,
        )


def _split_to_score(dataset: Dataset, pictures: StrPath | Labelled) -> Split:
    split = dataset.held_out or dataset.training
    if split is None or not split.labelled:
        if isinstance(pictures, Mapping):
            raise ConfigError("evaluate needs pictures of at least one class")
        raise ConfigError(f"{pictures}: needs a subfolder of pictures for each class; has none")
    if split.role == "train":
        raise ConfigError(
            f"{pictures}: has a training split but no labelled val or test split. To score "
            f"pictures that the model may have learnt from, give {split.folder} itself"
        )
    return split


def _run(
    truth: Truth, model: Classifier, region: Box | None, progress: Progress
) -> tuple[list[Answer], list[InputError], float]:
    """The answers, the failures, and the seconds that they took."""
    answers: list[Answer] = []
    failures: list[InputError] = []
    expected = iter(truth.pictures)  # results keep their order, and a failure keeps its place
    start = 0.0

    def frames() -> Iterator[ImageLike]:
        nonlocal start
        start = time.perf_counter()  # the engine's start-up would count against the first model
        for path, _ in truth.pictures:
            yield photo_frame(path, None)

    def note(result: Prediction | InputError) -> None:
        path, true = next(expected)
        if isinstance(result, InputError):
            failures.append(result)
        else:
            best = result.top[0]
            answers.append(Answer(path, true, best.index, best.score, _rank(result, true)))
        progress(result)

    images: Stream[Any] = Stream(frames, name="files")
    if region:
        images = regions(images, region=region)
    results = classify(images, model).catch(InputError, replace=lambda error: error)
    results.tap(note).run()
    return answers, failures, time.perf_counter() - start


def _rank(prediction: Prediction, index: int) -> int:
    """From 1. Of equal scores the lower index comes first, as it does in `top`."""
    if prediction.top[0].index == index:
        return 1
    scores = prediction.scores
    before = np.count_nonzero(scores[:index] >= scores[index])
    after = np.count_nonzero(scores[index:] > scores[index])
    return int(1 + before + after)
