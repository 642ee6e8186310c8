"""Who makes and who reads each tensor of a graph."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import numpy_helper


class Wiring:
    """An index of a graph as it was when the index was made."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.initializers = {tensor.name: tensor for tensor in graph.initializer}
        self.makers = {name: node for node in graph.node for name in node.output}
        self.readers: defaultdict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in _all_nodes(graph):
            for name in node.input:
                self.readers[name].append(node)

    def constant(self, name: str) -> NDArray[Any] | None:
        """The value of a tensor, if it is fixed in the file."""
        if name in self.initializers:
            return numpy_helper.to_array(self.initializers[name])
        maker = self.makers.get(name)
        if maker and maker.op_type == "Constant":
            value = onnx.helper.get_attribute_value(maker.attribute[0])
            if isinstance(value, onnx.TensorProto):
                return numpy_helper.to_array(value)
        return None

    def unused_name(self, wanted: str) -> str:
        while wanted in self.initializers or wanted in self.makers or self.readers.get(wanted):
            wanted += "_"
        return wanted


def _all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):  # the body of an If or a Loop
                yield from _all_nodes(attribute.g)
