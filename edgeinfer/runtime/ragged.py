"""Batches of sequences of different lengths, and how they bind to a model's inputs."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from edgeinfer.errors import InputError
from edgeinfer.runtime.tensors import Array, TensorInfo

# Besides NAME_lengths and NAME_mask: the names under which exporters share one among all inputs.
_SHARED = ("lengths", "sequence_lens", "mask", "attention_mask")


class Ragged:
    """Sequence i is `values[offsets[i]:offsets[i + 1]]`.

    `offsets` may also be a list of levels, outermost first, each indexing the next one's items.
    With no offsets at all, `values` is a plain tensor that may be empty.
    """

    __slots__ = ("levels", "values")

    def __init__(self, values: Array, offsets: Sequence[Any] | Array) -> None:
        if not isinstance(values, np.ndarray) or not values.ndim:
            raise InputError("Ragged", "the values must be an array with a row for each step")
        try:
            nested = not len(offsets) or np.ndim(offsets[0])
            levels = [np.array(level) for level in (offsets if nested else [offsets])]
        except (TypeError, ValueError, KeyError) as error:
            raise InputError("Ragged", "the offsets must be a list of whole numbers") from error
        count = len(values)
        for level in reversed(levels):
            _check_offsets(level, count)
            count = len(level) - 1
        self.values = values
        self.levels = tuple(level.astype(np.int64) for level in levels)

    @classmethod
    def of(cls, sequences: Sequence[Array]) -> Self:
        """From an array for each sequence."""
        try:
            values = np.concatenate(sequences)
        except ValueError as error:
            raise InputError("Ragged", f"cannot join the sequences: {error}") from error
        return cls(values, np.cumsum([0, *map(len, sequences)]))

    @property
    def lengths(self) -> Array:
        """Of the innermost sequences."""
        return np.diff(self.levels[-1] if self.levels else [0, len(self.values)])

    def __repr__(self) -> str:
        return f"<Ragged of {len(self.lengths)} sequences: {self.values.dtype} {self.values.shape}>"


def companions(name: str, inputs: Mapping[str, TensorInfo]) -> list[str]:
    """The inputs that say where the sequences of input `name` end."""
    if f"{name}_offsets" in inputs:
        return [f"{name}_offsets"]
    if name in _SHARED or len(inputs[name].shape) == 1:  # padding needs two axes
        return []
    own = [other for other in (f"{name}_lengths", f"{name}_mask") if other in inputs]
    return own or [other for other in _SHARED if other in inputs]


def is_padded(name: str, inputs: Mapping[str, TensorInfo]) -> bool:
    return f"{name}_offsets" not in inputs and bool(companions(name, inputs))


def bind(name: str, ragged: Ragged, inputs: Mapping[str, TensorInfo]) -> dict[str, Array]:
    """The tensors that stand for a ragged batch in a model with these inputs."""
    if len(ragged.levels) != 1:
        names = [f"{name}_offsets_{depth}" for depth in range(len(ragged.levels))]
    else:
        names = companions(name, inputs)
        if is_padded(name, inputs):
            return _padded(ragged, inputs[name], [inputs[other] for other in names])
        if not names:
            wanted = f"{name}_offsets, {name}_lengths or {name}_mask"
            raise InputError(name, f"is ragged, but the model has no input {wanted}")
    if missing := [other for other in names if other not in inputs]:
        raise InputError(name, f"has {len(names)} levels, but there is no input {missing[0]}")
    pairs = zip(names, ragged.levels, strict=True)
    return {name: ragged.values} | {other: _as(level, inputs[other]) for other, level in pairs}


def _padded(ragged: Ragged, info: TensorInfo, others: list[TensorInfo]) -> dict[str, Array]:
    values, lengths = ragged.values, ragged.lengths
    first, second = (*info.shape, None, None)[:2]
    batch = next((other.shape[:1] for other in others if not other.name.endswith("mask")), ())
    time_first = second is not None and first != second and batch == (second,)
    steps, longest = first if time_first else second, int(lengths.max())
    if not isinstance(steps, int):
        steps = max(longest, 1)
    if longest > steps:
        raise InputError(info.name, f"has a sequence of {longest} steps: expected {info}")
    mask = np.arange(steps) < lengths[:, None]
    padded = np.full((*mask.shape, *values.shape[1:]), values.dtype.type(), values.dtype)
    padded[mask] = values
    if time_first:
        padded, mask = padded.swapaxes(0, 1), mask.T
    tensors = {info.name: padded}
    for other in others:
        tensor = mask if other.name.endswith("mask") else lengths
        tensors[other.name] = _as(tensor, other)
    return tensors


def _as(tensor: Array, info: TensorInfo) -> Array:
    converted = tensor.astype(info.dtype)
    if not np.array_equal(converted, tensor):
        raise InputError(info.name, f"{tensor.max()} does not fit {info}")
    return converted.reshape(tensor.shape + (1,) * (len(info.shape) - tensor.ndim))


def _check_offsets(offsets: Array, count: int) -> None:
    if offsets.ndim != 1 or offsets.dtype.kind not in "iu" or len(offsets) < 2:
        raise InputError("Ragged", "the offsets must be a list of two or more whole numbers")
    if offsets[0] != 0 or offsets[-1] != count:
        cause = f"the offsets must run from 0 to {count}, not from {offsets[0]} to {offsets[-1]}"
        raise InputError("Ragged", cause)
    if (falls := np.flatnonzero(offsets[1:] < offsets[:-1])).size:
        raise InputError("Ragged", f"the offsets decrease at position {falls[0] + 1}")
