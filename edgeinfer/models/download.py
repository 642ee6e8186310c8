"""Downloads a timm model from the Hugging Face hub and makes an ONNX graph of it."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import huggingface_hub as hub
import onnx
from huggingface_hub import constants, errors
from safetensors import SafetensorError
from safetensors.numpy import load_file

from edgeinfer.errors import ModelError
from edgeinfer.graph.files import set_metadata
from edgeinfer.models import builders, convert
from edgeinfer.models.card import METADATA_KEY, read_json
from edgeinfer.models.hub_configs import timm_card

constants.HF_HUB_DISABLE_TELEMETRY = True  # the variable counts only before the client's import

_WEIGHTS = "model.safetensors"
_TIMEOUT_SECONDS = 10


def download_and_build(name: str) -> onnx.ModelProto:
    """The float graph, with its card inside."""
    config = read_json(_fetch(name, "config.json"))
    if not isinstance(config, dict) or not {"architecture", "pretrained_cfg"} <= config.keys():
        raise ModelError(f"{name}: not a timm model: export it to ONNX, and give that file")
    card = timm_card(config, name)
    input_size = config["pretrained_cfg"]["input_size"]
    if builders.reproduces(config):
        try:
            model = builders.build(config["architecture"], _weights(name), input_size)
        except (KeyError, TypeError, SafetensorError) as error:
            raise ModelError(f"{name}: cannot build it from its weights: {error!r}") from error
    else:
        convert.require_extra(name)  # before a long download
        model = convert.with_pytorch(name, _fetch(name, _WEIGHTS).parent, input_size)
    set_metadata(model, METADATA_KEY, card.to_json())
    return model


def _weights(name: str) -> dict[str, Any]:
    with suppress(SafetensorError):  # the client's own copy may be damaged
        return load_file(_fetch(name, _WEIGHTS))
    return load_file(_fetch(name, _WEIGHTS, afresh=True))


def _fetch(name: str, file: str, *, afresh: bool = False) -> Path:
    try:
        cached = hub.try_to_load_from_cache(name, file)
        if isinstance(cached, str) and not afresh:
            return Path(cached)
        # Asking first fails at once; the download would retry for half a minute.
        size = hub.get_hf_file_metadata(hub.hf_hub_url(name, file), timeout=_TIMEOUT_SECONDS).size
        if file == _WEIGHTS:  # the client's progress bar shows only in a terminal
            print(f"Downloading {name} ({(size or 0) / 1e6:.0f} MB)", file=sys.stderr)
        return Path(hub.hf_hub_download(name, file, force_download=afresh))
    except Exception as error:  # the client's HTTP library differs between its versions
        raise ModelError(f"{name}: {_explain(error, file)}") from error


def _explain(error: Exception, file: str) -> str:
    status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
    if status == 404 and file == _WEIGHTS:
        return f"the hub has no {file} for it"
    if status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
        return "no such file, and the hub has no such model, or none that is open to you"
    cause = str(error).partition("\n")[0] or type(error).__name__
    return (
        f"cannot download it, as its first use needs ({cause}); "
        "for an offline device, run `edgeinfer export` elsewhere and copy the file"
    )
