"""`Classifier`: a model with its preprocessing and labels. Images in, predictions out."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeinfer import vision
from edgeinfer.errors import ConfigError
from edgeinfer.models.hub import DEFAULT_MODEL
from edgeinfer.models.prepare import CardLike, LabelsLike, StrPath, prepare
from edgeinfer.runtime.modes import HardwareMode
from edgeinfer.runtime.predictor import Predictor
from edgeinfer.vision import Frame, ImageLike, Origin, Prediction
from edgeinfer.vision.scores import Scores


class Classifier:
    """Call it with one image, or hand it to `classify` for a stream. Threads may share it.

    `model` is a hub name or an ONNX file. `labels`, `preset` and `card` override what the model
    says of itself. The four stages of a call are methods too, for pipelines of your own.
    """

    def __init__(
        self,
        model: StrPath = DEFAULT_MODEL,
        *,
        labels: LabelsLike | None = None,
        preset: str | None = None,
        card: CardLike | None = None,
        mode: HardwareMode | int | str = HardwareMode.AUTO,
        top: int = 5,
        streams: int | None = None,
    ) -> None:
        if top < 1:
            raise ConfigError(f"top must be at least 1, not {top}")
        mode = HardwareMode.parse(mode)  # before any download
        self.top = top
        self.spec = prepare(model, labels=labels, preset=preset, card=card)
        self.labels = self.spec.scoring.labels
        self.batch_size = self.spec.batch or 1
        self.predictor = Predictor(self.spec.graph, mode, streams=streams)
        self._streams_are_chosen = streams is not None

    def __call__(self, image: ImageLike) -> Prediction:
        frame = Frame.of(image)
        [scores] = self._infer(self._lone_predictor, [self.preprocess(frame)])
        return self.top_k(scores, frame.origin)

    def __repr__(self) -> str:
        return f"<Classifier {self.spec.name!r} on {self.predictor.provider}>"

    def decode(self, image: ImageLike) -> Frame:
        """Decode at the smallest scale that this model needs."""
        return vision.decode(image, self.spec.geometry)

    def preprocess(self, image: ImageLike) -> NDArray[Any]:
        """One input for `infer`."""
        return vision.preprocess(Frame.of(image), self.spec.geometry, self.spec.encoding)

    def infer(self, tensors: Sequence[NDArray[Any]]) -> Scores:
        """The probability of every class, with a row for each of any number of inputs."""
        return self._infer(self.predictor, tensors)

    def top_k(self, scores: Scores, origin: Origin) -> Prediction:
        """The prediction for one row of `infer`."""
        return vision.top_k(scores, self.labels, origin, self.top)

    @cached_property
    def _lone_predictor(self) -> Predictor:
        """Streams serve a flow of images best, but a lone one is quickest on all the threads."""
        if self._streams_are_chosen or self.predictor.streams == 1:
            return self.predictor
        return Predictor(self.spec.graph, self.predictor.mode)

    def _infer(self, predictor: Predictor, tensors: Sequence[NDArray[Any]]) -> Scores:
        spec, size = self.spec, self.spec.batch or len(tensors)
        if size == len(tensors) == 1:  # the usual case needs no copy
            batches = [tensors[0][None]]
        else:
            padded = [*tensors, *[tensors[-1]] * (-len(tensors) % size)]
            batches = np.split(np.stack(padded), len(padded) // size)
        outputs = [predictor.run({spec.input: one}, [spec.output])[spec.output] for one in batches]
        rows = np.concatenate([output.reshape(size, -1) for output in outputs])
        return vision.probabilities(rows[: len(tensors)], spec.scoring)
