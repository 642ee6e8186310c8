"""Rewrites of a float graph that leave its answers alone, and make its int8 form better."""

from collections.abc import Mapping

import numpy as np
import onnx
from onnx import numpy_helper

from edgeinfer.graph.wiring import Wiring
from edgeinfer.runtime.tensors import Array

_MOST_GAIN = 8


def balance_channels(graph: onnx.GraphProto, power: Mapping[str, Array]) -> None:
    """Evens out the channels between two convolutions, since they must share one step.

    A gain passes through ReLU, so the second can undo what the first applies. Going only half way
    spares the second one's weights. `power` is each tensor's sum of squares, by channel.
    """
    wiring, outputs = Wiring(graph), {value.name for value in graph.output}

    def only_reader(name: str, operator: str) -> onnx.NodeProto | None:
        readers = wiring.readers[name]
        is_only = len(readers) == 1 and name not in outputs
        return readers[0] if is_only and readers[0].op_type == operator else None

    def owns_weights(node: onnx.NodeProto) -> bool:
        return all(x in wiring.initializers and len(wiring.readers[x]) == 1 for x in node.input[1:])

    def scale(name: str, gains: Array, axis: int) -> None:
        values = numpy_helper.to_array(tensor := wiring.initializers[name])
        scaled = (values.swapaxes(axis, -1) * gains).swapaxes(axis, -1)
        tensor.CopyFrom(numpy_helper.from_array(scaled.astype(values.dtype), name))

    for first in graph.node:
        relu = first.op_type == "Conv" and only_reader(first.output[0], "Relu")
        if not (relu and (second := only_reader(relu.output[0], "Conv"))):
            continue
        level = np.sqrt(power.get(relu.output[0], np.zeros(1)))
        if not (level.any() and owns_weights(first) and owns_weights(second)):
            continue
        taken = wiring.initializers[second.input[1]].dims[:2]
        is_depthwise = list(taken) == [len(level), 1]
        if is_depthwise or taken[1] == len(level):
            usual = np.median(level[level > 0])
            gains = np.sqrt(usual / np.where(level > 0, level, usual))
            gains = gains.clip(1 / _MOST_GAIN, _MOST_GAIN)
            for name in first.input[1:]:
                scale(name, gains, axis=0)
            scale(second.input[1], 1 / gains, axis=0 if is_depthwise else 1)


def widen_pixel_constants(graph: onnx.GraphProto, width: int) -> None:
    """Makes each channel's mean and scale a whole row long.

    Int8 kernels keep the channels last, where broadcasting would work three values at a time.
    """
    wiring = Wiring(graph)
    for node in graph.node:
        if node.op_type == "Conv":
            break
        if node.op_type in ("Sub", "Mul") and len(wiring.readers[name := node.input[1]]) == 1:
            tensor = wiring.initializers.get(name)
            if name.startswith("pixels") and tensor and list(tensor.dims) == [1, 3, 1, 1]:
                row = numpy_helper.to_array(tensor).repeat(width, axis=3)
                tensor.CopyFrom(numpy_helper.from_array(row, name))
