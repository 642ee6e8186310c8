"""The examples that are filed on the page, and their classes. Names choose no path."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from anyio import to_thread
from msgspec.structs import replace

from edgeinfer.daemon.classes import Classes, labels_by_example, with_labels
from edgeinfer.daemon.refusals import ConflictError, GoneError, LockedError
from edgeinfer.daemon.site import Site
from edgeinfer.daemon.state import CameraState, Place, RegionState, Setup
from edgeinfer.errors import ConfigError
from edgeinfer.events import UNKNOWN, Event, new_id
from edgeinfer.filesystem import write_atomically
from edgeinfer.pipeline.spec import Edges
from edgeinfer.store import StorageError
from edgeinfer.vision import Frame
from edgeinfer.vision.jpeg import to_jpeg

MOST_CLASSES = 20
MOST_IN_REGION = 500
MOST_IN_ALL = 2000
_LARGEST = 640, 640


class Example(NamedTuple):
    id: str
    jpeg: bytes
    box: Edges | None = None  # that its region had, if that is known


class Filing(NamedTuple):
    was: str | None  # the class that the example had before
    undo: str | None  # None if nothing has changed


def example_id(moment: str, box: Edges | None = None) -> str:
    """The same whenever one moment is filed. `box` is for one that can be cut anew."""
    return hashlib.sha256(ascii((moment, box and [*map(float, box)])).encode()).hexdigest()[:16]


def frame_id(region: RegionState, frame: Frame, box: Edges, event: Event | None) -> str:
    """The id of a frame as an example. If `event` came of it, that is the history's id for it."""
    origin = frame.origin
    own = example_id(origin.id or f"{origin.captured_at} {origin.number}", box)
    ids = [own]
    if event and (event.captured_at, event.number) == (origin.captured_at, origin.number):
        ids.insert(0, example_id(event.id))
    if origin.id:  # a folder's picture is read again by each new model, and gives another event
        ids += [example_id(new_id(origin, label)) for label in [UNKNOWN, *region.classes]]
    return next((one for one in ids if one in region.examples), ids[0])


def example_jpeg(frame: Frame) -> bytes:
    return to_jpeg(frame, _LARGEST, 92)


