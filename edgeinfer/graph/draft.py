"""A graph under construction, one operator at a time."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper


class Draft:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []

    def add(self, operator: str, name: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        """Adds a node whose output is `name`. Each input is a tensor's name or a constant."""
        names = [
            self.constant(f"{name}.{position}", value) if isinstance(value, np.ndarray) else value
            for position, value in enumerate(inputs)
        ]
        self.nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def constant(self, name: str, value: NDArray[Any]) -> str:
        self.initializers.append(numpy_helper.from_array(value, name))
        return name
