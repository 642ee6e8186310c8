"""Other tools' descriptions of their models, read as cards."""

import ast
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from edgeinfer.errors import ModelError
from edgeinfer.graph.signature import Signature
from edgeinfer.models import detector_importers
from edgeinfer.models.card import Card
from edgeinfer.models.resolve import NotAClassifierError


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
