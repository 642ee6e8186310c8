"""Gives a graph another picture size, which suits a network that pools over all its places."""

import onnx


def set_input_size(model: onnx.ModelProto, name: str, *, height: int, width: int) -> None:
    """Make the NHWC input called `name` take pictures of `height` by `width`."""
    graph = model.graph
    source = next(value for value in graph.input if value.name == name)
    _, rows, columns, _ = source.type.tensor_type.shape.dim
    rows.dim_value = height
    columns.dim_value = width
    del graph.value_info[:]  # the inner shapes followed from the old size
