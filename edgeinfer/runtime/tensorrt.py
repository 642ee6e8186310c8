"""The range of shapes for which TensorRT builds an engine. Outside it, a call builds another."""

from collections.abc import Mapping
from pathlib import Path

from edgeinfer.runtime.tensors import Shape

# ONNX Runtime's error if a profile leaves out an input of one part of a split graph.
INCOMPLETE_PROFILE = "has no associated shape profiles"


def batched_inputs(model: Path | bytes, max_shapes: Mapping[str, Shape]) -> dict[str, Shape]:
    """The largest shape of each dynamic input, or none unless a profile can cover them all.

    That takes a graph whose only dynamic size is the batch. Nothing says how small another may be.
    """
    if not any(shape and shape[0] > 1 for shape in max_shapes.values()):
        return {}
    from edgeinfer.graph.files import read_model
    from edgeinfer.graph.inspection import signature_of

    largest = {}
    for port in signature_of(read_model(model)).inputs:
        if port.shape is None or None in port.shape[1:]:
            return {}
        if None in port.shape:
            if port.name not in max_shapes or ":" in port.name or "," in port.name:
                return {}  # the options' syntax has no way to escape those marks
            largest[port.name] = max_shapes[port.name]
    return largest


def profile_options(largest: Mapping[str, Shape]) -> dict[str, str]:
    """The provider's options for batches from 1 up to those of `largest`."""
    if not largest:
        return {}
    smallest = {name: (1, *shape[1:]) for name, shape in largest.items()}
    return {
        "trt_profile_min_shapes": _spelled(smallest),
        "trt_profile_opt_shapes": _spelled(largest),
        "trt_profile_max_shapes": _spelled(largest),
    }


def _spelled(shapes: Mapping[str, Shape]) -> str:
    return ",".join(f"{name}:{'x'.join(map(str, shape))}" for name, shape in shapes.items())
