"""From what a caller passes to the checked tensors that a session is fed."""

from collections.abc import Collection, Mapping
from typing import TypeAlias

import numpy as np

from edgeinfer.errors import InputError
from edgeinfer.runtime.ragged import Ragged, bind
from edgeinfer.runtime.session import Facts
from edgeinfer.runtime.tensors import (
    Array,
    RawBuffer,
    Shape,
    TensorInfo,
    as_tensor,
    check_shape,
    pad_batch,
)

Inputs: TypeAlias = Mapping[str, "Array | RawBuffer | Ragged"]


def check_feeds(
    inputs: Inputs,
    facts: Facts,
    largest: Mapping[str, Shape],
    batch_size: int | None,
    carried: Collection[str] = (),
) -> tuple[dict[str, Array], int | None]:
    """The checked inputs, and how many of their rows are not padding.

    The `carried` inputs hold state, and may be left out.
    """
    if not isinstance(inputs, Mapping):
        raise InputError("inputs", f"expected a dict of inputs: {_listed(facts.inputs, carried)}")
    infos, feeds = facts.inputs | facts.optional_inputs, {}
    for name, value in inputs.items():
        if name not in infos:
            raise InputError(name, f"is not an input: expected {_listed(facts.inputs, carried)}")
        if not isinstance(value, Ragged):
            feeds[name] = as_tensor(value, infos[name], largest.get(name))
        elif batch_size is not None:
            raise InputError(name, "is ragged, so batch_size cannot pad it")
        else:
            _add_ragged(name, value, inputs, infos, feeds)
    if missing := (facts.inputs.keys() - feeds.keys()).difference(carried):
        raise InputError(min(missing), f"is missing: expected {_listed(facts.inputs, carried)}")
    rows = None
    if batch_size is not None:
        feeds, rows = pad_batch(feeds, facts.inputs, batch_size)
    for name, tensor in feeds.items():
        check_shape(tensor, infos[name], largest.get(name))
    return feeds, rows


def _add_ragged(
    name: str,
    ragged: Ragged,
    inputs: Inputs,
    infos: Mapping[str, TensorInfo],
    feeds: dict[str, Array],
) -> None:
    for other, tensor in bind(name, ragged, infos).items():
        if other != name and other in inputs:
            raise InputError(other, f"is given twice: the ragged {name} sets it too")
        if other in feeds and not np.array_equal(feeds[other], tensor):
            raise InputError(name, f"has other lengths than an input with which it shares {other}")
        may_be_empty = not tensor.size and tensor.dtype == infos[other].dtype
        feeds[other] = tensor if may_be_empty else as_tensor(tensor, infos[other])


def _listed(infos: Mapping[str, TensorInfo], hidden: Collection[str]) -> str:
    return ", ".join(f"{name} ({info})" for name, info in infos.items() if name not in hidden)
