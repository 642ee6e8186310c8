"""Loading a model, in order: locate, describe, prepare. Then `opening` puts it on a device.

Describing and folding know no cache. This module asks the cache first, and keeps what they make.
"""

import os
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from edgeinfer.cache import cache_folder
from edgeinfer.models.card import Card
from edgeinfer.models.checksums import cached_or_temporary_file
from edgeinfer.models.describe import (
    CardLike,
    Description,
    LabelsLike,
    Overrides,
    StrPath,
    describe,
)
from edgeinfer.models.graph_cache import GraphCache
from edgeinfer.models.hub import DEFAULT_MODEL, locate
from edgeinfer.models.spec import DetectorSpec, GraphSpec, ModelSpec
from edgeinfer.models.tuned import CascadeTuning, read_small_model
from edgeinfer.vision.specs import Encoding

if TYPE_CHECKING:
    from onnx import ModelProto

_Spec = TypeVar("_Spec", bound=GraphSpec)


def prepare(
    model: StrPath = DEFAULT_MODEL,
    *,
    labels: LabelsLike | None = None,
    preset: str | None = None,
    card: CardLike | None = None,
    fold: bool = True,
) -> ModelSpec:
    """Find a model, and work out how to run it. The arguments are those of `Classifier`.

    With `fold`, a float model's graph is replaced by one that normalises RGB bytes itself.
    """
    cache, description = _described(model, labels, preset, card)
    spec = description.as_classifier()
    return _folded(spec, cache) if fold else spec


def prepare_detector(
    model: StrPath,
    *,
    labels: LabelsLike | None = None,
    preset: str | None = None,
    card: CardLike | None = None,
    fixed_size: bool = False,
) -> DetectorSpec:
    """Do as `prepare`, for a `Detector`. With `fixed_size`, all pictures get one input size."""
    cache, description = _described(model, labels, preset, card)
    return _folded(description.as_detector(fixed_size), cache)


def prepare_any(
    model: StrPath,
    *,
    labels: LabelsLike | None = None,
    preset: str | None = None,
    card: CardLike | None = None,
    fixed_size: bool = False,
    fold: bool = True,
) -> ModelSpec | DetectorSpec:
    """Do as `prepare` or `prepare_detector`, by the kind of model that the file says it is."""
    cache, description = _described(model, labels, preset, card)
    spec: ModelSpec | DetectorSpec
    if description.card.task == "detect":
        spec = description.as_detector(fixed_size)
    else:
        spec = description.as_classifier()
    return _folded(spec, cache) if fold else spec


def _described(
    model: StrPath, labels: LabelsLike | None, preset: str | None, card: CardLike | None
) -> tuple[GraphCache, Description]:
    overrides = Overrides.read(labels, preset, card)  # a mistake shows before any download
    cache = GraphCache(locate(model))
    return cache, describe(os.fspath(model), cache.file, overrides)


def _folded(spec: _Spec, cache: GraphCache) -> _Spec:
    if not spec.encoding.dtype.startswith("float"):
        return spec
    recipe = (*_fixed_sides(spec), spec.encoding)
    graph = cache.graph(recipe, partial(_folded_graph, spec))
    return replace(spec, graph=graph, encoding=Encoding())


def _fixed_sides(spec: GraphSpec) -> tuple[int | None, int | None]:
    """The input's height and width, or None where they follow the picture."""
    if spec.sizing is not None:
        return None, None
    return spec.geometry.height, spec.geometry.width


def prepare_small_model(large: ModelSpec, cascade: CascadeTuning) -> ModelSpec:
    """Prepare the model inside a tuned cascade, with the name, labels and box of the large one."""
    path = cached_or_temporary_file(
        cache_folder("cascades") / f"{cascade.sha256}.onnx",
        cascade.sha256,
        partial(read_small_model, large.path, cascade),
    )
    small = prepare(path, card=Card(labels=large.scoring.labels, box=large.card.box))
    return replace(small, name=large.name)


def fold_pixels(model: "ModelProto", spec: GraphSpec) -> "ModelProto":
    """Make the float `model` of `spec` take RGB bytes, and normalise them itself."""
    from edgeinfer.graph.fold import fold_normalization

    height, width = _fixed_sides(spec)
    return fold_normalization(
        model,
        spec.input,
        height=height,
        width=width,
        layout=spec.model_encoding.layout,
        color=spec.model_encoding.color,
        mean=spec.model_encoding.mean,
        std=spec.model_encoding.std,
    )


def _folded_graph(spec: GraphSpec) -> bytes:
    from edgeinfer.graph.files import read_model

    return bytes(fold_pixels(read_model(spec.path), spec).SerializeToString())
