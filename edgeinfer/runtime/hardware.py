"""What a caller asks of the hardware."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypedDict

from edgeinfer.errors import ConfigError
from edgeinfer.runtime.modes import HardwareMode


class HardwareSettings(TypedDict, total=False):
    """The keyword arguments that `Predictor` and `Classifier` share. See `Hardware`."""

    device_id: int | None
    provider_options: Mapping[str, str]
    allow_emulation: bool
    cpu_fallback: bool
    isolate: bool
    deadline: float
    compile_deadline: float


@dataclass(frozen=True)
class Hardware:
    mode: HardwareMode
    device_id: int | None = None
    provider_options: Mapping[str, str] = field(default_factory=dict)
    allow_emulation: bool = False  # simulators and software adapters count as devices
    cpu_fallback: bool = False  # the CPU stands in while the device is absent or keeps failing
    isolate: bool = False  # the session lives in a worker process, which can be killed
    deadline: float = 30.0  # seconds that a worker process gets for one call
    compile_deadline: float = 600.0  # and for loading the model

    def __post_init__(self) -> None:
        if not (self.deadline > 0 and self.compile_deadline > 0):
            raise ConfigError("deadline and compile_deadline are seconds, and must be above 0")

    @property
    def may_use_cpu(self) -> bool:
        asks_for_it = self.mode.threads or self.mode in (HardwareMode.AUTO, HardwareMode.CPU)
        return bool(asks_for_it or self.cpu_fallback)
