"""One camera with its loaded models, ready to be run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from os.path import exists
from typing import Any, NamedTuple

import edgeinfer as ei
from edgeinfer.daemon.config.schema import CameraConfig, is_file_source
from edgeinfer.daemon.models import ServedModel
from edgeinfer.daemon.settings import Job, RegionSettings
from edgeinfer.errors import ConfigError, ModelError, suggestion
from edgeinfer.filesystem import Stamp
from edgeinfer.models.by_region import ByRegion
from edgeinfer.pipeline.build import Observer, Steps, is_folder, live_frames
from edgeinfer.pipeline.own_steps import OwnSteps
from edgeinfer.pipeline.spec import Edges, StepsSpec
from edgeinfer.steps.changes import MIN_SCORE as MIN_STATE_SCORE
from edgeinfer.steps.visits import MIN_SCORE as MIN_VISIT_SCORE
from edgeinfer.store import Store


class _Work(NamedTuple):
    """Regions with the same work share a chain of steps."""

    has_visits: bool
    find: str  # empty if nothing comes before the model


@dataclass(frozen=True)
class CameraPlan:
    """Two plans are equal if a camera that runs the one need not restart for the other."""

    name: str
    config: CameraConfig  # with the regions that are watched
    models: Mapping[str | None, ServedModel]  # by region; None for the camera's own
    detectors: Mapping[str, ServedModel]  # by what `find` calls them
    own_steps: OwnSteps | None = field(compare=False)
    steps_stamp: Stamp | None
    watches_whole: bool
    set_aside: Mapping[str, str] = field(default_factory=dict)  # regions, each with the cause
    drawn: Mapping[str, RegionSettings] = field(default_factory=dict, compare=False)  # on the page

    def stream(self, observe: Observer, memory: Store) -> ei.Stream[Any]:
        """The camera's events. It runs the user's function, if there is one, and so may block."""
        return self._results(self._frames(memory), observe)

    def check_stream(self, *, may_be_absent: bool) -> None:
        """Raise what `stream` would, save for a folder or file that may yet be mounted."""
        is_excused = may_be_absent and self._is_absent
        self._results(ei.Stream(()) if is_excused else self._frames(), lambda stream: stream)

    def check_on_labels(self) -> None:
        """Raise if `on` names a label that no model here can give."""
        if self.config.steps:  # which may rename labels
            return
        states = {region for region in self.regions if not self.has_visits(region)}
        self._check_on("on", self.config.on, states)
        for name, region in self.config.regions.items():
            self._check_on(f"regions.{name}.on", region.on, states & {name})

    def check_change_from(self, running: "CameraPlan") -> None:
        """Raise if a change on the page has given a plan that does not work."""
        for region in self.set_aside.keys() - running.set_aside.keys():
            raise ModelError(self.set_aside[region])
        if self.models != running.models:
            self.check_on_labels()
        if self.config.regions != running.config.regions:
            self.check_stream(may_be_absent=True)

    def on_label(self, region: str | None) -> str | None:
        """The label for which the region's binary sensor is on, if one is named."""
        config = self.config
        if region is not None and config.regions[region].on:
            return config.regions[region].on
        if config.steps or config.on in self.model_of(region).image_model.labels:
            return config.on
        return None

    def model_of(self, region: str | None) -> ServedModel:
        return self.models.get(region, self.models[None])

    def find_of(self, region: str | None) -> str | None:
        """`motion`, or the detector that looks for things before the region's model sees them."""
        return self.config.find_of(region)

    def has_visits(self, region: str | None) -> bool:
        """Whether things are found there, so that it gives visits in place of changes."""
        if self.config.steps or region not in self.regions:
            return False
        return bool(self.find_of(region) or self.model_of(region).is_detector)

    def min_score_of(self, region: str | None) -> float:
        """The score under which its label is `unknown`."""
        if self.config.min_score is not None:
            return self.config.min_score
        return MIN_VISIT_SCORE if self.has_visits(region) else MIN_STATE_SCORE

    def job_of(self, region: str | None) -> Job:
        if region is not None and region in self.drawn:
            return self.drawn[region].job
        return "visitors" if self.has_visits(region) else "model"

    def is_teachable(self, region: str | None) -> bool:
        if self.config.steps or region not in self.boxes:
            return False
        if region in self.drawn:
            return self.drawn[region].job in ("state", "visitors")
        return not self.model_of(region).is_detector

    @property
    def regions(self) -> set[str | None]:
        """The names of those that are watched. None is the whole frame."""
        return {*self.config.regions, None} if self.watches_whole else {*self.config.regions}

    @property
    def boxes(self) -> dict[str, Edges]:
        """Of every region and area to ignore that has a name, whether it is watched or not."""
        regions = self.config.regions.items()
        boxes = {name: region.box for name, region in regions if name not in self.drawn}
        return boxes | {name: region.box for name, region in self.drawn.items()}

    @property
    def is_folder(self) -> bool:
        return is_folder(self.config.source)

    @property
    def _is_absent(self) -> bool:
        source = self.config.source
        return is_file_source(source) and not exists(source)

    def _check_on(self, key: str, on: str | None, regions: set[str | None]) -> None:
        if on is None or (not regions and self.drawn):
            return
        if not regions:
            raise ConfigError(f"{key}: is for states; what finds things has an occupancy sensor")
        models = [self.model_of(region) for region in regions]
        is_yet_to_be_taught = any(model.is_general for model in models)
        if is_yet_to_be_taught or regions & self.set_aside.keys():
            return
        labels = {label for model in models for label in model.image_model.labels}
        if on not in labels:
            raise ConfigError(f"{key}: no class {on!r}; {suggestion(on, sorted(labels))}")

    def _frames(self, memory: Store | None = None) -> ei.Stream[ei.Frame]:
        source = self.config.source
        if self._is_absent:
            raise ConfigError(f"{source}: no such folder or video; a URL needs its rtsp://")
        return live_frames(
            source,
            self.config,
            patience=self.config.patience,
            name=self.name,
            memory=memory,
            repeat_newest=True,
        )

    def _results(self, frames: ei.Stream[ei.Frame], observe: Observer) -> ei.Stream[Any]:
        def observe_and_mute(stream: ei.Stream[Any]) -> ei.Stream[Any]:
            stream = observe(stream)
            return stream.filter(self._is_in_use, name="set aside") if self.set_aside else stream

        groups: dict[_Work, list[str | None]] = {}
        for region in [None, *self.config.regions]:
            if region in self.regions:
                work = _Work(self.has_visits(region), self.find_of(region) or "")
                groups.setdefault(work, []).append(region)
        if not groups:  # the page still needs its picture
            return frames.pipe(observe).filter(lambda _: False, name="set aside")
        # States come first, since the first chain remembers its labels as if it were alone.
        chains = [
            partial(self._chain, work, groups[work], len(groups) > 1, observe_and_mute)
            for work in sorted(groups)
        ]
        return frames.fork(*chains) if len(chains) > 1 else chains[0](frames)

    def _chain(
        self,
        work: _Work,
        regions: list[str | None],
        is_one_of_several: bool,
        observe: Observer,
        frames: ei.Stream[ei.Frame],
    ) -> ei.Stream[Any]:
        spec = StepsSpec(**{one.name: getattr(self.config, one.name) for one in fields(StepsSpec)})
        spec = replace(
            spec,
            regions={name: self.config.regions[name] for name in regions if name is not None},
            whole=None in regions,
            find=work.find or None,
            # The sinks get visits or changes, and never a result for each frame.
            visits=work.has_visits or (spec.visits and not is_one_of_several and not self.drawn),
            changes=not work.has_visits,
        )
        if is_one_of_several or self.drawn:  # else a key that does nothing here is a mistake
            spec = _without_unused_keys(spec, has_detector=self._has_detector(work))
        detector = self.detectors[spec.detector].detector if spec.detector else None
        steps = Steps(spec, self.own_steps)
        model = self._model_for(regions)
        return steps.apply(frames, model, detector, keep_frames=True, observe=observe)

    def _has_detector(self, work: _Work) -> bool:
        return work.has_visits and (not work.find or work.find in self.detectors)

    def _model_for(self, regions: list[str | None]) -> ei.Model[Any]:
        own: dict[str, ei.Model[Any]] = {
            name: self.models[name].image_model
            for name in regions
            if name is not None and name in self.models
        }
        default = self.models[None]
        if default.is_detector != self.model_of(regions[0]).is_detector:
            default = self.model_of(regions[0])
        return ByRegion(default.image_model, own) if own else default.image_model

    def _is_in_use(self, item: object) -> bool:
        return getattr(item, "region", None) not in self.set_aside


def _without_unused_keys(spec: StepsSpec, *, has_detector: bool) -> StepsSpec:
    if not has_detector:
        spec = replace(spec, only=())
    if not (spec.gate or spec.visits):
        spec = replace(spec, patience=None)
    return replace(spec, smooth=0.0) if spec.visits else replace(spec, ignore=())
