"""`detect`: a frame for each thing that a detector finds."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from edgeinfer.errors import ConfigError, suggestion
from edgeinfer.models.by_region import ByRegion
from edgeinfer.models.classifier import Classifier
from edgeinfer.models.detector import Detector
from edgeinfer.models.model import Model
from edgeinfer.steps.finding import Finder, Thing, check_areas, found, interrupted_feed
from edgeinfer.steps.places import PerPlace, clock_of
from edgeinfer.steps.run_model import model_stages
from edgeinfer.steps.skim import skim
from edgeinfer.steps.tracking import centre
from edgeinfer.stream import Notice, Stream, stage
from edgeinfer.vision import Box, Frame, Guess, ImageLike, Prediction
from edgeinfer.vision.detections import Detection, Detections


def detect(
    frames: Stream[ImageLike],
    detector: Model[Detections],
    *,
    only: Collection[str] = (),
    ignore: Sequence[Box] = (),
) -> Stream[Frame]:
    """Give a frame for each thing that `detector` finds, as `motion` does, with its `label`.

    After `gate`, the detector runs only when something has changed.

    Args:
        frames: Frames, or any kind of image.
        detector: A `Detector`, or another model that gives `Detections`.
        only: The labels that count. By default all do.
        ignore: A thing whose centre is in one of these boxes does not count.
    """
    if not _may_detect(detector):
        raise ConfigError('detect takes a detector, such as ei.Detector("yolo11n.onnx")')
    check_areas(ignore)
    only = {only} if isinstance(only, str) else set(only)
    labels = [label for model in _models_in(detector) for label in getattr(model, "labels", ())]
    for label in only:
        if labels and label not in labels:
            raise ConfigError(f"only: the detector has no {label!r}; {suggestion(label, labels)}")
    model: Model[Any] = detector
    results = model_stages(skim(frames, ignore=ignore), model, add_frame=_Seen)
    return found(results.flat_map(_follow(only, ignore), name="detect"))


def _may_detect(model: object) -> bool:
    """Whether it may give `Detections`. Only a built-in model is known not to."""
    if not isinstance(model, Model):
        return False
    return not any(isinstance(one, Classifier) for one in _models_in(model))


def as_prediction(frame: Frame, detector: Detector | ByRegion[Detections]) -> Prediction:
    """The detector's own answer for a frame of `detect`."""
    assert frame.guess
    model = detector.model_for(frame.region) if isinstance(detector, ByRegion) else detector
    assert isinstance(model, Detector)
    scores = np.zeros(len(model.labels), np.float32)
    scores[frame.guess.index] = frame.guess.score
    kept = frame.compact()
    return Prediction(frame.origin, scores, model.labels, (frame.guess,), False, kept, model.digest)


def _models_in(model: Model[Any]) -> list[Model[Any]]:
    return model.members if isinstance(model, ByRegion) else [model]


class _Seen(NamedTuple):
    detections: Detections
    frame: Frame

    @property
    def nbytes(self) -> int:
        return self.frame.nbytes


@stage(notices="expand")
def _follow(only: Collection[str], ignore: Sequence[Box]) -> Iterator[Callable[[Any], list[Any]]]:
    finders = PerPlace[Finder]()

    def counts(detection: Detection) -> bool:
        x, y = centre(detection.box)
        if any(box.left <= x <= box.right and box.top <= y <= box.bottom for box in ignore):
            return False
        return not only or detection.label in only

    def follow(seen: _Seen | Notice) -> list[Frame | Notice]:
        if isinstance(seen, Notice):
            feed = interrupted_feed(seen)
            if feed is not None:
                finders.remove_feed(feed)
            return []
        things = [
            Thing(one.box, Guess(one.index, one.label, one.score))
            for one in seen.detections
            if counts(one)
        ]
        frame = replace(seen.frame, scene=None, unchanged=False)
        finder = finders.setdefault(frame.origin, Finder)
        return finder.follow(frame, things, clock_of(frame.origin))

    yield follow
