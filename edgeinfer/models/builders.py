"""Assembles MobileNetV3 and ResNet graphs from timm's weights, so that no device needs PyTorch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count, takewhile
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

from edgeinfer.graph.draft import Draft

Weights = Mapping[str, NDArray[Any]]

_OPSET = 17
_IR_VERSION = 8
_BATCH_NORM_EPSILON = 1e-5


class _Network(Draft):
    """Layers that take their weights, and their names, from timm's modules."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.weights = weights

    def has(self, module: str) -> bool:
        return any(name.startswith(f"{module}.") for name in self.weights)

    def blocks(self, stage: str) -> Iterator[tuple[int, str]]:
        """The position and name of each module in a sequence."""
        names = (f"{stage}.{index}" for index in count())
        return enumerate(takewhile(self.has, names))

    def parameter(self, module: str, name: str) -> NDArray[np.float64]:
        return self.weights[f"{module}.{name}"].astype(np.float64)

    def conv(self, x: str, module: str, norm: str | None = None, stride: int = 1) -> str:
        """A convolution, with the batch norm that follows it folded in."""
        weight = self.parameter(module, "weight")
        if norm:
            variance = self.parameter(norm, "running_var") + _BATCH_NORM_EPSILON
            gain = self.parameter(norm, "weight") / np.sqrt(variance)
            bias = self.parameter(norm, "bias") - gain * self.parameter(norm, "running_mean")
            weight = weight * gain.reshape(-1, 1, 1, 1)
        else:
            bias = self.parameter(module, "bias")
        channels, _, side, _ = weight.shape
        return self.add(
            "Conv",
            module,
            x,
            *self._constants(module, weight, bias),
            kernel_shape=[side] * 2,
            strides=[stride] * 2,
            pads=[side // 2] * 4,
            group=channels if module.endswith("conv_dw") else 1,
        )

    def linear(self, x: str, module: str, name: str) -> str:
        weight = self.parameter(module, "weight")
        bias = self.parameter(module, "bias")
        constants = self._constants(module, weight.reshape(len(weight), -1), bias)
        return self.add("Gemm", name, x, *constants, transB=1)

    def pool(self, x: str) -> str:
        return self.add("Flatten", "pool", self.add("GlobalAveragePool", "global_pool", x))

    def relu(self, x: str) -> str:
        return self.add("Relu", f"{x}.relu", x)

    def hard_sigmoid(self, x: str) -> str:
        return self.add("HardSigmoid", f"{x}.gate", x, alpha=1 / 6, beta=0.5)

    def hard_swish(self, x: str) -> str:
        return self.add("HardSwish", f"{x}.swish", x)

    def _constants(self, module: str, weight: NDArray[Any], bias: NDArray[Any]) -> list[str]:
        return [
            self.constant(f"{module}.weight", weight.astype(np.float32)),
            self.constant(f"{module}.bias", bias.astype(np.float32)),
        ]


def _resnet(net: _Network, x: str) -> None:
    x = net.relu(net.conv(x, "conv1", "bn1", stride=2))
    x = net.add("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage in 1, 2, 3, 4:
        for position, block in net.blocks(f"layer{stage}"):
            x = _residual_block(net, x, block, stride=2 if stage > 1 and position == 0 else 1)
    net.linear(net.pool(x), "fc", "logits")


def _residual_block(net: _Network, x: str, block: str, stride: int) -> str:
    shortcut = x
    strides = (1, stride, 1) if net.has(f"{block}.conv3") else (stride, 1)
    for layer, layer_stride in enumerate(strides, start=1):
        if layer > 1:
            x = net.relu(x)
        x = net.conv(x, f"{block}.conv{layer}", f"{block}.bn{layer}", layer_stride)
    if net.has(f"{block}.downsample"):
        shortcut = net.conv(shortcut, f"{block}.downsample.0", f"{block}.downsample.1", stride)
    return net.add("Relu", block, net.add("Add", f"{block}.sum", x, shortcut))


def _mobilenet(net: _Network, x: str, *, strides: Sequence[int], relu_stages: int) -> None:
    x = net.hard_swish(net.conv(x, "conv_stem", "bn1", stride=2))
    for stage, stride in enumerate(strides):
        activation = net.relu if stage < relu_stages else net.hard_swish
        for position, block in net.blocks(f"blocks.{stage}"):
            x = _inverted_block(net, x, block, stride if position == 0 else 1, activation)
    last = f"blocks.{len(strides)}.0"
    x = net.hard_swish(net.conv(x, f"{last}.conv", f"{last}.bn1"))
    x = net.hard_swish(net.linear(net.pool(x), "conv_head", "head"))
    net.linear(x, "classifier", "logits")


def _inverted_block(
    net: _Network, source: str, block: str, stride: int, activation: Callable[[str], str]
) -> str:
    norms = (f"{block}.bn{layer}" for layer in count(1))
    if net.has(f"{block}.conv_pwl"):  # it expands the channels first
        x = activation(net.conv(source, f"{block}.conv_pw", next(norms)))
        channels_in = net.weights[f"{block}.conv_pw.weight"].shape[1]
        last = "conv_pwl"
    else:
        x = source
        channels_in = net.weights[f"{block}.conv_dw.weight"].shape[0]
        last = "conv_pw"
    x = activation(net.conv(x, f"{block}.conv_dw", next(norms), stride))
    if net.has(f"{block}.se"):
        x = _squeeze_excite(net, x, f"{block}.se")
    x = net.conv(x, f"{block}.{last}", next(norms))
    channels_out = len(net.weights[f"{block}.{last}.weight"])
    if stride == 1 and channels_in == channels_out:
        return net.add("Add", block, x, source)
    return x


def _squeeze_excite(net: _Network, x: str, module: str) -> str:
    gate = net.add("GlobalAveragePool", f"{module}.pool", x)
    gate = net.relu(net.conv(gate, f"{module}.conv_reduce"))
    gate = net.hard_sigmoid(net.conv(gate, f"{module}.conv_expand"))
    return net.add("Mul", module, x, gate)


_large = partial(_mobilenet, strides=(1, 2, 2, 2, 1, 2), relu_stages=3)
_small = partial(_mobilenet, strides=(2, 2, 2, 1, 2), relu_stages=2)

# By exact name: relatives such as tf_mobilenetv3_large_100 have the same weights' names and
# shapes, but pad and normalise differently.
_ARCHITECTURES: dict[str, Callable[[_Network, str], None]] = {
    **{f"mobilenetv3_large_{width}": _large for width in ("075", "100")},
    **{f"mobilenetv3_small_{width}": _small for width in ("050", "075", "100")},
    **{f"resnet{depth}": _resnet for depth in (18, 26, 34, 50, 101, 152)},
}


def reproduces(config: Mapping[str, Any]) -> bool:
    """Whether `build` gives exactly the network that timm makes of this config.json."""
    return (
        config["architecture"] in _ARCHITECTURES
        and config.get("num_classes") != 0
        and not config.get("model_args")
        and config.get("global_pool", "avg") == "avg"
    )


def build(architecture: str, weights: Weights, input_size: Sequence[int]) -> onnx.ModelProto:
    """The graph from `image`, a normalised float NCHW batch, through `pool` to `logits`."""
    net = _Network(weights)
    _ARCHITECTURES[architecture](net, "image")
    classes = net.initializers[-1].dims[0]
    graph = helper.make_graph(
        net.nodes,
        architecture,
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", *input_size])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", classes])],
        net.initializers,
    )
    opsets = [helper.make_opsetid("", _OPSET)]
    return helper.make_model(
        graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="edgeinfer"
    )
