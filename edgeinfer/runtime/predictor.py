"""`Predictor`: any ONNX model, tensors in and tensors out."""

import os
from collections.abc import Mapping, Sequence
from queue import SimpleQueue
from typing import Any

import onnxruntime as ort
from numpy.typing import NDArray

from edgeinfer.errors import ConfigError, DeviceError, ModelError
from edgeinfer.runtime.cores import usable_cores
from edgeinfer.runtime.modes import HardwareMode


class Predictor:
    """A loaded model. Up to `streams` calls run at once, and share the mode's threads."""

    def __init__(
        self,
        model: str | os.PathLike[str] | bytes,
        mode: HardwareMode | int | str = HardwareMode.AUTO,
        *,
        streams: int | None = 1,
    ) -> None:
        self.mode = HardwareMode.parse(mode)
        if not self.mode.threads and self.mode not in (HardwareMode.AUTO, HardwareMode.CPU):
            raise DeviceError(f"mode {self.mode.name} is not supported")
        self.threads = self.mode.threads or usable_cores()
        self.streams = self.threads if streams is None else min(streams, self.threads)
        if self.streams < 1:
            raise ConfigError(f"streams must be at least 1, not {streams}")
        self.provider = "CPUExecutionProvider"
        self._name = "the model" if isinstance(model, bytes) else os.fspath(model)
        self._turns: SimpleQueue[None] = SimpleQueue()
        for _ in range(self.streams):
            self._turns.put(None)

        options = ort.SessionOptions()
        options.intra_op_num_threads = self.threads // self.streams
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.log_severity_level = 4  # errors are raised, so need not be printed as well
        try:
            self._session = ort.InferenceSession(model, options, [self.provider])
        except Exception as error:
            raise ModelError(f"{self._name}: {error}") from error

    def run(
        self, inputs: Mapping[str, NDArray[Any]], outputs: Sequence[str] | None = None
    ) -> dict[str, NDArray[Any]]:
        names = outputs or [output.name for output in self._session.get_outputs()]
        self._turns.get()
        try:
            return dict(zip(names, self._session.run(names, inputs), strict=True))
        except Exception as error:
            raise ModelError(f"{self._name}: {error}") from error
        finally:
            self._turns.put(None)
