"""`files`: images and videos on disk, named one by one, by folder or by pattern."""

import glob
import os
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import IO, Any

from edgeinfer.errors import InputError
from edgeinfer.events import FeedEnd
from edgeinfer.filesystem import SYSTEM_FOLDERS, is_hidden
from edgeinfer.sources.extras import require
from edgeinfer.sources.overlap import Part, overlapped
from edgeinfer.sources.pace import check_rate
from edgeinfer.sources.patience import check_patience
from edgeinfer.stream import Notice, Stream
from edgeinfer.vision import IMAGE_SUFFIXES, Frame, Origin
from edgeinfer.vision.formats import blame
from edgeinfer.vision.origin import OLD
from edgeinfer.vision.pictures import BadPicture, EncodedPicture

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".ogv"}
    | {".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".dav", ".mjpg", ".mjpeg"}
    | {".h264", ".264", ".h265", ".265", ".hevc"}
)
_MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES


def files(
    *inputs: str | os.PathLike[str], fps: float | None = None, patience: float | None = None
) -> Stream[Frame]:
    """Stream the frames of images and videos on disk, in order. None is dropped.

    No image is read until a later step needs its pixels. Each video is a feed of its own, and its
    frames' `timestamp` is the time in the recording.

    Args:
        inputs: Each is a file, a folder with all that is below it, a glob pattern, or `-` for one
            image on standard input.
        fps: How many frames to take from each second of a video. By default all are taken.
            The nearest key frame stands in for a frame within half an interval of it.
        patience: If a video's key frames come within so many seconds, `gate`, `motion` and
            `detect` check a still place at those alone, and the rest is decoded only if they
            differ. Something that comes and goes between two key frames can be missed.
    """
    check_rate(fps)
    check_patience(patience)
    names = [os.fspath(one) for one in inputs]
    frames: Stream[Any] = Stream(list(_batches(names)), name="inputs").flat_map(
        partial(_frames_and_ends, fps=fps, patience=patience), name="files"
    )
    return frames.declare(patience=patience)


def _batches(names: list[str]) -> Iterator[list[str]]:
    """Each input alone, but videos that are named in a row together, to be decoded side by side."""
    for is_video, row in groupby(names, lambda name: is_video_name(name) and os.path.isfile(name)):
        if is_video:
            yield list(row)
        else:
            yield from ([name] for name in row)


def _frames_and_ends(
    names: list[str], fps: float | None, patience: float | None
) -> Iterator[Frame | Notice]:
    if len(names) == 1:
        return with_ends(frames_of(names[0], fps, patience))
    return overlapped(with_ends(frames_of_video(name, fps, patience=patience)) for name in names)


def with_ends(frames: Iterable[Frame]) -> Part[Frame | Notice]:
    """Put a `FeedEnd` after each video. That is known once something else follows, or nothing."""
    video = None
    for frame in frames:
        if video and video != frame.source:
            yield FeedEnd(video)
            video = None
        if frame.origin.kind == "video":
            video = frame.source
        yield frame
    if video:
        yield FeedEnd(video)


def frames_of(
    name: str, fps: float | None = None, patience: float | None = None
) -> Iterator[Frame]:
    """The frames of one of the inputs of `files`."""
    if name == "-":
        yield Frame.of(sys.stdin.buffer, "<stdin>")
        return
    folder = name if os.path.isdir(name) else None
    found = False
    for is_video, paths in groupby(find_media(name), is_video_name):
        found = True
        if is_video:
            yield from overlapped(frames_of_video(path, fps, patience=patience) for path in paths)
        else:
            yield from (photo_frame(path, folder) for path in paths)
    if not found:
        verb = "holds" if folder else "matches"
        raise InputError(name, f"{verb} no images or videos")


def photo_frame(path: str, folder: str | None) -> Frame:
    """The frame of a photo, which is read later. `folder` is the input that it was found in."""
    origin = Origin(path, kind="folder" if folder else "image", folder=folder, expires=OLD)
    return Frame(EncodedPicture(path, path), origin)


def frames_of_video(
    path: str, fps: float | None, file: IO[bytes] | None = None, patience: float | None = None
) -> Part[Frame]:
    """The frames of one video. A failure takes a frame's place, so that later files still count.

    With a `file` to read, `path` is only its name.
    """
    try:
        with blame(path):
            require("av", "a video")
        from edgeinfer.sources.video import video_frames

        yield from video_frames(path, fps, file, patience=patience)
    except InputError as error:
        yield Frame(BadPicture(path, error.cause), Origin(path))


def find_images(name: str) -> Iterator[str]:
    """The images that one input stands for, sorted. A file that is named outright always counts."""
    return _find(name, IMAGE_SUFFIXES)


def find_media(name: str) -> Iterator[str]:
    """The same, with videos too."""
    return _find(name, _MEDIA_SUFFIXES)


def _find(name: str, suffixes: frozenset[str]) -> Iterator[str]:
    """`suffixes` choose among the files of a folder, and among the matches of a pattern."""
    if os.path.isdir(name):
        yield from _walk(name, suffixes, set())
    elif os.path.lexists(name) or glob.escape(name) == name:  # `[1].jpg` may be a real name
        yield name
    else:
        yield from _expand(name, suffixes)


def _expand(pattern: str, suffixes: frozenset[str]) -> Iterator[str]:
    seen: set[tuple[int, int]] = set()
    for match in sorted(glob.iglob(os.path.expanduser(pattern), recursive=True)):
        wildcard_parts = set(Path(match).parts) - set(Path(pattern).parts)
        if _is_special(match) or any(part.lower() in SYSTEM_FOLDERS for part in wildcard_parts):
            continue
        if not os.path.isdir(match):
            if _is_wanted(match, suffixes):
                yield match
        elif "**" not in pattern:  # which matches the files inside as well
            yield from _walk(match, suffixes, seen)


def is_image_name(path: str) -> bool:
    """Whether the name is that of an image, and is not hidden."""
    return _is_wanted(path, IMAGE_SUFFIXES)


def is_media_name(path: str) -> bool:
    """Whether the name is that of an image or a video, and is not hidden."""
    return _is_wanted(path, _MEDIA_SUFFIXES)


def is_video_name(path: str) -> bool:
    """Whether the name is that of a video. A hidden one counts, as it may be named outright."""
    return _suffix(path) in VIDEO_SUFFIXES


def _is_wanted(path: str, suffixes: frozenset[str]) -> bool:
    return not is_hidden(os.path.basename(path)) and _suffix(path) in suffixes


def _suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def _walk(folder: str, suffixes: frozenset[str], seen: set[tuple[int, int]]) -> Iterator[str]:
    """Follows links, but enters no folder twice, so a loop of links ends."""
    try:
        status = os.stat(folder)
        identity = status.st_dev, status.st_ino
        if identity in seen:
            return
        seen.add(identity)
        with os.scandir(folder) as entries:
            listing = sorted((entry.name, _is_folder(entry)) for entry in entries)
    except OSError:
        yield folder  # reading it fails for the same cause, in its place and alone
        return
    for name, is_folder in listing:
        path = os.path.join(folder, name)
        if is_folder and not is_hidden(name):
            yield from _walk(path, suffixes, seen)
        elif not is_folder and _is_wanted(name, suffixes) and not _is_special(path):
            yield path


def _is_special(path: str) -> bool:
    """Reading a pipe or a device could wait for ever."""
    return not os.path.isfile(path) and not os.path.isdir(path) and os.path.exists(path)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
