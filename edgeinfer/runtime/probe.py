"""Compares a device's answer with the CPU's. Drivers can run a graph and get it wrong."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import onnxruntime as ort

from edgeinfer.runtime.tensors import Array, Shape, TensorInfo

TOLERANCE = 0.25  # of an output's size: well above fp16, bf16 and int8 noise
_NUDGES_ALLOWED = 3


def find_fault(
    session: ort.InferenceSession, cpu: ort.InferenceSession, shapes: Mapping[str, Shape]
) -> str | None:
    """What is wrong with the answer of `session`, if anything can be shown to be.

    An error that only `session` raises is left to the caller.
    """
    inputs = [TensorInfo.of(value) for value in session.get_inputs()]
    names = [value.name for value in cpu.get_outputs() if _is_measure(TensorInfo.of(value))]
    for size in (1, 64):  # a picture of one pixel is too small for most convolutions
        with suppress(Exception):  # made-up input is not valid for every model
            random = np.random.default_rng(0)
            feeds = {x.name: _noise(x, shapes.get(x.name), size, random) for x in inputs}
            nudged = {name: _nudged(tensor, random) for name, tensor in feeds.items()}
            rights, nears = cpu.run(names, feeds), cpu.run(names, nudged)
            break
    else:
        return None
    answers = session.run(names, feeds)
    for name, answer, right, near in zip(names, answers, rights, nears, strict=False):
        # An output that rounding the input upsets, such as a list of boxes, proves little.
        allowed = max(TOLERANCE, _NUDGES_ALLOWED * distance(near, right))
        if (error := distance(answer, right)) > allowed:
            amount = f"by {error:.0%}" if np.isfinite(error) else "in shape, or is not finite"
            return f"on a test input, {name!r} differs from the CPU's {amount}"
    return None


def distance(answer: Array, right: Array) -> float:
    """The root mean square of the difference, as a share of that of the right answer."""
    if answer.shape != right.shape:
        return np.inf
    known = np.isfinite(right)
    a, b = answer[known].astype(np.float64), right[known].astype(np.float64)
    if not np.isfinite(a).all():
        return np.inf
    if not b.size:
        return 0.0
    # Floors, for outputs near zero: two steps of a quantised one, fp16's noise for a float.
    size = max(b.std(), 2 / TOLERANCE) if right.dtype.kind in "iu" else max(_rms(b), 1e-3)
    return float(_rms(a - b) / size)


def _rms(values: Array) -> float:
    return float(np.hypot.reduce(np.abs(values)) / np.sqrt(values.size))  # squares may overflow


def _is_measure(output: TensorInfo) -> bool:
    """A float, or a quantised one. Indices and flags flip on the least noise."""
    dtype = output.dtype
    return dtype is not None and (dtype.kind == "f" or (dtype.kind in "iu" and dtype.itemsize <= 2))


def _noise(
    info: TensorInfo, shape: Shape | None, size: int, random: "np.random.Generator"
) -> Array:
    assert info.dtype is not None
    if shape is None or not info.allows(shape):
        shape = info.resolved_shape()[:1] + info.resolved_shape(size)[1:]
    unit = random.random(shape)
    if info.dtype.kind == "f":
        return np.asarray(unit, info.dtype)
    if _is_measure(info):
        limits = np.iinfo(info.dtype)
        return np.asarray(limits.min + unit * (limits.max - limits.min), info.dtype)
    return np.ones(shape, info.dtype)  # valid as an index, a length and a mask


def _nudged(tensor: Array, random: "np.random.Generator") -> Array:
    """With the error that bf16 would give it."""
    if tensor.dtype.kind == "f":
        return np.asarray(tensor * (1 + random.uniform(-1, 1, tensor.shape) / 256), tensor.dtype)
    if tensor.dtype.kind in "iu" and tensor.itemsize <= 2:
        return np.asarray(tensor ^ random.integers(0, 2, tensor.shape, tensor.dtype))
    return tensor
