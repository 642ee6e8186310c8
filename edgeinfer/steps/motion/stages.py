"""The stages of `motion`: frames are reduced on all cores, and are then looked at in order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from edgeinfer.errors import InputError
from edgeinfer.events import FeedEnd, Recall, Status
from edgeinfer.findings import Look
from edgeinfer.runtime.cores import usable_cores
from edgeinfer.steps.finding import found
from edgeinfer.steps.motion.comparison import Cells
from edgeinfer.steps.motion.grid import cells_of
from edgeinfer.steps.motion.moving import MovingPlace
from edgeinfer.steps.motion.scenes import SceneMemory, forget_unused
from edgeinfer.steps.motion.series import Clips, News, Photos
from edgeinfer.steps.motion.stills import Still
from edgeinfer.steps.places import PerPlace, clock_of
from edgeinfer.steps.run_model import failure_of, skip_bad_live_frames
from edgeinfer.stream import End, Notice, Stream, stage
from edgeinfer.vision import Box, Frame, ImageLike
from edgeinfer.vision.pictures import EncodedPicture


class _Reduced(NamedTuple):
    frame: Frame
    content: Cells | Still | InputError  # a value, so that it keeps its place among held photos

    @property
    def nbytes(self) -> int:
        return self.frame.nbytes + getattr(self.content, "nbytes", 0)


def motion_stages(images: Stream[ImageLike], ignore: Sequence[Box]) -> Stream[Frame]:
    reduced = images.map(_reduce, workers=usable_cores(), name="reduce")
    news = skip_bad_live_frames(reduced).flat_map(_look(ignore), name="motion")
    return found(news.map(_raise_failure, inline=True, name="found"))


def _reduce(image: ImageLike) -> _Reduced:
    frame = Frame.of(image)
    try:
        if not frame.origin.is_still:
            return _Reduced(frame, cells_of(frame))
        still = Still.of(frame)
    except InputError as error:
        failure = failure_of(frame.origin, error)
        if frame.origin.live:
            raise failure from None
        return _Reduced(frame, failure)
    if isinstance(frame.picture, EncodedPicture) and not frame.origin.live:
        frame = replace(frame, picture=frame.picture.unloaded())  # it has long to wait
    return _Reduced(frame, still)


def _raise_failure(news: Frame | InputError) -> Frame:
    if isinstance(news, InputError):
        raise news
    return news


@stage(notices="expand", flush=True)
def _look(ignore: Sequence[Box]) -> Iterator[Callable[[Any], Iterable[Any]]]:
    places = PerPlace[MovingPlace]()
    photos = Photos(ignore)
    clips = Clips(ignore)
    recalls: dict[str, Recall] = {}  # by feed

    def new_place(frame: Frame) -> MovingPlace:
        recall = recalls.get(frame.origin.feed)
        return MovingPlace(ignore, SceneMemory(recall, frame.box) if recall else None)

    def hear(notice: Notice) -> Iterable[News]:
        if isinstance(notice, Recall):
            recalls[notice.source] = notice
            forget_unused(notice)
        if isinstance(notice, Status) and not notice.online:
            for place in places.of_feed(notice.source):
                place.interrupt()
        if isinstance(notice, FeedEnd):
            places.remove_feed(notice.source)
            return clips.end(notice.source)
        # After a stop the held photos lack their neighbours, and a rerun would judge them better.
        if isinstance(notice, End) and not notice.is_stop:
            return photos.flush()
        return []

    def look(item: _Reduced | Notice) -> Iterable[News]:
        if isinstance(item, Notice):
            return hear(item)
        frame, content = item
        if isinstance(content, InputError) and clips.note_damage(frame.source):
            return [content]
        if isinstance(content, Still | InputError):
            return photos.add(frame, content)
        place = places.setdefault(frame.origin, lambda: new_place(frame))
        news = place.look(frame, content, clock_of(frame.origin))
        if frame.origin.kind == "video" and isinstance(news[-1], Look):
            clips.note(news[-1])
        return news

    try:
        yield look
    finally:
        for place in places.remove_feed(None):
            place.interrupt()