class ExampleStore:
    """Each change gives the token that undoes it. A class goes with its last example."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._state_folder = site.config.server.state

    def region(self, place: Place) -> RegionState:
        """Raises unless the region is there, and can be taught."""
        camera = self._site.plan.cameras.get(place.camera)
        if camera is None or place.region not in camera.boxes:
            raise GoneError(f"there is no region {str(place)[:400]!r}; it was renamed or removed")
        if camera.config.steps:
            raise ConfigError(f"{place.camera}: its own `steps` choose the model")
        if place.region in camera.drawn and not camera.is_teachable(place.region):
            raise ConfigError(f"{place}: only a state or a region with visitors can be taught")
        if not camera.is_teachable(place.region):
            raise ConfigError(f"{place.camera}: give its detector as `find`, and then teach it")
        saved = self._site.state.of(place.camera).regions.get(place.region)
        return saved or RegionState.new(camera.boxes[place.region])

    def path(self, region: RegionState, example: str) -> Path:
        return self._state_folder / region.file_of(example)

    async def add(self, place: Place, label: str, example: Example) -> Filing:
        """One that is filed already is moved to `label`."""
        written: list[Path] = []

        def add_to(region: RegionState) -> RegionState:
            classes = with_labels(region.classes, {example.id: label})
            self._require_room(region, classes)
            path = self.path(region, example.id)
            if not path.exists():  # as it does while its removal can be undone
                written.append(_write(path, example.jpeg))
            return replace(region, box=example.box or region.box, classes=classes)

        try:
            before, after = await self._edit(place, add_to)
        except Exception:
            await to_thread.run_sync(delete_files, written)
            raise
        was = labels_by_example(before.classes).get(example.id)
        return Filing(was, None if was == label else self._offer_undo(place, before, after))

    async def remove(self, place: Place, example: str) -> str:
        def remove_from(region: RegionState) -> RegionState:
            if example not in region.examples:
                raise GoneError("that example was removed already")
            return replace(region, classes=with_labels(region.classes, {example: None}))

        return self._offer_undo(place, *await self._edit(place, remove_from))

    async def rename_class(self, place: Place, label: str, name: str, *, merge: bool) -> str:
        """With `merge`, `name` is a class that exists, and otherwise one that does not."""

        def rename(region: RegionState) -> RegionState:
            self._require_changeable(place, region, label)
            if name == label:
                raise ConfigError(f"the class is named {name!r} already")
            if merge:
                require_class(region, name)
                moved = dict.fromkeys(region.classes[label], name)
                return replace(region, classes=with_labels(region.classes, moved))
            if name in region.classes:
                raise ConflictError(f"there is a class {name!r} already; merge the two instead")
            classes = {name if old == label else old: ids for old, ids in region.classes.items()}
            return replace(region, classes=classes)

        return self._offer_undo(place, *await self._edit(place, rename))

    async def delete_class(self, place: Place, label: str) -> str:
        def delete(region: RegionState) -> RegionState:
            self._require_changeable(place, region, label)
            removed = dict.fromkeys(region.classes[label])
            return replace(region, classes=with_labels(region.classes, removed))

        return self._offer_undo(place, *await self._edit(place, delete))

    def on_label_in_file(self, place: Place) -> str | None:
        """The class for which the config file has the region's binary sensor on."""
        camera = self._site.config.cameras.get(place.camera)
        if camera is None:
            return None
        region = camera.regions.get(place.region)
        return (region and region.on) or camera.on

    async def _edit(
        self, place: Place, edit: Callable[[RegionState], RegionState]
    ) -> tuple[RegionState, RegionState]:
        """Give the region as it was, and as it is."""
        versions: list[RegionState] = []

        def change(camera: CameraState) -> CameraState:
            before = self.region(place)
            versions.extend([before, edit(before)])
            return camera.with_region(place.region, versions[-1])

        await self._site.change_camera(place.camera, change)
        return versions[0], versions[1]

    def _offer_undo(self, place: Place, before: RegionState, after: RegionState) -> str:
        """What has been done to other examples since then stays."""
        old = labels_by_example(before.classes)
        new = labels_by_example(after.classes)
        changed = [one for one in old | new if old.get(one) != new.get(one)]

        def take_back(setup: Setup) -> Setup:
            here = place_of(setup, before.folder) or place
            region = self.region(here)
            if not (region.files or region.settings):  # it went with its last example
                region = replace(region, folder=before.folder)
            now = labels_by_example(region.classes)
            restored = {one: old.get(one) for one in changed if now.get(one) == new.get(one)}
            if region.folder != before.folder or not restored:
                raise ConflictError("those examples have changed since, so that cannot be undone")
            if region.classes == after.classes:
                undone = replace(region, classes=before.classes, box=before.box)
            else:
                undone = replace(region, classes=with_labels(region.classes, restored))
            self._require_room(region, undone.classes)
            camera = setup.of(here.camera).with_region(here.region, undone)
            return setup.with_camera(here.camera, camera)

        files = map(before.file_of, changed)
        return self._site.undo.offer(lambda: self._site.change(take_back), files)

    def _require_changeable(self, place: Place, region: RegionState, label: str) -> None:
        require_class(region, label)
        # The file could not follow: a label that the model in use lacks is refused there.
        if region.taught and label == self.on_label_in_file(place):
            raise LockedError(
                f"the config file has {label!r} as the `on` label; take that line out first"
            )

    def _require_room(self, region: RegionState, classes: Classes) -> None:
        if len(classes) > MOST_CLASSES:
            raise ConfigError(f"a region can have {MOST_CLASSES} classes")
        count = len(labels_by_example(classes))
        if count > MOST_IN_REGION:
            raise ConfigError(f"a region keeps {MOST_IN_REGION} examples; remove some first")
        cameras = self._site.state.cameras.values()
        in_all = sum(len(one.examples) for camera in cameras for one in camera.regions.values())
        if in_all - len(region.examples) + count > MOST_IN_ALL:
            raise ConfigError(f"the daemon keeps {MOST_IN_ALL:,} examples; remove some first")


def place_of(setup: Setup, folder: str) -> Place | None:
    """The region that keeps its files there, whatever it is called by now."""
    for camera, state in setup.cameras.items():
        for name, region in state.regions.items():
            if region.folder == folder:
                return Place(camera, name)
    return None


def delete_files(paths: list[Path]) -> None:
    """One that stays does no harm, since the store no longer names it."""
    for path in paths:
        with suppress(OSError):
            path.unlink()


def require_class(region: RegionState, label: str) -> None:
    if label not in region.classes:
        raise GoneError(f"there is no class {label[:200]!r}; it was renamed or deleted")


def _write(path: Path, jpeg: bytes) -> Path:
    try:
        write_atomically(path, jpeg)
    except OSError as error:
        raise StorageError(f"{path.parent}: cannot be written: {error.strerror}") from error
    return path
