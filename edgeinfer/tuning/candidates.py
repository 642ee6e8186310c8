"""The set-ups that `tune` tries: a graph, a device to run it, and perhaps something first."""

from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from edgeinfer.errors import DeviceError
from edgeinfer.models.classifier import Classifier
from edgeinfer.models.first_pass import takes_pixels
from edgeinfer.models.opening import SmallModel, open_scorer
from edgeinfer.models.spec import ModelSpec
from edgeinfer.models.tuned import FirstPass, Settings
from edgeinfer.runtime.devices import CPU, Device, find_devices
from edgeinfer.runtime.hardware import HardwareSettings
from edgeinfer.runtime.modes import HardwareMode
from edgeinfer.runtime.providers import OPENVINO_CPU
from edgeinfer.tuning.timing import Goal
from edgeinfer.vision.orientation import Size

_PARTS_OF_AUTO = (HardwareMode.GPU, HardwareMode.NPU, HardwareMode.NNAPI, HardwareMode.CPU)
_BATCH_SIZES = (4, 16)
_CPU_BATCH_SIZES = (4,)  # a larger batch only crowds the caches
_FIRST_PASS_SHARES = (160 / 224, 176 / 224)  # of each side. Below that, too few answers are sure
_SIDE_STEP = 16
_LEAST_SIDE = 64


class Graph(NamedTuple):
    """A prepared model, with the name of its precision for the report."""

    precision: str
    spec: ModelSpec


class Target(NamedTuple):
    """A device, with the settings that put a model on it."""

    device: Device
    settings: Settings


@dataclass(frozen=True)
class Setup:
    """One way to run a model. With `small` or `first_size`, a cascade that ends in `graph`."""

    graph: Graph
    settings: Settings
    small: Graph | None = None
    first_size: Size | None = None  # of a first pass of `graph` itself
    threshold: float = 0.0

    def __str__(self) -> str:
        precision = self.graph.precision
        if self.small:
            return f"{self.small.precision} small, then {precision} under {self.threshold:g}"
        if self.first_size:
            width, height = self.first_size
            return f"{precision} at {width}x{height}, then full size under {self.threshold:g}"
        return precision

    @property
    def is_cascade(self) -> bool:
        return bool(self.small or self.first_size)

    @property
    def first_pass(self) -> FirstPass | None:
        return FirstPass(*self.first_size, self.threshold) if self.first_size else None

    @property
    def size(self) -> int:
        """Of its files, in bytes."""
        return sum(graph.spec.path.stat().st_size for graph in (self.graph, self.small) if graph)

    def load(self, hardware: HardwareSettings) -> Classifier:
        first = SmallModel(self.small.spec, self.threshold) if self.small else self.first_pass
        return Classifier.of(open_scorer(self.graph.spec, self.settings, hardware, first))


def find_targets(mode: HardwareMode, goal: Goal, hardware: HardwareSettings) -> list[Target]:
    """The mode's best device of each kind, and the plain CPU. The default comes first."""
    found = []
    parts = _PARTS_OF_AUTO if mode == HardwareMode.AUTO else (mode,)
    for part in parts:
        try:
            devices = find_devices(
                part,
                device_id=hardware.get("device_id"),
                options=hardware.get("provider_options"),
                allow_emulation=part == mode and hardware.get("allow_emulation", False),
            )
        except DeviceError:
            if part == mode:
                raise
            continue
        settings = Settings(mode=part, streams=1 if goal == "latency" else None)
        found.append(Target(devices[0], settings))
        if CPU in devices[1:]:
            found.append(Target(CPU, replace(settings, plain_cpu=True)))
    return found


def has_reduced_float(device: Device) -> bool:
    """Whether the provider has a switch between the file's floats and coarser ones."""
    route = device.route
    is_openvino = route.provider == OPENVINO_CPU.provider and route.kind != "NPU"
    return bool(route.exact or route.fast or is_openvino)


def first_pass_sizes(spec: ModelSpec) -> list[Size]:
    """The smaller inputs at which the model may answer first. The smallest is first."""
    # With several labels to a picture, one sure score says nothing of the others.
    if not takes_pixels(spec) or spec.card.output_kind == "multi_label":
        return []
    geometry = spec.geometry
    sizes = {
        (_side(geometry.width, share), _side(geometry.height, share))
        for share in _FIRST_PASS_SHARES
    }
    return sorted(size for size in sizes if min(size) >= _LEAST_SIDE)


def _side(full: int, share: float) -> int:
    return round(full * share / _SIDE_STEP) * _SIDE_STEP


def arrangements(model: Classifier, goal: Goal) -> list[dict[str, int]]:
    """Other streams, threads and batch sizes than those of `model`, one change at a time."""
    predictor = model.predictor
    if goal == "latency":
        if not predictor.device.is_cpu:
            return []
        return [{"threads": count} for count in _fewer(predictor.threads, also=[1])]
    changes = [{"streams": count} for count in _fewer(predictor.streams, also=[2, 1])]
    if model.spec.batch is None:
        sizes = _CPU_BATCH_SIZES if predictor.device.is_cpu else _BATCH_SIZES
        changes += [{"batch_size": size} for size in sizes]
    return changes


def _fewer(present: int, also: list[int]) -> list[int]:
    """Half of `present` and the counts in `also`, where they are fewer. The largest is first."""
    counts = {count for count in (present // 2, *also) if 0 < count < present}
    return sorted(counts, reverse=True)
