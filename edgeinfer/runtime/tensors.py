"""What a model's tensors are, and the checks on what callers pass for them."""

import array
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from edgeinfer.errors import InputError

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
RawBuffer: TypeAlias = "bytes | bytearray | memoryview | array.array[Any]"

_NUMPY_NAMES = {"float": "float32", "double": "float64", "string": "object"}


@dataclass(frozen=True, slots=True)
class TensorInfo:
    """One input or output. A dynamic size is its name in the graph, or None."""

    name: str
    onnx_type: str
    dtype: np.dtype[Any] | None  # None for what NumPy cannot hold: sequences, maps, bfloat16
    shape: tuple[int | str | None, ...]  # empty for a scalar, and for an unknown rank

    @classmethod
    def of(cls, value: Any) -> "TensorInfo":
        """From ONNX Runtime's description, whose types look like `tensor(float)`."""
        element = value.type.removeprefix("tensor(").removesuffix(")")
        element = _NUMPY_NAMES.get(element, element)
        is_plain = element in np.sctypeDict and np.dtype(element).isbuiltin == 1
        return cls(value.name, value.type, np.dtype(element) if is_plain else None, (*value.shape,))

    @property
    def batch_axis(self) -> int:
        """The one with "batch" in its name, or else the first."""
        return next((at for at, size in enumerate(self.shape) if "batch" in str(size).lower()), 0)

    def resolved_shape(self, size: int = 1) -> Shape:
        """The shape with every dynamic size set to `size`."""
        return tuple(dim if isinstance(dim, int) else size for dim in self.shape)

    def allows(self, shape: Shape) -> bool:
        if len(shape) != len(self.shape):
            return not self.shape
        return all(a == b or not isinstance(b, int) for a, b in zip(shape, self.shape, strict=True))

    def __str__(self) -> str:
        sizes = ", ".join("?" if size is None else str(size) for size in self.shape)
        return self.onnx_type if self.dtype is None else f"{self.dtype} [{sizes}]"


def as_tensor(value: object, info: TensorInfo, largest: Shape | None = None) -> Array:
    """`value` as the array that the model wants. Types are never converted silently."""
    if info.dtype is None:
        raise InputError(info.name, f"the model wants {info}, and only NumPy tensors can be fed")
    if isinstance(value, np.ndarray | np.generic):
        tensor = np.asarray(value)
    elif isinstance(value, bytes | bytearray | memoryview | array.array):
        tensor = _from_buffer(memoryview(value), info, largest)
    else:
        raise InputError(info.name, f"expected an array of {info}, got a {type(value).__name__}")
    if tensor.dtype != info.dtype and (tensor.dtype.kind, info.dtype.kind) != ("U", "O"):
        raise InputError(info.name, f"expected {info}, got {tensor.dtype}")
    if not tensor.size and 0 not in info.shape:
        raise InputError(info.name, f"is empty: expected {info}")
    return tensor


def check_shape(tensor: Array, info: TensorInfo, largest: Shape | None) -> None:
    if not info.allows(tensor.shape):
        raise InputError(info.name, f"expected {info}, got shape {list(tensor.shape)}")
    if largest and any(size > most for size, most in zip(tensor.shape, largest, strict=False)):
        cause = f"shape {list(tensor.shape)} is past the declared largest, {list(largest)}"
        raise InputError(info.name, cause)


def pad_batch(
    feeds: Mapping[str, Array], infos: Mapping[str, TensorInfo], size: int
) -> tuple[dict[str, Array], int]:
    """The model's inputs with their batch axis brought to `size`, and how many rows are real."""
    axes = {name: at for name, info in infos.items() if (at := info.batch_axis) < feeds[name].ndim}
    lengths = {name: feeds[name].shape[axis] for name, axis in axes.items()}
    rows = max(lengths.values(), default=size)
    for name, length in lengths.items():
        if length > size or length != rows:
            raise InputError(name, f"has {length} rows: expected {min(rows, size)}")
    # The last row again, since zeros need not be valid input.
    picks = np.minimum(np.arange(size), rows - 1)
    padded = {name: feeds[name].take(picks, axis) for name, axis in axes.items() if rows < size}
    return {**feeds, **padded}, rows


def cut_padding(
    output: Array, info: TensorInfo, inputs: Iterable[TensorInfo], size: int, rows: int
) -> Array:
    """Cuts the axis named as the inputs' batch, or else the first that has followed its size."""
    batch = {one.shape[one.batch_axis] for one in inputs if one.shape}
    declared = info.shape if len(info.shape) == output.ndim else (None,) * output.ndim
    followed = [
        axis
        for axis, length in enumerate(output.shape)
        if length == size and (declared[axis] != size or size in batch)
    ]
    named = [at for at in followed if isinstance(declared[at], str) and declared[at] in batch]
    axes = named or followed[:1]
    return output[(*(slice(rows if at in axes else None) for at in range(output.ndim)), ...)]


def check_buffer(buffer: object, info: TensorInfo) -> None:
    """A caller's array for an output to be written into."""
    if not (
        isinstance(buffer, np.ndarray) and buffer.flags.c_contiguous and buffer.flags.writeable
    ):
        raise InputError(
            info.name, f"expected a writable, contiguous array of {info} to write into"
        )
    if buffer.dtype != info.dtype or buffer.dtype.hasobject or not info.allows(buffer.shape):
        got = f"{buffer.dtype} {list(buffer.shape)}"
        raise InputError(info.name, f"expected an array of {info} to write into, got {got}")


def write_into(
    buffers: Mapping[str, Array], names: Iterable[str], outputs: Iterable[Array]
) -> list[Array]:
    """The outputs, of which those with a buffer are copied there."""
    named = dict(zip(names, outputs, strict=True))
    for name, buffer in buffers.items():
        if buffer.shape != (shape := named[name].shape):
            raise InputError(name, f"expected an array of shape {list(shape)} to write into")
        buffer[...], named[name] = named[name], buffer
    return list(named.values())


def _from_buffer(buffer: memoryview, info: TensorInfo, largest: Shape | None) -> Array:
    """Whole rows of the input's own type, in C order."""
    assert info.dtype is not None
    if not buffer.nbytes:
        raise InputError(info.name, f"is empty: expected {info}")
    row = (largest or info.shape)[1:]
    sizes = [size for size in row if isinstance(size, int)]
    if len(sizes) < len(row) or info.dtype.hasobject:
        raise InputError(info.name, f"a raw buffer cannot give the shape of {info}: pass an array")
    values = np.ascontiguousarray(buffer).reshape(-1)
    row_bytes = math.prod(sizes) * info.dtype.itemsize
    if values.dtype == np.uint8 and buffer.nbytes % row_bytes == 0:  # plain bytes
        values = values.view(info.dtype)
    elif values.dtype != info.dtype or buffer.nbytes % row_bytes:
        got = f"{buffer.nbytes:,} bytes of {values.dtype}"
        raise InputError(info.name, f"expected rows of {row_bytes:,} bytes for {info}, got {got}")
    return values.reshape(-1, *sizes) if info.shape or values.size > 1 else values.reshape(())
