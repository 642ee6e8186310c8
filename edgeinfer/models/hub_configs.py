"""The configs that timm and transformers keep beside a model, read as cards."""

import math
import re
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeGuard

from edgeinfer import log
from edgeinfer.models import detector_importers
from edgeinfer.models.card import IMAGENET_LABELS, Card, read_json
from edgeinfer.models.importers import reading

PREPROCESSOR_CONFIG = "preprocessor_config.json"

_LARGE_IMAGENETS = {11221, 11821, 21841, 21842, 21843}  # the classes of the 12k, 21k and 22k sets
_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}
# The image processors of transformers that a card can describe, with their default filters.
_PROCESSORS = {
    "beit": 3,
    "bit": 3,
    "clip": 3,
    "convnext": 3,
    "deit": 3,
    "dinov3vit": 2,
    "efficientnet": 3,
    "levit": 3,
    "mobilenetv1": 2,
    "mobilenetv2": 2,
    "mobilevit": 3,
    "poolformer": 3,
    "pvt": 3,
    "segformer": 2,
    "siglip": 3,
    "vit": 2,
}
# Of those, the ones for which one number is the size of a square, and that crop only if told to.
_SQUARE = {"beit", "deit", "dinov3vit", "efficientnet", "pvt", "segformer", "siglip", "vit"}
_UNCROPPED = _SQUARE - {"deit"}


def is_timm(config: object) -> TypeGuard[dict[str, Any]]:
    """Whether `config` is the config.json of a timm model."""
    return isinstance(config, dict) and {"architecture", "pretrained_cfg"} <= config.keys()


def timm_card(config: Mapping[str, Any], source: str) -> Card:
    """From the config.json of a timm model on the hub."""
    with reading(source, "timm's config"):
        trained = config["pretrained_cfg"]
        _, height, width = trained["input_size"]
        crop_mode = trained.get("crop_mode", "center")
        labels = config.get("label_names")
        descriptions = config.get("label_descriptions")
        if labels and descriptions:
            labels = [descriptions.get(name, name) for name in labels]
        labels = labels or _imagenet_labels(config["num_classes"], source)
        settings = {
            "width": width,
            "height": height,
            "crop_mode": "letterbox" if crop_mode == "border" else crop_mode,
            "crop_pct": trained.get("crop_pct", 0.875),
            "interpolation": trained.get("interpolation", "bicubic"),
            "layout": "nchw",
            "mean": trained["mean"],
            "std": trained["std"],
            "labels": labels,
        }
    return Card.parse(settings, source)


def _imagenet_labels(count: int, source: str) -> Sequence[str] | None:
    """Like timm, takes a model to be of the set of ImageNet's classes that has as many."""
    if count == len(IMAGENET_LABELS):
        return IMAGENET_LABELS
    if count not in _LARGE_IMAGENETS:
        return None
    if not find_spec("timm"):
        log.warning(
            "its labels come with timm, so it answers with numbers: to get names, run "
            "`edgeinfer export` where edgeinfer[export] is installed, and use that file",
            model=source,
        )
        return None
    from timm.data import ImageNetInfo, infer_imagenet_subset

    classes = ImageNetInfo(infer_imagenet_subset({"num_classes": count}))
    return [classes.index_to_description(index).partition(",")[0] for index in range(count)]


def transformers_card(preprocessor_path: Path) -> Card:
    """From a preprocessor_config.json, and the config.json beside it."""
    model_path = preprocessor_path.with_name("config.json")
    source = f"{preprocessor_path} with config.json"
    with reading(source, "the config"):
        model = read_json(model_path) if model_path.is_file() else {}
        settings = {"layout": "nchw", "labels": model.get("id2label")}
        if model.get("problem_type") == "multi_label_classification":
            settings["output_kind"] = "multi_label"
        config = read_json(preprocessor_path)
        processor = (
            config.get("image_processor_type")
            or config.get("feature_extractor_type")
            or model.get("model_type", "")  # the oldest configs name no processor
        )
        family = re.sub("imageprocessor.*|featureextractor|_", "", processor.lower())
        if model.get("model_type") in detector_importers.DETR_FAMILIES:
            settings |= _detr_settings(model, config)
        elif family in _PROCESSORS:
            settings |= _processor_geometry(config, family) | _processor_pixels(config, family)
        else:  # others add steps of their own, so the user has to say what the model wants
            log.warning("unknown image processor", file=str(preprocessor_path), type=processor)
    return Card.parse(settings, source)


