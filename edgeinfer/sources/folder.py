"""`watch_folder`: the images in a folder, and each new one once it is whole."""

import itertools
import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from edgeinfer.errors import ConfigError, InputError
from edgeinfer.sources.extras import require
from edgeinfer.sources.files import find_images, is_hidden, is_image_name
from edgeinfer.sources.live import FIRST_RETRY, State
from edgeinfer.steps.events import Status
from edgeinfer.stream import Stream, stopping
from edgeinfer.vision import Frame, Origin, Picture, formats
from edgeinfer.vision.pictures import BadPicture, EncodedPicture

REMEMBERED = 10_000  # files. Older ones are told from new ones by their time
_SETTLE = 0.15  # seconds for which a file must not have changed
_TICK_MS = 100
_NOT_UTF8 = re.compile(r"[\udc80-\udcff]")


def watch_folder(
    path: str | os.PathLike[str], *, name: str | None = None, timeout: float = 60.0
) -> Stream[Frame]:
    """A frame for each image in a folder and below it, now and later. None is dropped.

    A file that is still not a whole image `timeout` seconds after its last change is given up.
    Steps and sinks know the folder by its `name`, which is its path by default.
    """
    require("watchfiles", "a watched folder")
    if not Path(folder := os.fspath(path)).is_dir():
        raise ConfigError(f"{folder}: is not a folder")
    if _NOT_UTF8.search(os.path.realpath(folder)):
        raise ConfigError(f"{folder}: cannot be watched, since its path is not UTF-8: rename it")
    return Stream.labelled(partial(_watch, folder, timeout), name or folder, name="folder")


def _watch(folder: str, timeout: float, name: str) -> Iterator[Frame | Status]:
    from watchfiles import Change, watch

    state, inbox, stop = State(name), _Inbox(name, timeout), stopping()
    while not stop.is_set():
        try:
            root = Path(folder).resolve(strict=True)
            identity = root.stat()
            ticks = watch(
                root,
                watch_filter=None,
                debounce=_TICK_MS,
                rust_timeout=_TICK_MS,
                yield_on_timeout=True,
                stop_event=stop,
                ignore_permission_denied=True,
            )
            with closing(ticks):
                for tick, changes in enumerate(ticks):
                    gone = (Change.deleted, str(root)) in changes
                    if gone or not os.path.samestat(identity, Path(folder).stat()):
                        raise FileNotFoundError(0, "the folder was removed")
                    yield from state.online()
                    if tick == 0:  # only now, so that no file comes between listing and watching
                        inbox.notice_all(folder, added=False)
                    for change, changed in changes:
                        parts = Path(changed).relative_to(root).parts
                        if parts and not any(map(is_hidden, parts)):
                            path = os.path.join(folder, *parts)  # noqa: PTH118 - as it was spelt
                            inbox.notice(path, added=change is Change.added)
                    yield from inbox.whole_files()
        except (OSError, RuntimeError) as error:
            # The watcher gives up at a name that is not UTF-8. The next listing finds that file.
            if "Unable to decode path" in str(error):
                yield from inbox.whole_files()
            else:
                yield from state.offline(getattr(error, "strerror", None) or str(error))
            stop.wait(FIRST_RETRY)


class _Version(NamedTuple):
    modified: int  # nanoseconds
    size: int


class _Inbox:
    """The files that have been noticed but not yet passed on."""

    def __init__(self, name: str, timeout: float) -> None:
        self._name, self._timeout = name, timeout
        self._waiting: dict[str, tuple[_Version, float]] = {}  # and when to look at it again
        self._partial: set[str] = set()
        self._done: dict[str, _Version] = {}
        self._forgotten = -1  # the latest change among the files that have left `_done`
        self._numbers = itertools.count()

    def notice(self, path: str, *, added: bool) -> None:
        """Something happened to a file or a folder, though perhaps only to its permissions."""
        if added and Path(path).is_dir():
            self.notice_all(path, added=True)
        elif not is_image_name(path):
            return
        elif (version := _version(path)) is None:
            self._done.pop(path, None)
        elif version != self._done.get(path) and (added or version.modified > self._forgotten):
            self._waiting[path] = version, time.monotonic() + _SETTLE
            self._partial.discard(path)

    def notice_all(self, folder: str, *, added: bool) -> None:
        for path in find_images(folder):
            if not Path(path).is_dir():  # one that cannot be listed
                self.notice(path, added=added)

    def whole_files(self) -> Iterator[Frame]:
        """Oldest first."""
        now = time.monotonic()
        ripe = [(seen.modified, path) for path, (seen, at) in self._waiting.items() if at <= now]
        for _, path in sorted(ripe):
            version, _ = self._waiting.pop(path)
            picture, whole = _read(path)
            overdue = path in self._partial
            self._partial.discard(path)
            if _version(path) != version:
                self.notice(path, added=True)
            elif whole or overdue:
                self._remember(path, version)
                number, captured_at = next(self._numbers), version.modified / 1e9
                origin = Origin(
                    path, number, captured_at, time.monotonic(), folder=self._name, live=True
                )
                yield Frame(picture, origin)
            else:
                self._waiting[path] = version, time.monotonic() + self._timeout
                self._partial.add(path)

    def _remember(self, path: str, version: _Version) -> None:
        self._done.pop(path, None)
        self._done[path] = version
        if len(self._done) > REMEMBERED:
            oldest = self._done.pop(next(iter(self._done)))
            # A file dated in the future must not hide the changes until then.
            self._forgotten = max(self._forgotten, min(oldest.modified, time.time_ns()))


def _version(path: str) -> _Version | None:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return _Version(status.st_mtime_ns, status.st_size) if stat.S_ISREG(status.st_mode) else None


def _read(path: str) -> tuple[Picture, bool]:
    """The picture, and whether the file is whole."""
    try:
        with formats.blame(path):
            data = formats.read_path(path)
            picture = EncodedPicture(data, path)
            if formats.identify(data) != "Jpeg":
                return picture, bool(picture.size)  # decodes it, which is not done again
            header = formats.open_jpeg(data).fp
            # A thumbnail has an end marker too, but it lies within the header.
            return picture, header is not None and data.find(b"\xff\xd9", header.tell()) > 0
    except InputError as error:
        return BadPicture(path, error.cause), False
