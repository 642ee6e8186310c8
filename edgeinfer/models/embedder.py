"""`Embedder`: a classifier without its head. Images in, vectors of features out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import NDArray

from edgeinfer import process, vision
from edgeinfer.errors import InputError
from edgeinfer.models.batches import check_counts
from edgeinfer.models.graph_model import GraphModel
from edgeinfer.models.model import with_box_in_origin
from edgeinfer.models.opening import settings_of
from edgeinfer.models.prepare import prepare_features, prepare_small_model
from edgeinfer.models.scorer import GraphScorer
from edgeinfer.models.spec import ModelSpec
from edgeinfer.runtime.hardware import HardwareSettings
from edgeinfer.runtime.modes import HardwareMode
from edgeinfer.runtime.predictor import Predictor
from edgeinfer.runtime.tensors import Array
from edgeinfer.vision import Frame, ImageLike, Origin
from edgeinfer.vision.origin import HasOrigin

Vector = NDArray[np.float32]


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Embedding(HasOrigin):
    """The pooled features of one frame. NumPy's functions see its `vector`.

    Args:
        origin: That of the frame. `source`, `region` and `box` are shorthands.
        vector: The features as float32, scaled to length 1. The product of two is their cosine.
        model: The digest of the model that gave it. Only vectors of one model can be compared.
    """

    origin: Origin
    vector: Vector
    model: str = ""

    @property
    def nbytes(self) -> int:
        """The memory that it holds, by which queues are bounded."""
        return self.vector.nbytes

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.vector, dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<Embedding for {self.source!r}: {len(self.vector)} features>"


class Embedder(GraphModel[Embedding]):
    """Runs a graph of `prepare_features`, which `scorer` has open."""

    def __init__(self, scorer: GraphScorer) -> None:
        self._scorer = scorer

    @classmethod
    def open(
        cls,
        spec: ModelSpec,
        mode: HardwareMode | int | str = HardwareMode.AUTO,
        streams: int | None = None,
        batch_size: int | None = None,
        **hardware: Unpack[HardwareSettings],
    ) -> Self:
        """Open what `Classifier.embedder` would, of a `spec` that is not yet folded."""
        check_counts(streams=streams, batch_size=batch_size)
        mode = HardwareMode.parse(mode)
        settings, hardware = settings_of(spec, mode, streams, batch_size, hardware)
        features = prepare_features(backbone_of(spec))
        return cls(GraphScorer(features, settings, hardware, share_threads=streams is None))

    @property
    def spec(self) -> ModelSpec:
        """What the graph takes and gives."""
        return self._scorer.spec

    @property
    def predictor(self) -> Predictor:
        return self._scorer.predictor

    @property
    def batch_size(self) -> int:
        return self._scorer.batch_size

    def decode(self, image: ImageLike) -> Frame:
        geometry = self.spec.geometry
        return vision.decode(with_box_in_origin(Frame.of(image), geometry.box), geometry)

    def preprocess(self, frame: Frame) -> Array:
        process.reuse_large_blocks()  # as a stream does when it starts; only the first call acts
        return self._scorer.preprocess(frame)

    def infer(self, tensors: Sequence[Array]) -> Array:
        return self._scorer.outputs(tensors)

    def postprocess(self, features: Array, origin: Origin) -> Embedding:
        length = math.sqrt(features @ features)
        if not math.isfinite(length):
            raise InputError(origin.source, "the model's features for it hold NaN or infinity")
        return Embedding(
            origin, np.divide(features, length or 1, dtype=np.float32), self._scorer.digest
        )

    def close(self) -> None:
        self._scorer.close()

    def _infer_alone(self, tensor: Array) -> Any:
        [features] = self._scorer.outputs([tensor], alone=True)
        return features


def backbone_of(spec: ModelSpec) -> ModelSpec:
    """The model whose features stand for that of `spec`: itself, or its cascade's small one."""
    if spec.tuning and spec.tuning.cascade:
        return prepare_small_model(spec, spec.tuning.cascade)
    return spec
