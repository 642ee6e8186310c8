"""The Teach button: from a region's examples to a model that the region uses, and back."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from anyio import to_thread
from msgspec.structs import replace

import edgeinfer as ei
from edgeinfer import log
from edgeinfer.daemon.classes import Classes, follow_label, labels_by_example
from edgeinfer.daemon.comparison import compare
from edgeinfer.daemon.examples import ExampleStore, delete_files, place_of
from edgeinfer.daemon.refusals import ConflictError, GoneError
from edgeinfer.daemon.site import Site
from edgeinfer.daemon.state import Place, RegionState, Setup, Taught, checksum_of
from edgeinfer.errors import ConfigError, InputError
from edgeinfer.events import UNKNOWN
from edgeinfer.models.hub import DEFAULT_MODEL
from edgeinfer.sinks.mqtt.binary_sensor import binary_of
from edgeinfer.store import StorageError

Report = dict[str, Any]


class Teacher:
    def __init__(self, site: Site, examples: ExampleStore) -> None:
        self.busy_with: Place | None = None
        self._site = site
        self._examples = examples
        self._state_folder = site.config.server.state

    async def teach(self, place: Place) -> Report:
        """If this raises, the region keeps the model that it had."""
        region = self._examples.region(place)
        if not region.classes:
            raise ConfigError(f"{place.region}: has no examples yet")
        camera = self._site.plan.cameras[place.camera]
        old = None if place.region in camera.set_aside else region.taught
        # Pressing twice must not push the model before out, and put a copy in its place.
        is_repeat = old is not None and _is_taught_from(old, region)
        min_score = camera.min_score_of(place.region)
        # A new file each time, since the old one is in use until this one has proved to load.
        file = f"{region.folder}/taught-{os.urandom(4).hex()}.onnx"
        learn = partial(self._learn, region, file, self._backbone(), min_score)
        with self._busy(place):
            try:
                rival = None if is_repeat else old
                report = await to_thread.run_sync(learn, rival, abandon_on_cancel=True)
                if is_repeat and old and old.report:
                    report["comparison"] = old.report.get("comparison")
                checksum = await to_thread.run_sync(checksum_of, self._state_folder / file)
                new = Taught(file, region.box, report, checksum, classes=region.classes)
                await self._use(region.folder, lambda now: (new, rival or now.previous))
            finally:
                await to_thread.run_sync(self._delete_unless_used, file)
            await to_thread.run_sync(self._delete_unless_used, f"{region.folder}/taught-*.onnx")
        log.info("taught", camera=place.camera, region=place.region, classes=report["labels"])
        return report

    async def restore(self, place: Place, model: str) -> str:
        """Swap the model in use and the one before, which must be `model`. Give an undo token."""
        region = self._examples.region(place)
        if region.previous is None or region.previous.model != model:
            raise ConflictError("the region's models have changed meanwhile; look at them again")
        return await self._swap(place, region, region.previous, region.taught)

    async def undo(self, place: Place) -> str:
        """Do without a taught model. It can be restored, and the examples stay."""
        region = self._site.state.of(place.camera).regions.get(place.region)
        if region is None or region.taught is None:
            raise GoneError(f"{str(place)[:400]} has no teaching to undo")
        camera = self._site.plan.cameras.get(place.camera)
        is_damaged = camera is not None and place.region in camera.set_aside
        return await self._swap(
            place, region, None, region.previous if is_damaged else region.taught
        )

    def outdated(self, place: Place) -> list[str]:
        """What has changed since the model in use was taught."""
        region = self._examples.region(place)
        taught = region.taught
        if taught is None:
            return []
        reasons = []
        if taught.classes is None:
            reasons.append("unrecorded")
        elif taught.classes.keys() != region.classes.keys():
            reasons.append("classes")
        elif labels_by_example(taught.classes) != labels_by_example(region.classes):
            reasons.append("examples")
        if taught.box != self._site.plan.cameras[place.camera].boxes[place.region]:
            reasons.append("box")
        return reasons

    def sensor_labels(self, place: Place) -> tuple[str | None, str | None]:
        """The class for which a binary sensor is on, if any: at present, and once it is taught."""
        region = self._examples.region(place)
        camera = self._site.plan.cameras[place.camera]
        if camera.has_visits(place.region):
            return None, None
        present = None
        if region.taught and place.region not in camera.set_aside:
            labels = camera.model_of(place.region).classifier.labels
            present = binary_of(labels, camera.on_label(place.region), place.region)
        wanted = _on_label_for(region.classes, region), self._examples.on_label_in_file(place)
        on = next((label for label in wanted if label in region.classes), None)
        future = binary_of(list(region.classes), on, place.region)
        return present.on if present else None, future.on if future else None

    @contextmanager
    def _busy(self, place: Place) -> Iterator[None]:
        if self.busy_with:
            raise ConflictError(f"{self.busy_with} is being taught; try again when that is done")
        self.busy_with = place
        try:
            yield
        finally:
            self.busy_with = None

    async def _swap(
        self, place: Place, region: RegionState, taught: Taught | None, previous: Taught | None
    ) -> str:
        """Give `region` these models, and give the token that takes that back."""

        async def go(start: RegionState, goal: RegionState) -> None:
            def choose(now: RegionState) -> tuple[Taught | None, Taught | None]:
                if _model_files(now) != _model_files(start):
                    raise ConflictError("the region's models have changed meanwhile")
                return goal.taught, goal.previous

            with self._busy(place):
                await self._use(region.folder, choose)

        swapped = replace(region, taught=taught, previous=previous)
        await go(region, swapped)
        return self._site.undo.offer(
            lambda: go(swapped, region), filter(None, _model_files(region))
        )

    async def _use(
        self, folder: str, choose: Callable[[RegionState], tuple[Taught | None, Taught | None]]
    ) -> None:
        """`choose` gives the model to use, and the one to keep as the model before."""

        def edit(setup: Setup) -> Setup:
            place = place_of(setup, folder)
            if place is None:
                raise GoneError("the region was removed or emptied meanwhile")
            camera = setup.of(place.camera)
            region = camera.regions[place.region]
            taught, previous = choose(region)
            if taught and region.settings:
                settings = replace(region.settings, on=_on_label_for(taught.classes, region))
                region = replace(region, settings=settings)
            # It no longer owes anything to a region that has left the config.
            region = replace(region, taught=taught, previous=previous, config_box=None)
            return setup.with_camera(place.camera, camera.with_region(place.region, region))

        await self._site.change(edit)

    def _backbone(self) -> dict[str, Any]:
        """A model of the site's own if one will do, since that needs no download.

        The features of a narrow model suit little but its own task.
        """
        for model in self._site.models.values():
            if model.is_general and model.classifier.spec.model_encoding.dtype == "float32":
                config = model.config
                return {"model": config.model, "preset": config.preset, "card": config.card}
        return {"model": DEFAULT_MODEL}

    def _learn(
        self,
        region: RegionState,
        file: str,
        backbone: dict[str, Any],
        min_score: float,
        rival: Taught | None,
    ) -> Report:
        path_of = {one: str(self._examples.path(region, one)) for one in region.examples}
        id_of = {path: example for example, path in path_of.items()}
        pictures = {label: [path_of[one] for one in ids] for label, ids in region.classes.items()}
        try:
            lesson = ei.teach(pictures, self._state_folder / file, **backbone)
        except ConfigError as error:
            if isinstance(error.__cause__, OSError):  # the disk is at fault, and not the request
                raise StorageError(str(error)) from error
            raise
        held_out = {
            id_of[trial.path]: trial.label if trial.score >= min_score else UNKNOWN
            for trial in lesson.trials
            if trial.label is not None
        }
        comparison = None
        if rival and rival.classes:
            scenes = {id_of[trial.path]: trial.scene for trial in lesson.trials}
            ask = partial(self._ask, rival, region, min_score)
            comparison = compare(rival, ask, region.classes, held_out, scenes)._asdict()
            comparison["with"] = rival.model
        conflicts = {one.path for one in lesson.conflicts + lesson.left_out}
        return {
            "labels": lesson.labels,
            "scenes": lesson.scenes,
            "accuracy": lesson.accuracy,
            "confusion": lesson.confusion.tolist(),
            "suspects": [
                {
                    "id": id_of[one.path],
                    "looks_like": one.looks_like,
                    "is_conflict": one.path in conflicts,
                }
                for one in lesson.suspects
            ],
            "unreadable": len(lesson.unreadable),
            "held_out": held_out,
            "comparison": comparison,
        }

    def _ask(
        self, taught: Taught, region: RegionState, min_score: float, examples: list[str]
    ) -> dict[str, str]:
        """What that model takes each example for."""
        answers = {}
        with ei.Classifier(self._state_folder / taught.model, mode="cpu") as model:
            for example in examples:
                with suppress(InputError):
                    best = model(self._examples.path(region, example)).top[0]
                    answers[example] = best.label if best.score >= min_score else UNKNOWN
        return answers

    def _delete_unless_used(self, pattern: str) -> None:
        cameras = self._site.state.cameras.values()
        used = {self._state_folder / file for camera in cameras for file in camera.files}
        delete_files([path for path in self._state_folder.glob(pattern) if path not in used])


def _is_taught_from(taught: Taught, region: RegionState) -> bool:
    return labels_by_example(taught.classes) == labels_by_example(region.classes)


def _model_files(region: RegionState) -> list[str | None]:
    return [one.model if one else None for one in (region.taught, region.previous)]


def _on_label_for(classes: Classes | None, region: RegionState) -> str | None:
    """An `on` label that was set on the page follows its class through a rename."""
    on = region.settings.on if region.settings else None
    last = region.taught or region.previous
    if on is None or last is None:
        return on
    heir = follow_label(on, last.classes, classes)
    # After a merge, the sensor would be on for something else.
    return on if heir in (last.classes or {}) else heir
