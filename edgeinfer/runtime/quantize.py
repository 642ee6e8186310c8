"""ONNX Runtime's graph simplifier and static quantiser."""

import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnxruntime.quantization.calibrate import CalibrationMethod, TensorsData
from onnxruntime.quantization.qdq_quantizer import QDQQuantizer
from onnxruntime.quantization.quant_utils import QuantType, add_infer_metadata
from onnxruntime.quantization.registry import QDQRegistry, QLinearOpsRegistry

from edgeinfer.errors import ModelError
from edgeinfer.graph.files import NEWEST_IR_VERSION, read_model
from edgeinfer.runtime.providers import QNN, TENSORRT, TENSORRT_RTX, Route, error_text

Ranges = Mapping[str, tuple[float, float]]

_PER_CHANNEL_OPSET = 13


@dataclass(frozen=True)
class Scheme:
    """The kind of int8 that a provider wants."""

    symmetric: bool = False  # signed activations with no zero point
    whole: bool = False  # every operator, since the device may have no floats
    seven_bits: bool = False  # weights too small to overflow a CPU without VNNI

    @classmethod
    def of(cls, route: Route) -> "Scheme":
        return cls(symmetric=route in (TENSORRT, TENSORRT_RTX), whole=route == QNN)


def simplified(source: Path) -> onnx.ModelProto:
    """With constants and batch norms folded, and each node named as its output."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        with tempfile.TemporaryDirectory() as folder:
            options.optimized_model_filepath = str(path := Path(folder, "simple.onnx"))
            ort.InferenceSession(source, options, ["CPUExecutionProvider"])
            model = read_model(path)
        # It lists every domain that it knows, at versions that other runtimes refuse.
        domains = {"", *(node.domain for node in model.graph.node)}
        opsets = {each.domain: each.version for each in model.opset_import}
        del model.opset_import[:]
        model.opset_import.extend(onnx.helper.make_opsetid(d, opsets[d]) for d in sorted(domains))
        if opsets[""] < _PER_CHANNEL_OPSET:
            model = onnx.version_converter.convert_version(model, _PER_CHANNEL_OPSET)
    except Exception as error:  # these libraries' errors have no base class of their own
        raise ModelError(f"cannot be quantised: {error_text(error)}") from error
    model.ir_version = min(max(model.ir_version, 7), NEWEST_IR_VERSION)
    for node in model.graph.node:
        node.name = node.output[0]
    return model


def quantized(
    model: onnx.ModelProto, ranges: Ranges, scheme: Scheme, in_float: Collection[str]
) -> onnx.ModelProto:
    """A QDQ copy of a `simplified` model, with a scale for each channel of its weights."""
    if scheme.whole:
        operators = {node.op_type for node in model.graph.node} - {"DequantizeLinear", "Cast"}
    else:
        operators = {*QDQRegistry, *QLinearOpsRegistry} - {"Softmax"}
    bounds = {name: tuple(np.array(x, np.float32) for x in pair) for name, pair in ranges.items()}
    try:
        copy = onnx.shape_inference.infer_shapes(model)
        add_infer_metadata(copy)  # or it would infer them again, through a file
        quantizer = QDQQuantizer(
            copy,
            per_channel=True,
            reduce_range=scheme.seven_bits,
            weight_qType=QuantType.QInt8,
            activation_qType=QuantType.QInt8 if scheme.symmetric else QuantType.QUInt8,
            tensors_range=TensorsData(CalibrationMethod.MinMax, bounds),
            nodes_to_quantize=[],
            nodes_to_exclude=list(in_float),
            op_types_to_quantize=sorted(operators),
            extra_options={
                "ActivationSymmetric": scheme.symmetric,
                "QuantizeBias": not scheme.symmetric,  # TensorRT has no int32 to dequantise
            },
        )
        quantizer.quantize_model()
        quantizer.model.topological_sort()
    except Exception as error:
        raise ModelError(f"cannot be quantised: {error_text(error)}") from error
    return copy
