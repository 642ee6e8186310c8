"""Folds normalisation into a float graph, so that it takes a picture's bytes as they are."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper

from edgeinfer.graph.draft import Draft
from edgeinfer.graph.edits import freeze_initializers
from edgeinfer.graph.files import NEWEST_IR_VERSION
from edgeinfer.graph.wiring import Wiring

_DEQUANTIZE_OPSET = 10
_OLDEST_IR_VERSION = 5  # of that opset
_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)  # BT.601, as Pillow makes grey


def fold_normalization(
    model: onnx.ModelProto,
    input_name: str,
    *,
    height: int,
    width: int,
    layout: str,
    color: str,
    mean: Sequence[float],
    std: Sequence[float],
) -> onnx.ModelProto:
    """A copy of `model` whose input, under the same name, is uint8 NHWC RGB of the given size.

    The other arguments say what `model` wants: `(pixel / 255 - mean) / std`, with `layout`
    "nchw" or "nhwc" and `color` "rgb", "bgr" or "grey".
    """
    model = _modernized(model)
    graph, wiring, draft = model.graph, Wiring(model.graph), Draft()
    source = next(value for value in graph.input if value.name == input_name).type.tensor_type
    prefix = wiring.unused_name("pixels")
    per_channel = (1, -1, 1, 1) if layout == "nchw" else (1, 1, 1, -1)
    offset = np.reshape(255 * np.array(mean, np.float32), per_channel)
    scale = np.reshape(1 / (255 * np.array(std, np.float32)), per_channel)

    if _opset(model) >= _DEQUANTIZE_OPSET:  # Cast would do, but Hexagon NPUs get it wrong
        one, zero = np.array(1, np.float32), np.array(0, np.uint8)
        x = draft.add("DequantizeLinear", prefix, input_name, one, zero)
    else:
        x = draft.add("Cast", prefix, input_name, to=TensorProto.FLOAT)
    if color == "grey":
        x = draft.add("MatMul", f"{prefix}.grey", x, _LUMA)
    if layout == "nchw":
        x = draft.add("Transpose", f"{prefix}.nchw", x, perm=(0, 3, 1, 2))
    if color == "bgr":
        backwards = np.array([2, 1, 0], np.int64)
        x = draft.add("Gather", f"{prefix}.bgr", x, backwards, axis=layout.index("c"))
    if offset.any():  # a bias cannot stand in for this: padding must stay zero after it
        x = draft.add("Sub", f"{prefix}.centred", x, offset)
    if layout != "nchw" or not _scale_first_conv(wiring, input_name, scale):
        x = draft.add("Mul", f"{prefix}.scaled", x, scale)
    if source.elem_type != TensorProto.FLOAT:
        x = draft.add("Cast", f"{prefix}.cast", x, to=source.elem_type)

    for reader in wiring.readers[input_name]:
        reader.input[:] = [x if name == input_name else name for name in reader.input]
    for position, node in enumerate(draft.nodes):
        graph.node.insert(position, node)
    graph.initializer.extend(draft.initializers)
    for repeat in [value for value in graph.value_info if value.name == input_name]:
        graph.value_info.remove(repeat)
    source.elem_type = TensorProto.UINT8
    for dim, size in zip(source.shape.dim[1:], (height, width, 3), strict=True):
        dim.dim_value = size
    return model


def _scale_first_conv(wiring: Wiring, input_name: str, scale: NDArray[np.floating]) -> bool:
    """Saves a pass over the picture, where one plain convolution is all that reads it."""
    readers = wiring.readers[input_name]
    if len(readers) != 1 or readers[0].op_type != "Conv":
        return False
    name = readers[0].input[1]
    if name not in wiring.initializers or len(wiring.readers[name]) != 1:
        return False
    weight = numpy_helper.to_array(wiring.initializers[name])
    if weight.dtype != np.float32 or weight.shape[1] != scale.shape[1]:
        return False  # half precision would lose the small weights; groups split the channels
    wiring.initializers[name].CopyFrom(numpy_helper.from_array(weight * scale, name))
    return True


def _modernized(original: onnx.ModelProto) -> onnx.ModelProto:
    model = onnx.ModelProto()
    model.CopyFrom(original)
    if _opset(model) < _DEQUANTIZE_OPSET:
        with suppress(RuntimeError, onnx.version_converter.ConvertError):
            model = onnx.version_converter.convert_version(model, _DEQUANTIZE_OPSET)
    model = freeze_initializers(model)
    model.ir_version = min(max(model.ir_version, _OLDEST_IR_VERSION), NEWEST_IR_VERSION)
    return model


def _opset(model: onnx.ModelProto) -> int:
    versions = (entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    return max(versions, default=0)
