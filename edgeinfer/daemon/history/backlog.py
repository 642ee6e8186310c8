"""The changes that wait to be written, in order and within bounds."""

from collections import Counter, deque
from itertools import takewhile

from edgeinfer.daemon.history.entries import Entry, Pictures, Span
from edgeinfer.daemon.history.tables import Change
from edgeinfer.daemon.renames import Rename
from edgeinfer.vision import Frame

MOST_CHANGES = 2000  # of one camera
MOST_FRAMES = 32  # of one camera, that wait for the encoder
MOST_FRAME_BYTES = 64 << 20  # of all cameras, but each may have one picture waiting
MOST_PICTURE_BYTES = 16 << 20  # once they are encoded
BATCH_BYTES = 2 << 20


class Backlog:
    def __init__(self) -> None:
        self.unencoded = deque[Entry]()
        self.lost = 0  # events and visits for which there was no room
        self._changes: list[Change] = []
        self._counts = Counter[str]()  # by camera
        self._picture_bytes = 0

    def __len__(self) -> int:
        return len(self._changes)

    @property
    def is_large(self) -> bool:
        """Whether waiting longer would save no wear, and risk a loss."""
        return self._picture_bytes >= BATCH_BYTES or len(self) >= MOST_CHANGES // 4

    def add(self, change: Span | Rename) -> None:
        if isinstance(change, Rename) or self._has_room_for(change.camera):
            self._append(change)

    def add_entry(self, entry: Entry, frame: Frame | None) -> None:
        """In a flood that the encoder cannot keep up with, it goes without its picture."""
        if not self._has_room_for(entry.camera):
            self.lost += 1
            return
        self._append(entry)
        if frame and self._has_room_for_frame(entry.camera, frame):
            entry.frame = frame
            self.unencoded.append(entry)

    def set_next_pictures(self, pictures: Pictures | None) -> None:
        """Give the first of `unencoded` its pictures, or none if it cannot have any."""
        entry = self.unencoded.popleft()
        entry.frame = None
        entry.pictures = pictures
        self._picture_bytes += _picture_bytes(entry)

    def ready(self) -> list[Change]:
        """All up to the first entry that waits for the encoder."""
        first_unencoded = self.unencoded[0] if self.unencoded else None
        return list(takewhile(lambda change: change is not first_unencoded, self._changes))

    def remove_first(self, count: int) -> None:
        for change in self._changes[:count]:
            self._counts[change.camera] -= 1
            self._picture_bytes -= _picture_bytes(change)
        del self._changes[:count]

    def _append(self, change: Change) -> None:
        self._changes.append(change)
        self._counts[change.camera] += 1

    def _has_room_for(self, camera: str) -> bool:
        return self._counts[camera] < MOST_CHANGES

    def _has_room_for_frame(self, camera: str, frame: Frame) -> bool:
        own = [entry.frame for entry in self.unencoded if entry.frame and entry.camera == camera]
        if self._picture_bytes >= MOST_PICTURE_BYTES or len(own) >= MOST_FRAMES:
            return False
        if all(one.picture is frame.picture for one in own):  # as the regions of one frame are
            return True
        return sum(one.frame.nbytes for one in self.unencoded if one.frame) < MOST_FRAME_BYTES


def _picture_bytes(change: Change) -> int:
    return change.pictures.nbytes if isinstance(change, Entry) and change.pictures else 0
