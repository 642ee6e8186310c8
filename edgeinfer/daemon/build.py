"""From a config and the page's setup to models, cameras and sinks. Nothing is started here."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from edgeinfer.daemon.camera_plan import CameraPlan
from edgeinfer.daemon.config.mistakes import Mistakes
from edgeinfer.daemon.config.schema import CameraConfig, Config, ModelConfig
from edgeinfer.daemon.merge import camera_config, check_names, with_page_sinks
from edgeinfer.daemon.models import ServedModel, TaughtModels
from edgeinfer.daemon.overlay import overlay
from edgeinfer.daemon.renames import follow_camera, follow_config
from edgeinfer.daemon.sink_plan import SinkPlan, plan_sinks
from edgeinfer.daemon.state import Setup
from edgeinfer.errors import ConfigError, suggestion
from edgeinfer.filesystem import stamp_of
from edgeinfer.models.hub import DEFAULT_MODEL
from edgeinfer.pipeline.own_steps import OwnSteps
from edgeinfer.pipeline.spec import detector_in
from edgeinfer.sinks.mqtt.installation import Installation


@dataclass(frozen=True)
class SitePlan:
    config: Config  # the file's
    models: dict[str, ServedModel]  # those of the config; the first is the default
    as_written: dict[str, CameraPlan]  # the file's and the page's cameras, before `overlay`
    cameras: dict[str, CameraPlan]
    setup: Setup  # under the names that the config has
    sinks: dict[str, SinkPlan]

    @property
    def served_models(self) -> dict[str, ServedModel]:
        """The config's models, and then those that were chosen or taught on the page."""
        served = dict(self.models)
        for camera in self.cameras.values():
            for model in [*camera.models.values(), *camera.detectors.values()]:
                served.setdefault(model.name, model)
        return served

    @property
    def camera_names(self) -> list[str]:
        """The file's in its order, and then the page's by name."""
        added = self.cameras.keys() - self.config.cameras.keys()
        names = [*self.config.cameras, *sorted(added, key=str.casefold)]
        return [name for name in names if name in self.cameras]

    @property
    def written_configs(self) -> dict[str, CameraConfig]:
        return {name: plan.config for name, plan in self.as_written.items()}


def plan_site(
    config: Config,
    setup: Setup,
    taught_models: TaughtModels,
    running: SitePlan,
    installation: Installation | None = None,
) -> SitePlan:
    """Load whatever `running` does not have already. Raises with every mistake.

    A source that `running` has and that is absent now is no mistake: its camera is offline.
    """
    mistakes = Mistakes()
    check_names(setup, config, mistakes)
    models = _Models(config, running.served_models)
    for index, model in enumerate(config.models):
        with mistakes.at(f"models[{index}]"):
            models.serve(model)
    if not (config.models or config.cameras):
        with mistakes.at("models"):
            models.find(config.default_model)

    known_sources = [camera.source for camera in running.config.cameras.values()]
    as_written = {}
    for name, camera in config.cameras.items():
        with mistakes.at(f"cameras.{name}"):
            plan = _plan_camera(name, camera, config.model_of(camera), models)
            plan.check_stream(may_be_absent=camera.source in known_sources)
            as_written[name] = plan
    own_models = dict(models.served)
    usable = {name: plan.config for name, plan in as_written.items()}
    states = follow_config(setup.cameras, usable)
    for name, state in states.items():
        if state.settings and not state.is_in_file:
            with mistakes.at(f"the page's camera {name}"):
                camera = camera_config(state.settings)
                as_written[name] = _plan_camera(name, camera, models.first_classifier(), models)

    cameras = {}
    for name, plan in as_written.items():
        with mistakes.at(f"cameras.{name}"):
            states[name] = follow_camera(states[name], plan.config)
            cameras[name] = overlay(plan, states[name], taught_models, models.find)
            cameras[name].check_on_labels()
    setup = structs.replace(setup, cameras=states)

    sinks = plan_sinks(with_page_sinks(config, setup), installation, mistakes)
    mistakes.raise_any()
    return SitePlan(config, own_models, as_written, cameras, setup, sinks)


