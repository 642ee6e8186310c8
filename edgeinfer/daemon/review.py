"""A small, varied queue of the moments in which a taught region was unsure.

A moment is a row in the store and a picture in the state folder. It names its region by the
folder of its examples, which no rename changes.
"""

import asyncio
import itertools
import math
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from anyio import to_thread
from msgspec import Struct
from msgspec.structs import replace

from edgeinfer.daemon.classes import labels_by_example
from edgeinfer.daemon.examples import delete_files, example_id, example_jpeg, frame_id
from edgeinfer.daemon.likeness import difference, sketch_of
from edgeinfer.daemon.refusals import GoneError
from edgeinfer.daemon.runner import News
from edgeinfer.daemon.site import Site
from edgeinfer.daemon.state import Place, RegionState
from edgeinfer.errors import InputError
from edgeinfer.events import UNKNOWN, Event
from edgeinfer.filesystem import write_atomically
from edgeinfer.findings import Visit
from edgeinfer.pipeline.spec import Edges
from edgeinfer.store import Key, Store
from edgeinfer.throttled_log import ThrottledLog
from edgeinfer.vision import Frame, Prediction

SURE_FROM = 0.7  # the score
MOST_WAITING = 12  # of a region. As many that were filed or dismissed are kept beside them
LASTING = 2.0  # seconds of doubt. What is briefer is someone walking by
LOOK_SECONDS = 5.0  # between two looks at a doubt that goes on
WRITE_SECONDS = 600.0  # between two pictures of a region, once a queue's worth is written
_GUESS_FROM = 0.2  # below this score, which class leads is chance
_EVENT_SECONDS = 0.5  # that a frame waits, so that an event which comes of it is taken instead
_MOST_HELD = 4  # frames of a region that wait to be looked at


class Moment(Struct, frozen=True):
    example: str  # the id that it has once it is filed
    folder: str  # of its region
    box: Edges  # that its region had
    is_visit: bool
    time: float
    guess: str | None  # None for a scene unlike all the examples
    score: float
    sketch: bytes
    is_dismissed: bool = False
    version: Literal[1] = 1

    @property
    def key(self) -> str:
        """The regions of a camera share its frames, so `example` alone would not do."""
        return example_id(f"{self.folder} {self.example}")

    def differs_by(self, other: "Moment") -> float:
        """Under 1 for like moments."""
        return difference(self.sketch, other.sketch) if self.guess == other.guess else math.inf


@dataclass
class _Pace:
    """How much one region may ask of the processor and the disk."""

    next_look: float = math.inf  # while it is sure
    paid_until: float = -math.inf  # each picture that is written moves this on
    held: set[asyncio.Task[None]] = field(default_factory=set)

    def is_due(self, is_sure: bool) -> bool:
        """Whether to look at this frame of a moving picture."""
        now = time.monotonic()
        if is_sure:
            self.next_look = math.inf
        elif self.next_look == math.inf:
            self.next_look = now + LASTING
        elif now >= self.next_look:
            self.next_look = now + LOOK_SECONDS
            return True
        return False

    @property
    def may_write(self) -> bool:
        return self.paid_until - time.monotonic() <= (MOST_WAITING - 1) * WRITE_SECONDS

    def note_write(self) -> None:
        self.paid_until = max(self.paid_until, time.monotonic()) + WRITE_SECONDS


