"""Batches from a data file, judged against a truth file."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from edgeinfer.errors import ConfigError, InputError
from edgeinfer.runtime.predictor import Outputs
from edgeinfer.runtime.ragged import Ragged, companions, is_padded
from edgeinfer.runtime.tensors import Array, TensorInfo
from edgeinfer.verify.check import Batch, Report
from edgeinfer.verify.text import Field, Line, read_data, read_truth


@dataclass(frozen=True, kw_only=True)
class DataFile:
    data: Path
    truth: Path
    inputs: Mapping[str, TensorInfo]
    fields: Sequence[Field]
    output: str
    batch_size: int
    first: int
    last: int | None

    def batches(self, report: Report) -> Generator[Batch, None, None]:
        produced, held, span, pad_to = 0, 0, "", self._fixed_rows()

        def judge(lines: list[Line], outputs: Outputs) -> None:
            nonlocal produced, held
            got = outputs[self.output]
            if got.dtype.hasobject:
                raise ConfigError(f"{self.output} holds text, and a truth file holds numbers")
            produced += got.size
            if expected := list(islice(truth, got.size)):
                held += len(expected)
                numbers, values = zip(*expected, strict=True)
                report.compare(
                    got.ravel()[: len(values)],
                    np.array(values, None if got.dtype.kind in "iu" else float),
                    lambda at: f"truth line {numbers[at]}, data {_origin(lines, got, at)}",
                )

        with closing(read_truth(self.truth)) as truth:
            lines = read_data(self.data, self.fields, self.first, self.last)
            for _, group in groupby(lines, lambda line: line.group):
                while batch := list(islice(group, self.batch_size)):
                    span = f"{self.data}, {_span(batch)}"
                    feeds = self._feeds(batch, span)
                    yield Batch(span, feeds, [self.output], partial(judge, batch), pad_to)
            if not span:
                raise InputError(str(self.data), f"has no data from line {self.first} on")
            held += sum(1 for _ in truth)
        if held != produced:
            report.note_mismatch(f"{produced:,} values, but {self.truth} has {held:,}")

    def _fixed_rows(self) -> int | None:
        """The batch size that the model insists on, if short batches can be padded to it."""
        sizes = {info.shape[:1] for info in self.inputs.values()}
        is_dense = len(self.fields) == len(self.inputs)
        size = next(iter(sizes.pop()), None) if is_dense and len(sizes) == 1 else None
        return size if isinstance(size, int) else None

    def _feeds(self, lines: list[Line], span: str) -> dict[str, Array | Ragged]:
        feeds: dict[str, Array | Ragged] = {}
        for position, (name, *_) in enumerate(self.fields):
            parts = [line.fields[position] for line in lines]
            if companions(name, self.inputs):
                feeds[name] = Ragged.of(parts)
            elif len({part.shape[1:] for part in parts}) > 1:
                cause = f"{name} has several lengths, but no offsets, lengths or mask in the model"
                raise InputError(span, f"{cause}: use --batch-size 1")
            else:
                rows = np.concatenate(parts)
                is_scalar = not self.inputs[name].shape and rows.size == 1
                feeds[name] = rows.reshape(()) if is_scalar else rows
        return feeds


def fields_of(inputs: Mapping[str, TensorInfo], order: Sequence[str] | None = None) -> list[Field]:
    """A field for each input but the offsets, lengths and masks, which follow from the others."""
    derived: set[str] = set()
    for name in sorted(inputs, key=len):  # so NAME comes before NAME_mask
        derived.update(() if name in derived else companions(name, inputs))
    names = [name for name in inputs if name not in derived]
    if order is not None and sorted(order) != sorted(names):
        raise ConfigError(f"--inputs must name each of {','.join(names)} once")
    return [_field(inputs[name], inputs) for name in order or names]


def _field(info: TensorInfo, inputs: Mapping[str, TensorInfo]) -> Field:
    if info.dtype is None or info.dtype.hasobject:
        raise ConfigError(f"the input {info.name} is {info}, and a data file holds only numbers")
    skipped = 2 if is_padded(info.name, inputs) else 1
    row = list(info.resolved_shape()[skipped:])
    dynamic = [at for at, size in enumerate(info.shape[skipped:]) if not isinstance(size, int)]
    if dynamic and not companions(info.name, inputs):
        row[dynamic[0]] = -1
    return Field(info.name, info.dtype, tuple(row))


def _origin(lines: list[Line], output: Array, at: int) -> str:
    """The line behind a value, if the output has a row for each line, or for each row of one."""
    fields = zip(*(line.fields for line in lines), strict=True)
    for rows in [1] * len(lines), *(list(map(len, field)) for field in fields):
        if output.shape[:1] == (sum(rows),):
            row = at // (output.size // len(output))
            return _span([lines[int(np.searchsorted(np.cumsum(rows), row, "right"))]])
    return _span(lines)


def _span(lines: list[Line]) -> str:
    first, last = lines[0].number, lines[-1].number
    return f"line {first}" if first == last else f"lines {first} to {last}"
