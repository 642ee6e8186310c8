"""Small edits of what a graph takes and gives. Each changes its model in place and returns it."""

from collections.abc import Iterable
from difflib import get_close_matches

import onnx

from edgeinfer.errors import InputError

_OPTIONAL_INPUTS_IR_VERSION = 4  # before it, every initializer had to be listed as an input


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