class ReviewQueue:
    """Use it on the event loop only."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._folder = site.config.server.state / "review"
        self._loaded: dict[str, Moment] = {}
        self._loaded_from: Store | None = None
        self._paces: dict[str, _Pace] = {}  # by the region's folder
        self._changing = asyncio.Lock()  # also leaves the cameras all cores but one
        self._fault_log = ThrottledLog("a moment could not be kept for review")
        site.cameras.listeners.append(self._hear)

    def waiting(self, place: Place) -> list[Moment]:
        """Those that are neither filed nor dismissed, the newest first."""
        region = self._regions().get(place)
        return [one for one in self.of(place) if region and _is_waiting(one, region)]

    def of(self, place: Place) -> list[Moment]:
        """The newest first. Those of another box or job would make wrong examples."""
        camera = self._site.plan.cameras.get(place.camera)
        region = self._site.state.of(place.camera).regions.get(place.region)
        if camera is None or region is None or place.region not in camera.boxes:
            return []
        view = region.folder, camera.boxes[place.region], camera.has_visits(place.region)
        own = [one for one in self._moments.values() if (one.folder, one.box, one.is_visit) == view]
        return sorted(own, key=lambda moment: moment.time, reverse=True)

    def find(self, place: Place, example: str) -> Moment:
        """Also one that is filed or dismissed, which a stale page may still show."""
        for moment in self.of(place):
            if moment.example == example:
                return moment
        raise GoneError("that moment is no longer in the queue")

    def path(self, moment: Moment) -> Path:
        return self._folder / f"{moment.key}.jpg"

    async def set_dismissed(self, moments: list[Moment], is_dismissed: bool) -> None:
        """Raises, and changes nothing, if they are all gone or it cannot be saved."""
        async with self._changing:
            changed = {
                moment.key: replace(moment, is_dismissed=is_dismissed)
                for moment in moments
                if moment.key in self._moments
            }
            if not changed:
                raise GoneError("that is no longer in the queue")
            rows: dict[Key, Moment] = {("review", key): moment for key, moment in changed.items()}
            await to_thread.run_sync(self._site.state.store.commit, rows)
            self._moments.update(changed)

    @property
    def _moments(self) -> dict[str, Moment]:
        """The site opens its store only when it first has a camera."""
        store = self._site.state.store
        if store is not self._loaded_from:
            rows = (store.get(key, Moment) for key in store.keys("review"))
            self._loaded = {moment.key: moment for moment in rows if moment}
            self._loaded_from = store
        return self._loaded

    def _regions(self) -> dict[Place, RegionState]:
        return {
            Place(camera, name): region
            for camera, state in self._site.state.cameras.items()
            for name, region in state.regions.items()
        }

    def _hear(self, camera: str, news: News) -> None:
        if not isinstance(news, Prediction | Event | Visit) or news.region is None:
            return
        region = self._site.state.of(camera).regions.get(news.region)
        if not (region and region.taught and news.frame and news.top):
            return
        plan = self._site.plan.cameras.get(camera)
        if plan is None or not plan.is_teachable(news.region):
            return
        pace = self._paces.setdefault(region.folder, _Pace())
        if not (_is_worth_a_look(news, pace) and pace.may_write and len(pace.held) < _MOST_HELD):
            return
        runner = self._site.cameras.runners.get(camera)
        if runner is None or runner.plan != plan:  # the last word of a model that is replaced
            return
        box = plan.boxes[news.region]
        if isinstance(news, Visit):
            example = example_id(news.id)  # as the history has it
        else:
            example = frame_id(region, news.frame, box, news if isinstance(news, Event) else None)
        best = news.top[0]
        moment = Moment(
            example=example,
            folder=region.folder,
            box=box,
            is_visit=isinstance(news, Visit),
            time=news.captured_at or time.time(),
            guess=best.label if best.score >= _GUESS_FROM else None,
            score=best.score,
            sketch=b"",
        )
        delay = _EVENT_SECONDS if isinstance(news, Prediction) else 0
        place = Place(camera, news.region)
        task = asyncio.create_task(self._consider(place, moment, news.frame, delay))
        pace.held.add(task)
        task.add_done_callback(pace.held.remove)

    async def _consider(self, place: Place, moment: Moment, frame: Frame, delay: float) -> None:
        await asyncio.sleep(delay)
        async with self._changing:
            try:
                moment = replace(moment, sketch=await to_thread.run_sync(sketch_of, frame))
                if self._paces[moment.folder].may_write and self._is_news(place, moment):
                    self._paces[moment.folder].note_write()
                    await self._keep(moment, frame)
            except (InputError, OSError) as error:
                self._fault_log.note(cause=str(error))

    def _is_news(self, place: Place, moment: Moment) -> bool:
        """What the model has learnt from and is still unsure of is worth asking about again."""
        region = self._regions().get(place)
        if not (region and region.taught) or moment.key in self._moments:
            return False
        learnt = labels_by_example(region.taught.classes)
        known = [one for one in self.of(place) if one.example not in learnt]
        return all(moment.differs_by(one) >= 1 for one in known)

    async def _keep(self, moment: Moment, frame: Frame) -> None:
        jpeg = await to_thread.run_sync(example_jpeg, frame)
        await to_thread.run_sync(write_atomically, self.path(moment), jpeg)
        self._moments[moment.key] = moment
        self._loaded = {
            one.key: one
            for place, region in self._regions().items()
            for one in _worth_keeping(self.of(place), region)
        }
        await to_thread.run_sync(self._save, dict(self._loaded))

    def _save(self, moments: dict[str, Moment]) -> None:
        """All else goes: what was pushed out, what lost its region, and what a crash left."""
        store = self._site.state.store
        rows = {("review", key): moment for key, moment in moments.items()}
        store.update(dict.fromkeys(store.keys("review")) | rows, sync=False)
        delete_files([path for path in self._folder.iterdir() if path.stem not in moments])


def _is_worth_a_look(news: Prediction | Event | Visit, pace: _Pace) -> bool:
    is_sure = news.top[0].score >= SURE_FROM
    if isinstance(news, Event | Visit):
        return news.label == UNKNOWN or not is_sure
    if news.origin.track is not None:  # one view of a visit, which is judged when it ends
        return False
    return not is_sure if news.origin.is_still else pace.is_due(is_sure)


def _is_waiting(moment: Moment, region: RegionState) -> bool:
    return not moment.is_dismissed and moment.example not in region.examples


def _worth_keeping(newest_first: list[Moment], region: RegionState) -> list[Moment]:
    """Those that are done with stay for a while, so that their like is not asked about again."""
    waiting = [one for one in newest_first if _is_waiting(one, region)]
    done = [one for one in newest_first if one not in waiting]
    while len(waiting) > MOST_WAITING:
        oldest_first = itertools.combinations(reversed(waiting), 2)
        older, _ = min(oldest_first, key=lambda pair: pair[0].differs_by(pair[1]))
        waiting.remove(older)
    return waiting + done[:MOST_WAITING]
