"""The `inspect` command."""

from collections.abc import Iterator
from dataclasses import replace

from edgeinfer.cli.options import ModelOptions
from edgeinfer.cli.terminal import show_table
from edgeinfer.errors import ModelError
from edgeinfer.models.graph_cache import GraphCache
from edgeinfer.models.hub import locate
from edgeinfer.models.prepare import prepare_any
from edgeinfer.models.spec import DetectorSpec, GraphSpec, ModelSpec
from edgeinfer.runtime.modes import HardwareMode
from edgeinfer.vision import Quantization
from edgeinfer.vision.specs import Head

_LABELS_SHOWN = 5

_Row = tuple[str, object]


def inspect(name: str | None = None, /, *, model: ModelOptions = ModelOptions()) -> None:
    """Show a model's tensors, and how images are prepared for it and its outputs read.

    Parameters
    ----------
    name
        The model, as for --model.
    """
    model = replace(model, model=name or model.model)
    file = GraphCache(locate(model.model)).file
    show_table(
        [
            ("file", f"{file.path} ({file.path.stat().st_size / 1e6:.1f} MB)"),
            *(("input", port) for port in file.signature.inputs),
            *(("output", port) for port in file.signature.outputs),
            *_how_it_runs(model),
        ]
    )


def _how_it_runs(model: ModelOptions) -> Iterator[_Row]:
    try:
        spec = prepare_any(model.model, **model.overrides, fold=False)
    except ModelError as error:  # any model can be inspected, and this says what it lacks
        yield "classifier", f"no: {error}"
        return
    yield "task", spec.card.task
    yield from _input_rows(spec)
    if isinstance(spec, DetectorSpec):
        yield from _detector_rows(spec.head)
    elif spec.has_classes:
        yield from _classifier_rows(spec)
    else:
        yield "labels", "none: it gives features, for embed and teach"


def _input_rows(spec: GraphSpec) -> Iterator[_Row]:
    geometry = spec.geometry
    pixels = spec.encoding
    size = f"{geometry.width}x{geometry.height}"
    if spec.sizing and spec.sizing.short_side:
        size = f"{spec.sizing.short_side} on the shorter side, within {size}"
    elif spec.sizing:
        size = f"within {size}, in steps of {spec.sizing.stride}"
    yield "size", f"{size}, {geometry.interpolation}"
    yield "crop", f"{geometry.crop_mode}, {geometry.crop_pct:g}"
    if spec.card.box:
        edges = ",".join(f"{edge:g}" for edge in spec.card.box)
        yield "box", f"{edges}, unless it is given a region"
    yield "pixels", f"{pixels.color}, {pixels.layout}, {pixels.dtype}"
    yield "mean", ", ".join(f"{value:.4g}" for value in pixels.mean)
    yield "std", ", ".join(f"{value:.4g}" for value in pixels.std)
    if pixels.quantization:
        yield "input steps", _steps(pixels.quantization)


def _classifier_rows(spec: ModelSpec) -> Iterator[_Row]:
    if spec.scoring.quantization:
        yield "output steps", _steps(spec.scoring.quantization)
    yield "activation", spec.scoring.activation
    yield "labels", _some_labels(spec.scoring.labels)
    tuning = spec.tuning
    if tuning:
        yield "tuned", tuning.summary
        here = "this machine" if tuning.applies(HardwareMode.AUTO, {}) else "not used here"
        yield "tuned on", f"{tuning.machine or 'an emulator'} ({here})"


def _detector_rows(head: Head) -> Iterator[_Row]:
    yield "head", head.kind
    yield "boxes", f"{head.box_format}, in {head.box_units}"
    yield "activation", head.activation
    yield "min score", f"{head.min_score:g}"
    yield "max overlap", f"{head.max_overlap:g}" if head.max_overlap < 1 else "any"
    yield "labels", _some_labels(head.labels)


def _some_labels(labels: tuple[str, ...]) -> str:
    more = ", ..." if len(labels) > _LABELS_SHOWN else ""
    return f"{len(labels)}: {', '.join(labels[:_LABELS_SHOWN])}{more}"


def _steps(quantization: Quantization) -> str:
    return f"scale {quantization.scale:g}, zero point {quantization.zero_point}"
