"""Makes the large matrices of a classifier's head int8, with ranges that are found as it runs.

Each of their weights is used once for an image, so their time goes to reading them from memory.
"""

import numpy as np
import onnx

from edgeinfer.graph.draft import Draft
from edgeinfer.graph.inspection import opset_version
from edgeinfer.graph.wiring import Wiring, input_name
from edgeinfer.runtime.tensors import Array

_DYNAMIC_OPSET = 11
_FEWEST_WEIGHTS = 100_000  # a smaller matrix takes no time worth saving
_TOP_LEVEL = 63  # 7 bits, which cannot overflow a CPU without VNNI


def quantize_head(model: onnx.ModelProto) -> bool:
    """Change the large `Gemm`s after the last convolution of `model`. Say if there were any."""
    if opset_version(model) < _DYNAMIC_OPSET:
        return False
    graph = model.graph
    wiring = Wiring(graph)
    positions = [at for at in _head_positions(graph) if _is_large_gemm(graph.node[at], wiring)]
    for position in positions:  # the last first, so that the others stay in place
        gemm = graph.node.pop(position)
        draft = _in_int8(gemm, wiring)
        for node in reversed(draft.nodes):
            graph.node.insert(position, node)
        graph.initializer.remove(wiring.initializers[gemm.input[1]])
        graph.initializer.extend(draft.initializers)
    return bool(positions)


def _head_positions(graph: onnx.GraphProto) -> list[int]:
    """Of the nodes after the last convolution, the last first."""
    positions = []
    for position, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "LpNormalization":  # a taught head, which weighs fine differences
            return []
        if node.op_type == "Conv":
            break
        positions.append(position)
    return positions


def _is_large_gemm(node: onnx.NodeProto, wiring: Wiring) -> bool:
    """Whether it is a plain product with many float weights, which nothing else uses."""
    if node.op_type != "Gemm" or node.input[1] not in wiring.initializers:
        return False
    weights = wiring.initializers[node.input[1]]
    attributes = _attributes(node)
    is_scaled = attributes.get("alpha", 1) != 1 or attributes.get("beta", 1) != 1
    if is_scaled or attributes.get("transA") or len(wiring.readers[weights.name]) > 1:
        return False
    is_float = weights.data_type == onnx.TensorProto.FLOAT
    return bool(is_float and np.prod(weights.dims) >= _FEWEST_WEIGHTS)


def _in_int8(gemm: onnx.NodeProto, wiring: Wiring) -> Draft:
    """Standard operators in place of `gemm`, which ONNX Runtime fuses into one."""
    weights = onnx.numpy_helper.to_array(wiring.initializers[gemm.input[1]])
    levels, steps = _rounded(weights.T if _attributes(gemm).get("transB") else weights)
    name = wiring.unused_name(f"{gemm.output[0]}.int8")
    draft = Draft()
    x = draft.add("DynamicQuantizeLinear", name, gemm.input[0])
    step, zero = f"{name}.step", f"{name}.zero"
    draft.nodes[-1].output.extend([step, zero])
    zeros = np.zeros(len(steps), np.int8)
    x = draft.add("MatMulInteger", f"{name}.product", x, levels, zero, zeros)
    x = draft.add("Cast", f"{name}.float", x, to=onnx.TensorProto.FLOAT)
    x = draft.add("Mul", f"{name}.scaled", x, draft.add("Mul", f"{name}.steps", step, steps))
    if input_name(gemm, 2):
        draft.add("Add", f"{name}.biased", x, gemm.input[2])
    draft.nodes[-1].output[0] = gemm.output[0]
    return draft


def _rounded(weights: Array) -> tuple[Array, Array]:
    """The weights as whole numbers, and the size of each column's step."""
    largest = np.abs(weights).max(axis=0)
    steps = np.where(largest > 0, largest / _TOP_LEVEL, 1).astype(np.float32)
    return np.rint(weights / steps).astype(np.int8), steps


def _attributes(node: onnx.NodeProto) -> dict[str, float]:
    return {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}
