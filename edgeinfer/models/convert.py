"""Converts timm's and transformers' models to ONNX with PyTorch, which the `export` extra has.

Only the code of those libraries runs, and only safetensors weights are read.
"""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import onnx

from edgeinfer.errors import MissingExtraError, ModelError
from edgeinfer.graph.files import NEWEST_IR_VERSION
from edgeinfer.models.card import Card

Task = Literal["classify", "detect", "features"]

_OUTPUTS = {"classify": ["logits"], "detect": ["logits", "pred_boxes"], "features": ["features"]}


def require_extra(name: str, library: str) -> None:
    """Raise `MissingExtraError` unless all that converts `name`, of `library`, is installed."""
    if not all(map(find_spec, ("onnxscript", "torch", library))):
        raise MissingExtraError(f"converting {name} to ONNX", "export")


def from_timm(name: str, folder: Path, input_size: Sequence[int]) -> onnx.ModelProto:
    """Give the graph from `image` to `logits`, or to `features` if the model has no classes.

    `folder` holds timm's config and safetensors weights.
    """
    with _converting(name):
        import timm

        model = timm.create_model(f"local-dir:{folder}", pretrained=True)
        outputs = _OUTPUTS["classify" if model.num_classes else "features"]
        return _export(model, model, input_size, "image", outputs)


def transformers_class(name: str, config: Mapping[str, Any]) -> Any:
    """Give the class that `config` names, if transformers has it and needs no other code for it."""
    with _converting(name):
        import transformers

        architecture = config["architectures"][0]
        if not hasattr(transformers, architecture):
            raise ModelError(
                f"{name}: transformers {transformers.__version__} has no {architecture}, and code "
                "from a repository is never run: upgrade transformers, or give an ONNX file"
            )
        if config.get("quantization_config"):  # its loaders fetch kernels from the hub
            raise ModelError(f"{name}: its weights are quantised: name the original model")
        return getattr(transformers, architecture)


def from_transformers(
    name: str, architecture: Any, config: Mapping[str, Any], weights: Path, task: Task, card: Card
) -> onnx.ModelProto:
    """Give the graph from `pixel_values`, of the size that `card` says, to the task's outputs."""
    with _converting(name):
        import torch
        import transformers
        from safetensors.torch import load_file

        transformers.logging.disable_progress_bar()
        model, loading = architecture.from_pretrained(
            None,  # given a folder, it would choose the files itself
            config=architecture.config_class.from_dict(_without_kernels(config)),
            state_dict=load_file(weights),
            attn_implementation="eager",
            dtype=torch.float32,
            output_loading_info=True,
        )
        missing = sorted(loading["missing_keys"])  # transformers fills these with random values
        if task == "features" and missing and all(key.startswith("pooler.") for key in missing):
            forward = partial(_class_token, model)
        elif missing:
            raise ModelError(f"{name}: its weights lack {missing[0]}: choose a trained model")
        else:
            forward = partial(_pooled if task == "features" else _head, model)
        # A card with no size has one that follows the picture, or an unknown image processor.
        side = card.short_side or getattr(model.config, "image_size", 224)
        follows = card.short_side is not None
        size = (card.height or side, card.width or (side * 3 // 2 if follows else side))
        shape = (getattr(model.config, "num_channels", 3), *size)
        return _export(model, forward, shape, "pixel_values", _OUTPUTS[task], any_size=follows)


def _without_kernels(config: Mapping[str, Any]) -> dict[str, Any]:
    """A setting such as `_attn_implementation` may name a repository, whose code would be run."""
    return {
        key: _without_kernels(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if "implementation" not in key
    }


def _head(model: Any, pixels: Any) -> Any:
    result = model(pixel_values=pixels, return_dict=True)
    return (result.logits, result.pred_boxes) if "pred_boxes" in result else result.logits


def _pooled(model: Any, pixels: Any) -> Any:
    encode = getattr(model, "get_image_features", model)  # CLIP and its kin also read text
    return encode(pixel_values=pixels, return_dict=True).pooler_output.flatten(1)


def _class_token(model: Any, pixels: Any) -> Any:
    return model(pixel_values=pixels, return_dict=True).last_hidden_state[:, 0]


@contextmanager
def _converting(name: str) -> Iterator[None]:
    """Hides warnings, which concern PyTorch's own internals, and turns any failure into ours."""
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except ModelError:
        raise
    except Exception as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ModelError(
            f"{name}: PyTorch cannot convert it ({cause}): look for an ONNX export of it on the hub"
        ) from error
    finally:
        logging.disable(disabled)


def _export(
    model: Any,
    forward: Callable[[Any], Any],
    shape: Sequence[int],
    input_name: str,
    output_names: Sequence[str],
    any_size: bool = False,
) -> onnx.ModelProto:
    import torch

    class Network(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, pixels: Any) -> Any:
            return forward(pixels)

    axes = {0: "batch", 2: "height", 3: "width"} if any_size else {0: "batch"}
    program = torch.onnx.export(
        Network().eval(),
        (torch.zeros(2, *shape),),  # a batch of one would become fixed
        input_names=[input_name],
        output_names=output_names,
        dynamic_shapes=[axes],
        opset_version=18,
        dynamo=True,
        verbose=False,
    )
    graph: onnx.ModelProto = program.model_proto
    graph.ir_version = min(graph.ir_version, NEWEST_IR_VERSION)
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    return graph
