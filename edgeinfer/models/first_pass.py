"""A cascade of one model: first on a shrunk input, and at full size where that is unsure."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pic_scale
from msgspec.structs import replace
from PIL import Image

from edgeinfer.errors import ModelError
from edgeinfer.models.graph_cache import GraphCache
from edgeinfer.models.predictor import Predictor
from edgeinfer.models.scorer import GraphScorer
from edgeinfer.models.spec import ModelSpec
from edgeinfer.models.tuned import FirstPass, Settings
from edgeinfer.runtime.hardware import HardwareSettings
from edgeinfer.runtime.tensors import Array
from edgeinfer.vision.scores import Scores


class TwoPassScorer(GraphScorer):
    """Shrinks the model's own input for the first pass, so a picture is decoded only once.

    Raw tensors and embeddings get the full size alone.
    """

    def __init__(
        self,
        spec: ModelSpec,
        first_pass: FirstPass,
        settings: Settings,
        hardware: HardwareSettings,
        share_threads: bool,
    ) -> None:
        self.first_pass = first_pass
        self._first = GraphScorer(_shrunk(spec, first_pass), settings, hardware, share_threads)
        super().__init__(spec, settings, hardware, share_threads)

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        return self.predictor, self._first.predictor

    def score(self, tensors: Sequence[Array], *, alone: bool = False) -> Scores:
        rows = self._first.score([self._shrink(tensor) for tensor in tensors], alone=alone)
        unsure = np.flatnonzero(rows.max(axis=1) < self.first_pass.threshold).tolist()
        if unsure:
            rows[unsure] = super().score([tensors[row] for row in unsure], alone=alone)
        return rows

    def close(self) -> None:
        self._first.close()
        super().close()

    def _shrink(self, pixels: Array) -> Array:
        size = self.first_pass.width, self.first_pass.height
        image = pic_scale.resize(Image.fromarray(pixels), size, pic_scale.Resampling.BICUBIC)
        return np.asarray(image)


def takes_pixels(spec: ModelSpec) -> bool:
    """Whether the prepared graph's input is a colour picture in bytes, which can be shrunk."""
    encoding = spec.encoding
    return encoding.dtype == "uint8" and encoding.layout == "nhwc" and encoding.color != "grey"


def _shrunk(spec: ModelSpec, first_pass: FirstPass) -> ModelSpec:
    """The same weights, prepared for the size of the first pass."""
    if not takes_pixels(spec):
        raise ModelError(f"{spec.name}: cannot have a first pass, as it takes no colour pixels")
    geometry = replace(spec.geometry, width=first_pass.width, height=first_pass.height)
    recipe = ("first pass", geometry.height, geometry.width, spec.model_encoding)
    graph = GraphCache(spec.path).graph(recipe, partial(_shrunk_graph, spec, first_pass))
    return replace(spec, graph=graph, geometry=geometry)


def _shrunk_graph(spec: ModelSpec, first_pass: FirstPass) -> bytes:
    import onnx

    from edgeinfer.graph.files import read_model
    from edgeinfer.graph.input_size import set_input_size

    graph = spec.graph
    model = onnx.load_from_string(graph) if isinstance(graph, bytes) else read_model(graph)
    set_input_size(model, spec.input, height=first_pass.height, width=first_pass.width)
    return bytes(model.SerializeToString())
