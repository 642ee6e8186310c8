"""Other tools' descriptions of their models, read as cards."""

import ast
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from edgeinfer import log
from edgeinfer.errors import ModelError
from edgeinfer.graph.signature import Signature
from edgeinfer.models import detector_importers
from edgeinfer.models.card import PRESETS, Card
from edgeinfer.models.resolve import NotAClassifierError
from edgeinfer.vision.specs import Color

# The values of ONNX's own `Image.*` metadata, in lower case.
_PIXEL_FORMATS: dict[str, Color | None] = {
    "rgb8": None,  # the default, and to set it would change the model's digest
    "rgba8": None,
    "bgr8": "bgr",
    "bgra8": "bgr",
    "gray8": "grey",
}
_PIXEL_RANGES = {
    "nominalrange_0_255": PRESETS["raw"],
    "normalized_0_1": PRESETS["unit"],
    "normalized_1_1": PRESETS["signed"],
    "nominalrange_16_235": Card(mean=(-16 / 219,), std=(1 / 219,)),
}


@contextmanager
def reading(source: object, what: str) -> Iterator[None]:
    """Turns whatever a malformed description raises into a `ModelError` that names it."""
    try:
        yield
    except KeyError as error:
        raise ModelError(f"{source}: {what} lacks or does not support {error}") from error
    except (
        ArithmeticError,
        AttributeError,
        IndexError,
        SyntaxError,
        TypeError,
        ValueError,
    ) as error:
        raise ModelError(f"{source}: cannot read {what}: {error}") from error


def image_card(signature: Signature, source: Path, given: Card) -> Card:
    """From ONNX's own `Image.*` metadata.

    Metadata that cannot be followed is an error, unless the card `given` says what to do instead.
    """
    metadata = {key.lower(): value.lower() for key, value in signature.metadata.items()}
    pixel_format = metadata.get("image.bitmappixelformat", "rgb8")
    pixel_range = metadata.get("image.nominalpixelrange")
    gamma = metadata.get("image.colorspacegamma", "srgb")
    understood = {
        f"Image.BitmapPixelFormat {pixel_format!r}": pixel_format in _PIXEL_FORMATS,
        f"Image.NominalPixelRange {pixel_range!r}": pixel_range in (None, *_PIXEL_RANGES),
        f"Image.ColorSpaceGamma {gamma!r}": gamma == "srgb",
    }
    for entry, is_understood in understood.items():
        if not is_understood:
            problem = f"its metadata has {entry}, and edgeinfer cannot make such pixels"
            if given.mean is None:
                raise NotAClassifierError(f"{source}: {problem}")
            log.warning(problem, model=str(source))

    color = _PIXEL_FORMATS.get(pixel_format)
    if color and given.color not in (None, color):
        log.warning(
            f"its metadata asks for {color} pixels, but the card or preset gives {given.color}",
            model=str(source),
        )
    return Card(color=color).overridden_by(_PIXEL_RANGES.get(pixel_range or "", Card()))


def zipmap_card(signature: Signature, source: Path) -> Card | None:
    """From the labels of the graph's ZipMap, if it has just one."""
    zipped = [port.labels for port in signature.outputs if port.labels]
    return Card.parse({"labels": zipped[0]}, source) if len(zipped) == 1 else None


def ultralytics_card(signature: Signature, source: Path) -> Card | None:
    """From the metadata that Ultralytics writes into its exports."""
    metadata = signature.metadata
    with reading(source, "Ultralytics' metadata"):
        if {"task", "imgsz", "names"} <= metadata.keys():
            settings = _ultralytics_settings(signature, source)
        else:
            yolov5 = detector_importers.yolov5_settings(signature)
            if yolov5 is None:
                return None
            settings = yolov5 | {"labels": _ultralytics_labels(metadata)}
    return Card.parse(settings, source)


def _ultralytics_settings(signature: Signature, source: Path) -> dict[str, Any]:
    task = signature.metadata["task"]
    if task not in ("classify", "detect", "segment", "pose"):
        raise NotAClassifierError(
            f"{source}: neither a classifier nor a detector of upright boxes: its task is {task!r}"
        )
    height, width = ast.literal_eval(signature.metadata["imgsz"])
    labels = _ultralytics_labels(signature.metadata)
    settings = {"width": width, "height": height, "labels": labels}
    if task != "classify":
        return settings | detector_importers.ultralytics_settings(signature, len(labels))
    return settings | {
        "crop_mode": "center" if width == height else "squash",
        "interpolation": "bilinear",
        "layout": "nchw",
        "mean": [0],
        "std": [1],
    }


def _ultralytics_labels(metadata: Mapping[str, str]) -> dict[int, str]:
    names = ast.literal_eval(metadata["names"])
    if isinstance(names, list):  # early YOLOv5
        names = dict(enumerate(names))
    return {index: str(name) for index, name in names.items()}
