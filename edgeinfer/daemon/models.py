"""A model as the daemon serves it."""

import stat
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from edgeinfer.daemon.config import ModelConfig
from edgeinfer.errors import DeviceError, ModelError
from edgeinfer.models.classifier import Classifier
from edgeinfer.models.hub import locate
from edgeinfer.runtime.devices import find_devices
from edgeinfer.runtime.modes import HardwareMode
from edgeinfer.runtime.predictor import Predictor

Stamp = tuple[tuple[int, ...] | None, ...]

_CLASSIFIER_KEYS = ("labels", "preset", "card", "top", "batch_size")


class ServedModel:
    """Loaded and warm once it is made. Nobody closes it: it goes with its last request."""

    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self.name = config.served_as
        self.stamp = stamp_of(files_of(config))
        self.path = locate(config.model)
        self._hardware: dict[str, Any] = msgspec.structs.asdict(config) | {
            "isolate": _has_accelerator(config) if config.isolate is None else config.isolate
        }
        del self._hardware["model"], self._hardware["name"]
        settings = {key: self._hardware.pop(key) for key in _CLASSIFIER_KEYS}
        self._classifier: Classifier | ModelError
        try:
            self._classifier = Classifier(config.model, **settings, **self._hardware)
        except ModelError as error:
            if config.labels or config.preset or config.card:
                raise
            self._classifier = error.with_traceback(None)  # it can still serve tensors
            _ = self.tensors
        else:
            self._classifier.infer([self._classifier.preprocess(np.zeros((8, 8, 3), np.uint8))])

    @property
    def is_classifier(self) -> bool:
        return isinstance(self._classifier, Classifier)

    @property
    def classifier(self) -> Classifier:
        if isinstance(self._classifier, ModelError):
            raise ModelError(str(self._classifier))
        return self._classifier

    @cached_property
    def tensors(self) -> Predictor:
        """The file as it is. For a classifier it loads on first use, which blocks."""
        return Predictor(self.path, name=self.name, **self._hardware)

    @property
    def serves_tensors(self) -> bool:
        return "tensors" in vars(self)

    @property
    def predictor(self) -> Predictor:
        """The one whose device and health stand for the model's."""
        return self.classifier.predictor if self.is_classifier else self.tensors

    def is_current(self, config: ModelConfig) -> bool:
        return config == self.config and stamp_of(files_of(config)) == self.stamp


def files_of(config: ModelConfig) -> list[Path]:
    model = Path(config.model)
    sidecar = model.parent / f"{model.stem}.card.json"
    return [model, sidecar, *filter(None, (config.labels, config.card))]


def stamp_of(paths: list[Path]) -> Stamp:
    """Differs once any of the files has changed."""

    def one(path: Path) -> tuple[int, ...] | None:
        with suppress(OSError, ValueError):
            if not stat.S_ISREG((status := path.stat()).st_mode):
                return ()  # what goes on in a folder is no change
            return status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return None

    return tuple(map(one, paths))


def _has_accelerator(config: ModelConfig) -> bool:
    mode = HardwareMode.parse(config.mode)
    with suppress(DeviceError):  # then it is absent for now, and may come
        return not find_devices(mode, allow_emulation=config.allow_emulation)[0].is_cpu
    return True
