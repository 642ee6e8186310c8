"""`Predictor`: any ONNX model, tensors in and tensors out."""

import copy
import os
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Literal, Self, TypeAlias, TypeVar, Unpack
from weakref import WeakSet

from edgeinfer.errors import ClosedError, ConfigError, DeviceLostError, InputError
from edgeinfer.runtime import edits, tracing
from edgeinfer.runtime.cores import usable_cores
from edgeinfer.runtime.devices import CPU, Device
from edgeinfer.runtime.hardware import Hardware, HardwareSettings
from edgeinfer.runtime.modes import HardwareMode
from edgeinfer.runtime.profile import Profile
from edgeinfer.runtime.session import Facts, Plan
from edgeinfer.runtime.supervisor import LOSSES_BEFORE_FALLBACK, Supervisor, Variant
from edgeinfer.runtime.tensors import (
    Array,
    RawBuffer,
    TensorInfo,
    as_tensor,
    check_buffer,
    check_shape,
    pad_batch,
)

T = TypeVar("T")
Inputs: TypeAlias = Mapping[str, "Array | RawBuffer"]
Outputs: TypeAlias = dict[str, Array]

_RETRY_PAUSE = 0.1


class Predictor:
    """A model from a path or from memory, run unchanged. Threads may share it.

    Up to `streams` calls run at once and divide the mode's threads; None is a stream a thread.
    `max_shapes` declares the largest shape of inputs: it is warmed up now, and enforced.
    With `exact=False` a device may use its faster, coarser floats.
    """

    profile: Profile | None  # the last one that was ended
    _recording: Profile | None
    _open: Supervisor | None
    _sharers: "WeakSet[Predictor]"  # the open predictors on that supervisor
    _views: dict[Hashable, Outputs]

    def __init__(
        self,
        model: str | os.PathLike[str] | bytes,
        mode: HardwareMode | int | str = HardwareMode.AUTO,
        *,
        streams: int | None = 1,
        max_shapes: Mapping[str, Sequence[int]] | None = None,
        exact: bool = True,
        name: str | None = None,
        **hardware: Unpack[HardwareSettings],
    ) -> None:
        self.mode = HardwareMode.parse(mode)
        if streams is not None and streams < 1:
            raise ConfigError(f"streams must be at least 1, not {streams}")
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
        self._supervisor.change(threads=count)
        for predictor in self._sharers:
            predictor._deal_turns()

    def run(
        self,
        inputs: Inputs,
        outputs: Sequence[str] | None = None,
        *,
        batch_size: int | None = None,
        into: Mapping[str, Array] | None = None,
        view: bool = False,
        alone: bool = False,
    ) -> Outputs:
        """The named `outputs`, which may be inner layers; by default all the model's tensors.

        batch_size: pad shorter input to this many rows, and cut the padding off the outputs.
        into: arrays of the caller's to write outputs into.
        view: write into this predictor's own arrays, which the next such call overwrites.
        alone: no other call is expected, so use the threads of all the streams.
        """
        supervisor = self._supervisor
        with tracing.span("predict", model=self.name, provider=supervisor.plan.device.provider):
            variant, facts, names = self._select(outputs or (into and list(into)), alone)
            feeds, rows = self._feeds(inputs, facts, batch_size)
            if view:
                results = self._run_into_own(variant, names, feeds)
            else:
                for name, buffer in (into or {}).items():
                    if name not in names:
                        raise InputError(name, f"is in `into`, but the outputs are {names}")
                    check_buffer(buffer, facts.outputs[name])
                results = self._run(variant, names, feeds, into or {})
            with tracing.span("read_output", model=self.name):
                if rows != batch_size:
                    results = [x[:rows] if x.shape[:1] == (batch_size,) else x for x in results]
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
        self._recording = None
        self.profile = None
        self._deal_turns()

    def _deal_turns(self) -> None:
        turns: SimpleQueue[None] = SimpleQueue()  # a semaphore, at a tenth of the cost
        for _ in range(self.streams):
            turns.put(None)
        self._turns = turns

    def _select(self, wanted: Any, alone: bool) -> tuple[Variant, Facts, list[str]]:
        """The form of the model that has these outputs."""
        variant, facts = Variant(alone=alone), self._supervisor.facts
        if not wanted:
            wanted = [name for name, info in facts.outputs.items() if info.dtype is not None]
        names = (
            [wanted] if isinstance(wanted, str) else list(dict.fromkeys(wanted or facts.outputs))
        )
        if layers := frozenset(names).difference(facts.outputs):
            variant = Variant((edits.Expose(layers),), alone)
            facts = self._supervisor.session(variant).facts
        for name in names:
            if facts.outputs[name].dtype is None:
                raise InputError(name, f"is {facts.outputs[name]}: expected a NumPy tensor")
        return variant, facts, names

    def _feeds(
        self, inputs: Inputs, facts: Facts, batch_size: int | None
    ) -> tuple[dict[str, Array], int | None]:
        """The checked inputs, and how many of their rows are not padding."""
        infos, largest = facts.inputs | facts.optional_inputs, self._supervisor.plan.max_shapes
        if not isinstance(inputs, Mapping):
            raise InputError(self.name, f"expected a dict of inputs: {_listed(facts.inputs)}")
        if wrong := (inputs.keys() - infos.keys()) or (facts.inputs.keys() - inputs.keys()):
            name = min(map(str, wrong))
            cause = "is missing" if name in infos else "is not an input"
            raise InputError(name, f"{cause}: expected {_listed(facts.inputs)}")
        feeds = {name: as_tensor(x, infos[name], largest.get(name)) for name, x in inputs.items()}
        rows = None
        if batch_size is not None:
            padded, rows = pad_batch({name: feeds[name] for name in facts.inputs}, batch_size)
            feeds |= padded
        for name, tensor in feeds.items():
            check_shape(tensor, infos[name], largest.get(name))
        return feeds, rows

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


def _listed(infos: Mapping[str, TensorInfo]) -> str:
    return ", ".join(f"{name} ({info})" for name, info in infos.items())
