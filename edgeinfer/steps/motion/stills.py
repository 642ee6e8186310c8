"""Finds the things in a photo by comparing it with its neighbours."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import combinations, islice, pairwise
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from edgeinfer.steps.cells import mask_of
from edgeinfer.steps.finding import Thing
from edgeinfer.steps.motion.comparison import NEIGHBOURS, Plane
from edgeinfer.steps.motion.unlikeness import Sketch, unlikeness
from edgeinfer.steps.tracking import overlap
from edgeinfer.vision import Box, Frame
from edgeinfer.vision.origin import WHOLE
from edgeinfer.vision.pictures import EncodedPicture

Patch: TypeAlias = NDArray[np.bool_]

# An animal may keep its pose throughout a burst, so only other bursts show that a photo is empty.
_BURST_SECONDS = 30.0
_BURST_PHOTOS = 3  # where there is no time to go by
_MOST_WITNESSES = 7
# Witnesses are spread out, so that an animal that rests for a while is in few of them. Each pair is
# a distance in photos, and the number of witnesses up to which that distance is used.
_SPACINGS = (6, _MOST_WITNESSES), (3, 5), (1, 4)
_MOST_COMPARISONS = 14
_ENOUGH_WITNESSES = 3
_FEWEST_WITNESSES = 2
_AGREEING = 0.4  # the share of the witnesses that must look like a pixel for it to be background

_CORE = 1.15  # as unlikeness: what a thing must reach somewhere
_FEWEST_CORE_PIXELS = 20
_OUTLINE = 0.9
_FEWEST_PIXELS = 90  # which a thing of a fortieth of the width has
_DOUBTFUL_PIXELS = 55
_FAINT = 0.85  # of _OUTLINE: what is no thing, but is enough for doubt
_UNREST_GAIN = 1.4
_MOST_UNREST = 1.5  # so that a plain thing still shows against any bush
_SAME_SPOT = 0.2  # the share of a patch that may differ between two views of the same
_HAUNT = 0.85  # as _GHOST, when other signs agree
_GAP = np.ones((7, 7), np.uint8)  # between the parts of one thing
_THIN = np.ones((5, 5), np.uint8)  # what the edge of a shadow or a twig leaves
_LARGEST_TIP = 125  # pixels
_SURROUNDINGS = np.ones((19, 19), np.uint8)
_PLAIN = 0.015  # fine detail, as a share of the brightness
_HARD_SHADOW = 0.35  # as the logarithm of a ratio of brightness
_BLUR = 1  # pixels by which averaging has widened a thing
_GHOST = 0.7  # of the witness's edges: the photo's, along the outline of what is only there
_TALLEST_PRINT = 18  # pixels
_MOST_THINGS = 8
_MOST_PATCHES = 32
_SCRAP = 0.08  # of the largest thing's area


@dataclass(frozen=True)
class Still:
    sketch: Sketch
    taken: datetime | None  # by the camera's clock, without a zone

    @classmethod
    def of(cls, frame: Frame) -> "Still":
        sketch = Sketch.of(frame)
        picture = frame.picture
        taken = picture.taken if isinstance(picture, EncodedPicture) else None
        return cls(sketch, taken.replace(tzinfo=None) if taken else None)


class Neighbour(NamedTuple):
    offset: int  # how many photos later it is
    still: Still

    def is_of_burst_of(self, other: "Neighbour") -> bool:
        if self.still.taken and other.still.taken:
            return abs(self.still.taken - other.still.taken).total_seconds() < _BURST_SECONDS
        return abs(self.offset - other.offset) < _BURST_PHOTOS

    def is_apart_from(self, other: "Neighbour", spacing: int) -> bool:
        return abs(self.offset - other.offset) >= spacing and not self.is_of_burst_of(other)


class Finding(NamedTuple):
    things: list[Thing]  # the largest first
    is_sure: bool  # that there is nothing else


class _Witness(NamedTuple):
    """A neighbour that shows the same scene."""

    neighbour: Neighbour
    unlikeness: Plane


def find(
    frame: Frame, still: Still, neighbours: Iterable[Neighbour], ignore: Sequence[Box] = ()
) -> Finding:
    """Find what `still`, which is of `frame`, has and most of its `neighbours` lack."""
    if still.sketch.is_blank:
        return Finding([], is_sure=False)
    photo = Neighbour(0, still)
    witnesses = _witnesses(photo, neighbours)
    if not witnesses:
        return Finding([], is_sure=False)
    ranked = _ranked([witness.unlikeness for witness in witnesses])
    unlike = ranked[round(_AGREEING * (len(ranked) - 1))]
    if ignore:
        unlike = unlike * (1 - mask_of(ignore, frame, unlike.shape))

    others = [one for one in witnesses if not one.neighbour.is_of_burst_of(photo)]
    is_sure = len(others) >= _FEWEST_WITNESSES
    patches = [one for one in _patches(unlike) if not _is_print(one, still, witnesses)]
    has_enough = len(others) >= _ENOUGH_WITNESSES
    if patches and has_enough:
        unlike = unlike / _unrest(others)

    things: list[Patch] = []
    for patch in patches:
        size = np.count_nonzero(unlike[patch] > _OUTLINE)
        is_tip = size < _LARGEST_TIP and _is_tip_of_shadow(patch, still, witnesses)
        if size < _DOUBTFUL_PIXELS or is_tip:
            continue
        if size < _FEWEST_PIXELS or np.count_nonzero(unlike[patch] > _CORE) < _FEWEST_CORE_PIXELS:
            is_sure = False
        elif not has_enough and _edge_ratio(patch, still, witnesses) < _GHOST:
            is_sure = False  # the thing is in those few, and hides what to compare with
        elif not _is_haunt(patch, still, others):
            _add_part(things, patch)
    if is_sure and not things:
        is_sure = not _has_faint_trace(unlike, patches, still, witnesses)
    boxes = [_box_of(one) for one in things if one.sum() >= _SCRAP * things[0].sum()]
    return Finding([Thing(box.within(frame.box or WHOLE)) for box in boxes[:_MOST_THINGS]], is_sure)


def _add_part(things: list[Patch], patch: Patch) -> None:
    """A thing falls into parts where it is like the background. Their boxes then overlap."""
    for thing in things:
        if overlap(_box_of(thing), _box_of(patch)) > 0:
            thing |= patch
            return
    things.append(patch)


def _is_print(patch: Patch, still: Still, witnesses: list[_Witness]) -> bool:
    """Whether it is a line of text that all of them have there, such as a clock."""
    sketches = [still.sketch, *(witness.neighbour.still.sketch for witness in witnesses)]
    is_line = int(patch.any(axis=1).sum()) <= _TALLEST_PRINT
    return is_line and all(sketch.print[patch].mean() > 0.7 for sketch in sketches)


def _witnesses(photo: Neighbour, neighbours: Iterable[Neighbour]) -> list[_Witness]:
    """One photo each of other bursts. Too few are made up with the rest, its own burst last."""
    sketch = photo.still.sketch
    candidates = [one for one in neighbours if sketch.is_comparable(one.still.sketch)]
    candidates.sort(key=lambda one: (abs(one.offset), one.offset))
    tried: list[Neighbour] = []
    witnesses: list[_Witness] = []

    def hear(neighbour: Neighbour) -> None:
        if len(tried) < _MOST_COMPARISONS and all(one is not neighbour for one in tried):
            tried.append(neighbour)
            plane = unlikeness(sketch, neighbour.still.sketch)
            if plane is not None:
                witnesses.append(_Witness(neighbour, plane))

    for spacing, wanted in _SPACINGS:
        for neighbour in candidates:
            is_apart = all(neighbour.is_apart_from(one, spacing) for one in (photo, *tried))
            if is_apart and len(witnesses) < wanted:
                hear(neighbour)
    for neighbour in reversed(candidates):
        if len(witnesses) < _FEWEST_WITNESSES and not neighbour.is_of_burst_of(photo):
            hear(neighbour)
    if not witnesses:
        spread = max(len(candidates) // _MOST_WITNESSES, 1)
        for neighbour in candidates[::-spread][:_MOST_WITNESSES]:
            hear(neighbour)
    return witnesses


def _ranked(planes: list[Plane]) -> list[Plane]:
    """Sorted pixel by pixel. For so few, this is many times faster than NumPy's sort."""
    ranked: list[Plane] = []
    for plane in planes:
        for index, lower in enumerate(ranked):
            ranked[index], plane = cv2.min(lower, plane), cv2.max(lower, plane)
        ranked.append(plane)
    return ranked


