"""From specs to streams, with nothing but what a user could have written. Nothing starts here."""

import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import edgeinfer as ei
from edgeinfer.pipeline.own_steps import OwnSteps
from edgeinfer.pipeline.spec import SourceSpec, StepsSpec

if TYPE_CHECKING:
    from edgeinfer.store import Memory

Observer = Callable[[ei.Stream[Any]], ei.Stream[Any]]


def is_folder(source: str | int) -> bool:
    return isinstance(source, str) and os.path.isdir(source)  # noqa: PTH112 - a long URL is no error


def live_frames(
    source: str | int,
    spec: SourceSpec,
    *,
    patience: float | None = None,
    name: str | None = None,
    memory: "Memory | None" = None,
    repeat_newest: bool = False,
) -> ei.Stream[ei.Frame]:
    """Follow a camera, or watch a folder. The keywords are those of the two sources."""
    if is_folder(source):
        return ei.watch_folder(
            str(source), name=name, max_age=spec.max_age, memory=memory, repeat_newest=repeat_newest
        )
    return ei.camera(
        source,
        name=name,
        fps=spec.fps,
        patience=patience,
        username=spec.username,
        password=spec.password,
        fingerprint=spec.fingerprint,
        hwaccel=spec.hwaccel,
        timeout=spec.timeout,
        options=spec.options,
        memory=memory,
    )


class Steps:
    """The steps of a spec, ready to be put after any frames."""

    def __init__(self, spec: StepsSpec, own: OwnSteps | None = None) -> None:
        """Loads the user's function, if the spec names one and it is not given as `own`."""
        if spec.steps and own is None:
            own = OwnSteps(spec.steps)
        self.spec = spec
        self.own = own

    def apply(
        self,
        frames: ei.Stream[ei.Frame],
        model: ei.Model[Any],
        detector: "ei.Detector | None" = None,
        *,
        keep_frames: bool = False,
        observe: Observer = lambda stream: stream,
    ) -> ei.Stream[Any]:
        """The results for `frames`.

        Args:
            frames: Of one or more sources.
            model: A classifier, or a detector whose own answers are wanted.
            detector: The loaded model that the spec's `find` names.
            keep_frames: Whether results hold their pictures.
            observe: Applied to the predictions, before they become events or visits. Around a
                user's own steps, it is applied to the frames that go in and to what comes out.
        """
        spec = self.spec
        if spec.regions:
            boxes = {name: ei.Box(*region.box) for name, region in spec.regions.items()}
            split = partial(ei.regions, **boxes)
            frames = frames.fork(lambda whole: whole, split) if spec.whole else split(frames)
        if self.own:
            return frames.pipe(observe).pipe(self.own, model).pipe(observe)
        if spec.find or is_detector(model):
            predictions = self._found_things(frames, model, detector).pipe(observe)
            return predictions.pipe(ei.visits, **self._min_score) if spec.visits else predictions
        if spec.only or spec.ignore or spec.visits:
            raise ei.ConfigError("only, ignore and visits need find, or a detector as the model")
        if spec.patience and not spec.gate:
            raise ei.ConfigError("patience needs gate or find, which tell when a place is still")
        if spec.gate:
            frames = frames.pipe(ei.gate)
        predictions = frames.pipe(ei.classify, model, keep_frames=keep_frames)
        if spec.smooth:
            predictions = predictions.pipe(ei.smooth, half_life=spec.smooth)
        predictions = predictions.pipe(observe)
        if spec.changes:
            return predictions.pipe(ei.changes, hold=spec.hold, **self._min_score)
        return predictions

    @property
    def _min_score(self) -> dict[str, float]:
        return {} if self.spec.min_score is None else {"min_score": self.spec.min_score}

    def _found_things(
        self, frames: ei.Stream[ei.Frame], model: Any, detector: "ei.Detector | None"
    ) -> ei.Stream[ei.Prediction]:
        from edgeinfer.steps.detect import as_prediction
        from edgeinfer.steps.skim import skim

        spec = self.spec
        if spec.smooth or spec.changes:
            raise ei.ConfigError("found things have visits, and take neither smooth nor changes")
        if spec.find and is_detector(model):
            raise ei.ConfigError("find needs a classifier as the model: a detector finds by itself")
        ignore = [ei.Box(*edges) for edges in spec.ignore]
        if spec.find and not spec.detector:
            if spec.only:
                raise ei.ConfigError("only chooses among a detector's labels, and motion has none")
            return frames.pipe(ei.motion, ignore=ignore).pipe(ei.classify, model)
        if spec.gate:  # which would skim too, but knows nothing of what is ignored
            frames = frames.pipe(skim, ignore=ignore).pipe(ei.gate)
        things = frames.pipe(ei.detect, detector or model, only=spec.only, ignore=ignore)
        if detector:
            return things.pipe(ei.classify, model)
        return things.map(partial(as_prediction, detector=model))


def is_detector(model: ei.Model[Any]) -> bool:
    """Whether it gives boxes. Raises for regions whose models are of both kinds."""
    models = model.members if isinstance(model, ei.ByRegion) else [model]
    kinds = {isinstance(one, ei.Detector) for one in models}
    if len(kinds) > 1:
        raise ei.ConfigError("one camera's models must be all classifiers or all detectors")
    return kinds.pop()
