"""Gives a graph another picture size, which suits a network that pools over all its places."""

import onnx
from onnx import numpy_helper


def set_input_size(model: onnx.ModelProto, name: str, *, height: int, width: int) -> None:
    """Make the NHWC input called `name` take pictures of `height` by `width`."""
    graph = model.graph
    source = next(value for value in graph.input if value.name == name)
    _, rows, columns, _ = source.type.tensor_type.shape.dim
    for tensor in graph.initializer:
        # In the int8 graphs of `tune`, each channel's mean and scale is a whole row long.
        if tensor.name.startswith("pixels") and tensor.dims == [1, 3, 1, columns.dim_value]:
            row = numpy_helper.to_array(tensor)[..., :1].repeat(width, axis=3)
            tensor.CopyFrom(numpy_helper.from_array(row, tensor.name))
    rows.dim_value = height
    columns.dim_value = width
    del graph.value_info[:]  # the inner shapes followed from the old size
