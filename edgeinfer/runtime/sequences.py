"""The state of recurrent models between calls. It stays on the host, out of a lost device's reach.

A sequence begins only with a reset. So an unknown key is never taken for a new one, and nothing
has to be remembered of the states that were dropped.
"""

import json
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from edgeinfer.errors import ConfigError, InputError, ModelError, StateLostError
from edgeinfer.graph.signature import (
    CARD_KEY,
    READS_PADDING,
    RESET_INPUT,
    STATE_OUTPUT_SUFFIX,
    STATE_PREFIX,
)
from edgeinfer.runtime.feeds import Inputs
from edgeinfer.runtime.ragged import Ragged
from edgeinfer.runtime.session import Facts
from edgeinfer.runtime.tensors import Array, TensorInfo

MAX_SEQUENCES = 10_000
MAX_IDLE_SECONDS = 3600

Keys: TypeAlias = Hashable | list[Any]
Resets: TypeAlias = "bool | Sequence[bool] | Array"
State: TypeAlias = dict[str, Array]  # by the name of its input


class _Kept(NamedTuple):
    state: State
    since: float


class Sequences:
    """One predictor's states. `pairs` maps inputs to outputs, and is empty if nodes hold them."""

    def __init__(self, name: str, pairs: Mapping[str, str] | None, facts: Facts) -> None:
        self.pairs = dict(_from_card(name, facts) if pairs is None else pairs)
        inputs = facts.inputs | facts.optional_inputs
        for source, target in self.pairs.items():
            for tensor, infos, side in (source, inputs, "input"), (target, facts.outputs, "output"):
                if tensor not in infos or infos[tensor].dtype is None:
                    known = ", ".join(infos)
                    raise ConfigError(f"{name}: state {tensor!r} is no {side} tensor of {known}")
        self._name = name
        self._kept: OrderedDict[Hashable, _Kept] = OrderedDict()  # the longest idle first
        self._busy: set[Hashable] = set()
        self._lock = threading.Lock()

    def carried(self, facts: Facts) -> list[str]:
        """The inputs that `advance` fills in."""
        return [*self._pairs(facts), RESET_INPUT]

    def advance(
        self,
        key: Keys,
        reset: Resets,
        facts: Facts,
        names: list[str],
        feeds: dict[str, Array],
        run: Callable[[list[str], dict[str, Array]], list[Array]],
    ) -> list[Array]:
        """The named outputs of one `run`. The states move on only if it succeeds."""
        keys, flags = _per_sequence(key, reset)
        pairs, infos = self._pairs(facts), facts.inputs | facts.optional_inputs
        unstarted = (pairs.keys() & facts.optional_inputs.keys()) - feeds.keys()
        if unstarted and flags.any():  # zeros would be wrong, and the default cannot be read
            raise InputError(min(unstarted), "has a default: pass its start value with a reset")
        axes = {name: _batch_axis(infos[name], len(keys)) for name in pairs}
        with self._borrowed(keys, flags) as states:
            for name, axis in axes.items():
                parts = [state and state[name] for state in states]
                feeds[name] = _joined(parts, feeds.get(name), infos[name], axis)
            if RESET_INPUT in infos:
                feeds[RESET_INPUT] = flags
            wanted = list(dict.fromkeys([*names, *pairs.values()]))
            results = dict(zip(wanted, run(wanted, feeds), strict=True))
            rows = [_split(results[pairs[name]], name, axes[name], len(keys)) for name in pairs]
            self._keep(keys, [dict(zip(pairs, r, strict=True)) for r in zip(*rows, strict=True)])
        return [results[name] for name in names]

    def _pairs(self, facts: Facts) -> dict[str, str]:
        found = (name for name in facts.inputs if name.startswith(STATE_PREFIX))
        return self.pairs or {name: name + STATE_OUTPUT_SUFFIX for name in found}

    @contextmanager
    def _borrowed(self, keys: list[Hashable], flags: Array) -> Iterator[list[State | None]]:
        """Each sequence's state, or None where it is reset."""
        with self._lock:
            self._drop_idle()
            for key, is_reset in zip(keys, flags, strict=True):
                if key in self._busy:
                    raise InputError(f"key {key!r}", "is in another call: pieces must take turns")
                if not is_reset and key not in self._kept:
                    raise StateLostError(
                        f"{self._name}: no state for key {key!r}: it was never begun, or was "
                        "dropped while idle. Begin it with reset=True"
                    )
            states = [None if f else self._kept[k].state for k, f in zip(keys, flags, strict=True)]
            self._busy.update(keys)
        try:
            yield states
        finally:
            with self._lock:
                self._busy.difference_update(keys)

    def _keep(self, keys: list[Hashable], states: list[State]) -> None:
        with self._lock:
            for key, state in zip(keys, states, strict=True):
                self._kept[key] = _Kept(state, monotonic())
                self._kept.move_to_end(key)
            self._drop_idle()

    def _drop_idle(self) -> None:
        kept, oldest = self._kept, monotonic() - MAX_IDLE_SECONDS
        while kept and (len(kept) > MAX_SEQUENCES or next(iter(kept.values())).since < oldest):
            kept.popitem(last=False)


