"""The files of a card as a list, so that a run can leave out those that are done."""

import os
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from edgeinfer.errors import ConfigError, DeliveryError
from edgeinfer.sources.files import (
    find_media,
    frames_of_video,
    is_video_name,
    photo_frame,
    with_ends,
)
from edgeinfer.sources.overlap import Part, overlapped
from edgeinfer.sources.pace import check_rate
from edgeinfer.stream import Notice, Stream
from edgeinfer.vision import Frame


class CardFile(NamedTuple):
    path: str
    folder: str | None  # the input that it was found in, if that is a folder


class Card:
    """The photos and clips of `inputs`, each once. A folder's photos come before its clips."""

    def __init__(self, inputs: Sequence[str]) -> None:
        self._series: dict[tuple[Path, bool], list[CardFile]] = {}  # by folder, and whether clips
        seen = set()
        for name in inputs:
            paths = list(find_media(name))
            if not paths or not os.path.lexists(paths[0]):
                raise ConfigError(f"{name}: no images or videos are there")
            folder = name if Path(name).is_dir() else None
            for path in paths:
                real_path = os.path.realpath(path)
                if real_path not in seen:
                    seen.add(real_path)
                    self._add(CardFile(path, folder))

    def _add(self, file: CardFile) -> None:
        parent = Path(file.path).parent
        photos = self._series.setdefault((parent, False), [])
        clips = self._series.setdefault((parent, True), [])
        (clips if is_video_name(file.path) else photos).append(file)

    @property
    def paths(self) -> list[str]:
        return [file.path for series in self._series.values() for file in series]

    def frames(
        self, wanted: Collection[str], reach: int, fps: float | None, patience: float | None = None
    ) -> Stream[Frame]:
        """The frames of the `wanted` paths, and of the `reach` neighbours on either side of each.

        A clip that is only a neighbour gives just its first frame.
        """
        check_rate(fps)
        batches: list[list[CardFile]] = []  # the clips of a folder are decoded side by side
        for (_, is_clips), series in self._series.items():
            # Among clips, one that cannot be opened does not count as a neighbour.
            files = _with_neighbours(series, wanted, 2 * reach if is_clips else reach)
            batches += [files] if is_clips else [[file] for file in files]

        def read(batch: list[CardFile]) -> Iterator[Frame | Notice]:
            parts = (_read(file, wanted, fps, patience) for file in batch)
            return next(parts) if len(batch) == 1 else overlapped(parts)

        frames: Stream[Any] = Stream(batches, name="inputs").flat_map(read, name="files")
        return frames.declare(patience=patience)


def _with_neighbours(series: list[CardFile], wanted: Collection[str], reach: int) -> list[CardFile]:
    kept: set[int] = set()
    for index, file in enumerate(series):
        if file.path in wanted:
            kept.update(range(index - reach, index + reach + 1))
    return [file for index, file in enumerate(series) if index in kept]


def _read(
    file: CardFile, wanted: Collection[str], fps: float | None, patience: float | None
) -> Part[Frame | Notice]:
    folder = Path(file.path).parent
    if not folder.is_dir():  # or all that is left would be written off as unreadable
        raise DeliveryError(f"{folder}: is gone. Put the card back, and run this again")
    if not is_video_name(file.path):
        yield photo_frame(file.path, file.folder)
        return
    frames = frames_of_video(file.path, fps, patience=patience)
    yield from with_ends(frames if file.path in wanted else islice(frames, 1))
