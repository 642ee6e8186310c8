"""The last step of loading: puts a prepared model on a device, with any tuning that it holds."""

from typing import NamedTuple

from msgspec.structs import replace

from edgeinfer.models.cascade_scorer import CascadeScorer, Scorer
from edgeinfer.models.first_pass import TwoPassScorer
from edgeinfer.models.prepare import prepare_small_model
from edgeinfer.models.scorer import GraphScorer
from edgeinfer.models.spec import ModelSpec
from edgeinfer.models.tuned import FirstPass, Settings
from edgeinfer.runtime.devices import find_devices
from edgeinfer.runtime.hardware import HardwareSettings
from edgeinfer.runtime.modes import HardwareMode
from edgeinfer.runtime.providers import ROUTES


class SmallModel(NamedTuple):
    """The model that a cascade asks first, and the score from which its answer stands."""

    spec: ModelSpec
    threshold: float


def needs_fixed_size(mode: HardwareMode) -> bool:
    """Whether a model in this `mode` may come to run on a device that compiles for one shape."""
    if mode == HardwareMode.AUTO:
        return any(device.route.static_shapes for device in find_devices(mode))
    return any(route.static_shapes for route in ROUTES[mode])


def open_model(
    spec: ModelSpec,
    mode: HardwareMode,
    streams: int | None,
    batch_size: int | None,
    hardware: HardwareSettings,
) -> Scorer:
    """Open a model as it was tuned, except where the caller has chosen otherwise."""
    settings, hardware = settings_of(spec, mode, streams, batch_size, hardware)
    tuning = spec.tuning
    first: SmallModel | FirstPass | None = None
    if tuning and tuning.cascade:
        first = SmallModel(prepare_small_model(spec, tuning.cascade), tuning.cascade.threshold)
    elif tuning and tuning.first_pass:
        first = tuning.first_pass
    return open_scorer(spec, settings, hardware, first, share_threads=streams is None)


def settings_of(
    spec: ModelSpec,
    mode: HardwareMode,
    streams: int | None,
    batch_size: int | None,
    hardware: HardwareSettings,
) -> tuple[Settings, HardwareSettings]:
    """The model's tuning, if it applies here, with the caller's choices laid over it."""
    tuning = spec.tuning
    settings = Settings(mode=mode)
    if tuning and tuning.applies(mode, hardware):
        settings = tuning.settings
        if mode == HardwareMode.AUTO:  # which never fails for want of a device
            hardware = {**hardware, "cpu_fallback": True}
    settings = replace(
        settings, streams=streams or settings.streams, batch_size=batch_size or settings.batch_size
    )
    return settings, hardware


def open_scorer(
    spec: ModelSpec,
    settings: Settings,
    hardware: HardwareSettings,
    first: SmallModel | FirstPass | None = None,
    *,
    share_threads: bool = False,
) -> Scorer:
    """Open a graph with exactly these settings: alone, or behind what answers `first`."""
    if first is None:
        return GraphScorer(spec, settings, hardware, share_threads)
    if isinstance(first, FirstPass):
        return TwoPassScorer(spec, first, settings, hardware, share_threads)
    unbatched = replace(settings, batch_size=None)  # few inputs of a batch reach the large model
    return CascadeScorer(
        GraphScorer(first.spec, settings, hardware, share_threads),
        GraphScorer(spec, unbatched, hardware, share_threads),
        first.threshold,
    )
