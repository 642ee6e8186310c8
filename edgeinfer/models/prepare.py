"""Loading a model, in order: locate, describe, prepare. Then `opening` puts it on a device.

Describing and folding know no cache. This module asks the cache first, and keeps what they make.
"""

import os
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from edgeinfer.cache import cache_folder
from edgeinfer.errors import ModelError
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
from edgeinfer.models.digest import model_digest
from edgeinfer.models.graph_cache import GraphCache
from edgeinfer.models.hub import DEFAULT_MODEL, locate
from edgeinfer.models.spec import DetectorSpec, GraphSpec, ModelSpec
from edgeinfer.models.tuned import CascadeTuning, read_small_model
from edgeinfer.vision.specs import Encoding, Scoring

if TYPE_CHECKING:
    from onnx import ModelProto

_Spec = TypeVar("_Spec", bound=GraphSpec)
_FEATURES = "edgeinfer.features"  # the output of a graph that was cut there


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
    if not fold:
        return spec
    return _folded(spec, cache) if spec.has_classes else prepare_features(spec)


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


def _can_fold(spec: GraphSpec) -> bool:
    return spec.model_encoding.dtype.startswith("float")


def _folded(spec: _Spec, cache: GraphCache) -> _Spec:
    if not _can_fold(spec):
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


def prepare_features(spec: ModelSpec) -> ModelSpec:
    """Prepare the part of a classifier that ends in its pooled features."""
    cache = GraphCache(spec.path)
    if model_digest(cache.file.digests, spec.card) != spec.digest:
        raise ModelError(f"{spec.name}: the file has changed since it was loaded: load it again")
    recipe = (_FEATURES, spec.output, spec.has_classes, *_fixed_sides(spec), spec.model_encoding)
    graph = cache.graph(recipe, partial(_feature_graph, spec))
    encoding = Encoding() if _can_fold(spec) else spec.model_encoding
    return replace(spec, graph=graph, encoding=encoding, output=_FEATURES, scoring=Scoring(()))


def read_backbone(spec: ModelSpec, name: str) -> "ModelProto":
    """Read a model up to its pooled features, which become its only output, called `name`."""
    from edgeinfer.graph.features import cut_at_features, cut_at_output
    from edgeinfer.graph.files import read_model

    model = read_model(spec.path)
    if spec.has_classes:
        cut_at_features(model, spec.output, name)
    else:
        cut_at_output(model, spec.output, spec.model_encoding.layout, name)
    return model


def _feature_graph(spec: ModelSpec) -> bytes:
    model = read_backbone(spec, _FEATURES)
    return bytes((fold_pixels(model, spec) if _can_fold(spec) else model).SerializeToString())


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
