"""The part of a classifier that runs a graph: frames in, the probability of every class out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from edgeinfer import vision
from edgeinfer.models.batches import batch_size_of, run_batch, stacked
from edgeinfer.models.predictor import Predictor
from edgeinfer.models.spec import ModelSpec
from edgeinfer.models.tuned import Settings
from edgeinfer.runtime.hardware import HardwareSettings
from edgeinfer.runtime.tensors import Array, RawBuffer, as_tensor
from edgeinfer.vision import Encoding, Frame
from edgeinfer.vision.scores import Scores


class GraphScorer:
    """One prepared graph, open on a device.

    With `share_threads`, a lone call may use the threads of all the streams.
    """

    def __init__(
        self, spec: ModelSpec, settings: Settings, hardware: HardwareSettings, share_threads: bool
    ) -> None:
        self.spec = spec
        self.digest = spec.digest
        self.batch_size = batch_size_of(spec, settings.batch_size)
        self._settings = settings
        self._hardware = hardware
        self._share_threads = share_threads
        self._new_predictor = partial(
            Predictor, mode=settings.mode, exact=settings.exact, name=spec.name, **hardware
        )
        self.predictor = self._new_predictor(
            spec.graph, streams=settings.streams, max_shapes=self._max_shapes(spec.encoding)
        )
        if settings.plain_cpu:
            self.predictor.use_plain_cpu()
        if settings.threads:
            self.predictor.threads = settings.threads
        self._raw_predictor = self.predictor if spec.graph == spec.path else None

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        return (self.predictor,)

    def preprocess(self, frame: Frame) -> Array:
        return vision.preprocess(frame, self.spec.geometry, self.spec.encoding)

    def score(self, tensors: Sequence[Array], *, alone: bool = False) -> Scores:
        """A row for each result of `preprocess`. `alone` says that no other call is expected."""
        return self._score(self.predictor, tensors, alone and self._share_threads)

    def outputs(self, tensors: Sequence[Array], *, alone: bool = False) -> Array:
        """As `score`, but the graph's own values."""
        return self._run(self.predictor, tensors, alone and self._share_threads)

    def open_alike(self, spec: ModelSpec) -> "GraphScorer":
        """Open another graph with the same settings."""
        return GraphScorer(spec, self._settings, self._hardware, self._share_threads)

    def split_raw(self, buffer: "Array | RawBuffer") -> list[Array]:
        """The tensors in a buffer that holds one or more, as the model's own file takes them."""
        spec = self.spec
        shape = (None, *vision.input_shape(spec.geometry, spec.model_encoding))
        batch = as_tensor(buffer, replace(self._open_raw().inputs[spec.input], shape=shape))
        return list(batch) if batch.ndim == len(shape) else [batch]

    def score_raw(self, tensors: Sequence[Array]) -> Scores:
        """A row for each result of `split_raw`."""
        return self._score(self._open_raw(), tensors, alone=False)

    def close(self) -> None:
        self.predictor.close()
        if self._raw_predictor is not None:
            self._raw_predictor.close()

    def _open_raw(self) -> Predictor:
        """The original file, which is loaded on first use since few programs need it."""
        if self._raw_predictor is None:
            max_shapes = self._max_shapes(self.spec.model_encoding)
            self._raw_predictor = self._new_predictor(self.spec.path, max_shapes=max_shapes)
        return self._raw_predictor

    def _max_shapes(self, encoding: Encoding) -> dict[str, tuple[int, ...]]:
        shape = vision.input_shape(self.spec.geometry, encoding)
        return {self.spec.input: (self.batch_size, *shape)}

    def _score(self, predictor: Predictor, tensors: Sequence[Array], alone: bool) -> Scores:
        self.spec.require_classes()
        return vision.probabilities(self._run(predictor, tensors, alone), self.spec.scoring)

    def _run(self, predictor: Predictor, tensors: Sequence[Array], alone: bool) -> Array:
        spec = self.spec
        rows = []
        for start in range(0, len(tensors), self.batch_size):
            batch = stacked(tensors[start : start + self.batch_size])
            outputs = run_batch(predictor, {spec.input: batch}, [spec.output], alone)
            rows.append(outputs[spec.output].reshape(len(batch), -1))
        return np.concatenate(rows)
