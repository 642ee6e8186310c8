"""Small edits of what a graph takes and gives. Each changes its model in place and returns it."""

from collections.abc import Iterable
from difflib import get_close_matches

import numpy as np
import onnx

from edgeinfer.errors import InputError
from edgeinfer.graph.wiring import Wiring

_OPTIONAL_INPUTS_IR_VERSION = 4  # before it, every initializer had to be listed as an input
_WEIGHTS_AT = {"DequantizeLinear": 0, "MatMulInteger": 1}


def expose_layers(model: onnx.ModelProto, names: Iterable[str]) -> onnx.ModelProto:
    """Adds inner tensors to the outputs. A node's name stands for its first output."""
    graph = model.graph
    tensors = {name for node in graph.node for name in node.output if name}
    nodes = {node.name: node.output[0] for node in graph.node if node.name}
    for name in names:
        if name not in tensors and name in nodes:
            graph.node.append(onnx.helper.make_node("Identity", [nodes[name]], [name]))
        elif name not in tensors:
            hints = get_close_matches(name, tensors | nodes.keys())
            expected = ", ".join(dict.fromkeys([*(value.name for value in graph.output), *hints]))
            raise InputError(name, f"is no output or layer: expected one such as {expected}")
        graph.output.add(name=name)  # the runtime infers its type
    return model


def freeze_initializers(model: onnx.ModelProto) -> onnx.ModelProto:
    """Weights that are listed as inputs can be overridden in a call, which bars optimisations."""
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in weights]
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, _OPTIONAL_INPUTS_IR_VERSION)
    return model


def keep_only(model: onnx.ModelProto, tensor: str) -> onnx.ModelProto:
    """Removes the outputs, and every node and weight that `tensor` does not depend on."""
    graph, needed = model.graph, {tensor}
    for index in reversed(range(len(graph.node))):  # readers come after makers
        if needed.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            needed |= Wiring(onnx.GraphProto(node=[graph.node[index]])).readers.keys()
    for values in graph.initializer, graph.input, graph.value_info:
        for index in reversed(range(len(values))):
            if values[index].name not in needed:
                del values[index]
    del graph.output[:]
    return model


def spell_out_zero_points(model: onnx.ModelProto) -> onnx.ModelProto:
    """Gives int8 weights the zero point that they have by default."""
    wiring = Wiring(model.graph)
    for number, node in enumerate(model.graph.node):
        if node.op_type not in _WEIGHTS_AT:
            continue
        at = _WEIGHTS_AT[node.op_type]  # their zero point comes two places later
        weights = wiring.initializers.get(node.input[at])
        if weights and weights.data_type == onnx.TensorProto.INT8 and not any(node.input[at + 2 :]):
            scale = wiring.initializers.get(node.input[1]) if at == 0 else None
            zeros = np.zeros(scale.dims if scale else (), np.int8)
            name = wiring.unused_name(f"zero_point{number}")
            model.graph.initializer.append(onnx.numpy_helper.from_array(zeros, name))
            node.input[:] = [*[*node.input, ""][: at + 2], name]
    return model
