"""ZipMap, with which converters of classifiers turn a row of scores into a map by label."""

import onnx

from edgeinfer.graph.wiring import Wiring


def zipped_labels(graph: onnx.GraphProto) -> dict[str, tuple[str, ...]]:
    """The labels of each tensor that a ZipMap reads, by the tensor's name."""
    labels = {}
    for node in graph.node:
        if node.op_type == "ZipMap":
            texts = [text for one in node.attribute for text in one.strings]
            numbers = [number for one in node.attribute for number in one.ints]
            names = [text.decode(errors="replace") for text in texts] or map(str, numbers)
            labels[node.input[0]] = tuple(names)
    return labels


def without_zipmaps(original: onnx.ModelProto) -> onnx.ModelProto:
    """A model that gives the scores as tensors, in place of the maps and the best label."""
    zipped = zipped_labels(original.graph)
    if not zipped:
        return original
    model = onnx.ModelProto()
    model.CopyFrom(original)
    graph = model.graph
    kept = [value for value in graph.output if _is_float(value)]
    for name in zipped:
        if name not in (value.name for value in kept):
            kept.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))
    del graph.output[:]
    graph.output.extend(kept)
    _remove_unread_nodes(graph)
    return model


def _is_float(value: onnx.ValueInfoProto) -> bool:
    floats = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE)
    return value.type.tensor_type.elem_type in floats


def _remove_unread_nodes(graph: onnx.GraphProto) -> None:
    """No accelerator takes the nodes that pick a label, and a runtime would still run them."""
    outputs = {value.name for value in graph.output}
    readers = Wiring(graph).readers
    for index in reversed(range(len(graph.node))):  # readers come after makers
        node = graph.node[index]
        if not any(name in outputs or readers[name] for name in node.output):
            for name in node.input:
                readers[name].remove(node)
            del graph.node[index]