def _patches(unlike: Plane) -> list[Patch]:
    """The connected areas that are unlike the background, largest first."""
    changed = cv2.morphologyEx((unlike > _OUTLINE).view(np.uint8), cv2.MORPH_OPEN, _THIN)
    joined = cv2.morphologyEx(changed, cv2.MORPH_CLOSE, _GAP)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(joined)
    sizes = stats[1:, cv2.CC_STAT_AREA]
    by_size = np.argsort(-sizes, kind="stable")[:_MOST_PATCHES]
    return [labels == index + 1 for index in by_size if sizes[index] >= _DOUBTFUL_PIXELS]


def _among_themselves(witnesses: list[_Witness]) -> list[Plane]:
    """The unlikeness of a few pairs of them."""
    sketches = [witness.neighbour.still.sketch for witness in witnesses]
    pairs = islice(combinations(sketches, 2) if len(sketches) < 4 else pairwise(sketches), 5)
    planes = [unlikeness(first, second) for first, second in pairs]
    return [plane for plane in planes if plane is not None]


def _unrest(witnesses: list[_Witness]) -> Plane | float:
    """How much more is allowed where they are unlike each other too, as in a windy bush."""
    planes = _among_themselves(witnesses)
    if len(planes) < _ENOUGH_WITNESSES:
        return 1.0
    usual = _ranked(planes)[(len(planes) - 1) // 3]
    unrest: Plane = np.clip(_UNREST_GAIN * cv2.dilate(usual, _GAP), 1, _MOST_UNREST)
    return unrest


def _is_haunt(patch: Patch, still: Still, witnesses: list[_Witness]) -> bool:
    """Whether it is the bare perch or trough at which most of the witnesses have a visitor.

    One of them is then like the photo. The rest differ among themselves, as a background would not.
    """
    unlike = [one for one in witnesses if _share_changed(one.unlikeness, patch) > _SAME_SPOT]
    if len(unlike) == len(witnesses) or len(unlike) < 2:
        return False
    if _edge_ratio(patch, still, unlike) >= _HAUNT:
        return False
    shares = [_share_changed(plane, patch) for plane in _among_themselves(unlike)]
    return bool(shares) and float(np.mean(shares)) > 2 * _SAME_SPOT


def _has_faint_trace(
    unlike: Plane, judged: list[Patch], still: Still, witnesses: list[_Witness]
) -> bool:
    """Whether something is nearly a thing, apart from the patches that were judged already."""
    for patch in _patches(unlike / _FAINT):
        if patch.sum() < _FEWEST_PIXELS or any((patch & one).any() for one in judged):
            continue
        if not (_is_print(patch, still, witnesses) or _is_tip_of_shadow(patch, still, witnesses)):
            return True
    return False


def _is_tip_of_shadow(patch: Patch, still: Still, witnesses: list[_Witness]) -> bool:
    """On plain ground, where no texture shows through it, that looks like a tiny thing."""
    inside = patch.view(np.uint8)
    around = cv2.dilate(inside, _SURROUNDINGS) > cv2.dilate(inside, _GAP)
    greys = [witness.neighbour.still.sketch.grey for witness in witnesses]
    roughness = [cv2.absdiff(grey, cv2.medianBlur(grey, 5))[patch].mean() for grey in greys]
    levels = [grey[patch].mean() + 1 for grey in greys]
    if not around.any() or np.median(np.divide(roughness, levels)) > _PLAIN:
        return False

    def logs(grey: Plane) -> Plane:
        return np.asarray(np.log(cv2.blur(grey, (5, 5))[around] + 10.0))

    usual = np.median([logs(grey) for grey in greys], axis=0)
    shade, sun = np.percentile(logs(still.sketch.grey) - usual, (5, 95))
    return bool(sun - shade > _HARD_SHADOW)


def _share_changed(unlike: Plane, patch: Patch) -> float:
    return float((unlike[patch] > 1).mean())


def _edge_ratio(patch: Patch, still: Still, witnesses: list[_Witness]) -> float:
    """The edges along its outline in the photo, as a share of those in the witnesses."""
    outline = cv2.morphologyEx(patch.view(np.uint8), cv2.MORPH_GRADIENT, _GAP)

    def edges(sketch: Sketch) -> float:
        smooth = cv2.blur(sketch.grey, (3, 3))
        steps = cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, NEIGHBOURS)
        return cv2.mean(steps, outline)[0] / (cv2.mean(smooth)[0] + 1)

    theirs = np.median([edges(witness.neighbour.still.sketch) for witness in witnesses])
    return edges(still.sketch) / max(float(theirs), 1e-6)


def _box_of(patch: Patch) -> Box:
    left, top, width, height = cv2.boundingRect(patch.view(np.uint8))
    rows, columns = patch.shape
    right, bottom = left + width, top + height
    return Box(
        (left + _BLUR if left else 0) / columns,
        (top + _BLUR if top else 0) / rows,
        (right - _BLUR if right < columns else right) / columns,
        (bottom - _BLUR if bottom < rows else bottom) / rows,
    )