def _detr_settings(model: Mapping[str, Any], config: Mapping[str, Any]) -> dict[str, Any]:
    normalizes = detector_importers.normalizes_by_default(model["model_type"])
    settings = detector_importers.detr_settings(model, config)
    settings["interpolation"] = _PILLOW_FILTERS[config.get("resample", 2)]
    return settings | _processor_normalization({"do_normalize": normalizes, **config})


def _processor_geometry(config: Mapping[str, Any], family: str) -> dict[str, Any]:
    size = config["size"]
    if isinstance(size, int) and family not in _SQUARE:
        size = {"shortest_edge": size}
    short_side = size.get("shortest_edge") if isinstance(size, dict) else None
    height, width = _sides(short_side or size)
    resized_height = height
    crop_mode = "center" if short_side else "squash"
    if family == "levit" and short_side:
        resized_height = int(256 / 224 * height)
    elif family == "poolformer":
        resized_height = int(height / config.get("crop_pct", 0.9))
        crop_mode = "center"
    crop_pct = 1.0
    crops_by_default = family not in _UNCROPPED
    if family == "convnext" and height < 384:
        crop_pct = config.get("crop_pct") or 0.875
    elif family == "convnext":
        crop_mode = "squash"
    elif family != "vit" and config.get("do_center_crop", crops_by_default):
        height, width = _sides(config["crop_size"])
        crop_pct = height / resized_height
        if math.floor(height / crop_pct) < resized_height:  # rounding must not cost a pixel
            crop_pct = math.nextafter(crop_pct, 0)
    return {
        "width": width,
        "height": height,
        "crop_mode": crop_mode,
        "crop_pct": crop_pct,
        "interpolation": _PILLOW_FILTERS[config.get("resample", _PROCESSORS[family])],
    }


def _sides(size: int | Mapping[str, int]) -> tuple[int, int]:
    """The height and the width."""
    return (size, size) if isinstance(size, int) else (size["height"], size["width"])


def _processor_pixels(config: Mapping[str, Any], family: str) -> dict[str, Any]:
    if family == "mobilevit":  # it never normalises
        color = "bgr" if config.get("do_flip_channel_order", True) else "rgb"
        return _processor_normalization({**config, "do_normalize": False}) | {"color": color}
    if family == "efficientnet":
        config = {**config, **_efficientnet_normalization(config)}
    return _processor_normalization(config)


def _efficientnet_normalization(config: Mapping[str, Any]) -> dict[str, Any]:
    """It may subtract 1 before it normalises, and divide by the std once more afterwards."""
    normalizes = config.get("do_normalize", True)
    mean = _as_list(config["image_mean"]) if normalizes else [0.0]
    if config.get("do_rescale", True) and config.get("rescale_offset"):
        mean = [value + 1 for value in mean]
    divisions = int(normalizes) + int(config.get("include_top", True))
    std = [value**divisions for value in _as_list(config["image_std"])]
    return {"do_normalize": True, "image_mean": mean, "image_std": std}


def _processor_normalization(config: Mapping[str, Any]) -> dict[str, Any]:
    """The processor's mean and std are for its rescaled pixels, and a card's for 0 to 1."""
    white = 255
    if config.get("do_rescale", True):
        white *= config.get("rescale_factor", 1 / 255)
    if not config.get("do_normalize", True):
        return {"mean": [0.0], "std": [1 / white]}
    return {
        "mean": [value / white for value in _as_list(config["image_mean"])],
        "std": [value / white for value in _as_list(config["image_std"])],
    }


def _as_list(value: float | list[float]) -> list[float]:
    return value if isinstance(value, list) else [value]
