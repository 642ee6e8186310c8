"""Gets a model from the hub: its own ONNX file, or else a graph that is built or converted."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import onnx
from msgspec.structs import replace
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file

from edgeinfer.errors import ModelError
from edgeinfer.graph.files import set_metadata
from edgeinfer.models import builders, convert, hub_onnx
from edgeinfer.models.card import METADATA_KEY, Card, read_json
from edgeinfer.models.detector_importers import DETR_FAMILIES
from edgeinfer.models.hub_configs import PREPROCESSOR_CONFIG, is_timm, timm_card, transformers_card
from edgeinfer.models.importers import reading
from edgeinfer.models.repository import CONFIG, WEIGHTS, NotOnHubError, Repository

_USE_A_FILE = "export it to ONNX with its own tools, and give that file"


def download(repository: Repository) -> dict[str, bytes]:
    """Give the model's files, the ONNX file first, by their paths in its owner's cache folder."""
    name = repository.name
    listed = _list_files(repository)
    file = hub_onnx.choose_file(name, listed)
    if file is not None:
        files = hub_onnx.gather(repository, file, listed)
        folder = f"{name.model}@{repository.revision}"
        return {f"{folder}/{path}": content for path, content in files.items()}
    if listed and CONFIG not in listed:
        raise ModelError(f"{name}: it has neither an ONNX file nor a {CONFIG}: {_USE_A_FILE}")
    config = read_json(repository.fetch(CONFIG))
    if is_timm(config):
        model, card = _from_timm(repository, config)
    else:
        model, card = _from_transformers(repository, config)
    set_metadata(model, METADATA_KEY, card.to_json())
    return {f"{name.stem}.onnx": model.SerializeToString()}


def _list_files(repository: Repository) -> list[str]:
    name = repository.name
    if name.owner == "timm" and not name.variant:
        return []  # timm publishes no ONNX files, so the default model is spared this request
    try:
        return repository.list_files()
    except NotOnHubError:  # a mirror may serve files and no lists
        if name.variant:
            raise
        return []
    except ModelError:
        if name.variant or repository.cached(WEIGHTS) is None:
            raise
        return []


def _from_timm(repository: Repository, config: dict[str, Any]) -> tuple[onnx.ModelProto, Card]:
    name = str(repository.name)
    is_built_in = builders.reproduces(config)
    if not is_built_in:
        convert.require_extra(name, "timm")  # before a long download
    card = timm_card(config, name)
    weights = _weights(repository)
    input_size = config["pretrained_cfg"]["input_size"]
    if not is_built_in:
        return convert.from_timm(name, weights.parent, input_size), card
    try:
        return builders.build(config["architecture"], load_file(weights), input_size), card
    except (KeyError, TypeError, SafetensorError) as error:
        raise ModelError(f"{name}: cannot build it from its weights: {error!r}") from error


def _from_transformers(repository: Repository, config: Any) -> tuple[onnx.ModelProto, Card]:
    name = str(repository.name)
    with reading(name, CONFIG):
        task = _task_of(config)
    card = _image_card(repository) if task else None
    if task is None or card is None:
        raise ModelError(
            f"{name}: it has no ONNX file, and is no image classifier, detector or backbone that "
            f"can be converted from timm or transformers: {_USE_A_FILE}"
        )
    if task == "features":
        card = replace(card, labels=None, output_kind=None)
    convert.require_extra(name, "transformers")
    architecture = convert.transformers_class(name, config)
    model = convert.from_transformers(name, architecture, config, _weights(repository), task, card)
    return model, card


def _task_of(config: Any) -> convert.Task | None:
    [architecture, *_] = config.get("architectures") or [""]
    if "ForImageClassification" in architecture:
        return "classify"
    if architecture.endswith("ForObjectDetection") and config["model_type"] in DETR_FAMILIES:
        return "detect"
    if architecture.endswith("Model") and not config.get("is_encoder_decoder"):
        return "features"
    return None


def _image_card(repository: Repository) -> Card | None:
    """None for a model of text, which has no processor, or of sound, whose has no size."""
    try:
        path = repository.fetch(PREPROCESSOR_CONFIG)
    except NotOnHubError:
        return None
    processor = read_json(path)
    return transformers_card(path) if isinstance(processor, dict) and "size" in processor else None


def _weights(repository: Repository) -> Path:
    try:
        path = repository.fetch(WEIGHTS)
    except NotOnHubError as error:
        raise ModelError(
            f"{repository.name}: the hub has no {WEIGHTS} for it, and pickled weights are never "
            f"loaded, as they can run code: {_USE_A_FILE}"
        ) from error
    with suppress(SafetensorError), safe_open(path, "numpy"):  # the client's copy may be damaged
        return path
    return repository.fetch(WEIGHTS, afresh=True)