def plan_change(
    running: SitePlan, setup: Setup, taught_models: TaughtModels, installation: Installation | None
) -> SitePlan:
    """`running` with another setup. What that leaves as it was is not looked at."""
    config = running.config
    models = _Models(config, running.served_models, served=running.models)
    as_written = {}
    cameras = {}
    added = [name for name, state in setup.cameras.items() if state.settings]
    for name in dict.fromkeys([*config.cameras, *added]):
        state = setup.of(name)
        if name in running.cameras and state == running.setup.of(name):
            as_written[name] = running.as_written[name]
            cameras[name] = running.cameras[name]
            continue
        if state.settings and not state.is_in_file:
            camera = camera_config(state.settings)
            written = _plan_camera(name, camera, models.first_classifier(), models)
            written.check_stream(may_be_absent=True)
        else:
            written = running.as_written[name]
        state = follow_camera(state, written.config)
        setup = setup.with_camera(name, state)
        as_written[name] = written
        cameras[name] = overlay(written, state, taught_models, models.find)
        if name in running.cameras:
            cameras[name].check_change_from(running.cameras[name])

    sinks = running.sinks
    if setup.sinks != running.setup.sinks:
        mistakes = Mistakes()
        sinks = plan_sinks(with_page_sinks(config, setup), installation, mistakes)
        mistakes.raise_any()
    return replace(running, as_written=as_written, cameras=cameras, setup=setup, sinks=sinks)


def empty_plan(config: Config) -> SitePlan:
    """What runs before anything is loaded."""
    return SitePlan(config, models={}, as_written={}, cameras={}, setup=Setup(), sinks={})


class _Models:
    """Loads each model of a config once, and takes over those that are loaded already."""

    def __init__(
        self,
        config: Config,
        loaded: Mapping[str, ServedModel],
        served: Mapping[str, ServedModel] = {},
    ) -> None:
        """Those in `served` stay as they are, even if their files have changed."""
        self.served = dict(served)
        self._listed = config.models
        self._loaded = loaded
        self._wanted: dict[str, ModelConfig] = {}  # also those that failed to load

    def serve(self, config: ModelConfig) -> ServedModel:
        name = config.served_as
        if self._wanted.setdefault(name, config) != config:
            raise ConfigError(f"two models would be served as {name!r}; give one a `name`")
        if name not in self.served:
            old = self._loaded.get(name)
            model = old if old and old.is_current(config) else ServedModel(config)
            if old and old.serves_tensors:
                model.load_tensors()  # warm before it takes over, like the classifier
            self.served[name] = model
        return self.served[name]

    def find(self, name: str) -> ServedModel:
        """A camera names a listed model, or else a file or a hub name."""
        if name in self.served:
            return self.served[name]
        for listed in self._listed:
            if name in (listed.served_as, listed.model):
                return self.serve(listed)
        if self._listed and Path(name).name == name:
            raise ConfigError(f"no model {name!r}; {suggestion(name, self._wanted)}")
        return self.serve(ModelConfig(model=name))

    def first_classifier(self) -> str:
        """The model of the cameras that were added on the page."""
        listed = [self.served.get(config.served_as) for config in self._listed]
        return next((one.name for one in listed if one and one.is_classifier), DEFAULT_MODEL)


def _plan_camera(name: str, config: CameraConfig, model: str | None, models: _Models) -> CameraPlan:
    own: dict[str | None, ServedModel] = {None: models.find(model)} if model else {}
    for region_name, region in config.regions.items():
        if region.model:
            own[region_name] = models.find(region.model)
    own.setdefault(None, next(iter(own.values())))
    finds = [config.find_of(region) for region in [None, *config.regions]]
    detectors = {one: models.find(one) for one in map(detector_in, finds) if one}
    steps = OwnSteps(config.steps) if config.steps else None
    stamp = stamp_of(config.steps.rpartition(":")[0]) if config.steps else None
    watches_whole = config.whole or not config.regions
    return CameraPlan(name, config, own, detectors, steps, stamp, watches_whole)
