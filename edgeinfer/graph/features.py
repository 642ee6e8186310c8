"""Finds a graph's pooled features, and cuts off what comes after them."""

from collections.abc import Iterator

import numpy as np
import onnx

from edgeinfer.graph.draft import Draft
from edgeinfer.graph.edits import keep_only
from edgeinfer.graph.inspection import opset_version, signature_of
from edgeinfer.graph.wiring import Wiring, walk_nodes

_QUANTIZED_LINEAR = {"QGemm", "QLinearConv", "QLinearMatMul"}
_LINEAR = {"Conv", "ConvInteger", "Gemm", "MatMul", "MatMulInteger", *_QUANTIZED_LINEAR}
_GLOBAL_POOLS = {"GlobalAveragePool", "GlobalMaxPool", "QLinearGlobalAveragePool", "ReduceMean"}
_LOCAL_POOLS = {"AveragePool", "MaxPool", "QLinearAveragePool"}
_MAKES_SCORES = {"LogSoftmax", "QuantizeLinear", "Sigmoid", "Softmax"}
_AXES_AS_INPUT_OPSET = 18


def cut_at_features(model: onnx.ModelProto, scores: str, name: str) -> None:
    """Make `model` end in the features from which `scores` come, as float32 rows called `name`.

    Those are what the first linear layer after the pooling reads. Later layers have learnt to
    ignore all but the model's own classes. A transformer may pool by picking its class token.
    """
    wiring = Wiring(model.graph)
    reader, features = _features_and_reader(model.graph, wiring, scores)
    draft = Draft()
    maker = wiring.makers.get(features)
    if reader is not None and reader.op_type in _QUANTIZED_LINEAR:
        features = draft.add("DequantizeLinear", f"{name}.real", *reader.input[:3])
    elif maker is not None and maker.op_type == "DynamicQuantizeLinear":
        features = maker.input[0]
    _end_in(model, draft, features, name)


def cut_at_output(model: onnx.ModelProto, output: str, layout: str, name: str) -> None:
    """Make `model` end in the features that `output` holds, as float32 rows called `name`.

    Tokens are averaged, and so are the places of a map, which has the input's `layout`.
    """
    [port] = [port for port in signature_of(model).outputs if port.name == output]
    shape = port.shape
    averaged = []
    if shape is not None and len(shape) == 3:
        averaged = [1] if shape[2] != 1 else [2]
    elif shape is not None and len(shape) == 4:
        averaged = [layout.index("h"), layout.index("w")]
    draft = Draft()
    if port.quantization:
        scale, zero_point = port.quantization
        steps = np.array(scale, np.float32), np.array(zero_point, port.dtype)
        output = draft.add("DequantizeLinear", f"{name}.real", output, *steps)
    if averaged and opset_version(model) >= _AXES_AS_INPUT_OPSET:
        output = draft.add("ReduceMean", f"{name}.mean", output, np.array(averaged, np.int64))
    elif averaged:
        output = draft.add("ReduceMean", f"{name}.mean", output, axes=averaged)
    _end_in(model, draft, output, name)


def _end_in(model: onnx.ModelProto, draft: Draft, features: str, name: str) -> None:
    floats = draft.add("Cast", f"{name}.floats", features, to=onnx.TensorProto.FLOAT)
    draft.add("Flatten", name, floats)
    model.graph.node.extend(draft.nodes)
    model.graph.initializer.extend(draft.initializers)
    keep_only(model, name)
    rows = onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, None])
    model.graph.output.append(rows)


def _features_and_reader(
    graph: onnx.GraphProto, wiring: Wiring, scores: str
) -> tuple[onnx.NodeProto | None, str]:
    """The layer that reads the features, if any does, and their name."""
    layers: list[tuple[onnx.NodeProto, str]] = []  # the head's linear ones, the last first
    end = scores  # the features of a graph that has no such layer
    for node, source in _path_back(graph, wiring, scores):
        if node.op_type == "LpNormalization":  # as in a taught model
            return None, source
        if node.op_type in _GLOBAL_POOLS or _picks_token(node, wiring):
            return layers[-1] if layers else (None, end)
        if node.op_type in _LOCAL_POOLS or _is_wide_convolution(node):
            break
        if node.op_type in _LINEAR:
            layers.append((node, source))
        elif node.op_type in _MAKES_SCORES:
            end = source
        elif node.op_type == "LayerNormalization" and not layers:  # no head ends in one
            return None, end
    return layers[0] if layers else (None, end)  # with no pooling, earlier layers read whole maps


def _path_back(
    graph: onnx.GraphProto, wiring: Wiring, name: str
) -> Iterator[tuple[onnx.NodeProto, str]]:
    """Each node from a tensor back to the image, with its first input that the pixels reach."""
    of_pixels = {value.name for value in graph.input} - wiring.initializers.keys()
    sources = {}
    for node in graph.node:
        inputs = [one for inner in walk_nodes([node]) for one in inner.input if one in of_pixels]
        if node.op_type == "If":  # its own input is only the condition
            inputs = [one for one in inputs if one not in node.input]
        if inputs and node.op_type != "Shape":
            sources.update({one: inputs[0] for one in node.output if one not in of_pixels})
            of_pixels.update(node.output)
    while name in sources:
        yield wiring.makers[name], sources[name]
        name = sources[name]


def _picks_token(node: onnx.NodeProto, wiring: Wiring) -> bool:
    index = wiring.constant(node.input[1]) if node.op_type == "Gather" else None
    return index is not None and index.ndim == 0


def _is_wide_convolution(node: onnx.NodeProto) -> bool:
    kernel = next((one.ints for one in node.attribute if one.name == "kernel_shape"), ())
    return any(side > 1 for side in kernel)
