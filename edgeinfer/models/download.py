"""Downloads a timm model from the Hugging Face hub and makes an ONNX graph of it."""

import os
from contextlib import suppress
from pathlib import Path

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # read once, on import

import huggingface_hub
import onnx
from huggingface_hub import errors as hub_errors
from safetensors.numpy import load_file

from edgeinfer.errors import ModelError
from edgeinfer.graph.files import set_metadata
from edgeinfer.models import builders
from edgeinfer.models.card import METADATA_KEY, read_json
from edgeinfer.models.foreign import timm_card


def download_and_build(name: str) -> onnx.ModelProto:
    """The float graph, with its card inside."""
    config = read_json(_fetch(name, "config.json"))
    card = timm_card(config, name)
    weights = load_file(_fetch(name, "model.safetensors"))
    model = builders.build(config["architecture"], weights, config["pretrained_cfg"]["input_size"])
    set_metadata(model, METADATA_KEY, card.to_json())
    return model


def _fetch(name: str, file: str) -> Path:
    with suppress(hub_errors.LocalEntryNotFoundError):
        return Path(huggingface_hub.hf_hub_download(name, file, local_files_only=True))
    try:
        return Path(huggingface_hub.hf_hub_download(name, file))
    except Exception as error:
        raise ModelError(f"{name}: cannot download {file}") from error
