"""Reads a graph's signature: shapes, types, quantisation, and which outputs are probabilities."""

from contextlib import suppress

import onnx

from edgeinfer.graph.signature import Port, Signature
from edgeinfer.graph.wiring import Wiring, input_name
from edgeinfer.graph.zipmap import without_zipmaps, zipped_labels

_MOVES_VALUES = {"Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}
_KEEPS_MEANING = _MOVES_VALUES | {"Cast", "Clip", "DequantizeLinear", "QuantizeLinear"}
_KEEPS_SCALE = _MOVES_VALUES | {"MaxPool", "Pad"}
_MAKES_PROBABILITIES = {"Softmax", "Sigmoid", "QLinearSoftmax", "QLinearSigmoid"}
# A ZipMap holds probabilities, however they were made, unless it reads one of these.
_MAKES_LOGITS = {
    *("Add", "BatchNormalization", "Conv", "Gemm", "MatMul", "Mul", "Relu"),
    *("Log", "LogSoftmax"),
}
_POOLS = {"AveragePool", "Concat", "GlobalAveragePool", "GlobalMaxPool", "MaxPool", "ReduceMean"}

# Where an operator with quantised output has that output's scale. The zero point follows it.
_OUTPUT_SCALE_INDEX = {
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
_READS_QUANTIZED = (_OUTPUT_SCALE_INDEX.keys() - {"QuantizeLinear"}) | {"DequantizeLinear"}


def signature_of(model: onnx.ModelProto) -> Signature:
    """Describe the inputs, the outputs and the metadata of `model`.

    The scores that a ZipMap reads stand among the outputs, in place of its own.
    """
    zipped = zipped_labels(model.graph)
    model = without_zipmaps(model)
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
            _is_probability(wiring, value.name, is_zipped=value.name in zipped),
            zipped.get(value.name),
        )
        for value in _shaped_outputs(model)
    ]
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    return Signature(tuple(inputs), tuple(outputs), metadata)


def opset_version(model: onnx.ModelProto) -> int:
    """The version of ONNX's own operators that `model` uses, or 0 if it names none."""
    versions = [opset.version for opset in model.opset_import if opset.domain in ("", "ai.onnx")]
    return max(versions, default=0)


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
    shapes = [_shape(value) for value in model.graph.output]
    if any(shape is None or None in shape[1:] for shape in shapes):
        with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    return list(model.graph.output)


def _input_quantization(wiring: Wiring, name: str) -> tuple[float, int] | None:
    """Follow the input until an operator says its scale and zero point."""
    for _ in range(len(wiring.makers)):  # bounded, since a corrupt graph may have a cycle
        reader = _first_reader(wiring, name, _READS_QUANTIZED)
        if reader is not None:
            return _quantization(wiring, reader, scale_index=1)
        reader = _first_reader(wiring, name, _KEEPS_SCALE)
        if reader is None:
            break
        name = reader.output[0]
    return None


def _output_quantization(wiring: Wiring, name: str) -> tuple[float, int] | None:
    maker = _maker_behind(wiring, name, _MOVES_VALUES)
    if maker is None or maker.op_type not in _OUTPUT_SCALE_INDEX:
        return None
    return _quantization(wiring, maker, _OUTPUT_SCALE_INDEX[maker.op_type])


def _quantization(
    wiring: Wiring, node: onnx.NodeProto, scale_index: int
) -> tuple[float, int] | None:
    """The node's scale and zero point, if each is one constant."""
    scale = wiring.constant(input_name(node, scale_index))
    if scale is None or scale.size != 1:
        return None
    zero_point_name = input_name(node, scale_index + 1)
    if not zero_point_name:
        return float(scale.item()), 0
    zero_point = wiring.constant(zero_point_name)
    if zero_point is None:
        return None
    return float(scale.item()), int(zero_point.item())


def _is_probability(wiring: Wiring, name: str, is_zipped: bool) -> bool:
    skipped = _KEEPS_MEANING | _POOLS if is_zipped else _KEEPS_MEANING  # as an ensemble averages
    maker = _maker_behind(wiring, name, skipped)
    if maker is None:
        return False
    if is_zipped and maker.op_type == "LinearClassifier":
        return any(one.name == "post_transform" and one.s != b"NONE" for one in maker.attribute)
    if is_zipped:
        return maker.op_type not in _MAKES_LOGITS
    if maker.op_type == "Div":  # a softmax spelled out: exp(x) / sum(exp(x))
        operands = [_maker_behind(wiring, one, _KEEPS_MEANING | {"Expand"}) for one in maker.input]
        return [node.op_type for node in operands if node is not None] == ["Exp", "ReduceSum"]
    return maker.op_type in _MAKES_PROBABILITIES


def _first_reader(wiring: Wiring, name: str, operators: set[str]) -> onnx.NodeProto | None:
    """The first node that is one of `operators`, and has the tensor as its first input."""
    for node in wiring.readers[name]:
        if node.op_type in operators and node.input[0] == name:
            return node
    return None


def _maker_behind(wiring: Wiring, name: str, skipped: set[str]) -> onnx.NodeProto | None:
    """The node that makes a tensor, going back through the first input of `skipped` operators."""
    for _ in range(len(wiring.makers)):  # bounded, since a corrupt graph may have a cycle
        maker = wiring.makers.get(name)
        if maker is None or maker.op_type not in skipped:
            return maker
        name = input_name(maker, 0)
    return None
