"""Checks a still place at its key frames alone, if its source has `patience`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from edgeinfer.errors import InputError
from edgeinfer.steps.cells import THRESHOLD, Cells, coarse_cells, look_alike, mask_of
from edgeinfer.steps.finding import interrupted_feed
from edgeinfer.steps.places import PerPlace
from edgeinfer.stream import End, Notice, Stream, stage
from edgeinfer.vision import Box, Frame, ImageLike
from edgeinfer.vision.pictures import Picture


def skim(
    frames: Stream[ImageLike],
    *,
    threshold: float = THRESHOLD,
    ignore: Sequence[Box] = (),
    keep_rate: bool = False,
) -> Stream[ImageLike]:
    """Hold back the frames between two key frames, and pass them on only if those two differ.

    After a difference, frames pass at once until two key frames in a row match. A stream whose
    source has not declared a `patience`, or that has been skimmed, is given back as it is.

    Args:
        frames: Of any sources and regions. Each place is still or not by itself.
        threshold: As for `gate`.
        ignore: Areas in which a difference does not count.
        keep_rate: The frames between two that match go on too, marked `unchanged` and with the
            first one's picture, so that nothing decodes them.
    """
    if not any(frames.declared("patience")):
        return frames
    skimmed = frames.flat_map(_skim(threshold, ignore, keep_rate), name="skim")
    return skimmed.declare(patience=None)


@dataclass
class _Place:
    """A place since its last key frame."""

    key: Picture
    cells: Cells | None  # of the key frame; None if it cannot be decoded
    is_still: bool  # it matched the key frame before
    held: list[Frame] = field(default_factory=list)


@stage(notices="expand", flush=True)
def _skim(
    threshold: float, ignore: Sequence[Box], keep_rate: bool
) -> Iterator[Callable[[Any], Iterator[Frame]]]:
    places = PerPlace[_Place | None]()

    def cells_of(frame: Frame) -> Cells | None:
        try:
            cells = coarse_cells(frame)
        except InputError:  # a later step deals with it as with any bad frame
            return None
        cells[mask_of(ignore, frame, cells.shape) > 0] = 0
        return cells

    def matches(cells: Cells | None, place: _Place) -> bool:
        if cells is None or place.cells is None:
            return False
        return look_alike(cells, place.cells, threshold)

    def see(frame: Frame) -> list[Frame]:
        key = frame.key
        frame = replace(frame, key=None)
        place = places.get(frame.origin)
        if place and place.key is key:
            if not place.is_still:
                return [frame]
            place.held.append(frame)
            return []

        if key is None:  # the source decodes all frames for now
            places.set(frame.origin, None)
            return [*place.held, frame] if place else [frame]
        # This is the key frame itself, unless `latest` has dropped that.
        cells = cells_of(replace(frame, picture=key))
        is_still = place is not None and matches(cells, place)
        places.set(frame.origin, _Place(key, cells, is_still))
        if place is None:
            return [frame]
        if not is_still:
            return [*place.held, frame]
        between = place.held if keep_rate else []
        return [*(replace(one, picture=place.key, unchanged=True) for one in between), frame]

    def release(feed: str | None) -> list[Frame]:
        """No key frame will tell about the held frames, so they are looked at themselves."""
        return [frame for place in places.remove_feed(feed) if place for frame in place.held]

    def answer(item: ImageLike | Notice) -> list[Frame]:
        if isinstance(item, End):
            return [] if item.is_stop else release(None)
        if isinstance(item, Notice):
            feed = interrupted_feed(item)
            return [] if feed is None else release(feed)
        return see(Frame.of(item))

    yield lambda item: _one_by_one(answer(item))


def _one_by_one(frames: list[Frame]) -> Iterator[Frame]:
    """Let go of each as it is given, since it grows to a whole picture once it is decoded."""
    frames.reverse()
    while frames:
        yield frames.pop()
