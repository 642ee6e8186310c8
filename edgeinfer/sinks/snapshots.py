"""A picture of each event, in a folder that never outgrows its cap."""

import io
import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from PIL import Image

from edgeinfer.cache import write_atomically
from edgeinfer.errors import ConfigError, InputError
from edgeinfer.reminder import Reminder
from edgeinfer.sinks.courier import PathLike
from edgeinfer.steps.events import Event
from edgeinfer.stream import Stage, stage
from edgeinfer.vision import Prediction

_ID = "[0-9a-f]{32}"
# The optional parts match the draft that a power cut can leave behind.
_OWN_NAME = re.compile(rf"\.?(\d{{8,}})_\d{{8}}T\d{{6}}Z_.*_{_ID}\.jpg(\.[0-9a-f]{{12}})?")


def snapshots(
    folder: PathLike, *, max_bytes: int = 500_000_000
) -> Stage[Callable[[Event | Prediction], None]]:
    """Save a JPEG of each event's region. Past `max_bytes`, the oldest snapshots are deleted.

    The events must come from `classify(keep_frames=True)`.
    """
    path = Path(folder).expanduser().absolute()
    if not (isinstance(max_bytes, int | float) and max_bytes > 0):
        raise ConfigError(f"max_bytes must be a number above 0, not {max_bytes!r}")
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises if access is denied)
        raise ConfigError(f"{path}: is a file; snapshots need a folder")

    @stage
    def snapshots() -> Iterator[Callable[[Event | Prediction], None]]:
        trouble = Reminder("snapshot not saved", folder=str(path))
        album, lock = None, threading.Lock()

        def save(result: Event | Prediction) -> None:
            nonlocal album
            if not isinstance(result, Event | Prediction) or result.frame is None:
                raise ConfigError("snapshots needs events from classify(keep_frames=True)")
            try:
                Image.fromarray(result.frame.pixels).save(jpeg := io.BytesIO(), "JPEG", quality=85)
                with lock:
                    album = album or _Album(path, max_bytes)
                    album.add(_title(result), jpeg.getvalue())
            except (OSError, InputError) as error:
                trouble.note(cause=getattr(error, "strerror", None) or str(error))

        yield save
        trouble.flush()

    return snapshots()


class _Album:
    """The snapshots in a folder. Their numbers give their order, since the clock can step."""

    def __init__(self, folder: Path, max_bytes: float) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        folder.mkdir(parents=True, exist_ok=True)
        found = []
        for path in folder.iterdir():
            if (own := _OWN_NAME.fullmatch(path.name)) and path.is_file():
                with suppress(FileNotFoundError):
                    found.append((int(own[1]), path.name, path.stat().st_size))
        self._files = deque(sorted(found))
        self._bytes = sum(size for *_, size in found)
        self._number = self._files[-1][0] if found else 0

    def add(self, title: str, jpeg: bytes) -> None:
        if len(jpeg) > self._max_bytes:
            raise InputError(title, f"its {len(jpeg)} bytes are more than max_bytes")
        while self._bytes + len(jpeg) > self._max_bytes:
            _, oldest, size = self._files[0]
            (self._folder / oldest).unlink(missing_ok=True)
            self._files.popleft()
            self._bytes -= size
        self._number += 1
        name = f"{self._number:08}_{title}.jpg"
        write_atomically(self._folder / name, jpeg)
        self._files.append((self._number, name, len(jpeg)))
        self._bytes += len(jpeg)


def _title(result: Event | Prediction) -> str:
    label, id = (
        (result.label, result.id) if isinstance(result, Event) else (result.top[0].label, "")
    )
    when = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(result.captured_at))
    words = [_slug(text) for text in (*result.origin.key, label) if text]
    return "_".join([when, *words, id if re.fullmatch(_ID, id) else os.urandom(16).hex()])


def _slug(text: str) -> str:
    """Letters and digits of any script, few enough for any file system."""
    return re.sub(r"[\W_]+", "-", text).strip("-").encode()[:40].decode(errors="ignore")
