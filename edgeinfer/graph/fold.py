"""Folds normalisation into a float graph, so that it takes a picture's bytes as they are."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from edgeinfer.graph.draft import Draft
from edgeinfer.graph.edits import freeze_initializers
from edgeinfer.graph.files import NEWEST_IR_VERSION
from edgeinfer.graph.inspection import opset_version
from edgeinfer.graph.wiring import Wiring
from edgeinfer.graph.zipmap import without_zipmaps

_DEQUANTIZE_OPSET = 10
_OLDEST_IR_VERSION = 5  # of that opset
_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)  # BT.601, as Pillow makes grey


def fold_normalization(
    model: onnx.ModelProto,
    input_name: str,
    *,
    height: int | None,
    width: int | None,
    layout: str,
    color: str,
    mean: Sequence[float],
    std: Sequence[float],
) -> onnx.ModelProto:
    """Make a copy of `model` whose input `input_name` is uint8 NHWC RGB of `height` by `width`.

    A side that is None stays dynamic. The other arguments say what `model` wants:
    `(pixel / 255 - mean) / std`, with `layout` "nchw" or "nhwc" and `color` "rgb", "bgr" or "grey".
    """
    model = _modernized(without_zipmaps(model))
    graph = model.graph
    wiring = Wiring(graph)
    source = next(value for value in graph.input if value.name == input_name).type.tensor_type
    prefix = wiring.unused_name("pixels")
    per_channel = (1, -1, 1, 1) if layout == "nchw" else (1, 1, 1, -1)
    offset = np.reshape(255 * np.array(mean, np.float32), per_channel)
    scale = np.reshape(1 / (255 * np.array(std, np.float32)), per_channel)

    draft = Draft()
    if opset_version(model) >= _DEQUANTIZE_OPSET:  # Cast would do, but Hexagon NPUs get it wrong
        one = np.array(1, np.float32)
        zero = np.array(0, np.uint8)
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
    first_weight = _first_conv_weight(wiring, input_name, len(std)) if layout == "nchw" else None
    if first_weight is not None:  # scaling it saves a pass over the picture
        scaled = numpy_helper.to_array(first_weight) * scale
        first_weight.CopyFrom(numpy_helper.from_array(scaled, first_weight.name))
    else:
        x = draft.add("Mul", f"{prefix}.scaled", x, scale)
    if source.elem_type != TensorProto.FLOAT:
        x = draft.add("Cast", f"{prefix}.cast", x, to=source.elem_type)

    for reader in wiring.readers[input_name]:
        reader.input[:] = [x if name == input_name else name for name in reader.input]
    for position, node in enumerate(draft.nodes):
        graph.node.insert(position, node)
    graph.initializer.extend(draft.initializers)
    for value in list(graph.value_info):
        if value.name == input_name:  # a second description, which would keep the old type
            graph.value_info.remove(value)
    source.elem_type = TensorProto.UINT8
    sizes = {"height": height, "width": width, "channels": 3}
    for dim, (name, size) in zip(source.shape.dim[1:], sizes.items(), strict=True):
        if size is None:
            dim.dim_param = f"{prefix}.{name}"
        else:
            dim.dim_value = size
    return model


def _first_conv_weight(wiring: Wiring, input_name: str, channels: int) -> TensorProto | None:
    """The weight that can take over the scaling, if one plain convolution alone reads the input."""
    readers = wiring.readers[input_name]
    if len(readers) != 1 or readers[0].op_type != "Conv":
        return None
    name = readers[0].input[1]
    if name not in wiring.initializers or len(wiring.readers[name]) != 1:
        return None
    weight: TensorProto = wiring.initializers[name]
    if weight.data_type != TensorProto.FLOAT:
        return None  # half precision would lose the small weights
    if weight.dims[1] != channels:
        return None  # groups split the channels
    return weight


def _modernized(original: onnx.ModelProto) -> onnx.ModelProto:
    """A copy with constant weights, and an opset that has DequantizeLinear if it can have one."""
    model = onnx.ModelProto()
    model.CopyFrom(original)
    if opset_version(model) < _DEQUANTIZE_OPSET:
        with suppress(RuntimeError, onnx.version_converter.ConvertError):
            model = onnx.version_converter.convert_version(model, _DEQUANTIZE_OPSET)
    model = freeze_initializers(model)
    model.ir_version = min(max(model.ir_version, _OLDEST_IR_VERSION), NEWEST_IR_VERSION)
    return model
