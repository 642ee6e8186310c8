"""Loads a model of either kind, by what its file says of itself."""

from typing import Unpack

from edgeinfer.models.batches import check_counts
from edgeinfer.models.classifier import DEFAULT_TOP, Classifier
from edgeinfer.models.describe import CardLike, LabelsLike, StrPath
from edgeinfer.models.detector import Detector, check_min_score
from edgeinfer.models.hub import DEFAULT_MODEL
from edgeinfer.models.opening import needs_fixed_size, open_model
from edgeinfer.models.prepare import prepare_any
from edgeinfer.models.spec import DetectorSpec
from edgeinfer.runtime.hardware import HardwareSettings
from edgeinfer.runtime.modes import HardwareMode


def load_model(
    model: StrPath = DEFAULT_MODEL,
    *,
    top: int = DEFAULT_TOP,
    min_score: float | None = None,
    labels: LabelsLike | None = None,
    preset: str | None = None,
    card: CardLike | None = None,
    mode: HardwareMode | int | str = HardwareMode.AUTO,
    streams: int | None = None,
    batch_size: int | None = None,
    **hardware: Unpack[HardwareSettings],
) -> Classifier | Detector:
    """Make a `Classifier` or a `Detector` of `model`, with the arguments that those take.

    `top` counts only for a classifier, and `min_score` only for a detector. A graph that is
    neither raises `NotAClassifierError`.
    """
    check_counts(top=top, streams=streams, batch_size=batch_size)
    mode = HardwareMode.parse(mode)  # before any download
    spec = prepare_any(
        model, labels=labels, preset=preset, card=card, fixed_size=needs_fixed_size(mode)
    )
    if isinstance(spec, DetectorSpec):
        check_min_score(min_score)
        return Detector.of(spec, min_score, mode, streams, batch_size, hardware)
    spec.require_classes()
    return Classifier.of(open_model(spec, mode, streams, batch_size, hardware), top)
