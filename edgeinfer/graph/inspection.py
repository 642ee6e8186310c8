"""Reads a graph's signature: shapes, types, quantisation, and which outputs are probabilities."""

from collections.abc import Iterator
from contextlib import suppress

import onnx

from edgeinfer.graph.signature import Port, Signature
from edgeinfer.graph.wiring import Wiring

_MOVES_VALUES = {"Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}
_KEEPS_MEANING = _MOVES_VALUES | {"Cast", "Clip", "DequantizeLinear", "QuantizeLinear"}
_KEEPS_SCALE = _MOVES_VALUES | {"MaxPool", "Pad"}
_MAKES_PROBABILITIES = {"Softmax", "Sigmoid", "QLinearSoftmax", "QLinearSigmoid"}

# Where an operator with quantised output has that output's scale. The zero point follows it.
_OUTPUT_SCALE_AT = {
    "QuantizeLinear": 1,
    "QLinearAveragePool": 3,
    "QLinearGlobalAveragePool": 3,
    "QLinearSigmoid": 3,
    "QLinearSoftmax": 3,
    "QLinearAdd": 6,
    "QLinearConv": 6,
    "QLinearMatMul": 6,
    "QLinearMul": 6,
    "QGemm": 7,
}
_READS_QUANTIZED = _OUTPUT_SCALE_AT.keys() - {"QuantizeLinear"} | {"DequantizeLinear"}


def signature_of(model: onnx.ModelProto) -> Signature:
    wiring = Wiring(model.graph)
    inputs = [
        Port(value.name, _dtype(value), _shape(value), _input_quantization(wiring, value.name))
        for value in model.graph.input
        if value.name not in wiring.initializers  # old exporters list the weights too
    ]
    outputs = [
        Port(
            value.name,
            _dtype(value),
            _shape(value),
            _output_quantization(wiring, value.name),
            _is_probability(wiring, value.name),
        )
        for value in _shaped_outputs(model)
    ]
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    return Signature(tuple(inputs), tuple(outputs), metadata)


def _dtype(value: onnx.ValueInfoProto) -> str:
    try:
        return str(onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type))
    except KeyError:
        return "not a tensor"


def _shape(value: onnx.ValueInfoProto) -> tuple[int | None, ...] | None:
    tensor = value.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    return tuple(dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim)


def _shaped_outputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """Some exporters leave out the number of classes, though the weights settle it."""
    if any(shape is None or None in shape[1:] for shape in map(_shape, model.graph.output)):
        with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    return list(model.graph.output)


def _input_quantization(wiring: Wiring, name: str) -> tuple[float, int] | None:
    for _ in wiring.makers:  # bounded, since a corrupt graph may have a cycle
        readers = [node for node in wiring.readers[name] if node.input[0] == name]
        if reader := next((node for node in readers if node.op_type in _READS_QUANTIZED), None):
            return _quantization(wiring, reader, scale_at=1)
        if not (reader := next((node for node in readers if node.op_type in _KEEPS_SCALE), None)):
            break
        name = reader.output[0]
    return None


def _output_quantization(wiring: Wiring, name: str) -> tuple[float, int] | None:
    maker = _maker_behind(wiring, name, _MOVES_VALUES)
    if maker and maker.op_type in _OUTPUT_SCALE_AT:
        return _quantization(wiring, maker, _OUTPUT_SCALE_AT[maker.op_type])
    return None


def _quantization(wiring: Wiring, node: onnx.NodeProto, scale_at: int) -> tuple[float, int] | None:
    scale_name, zero_name = [*node.input[scale_at:], "", ""][:2]
    scale, zero_point = wiring.constant(scale_name), wiring.constant(zero_name)
    if scale is None or scale.size != 1 or (zero_name and zero_point is None):
        return None
    return float(scale.item()), 0 if zero_point is None else int(zero_point.item())


def _is_probability(wiring: Wiring, name: str) -> bool:
    maker = _maker_behind(wiring, name, _KEEPS_MEANING)
    if maker and maker.op_type == "Div":  # a softmax spelled out: exp(x) / sum(exp(x))
        makers = (_maker_behind(wiring, name, _KEEPS_MEANING | {"Expand"}) for name in maker.input)
        return [node and node.op_type for node in makers] == ["Exp", "ReduceSum"]
    return maker is not None and maker.op_type in _MAKES_PROBABILITIES


def _maker_behind(wiring: Wiring, name: str, skipped: set[str]) -> onnx.NodeProto | None:
    return next((node for node in _ancestors(wiring, name) if node.op_type not in skipped), None)


def _ancestors(wiring: Wiring, name: str) -> Iterator[onnx.NodeProto]:
    """The nodes behind a tensor, following each one's first input."""
    for _ in wiring.makers:
        if not (maker := wiring.makers.get(name)):
            return
        yield maker
        name = maker.input[0] if maker.input else ""
