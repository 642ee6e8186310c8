"""`Predictor`: any ONNX model, tensors in and tensors out."""

import copy
import os
import threading
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Literal, Self, TypeAlias, TypeVar, Unpack
from weakref import WeakSet

from edgeinfer.errors import ClosedError, ConfigError, DeviceLostError, InputError
from edgeinfer.runtime import edits, tracing
from edgeinfer.runtime.cores import usable_cores
from edgeinfer.runtime.devices import CPU, Device
from edgeinfer.runtime.feeds import Inputs, check_feeds
from edgeinfer.runtime.hardware import Hardware, HardwareSettings
from edgeinfer.runtime.modes import HardwareMode
from edgeinfer.runtime.profile import Profile
from edgeinfer.runtime.sequences import Keys, Resets, Sequences, refuse_padding
from edgeinfer.runtime.session import Edit, Facts, Plan
from edgeinfer.runtime.supervisor import LOSSES_BEFORE_FALLBACK, Supervisor, Variant
from edgeinfer.runtime.tensors import Array, TensorInfo, check_buffer, cut_padding

T = TypeVar("T")
Outputs: TypeAlias = dict[str, Array]

_RETRY_PAUSE = 0.1
_OPENING = threading.Lock()


class Predictor:
    """A model from a path or from memory, run unchanged. Threads may share it.

    Up to `streams` calls run at once and divide the mode's threads; None is a stream a thread.
    `max_shapes` declares the largest shape of inputs: it is warmed up now, and enforced.
    With `exact=False` a device may use its faster, coarser floats.
    `state` maps each input that holds a sequence's state to the output that holds its next value.
    """

    profile: Profile | None  # the last one that was ended
    _recording: Profile | None
    _open: Supervisor | None
    _sharers: "WeakSet[Predictor]"  # the open predictors on that supervisor
    _views: dict[Hashable, Outputs]
    _sequences: Sequences | None  # made on first use: a plain run must not depend on a card

    def __init__(
        self,
        model: str | os.PathLike[str] | bytes,
        mode: HardwareMode | int | str = HardwareMode.AUTO,
        *,
        streams: int | None = 1,
        max_shapes: Mapping[str, Sequence[int]] | None = None,
        exact: bool = True,
        state: Mapping[str, str] | None = None,
        name: str | None = None,
        **hardware: Unpack[HardwareSettings],
    ) -> None:
        self.mode = HardwareMode.parse(mode)
        if streams is not None and streams < 1:
            raise ConfigError(f"streams must be at least 1, not {streams}")
        if not isinstance(model, str | os.PathLike | bytes | bytearray | memoryview):
            raise ConfigError(f"a model is a path or bytes, not a {type(model).__name__}")
        source = Path(model).absolute() if isinstance(model, str | os.PathLike) else bytes(model)
        self.name = name or (str(model) if isinstance(source, Path) else "the model")
        plan = Plan(
            model=source,
            device=CPU,
            threads=self.mode.threads or usable_cores(),
            streams=streams or 2**16,
            max_shapes={key: tuple(shape) for key, shape in (max_shapes or {}).items()},
            exact=exact,
        )
        self._attach(Supervisor(self.name, plan, Hardware(self.mode, **hardware)), WeakSet())
        self._state = None if state is None else dict(state)
        if state:
            self._open_sequences()  # wrong names fail now

    @property
    def inputs(self) -> Mapping[str, TensorInfo]:
        return self._supervisor.facts.inputs

    @property
    def outputs(self) -> Mapping[str, TensorInfo]:
        return self._supervisor.facts.outputs

    @property
    def metadata(self) -> Mapping[str, str]:
        return self._supervisor.facts.metadata

    @property
    def device(self) -> Device:
        return self._supervisor.plan.device

    @property
    def provider(self) -> str:
        return self.device.provider

    @property
    def cpu_nodes(self) -> int:
        """How many of the graph's nodes an accelerator left to the CPU."""
        return self._supervisor.facts.cpu_nodes

    @property
    def placement(self) -> str:
        """Where the model runs, in words."""
        nodes = f", with {self.cpu_nodes} of its nodes on the CPU" if self.cpu_nodes else ""
        return f"{self.device}{nodes}{', as a fallback' * self._supervisor.on_fallback}"

    @property
    def health(self) -> Literal["ok", "fallback", "failing"]:
        """Whether the CPU stands in for the device, or the last call found the device gone."""
        supervisor = self._supervisor
        return "failing" if supervisor.failing else "fallback" if supervisor.on_fallback else "ok"

    @property
    def streams(self) -> int:
        return self._supervisor.streams

    @property
    def threads(self) -> int:
        """Of all the streams together. It can be set while calls are under way."""
        return self._supervisor.plan.threads

    @threads.setter
    def threads(self, count: int) -> None:
        if count < 1:
            raise ConfigError(f"threads must be at least 1, not {count}")
        self._change(threads=count)

    def use_plain_cpu(self) -> None:
        """Move to ONNX Runtime's own CPU provider, the reference for every other."""
        if self.device != CPU:
            self._change(device=CPU)

    def run(
        self,
        inputs: Inputs,
        outputs: Sequence[str] | None = None,
        *,
        key: Keys = None,
        reset: Resets = False,
        batch_size: int | None = None,
        into: Mapping[str, Array] | None = None,
        view: bool = False,
        alone: bool = False,
    ) -> Outputs:
        """The named `outputs`, which may be inner layers; by default all the model's tensors.

        key: continue the sequence of this name, or of a list with one for each in the batch.
        reset: begin the sequence anew, as its first piece must. One flag, or one for each key.
        batch_size: pad shorter input to this many rows, and cut the padding off the outputs.
        into: arrays of the caller's to write outputs into.
        view: write into this predictor's own arrays, which the next such call overwrites.
        alone: no other call is expected, so use the threads of all the streams.
        """
        supervisor = self._supervisor
        with tracing.span("predict", model=self.name, provider=supervisor.plan.device.provider):
            sequences = None if key is None else self._open_sequences()
            if sequences and batch_size is not None:
                raise ConfigError("batch_size cannot pad sequences: give a key for every row")
            if not sequences and reset is not False:
                raise ConfigError("reset needs the key of a sequence")
            needed = (edits.expose_state,) if sequences and not sequences.pairs else ()
            variant, facts, names = self._select(outputs or (into and list(into)), alone, needed)
            carried = sequences.carried(facts) if sequences else ()
            feeds, rows = check_feeds(
                inputs, facts, supervisor.plan.max_shapes, batch_size, carried
            )
            for name, buffer in (into or {}).items():
                if name not in names:
                    raise InputError(name, f"is in `into`, but the outputs are {names}")
                check_buffer(buffer, facts.outputs[name])
            run = self._run_into_own if view else partial(self._run, into=into or {})
            if sequences:
                refuse_padding(inputs, feeds, facts)
                results = sequences.advance(key, reset, facts, names, feeds, partial(run, variant))
            else:
                results = run(variant, names, feeds)
            with tracing.span("read_output", model=self.name):
                if rows and batch_size and rows < batch_size:
                    results = [
                        cut_padding(x, facts.outputs[name], facts.inputs.values(), batch_size, rows)
                        for name, x in zip(names, results, strict=True)
                    ]
                return dict(zip(names, results, strict=True))

    def __call__(self, inputs: Inputs) -> Outputs:
        """`run`, tried again after a lost device. This makes a predictor a step for `map`."""
        return retrying(lambda: self.run(inputs))

    def clone(
        self, weights: Literal["share", "copy", "freeze"] = "share", *, flatten: bool = False
    ) -> Self:
        """A predictor with its own streams, state and buffers, for another thread.

        `freeze` copies the weights and makes overridable initializers constant. `flatten` inlines
        the model's local functions, which also takes a copy.
        """
        if weights not in ("share", "copy", "freeze"):
            raise ConfigError(f"weights must be 'share', 'copy' or 'freeze', not {weights!r}")
        supervisor, clone = self._supervisor, copy.copy(self)
        if weights == "share" and not flatten:
            clone._attach(supervisor, self._sharers)
        else:
            more = (edits.flatten,) * flatten + (edits.freeze,) * (weights == "freeze")
            clone._attach(supervisor.copy(more), WeakSet())
        return clone

    def start_profiling(self, name: str = "profile", metadata: Mapping[str, Any] = {}) -> None:
        """Record every layer of every call from now on. This reloads the session."""
        self._supervisor.change(profiling=True)
        self._recording = Profile(name, dict(metadata))

    def end_profiling(self) -> Profile:
        """Stop recording. The result also stays in `profile`."""
        if (recording := self._recording) is None:
            raise ConfigError("no profile is being recorded: call start_profiling first")
        self._recording = None
        self.profile = replace(recording, events=self._supervisor.end_profiling())
        return self.profile

    def disable_profiling(self) -> None:
        """Stop any recording, and throw it away."""
        if self._recording:
            self.end_profiling()
        self.profile = None

    def close(self) -> None:
        """Free the model, once the clones that share it are closed too."""
        supervisor, self._open = self._open, None
        self._sharers.discard(self)
        self._views.clear()
        self._sequences = None
        if supervisor and not self._sharers:
            supervisor.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Predictor {self.name!r} {f'on {self.device}' if self._open else 'closed'}>"

    @property
    def _supervisor(self) -> Supervisor:
        if self._open is None:
            raise ClosedError(f"{self.name}: the predictor is closed")
        return self._open

    def _attach(self, supervisor: Supervisor, sharers: "WeakSet[Predictor]") -> None:
        self._open = supervisor
        self._sharers = sharers
        sharers.add(self)
        self._views = {}
        self._sequences = None
        self._recording = None
        self.profile = None
        self._deal_turns()

    def _change(self, **changes: Any) -> None:
        self._supervisor.change(**changes)
        for predictor in self._sharers:
            predictor._deal_turns()

    def _deal_turns(self) -> None:
        turns: SimpleQueue[None] = SimpleQueue()  # a semaphore, at a tenth of the cost
        for _ in range(self.streams):
            turns.put(None)
        self._turns = turns

    def _open_sequences(self) -> Sequences:
        with _OPENING:
            if self._sequences is None:
                self._sequences = Sequences(self.name, self._state, self._supervisor.facts)
            return self._sequences

    def _select(
        self, wanted: Any, alone: bool, needed: tuple[Edit, ...]
    ) -> tuple[Variant, Facts, list[str]]:
        """The form of the model that has these outputs."""
        facts = self._supervisor.facts
        if not wanted:
            wanted = [name for name, info in facts.outputs.items() if info.dtype is not None]
        names = (
            [wanted] if isinstance(wanted, str) else list(dict.fromkeys(wanted or facts.outputs))
        )
        if layers := frozenset(names).difference(facts.outputs):
            needed = (edits.Expose(layers), *needed)
        variant = Variant(needed, alone)
        if needed:
            facts = self._supervisor.session(variant).facts
        for name in names:
            if facts.outputs[name].dtype is None:
                raise InputError(name, f"is {facts.outputs[name]}: expected a NumPy tensor")
        return variant, facts, names

    def _run(
        self, variant: Variant, names: list[str], feeds: Outputs, into: Mapping[str, Array]
    ) -> list[Array]:
        turns = self._turns
        turns.get()
        try:
            return self._supervisor.run(variant, names, feeds, into)
        finally:
            turns.put(None)

    def _run_into_own(self, variant: Variant, names: list[str], feeds: Outputs) -> list[Array]:
        key = (*names, *(tensor.shape for tensor in feeds.values()))
        if buffers := self._views.get(key):
            with suppress(InputError):  # the outputs' shapes may depend on the inputs' values
                return self._run(variant, names, feeds, buffers)
        results = self._run(variant, names, feeds, {})
        self._views = {key: dict(zip(names, results, strict=True))}
        return results


def retrying(call: Callable[[], T]) -> T:
    """Repeats a call that lost its device, often enough to reach any fallback."""
    for attempt in range(LOSSES_BEFORE_FALLBACK):
        try:
            return call()
        except DeviceLostError:
            time.sleep(_RETRY_PAUSE * attempt)
    return call()