def refuse_padding(inputs: Inputs, feeds: Mapping[str, Array], facts: Facts) -> None:
    """A node that is not told the lengths would take padding into its state."""
    if READS_PADDING not in facts.metadata:
        return
    for name, value in inputs.items():
        if isinstance(value, Ragged) and feeds[name].size > value.values.size:
            raise InputError(name, "needs padding, which would enter the state: no sequence_lens")


def _from_card(name: str, facts: Facts) -> dict[str, str]:
    try:
        card = json.loads(facts.metadata.get(CARD_KEY, "{}"))
        pairs = {key.lower(): value for key, value in card.items()}.get("state") or {}
        return {source: str(target) for source, target in pairs.items()}
    except (ValueError, AttributeError, RecursionError) as error:
        raise ModelError(f"{name}: its card must be JSON, with `state` an object") from error


def _per_sequence(key: Keys, reset: Resets) -> tuple[list[Hashable], Array]:
    keys, flags = key if isinstance(key, list) else [key], np.asarray(reset)
    try:
        if not keys or len(set(keys)) < len(keys):
            raise InputError("key", "expected a different key for each sequence of the batch")
    except TypeError as error:
        raise InputError("key", f"expected a hashable value, or a list of them: {error}") from error
    if flags.dtype != bool or flags.shape not in ((), (len(keys),)):
        raise InputError("reset", f"expected True, False or one of them for {len(keys)} key(s)")
    return keys, np.full(len(keys), flags)


def _batch_axis(info: TensorInfo, count: int) -> int | None:
    """None for a lone sequence whose state has no evident batch axis: it is kept whole."""
    axes = [axis for axis, size in enumerate(info.shape) if not isinstance(size, int)]
    if len(axes) > 1:
        axes = [axis for axis in axes if "batch" in str(info.shape[axis]).lower()]
    elif not axes:
        axes = [axis for axis, size in enumerate(info.shape) if size == count]
    if len(axes) != 1 and count > 1:
        raise InputError(info.name, f"no one axis of {info} is for a batch of {count} sequences")
    return axes[0] if len(axes) == 1 else None


def _joined(parts: list[Any], start: Array | None, info: TensorInfo, axis: int | None) -> Array:
    """The batch's state. Sequences that have none yet get their row of `start`, or zeros."""
    if fresh := [row for row, part in enumerate(parts) if part is None]:
        if start is not None:
            starts = _split(start, info.name, axis, len(parts))
        elif any(not isinstance(size, int) for at, size in enumerate(info.shape) if at != axis):
            raise InputError(info.name, f"{info} gives no size for zeros: pass its start value")
        else:
            shape = [1 if at == axis else size for at, size in enumerate(info.resolved_shape())]
            starts = [np.zeros(shape, info.dtype)] * len(parts)
        for row in fresh:
            parts[row] = starts[row]
    if len({part.shape for part in parts}) > 1:
        raise InputError(info.name, "has another shape for each key: run them one at a time")
    return np.array(parts[0]) if axis is None else np.concatenate(parts, axis)


def _split(state: Array, name: str, axis: int | None, count: int) -> list[Array]:
    """Copies, since a view would keep its batch alive and the caller may write to outputs."""
    if axis is None:
        return [state.copy()]
    if state.shape[axis : axis + 1] != (count,):
        cause = f"has shape {list(state.shape)}: expected a key for each sequence, got {count}"
        raise InputError(name, cause)
    return [state.take([row], axis) for row in range(count)]
