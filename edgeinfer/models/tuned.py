"""What `tune` adds to an ONNX file: settings for one machine, and a first pass or a small model.

The file's own graph is the large model, so any other tool gets the careful answer from it.
"""

import hashlib
import platform
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from edgeinfer.errors import ModelError
from edgeinfer.models.card import check_version, parse_json
from edgeinfer.runtime.cores import usable_cores
from edgeinfer.runtime.devices import find_devices
from edgeinfer.runtime.hardware import HardwareSettings
from edgeinfer.runtime.modes import HardwareMode

if TYPE_CHECKING:
    from onnx import ModelProto

TUNING_VERSION = 2  # the newest that can be read
TUNING_KEY = "edgeinfer.tuning"  # in a model's metadata
SMALL_MODEL = "edgeinfer.small_model"  # an unused initializer: the bytes of a whole ONNX file

_Count = Annotated[int, Meta(ge=1, le=1024)]
_Side = Annotated[int, Meta(ge=1, le=8192)]
_Score = Annotated[float, Meta(ge=0, le=1)]


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How to run a model. None leaves the choice to `Classifier`."""

    mode: HardwareMode = HardwareMode.AUTO
    plain_cpu: bool = False  # ONNX Runtime's own provider, even where the mode prefers another
    exact: bool = False
    threads: _Count | None = None
    streams: _Count | None = None
    batch_size: _Count | None = None


class CascadeTuning(Struct, frozen=True, forbid_unknown_fields=True):
    """The large model answers when the small one's best score is under `threshold`."""

    threshold: _Score
    sha256: Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]  # of the small model


class FirstPass(Struct, frozen=True, forbid_unknown_fields=True):
    """The model first runs at this size, and again at its own under a score of `threshold`."""

    width: _Side
    height: _Side
    threshold: _Score


class Tuning(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What `tune` found, as it is stored in a model's metadata."""

    version: Annotated[int, Meta(ge=1)] = 1
    summary: str = ""
    machine: str = ""  # the one that `settings` were measured on
    settings: Settings = Settings()
    cascade: CascadeTuning | None = None
    first_pass: FirstPass | UnsetType = UNSET  # then left out, since version 1 has no such key

    def __post_init__(self) -> None:
        # The lowest that can say it, so that older installations read all that they can.
        msgspec.structs.force_setattr(self, "version", 2 if self.first_pass else 1)

    @classmethod
    def of(cls, metadata: Mapping[str, str], path: Path) -> Self | None:
        """The tuning in the `metadata` of the model at `path`, if it has one."""
        if TUNING_KEY not in metadata:
            return None
        source = f"the tuning in {path}"
        value = parse_json(metadata[TUNING_KEY], source)
        if isinstance(value, dict):
            check_version(value.get("version"), TUNING_VERSION, source)
        try:
            return msgspec.convert(value, cls)
        except msgspec.ValidationError as error:
            raise ModelError(f"{source} is not valid: {error}") from error

    def applies(self, mode: HardwareMode, hardware: HardwareSettings) -> bool:
        """Whether the settings were measured here, and the caller asks for nothing else."""
        return mode in (HardwareMode.AUTO, self.settings.mode) and self.machine == machine(hardware)


def machine(hardware: HardwareSettings) -> str:
    """Describes all that the best settings depend on."""
    processor = platform.machine()
    try:  # Arm has no model name, only a part number
        info = Path("/proc/cpuinfo").read_text()
        names = re.findall(r"^(?:model name|model|CPU part)\s*: (.+)", info, re.MULTILINE)
    except OSError:
        names = [platform.processor()]
    parts = [" ".join([processor, *dict.fromkeys(names)]), f"{usable_cores()} cores"]
    parts += map(str, find_devices(HardwareMode.AUTO))
    device_id = hardware.get("device_id")
    if device_id:
        parts.append(f"device {device_id}")
    options = hardware.get("provider_options", {})
    parts += sorted(f"{name}={value}" for name, value in options.items())
    return ", ".join(parts)


def read_small_model(path: Path, cascade: CascadeTuning) -> bytes:
    """The whole ONNX file that is stored inside the one at `path`."""
    from edgeinfer.graph.files import read_structure

    for tensor in read_structure(path).graph.initializer:
        if tensor.name == SMALL_MODEL:
            content: bytes = tensor.raw_data
            if hashlib.sha256(content).hexdigest() == cascade.sha256:
                return content
    raise ModelError(f"{path}: the small model of its cascade is missing or damaged")


def set_tuning(model: "ModelProto", tuning: Tuning | None, small: bytes | None = None) -> None:
    """Replaces or removes whatever an earlier tuning left in `model`."""
    from edgeinfer.graph.files import set_metadata

    tensors = model.graph.initializer
    for old in [tensor for tensor in tensors if tensor.name == SMALL_MODEL]:
        tensors.remove(old)
    if small:
        tensor = tensors.add(name=SMALL_MODEL, dims=[len(small)], raw_data=small)
        tensor.data_type = tensor.UINT8
        model.ir_version = max(model.ir_version, 4)  # before it, initializers had to be inputs
    text = None if tuning is None else msgspec.json.encode(tuning).decode()
    set_metadata(model, TUNING_KEY, text)
