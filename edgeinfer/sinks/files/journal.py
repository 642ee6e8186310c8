"""A file of results that an interrupted run goes on with."""

import hashlib
import json
import os
import time
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

from edgeinfer import database
from edgeinfer.errors import ConfigError, DeliveryError

_FORMAT = database.Format(
    "record of progress",
    b"eiPr",
    (
        "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT);"
        "CREATE TABLE files (path BLOB, fingerprint TEXT, rows BLOB);",
        "ALTER TABLE files ADD COLUMN identity TEXT;",
    ),
)
_SAVE_SECONDS = 0.5  # between two saves, each of which waits for the disk
_FINGERPRINT_BYTES = 1 << 14
_ZONE_SECONDS = 900  # all time zones differ by multiples of it


class Journal:
    """The output at `path`, and a hidden database beside it that says which files are done.

    Rows go into the database first, together with their file. So the output can only ever lack
    some of them, and is mended by appending. Only one run at a time can have it open.
    """

    def __init__(self, path: Path, settings: Mapping[str, object], header: str) -> None:
        """`settings` decide the results. Raises `ConfigError` if an earlier run had others."""
        self.path = path
        self._unsaved: list[tuple[bytes, str, bytes, str | None]] = []
        self._saved_at = time.monotonic()
        self._done: dict[bytes, set[str]] = {}
        self._places: dict[str, list[bytes]] = {}  # where the done files were, by their identity
        if path.exists() and not path.is_file():
            raise ConfigError(f"{path}: is not a file; --output takes a .csv or .jsonl file")
        store = path.with_name(f".{path.name}.progress")
        if path.exists() and path.stat().st_size and not store.exists():
            raise ConfigError(f"{path}: exists, and no run left its progress: name a new file")
        try:
            self._db = database.connect(store, _FORMAT)
        except database.FAULTS as error:
            if database.is_lock(error):
                raise ConfigError(f"{path}: another run is writing it") from None
            raise ConfigError(f"{store}: cannot keep the progress: {error}") from None
        try:
            self._open({name: json.dumps(value) for name, value in settings.items()}, header)
        except BaseException:
            self._db.close()
            raise

    def has(self, source: str) -> bool:
        """Whether that file is done, here or before its card got another path. Ask only once.

        Another card's file at the same path is not.
        """
        fingerprints = self._done.get(_key(source))
        if fingerprints is not None and _fingerprint(source) in fingerprints:
            return True
        return self._has_moved(source)

    def add(self, source: str, rows: str) -> None:
        """Note a file as done, with all its rows. Those may be none."""
        content = rows.encode(errors="backslashreplace")
        self._unsaved.append((_key(source), _fingerprint(source), content, _identity(source)))
        if time.monotonic() - self._saved_at >= _SAVE_SECONDS:
            self._save()

    def close(self) -> None:
        try:
            self._save()
        finally:
            self._db.close()

    def _has_moved(self, source: str) -> bool:
        """Whether it is a done file that has left its place. Each of those stands for one only."""
        identity = _identity(source) if self._places else None
        places = self._places.get(identity or "", [])
        for place in places:
            if _identity(os.fsdecode(place)) != identity:
                places.remove(place)
                return True
        return False

    def _open(self, settings: dict[str, str], header: str) -> None:
        earlier = dict(self._db.execute("SELECT name, value FROM settings"))
        [[count, length]] = self._db.execute("SELECT count(*), total(length(rows)) FROM files")
        # The first entry is the header. Whoever deletes the output wants to start anew.
        if not self.path.exists() or (count <= 1 and self.path.stat().st_size <= length):
            self.path.unlink(missing_ok=True)  # so that a stop before the write starts anew too
            statements: list[database.Statement] = [
                ("DELETE FROM files", [()]),
                ("DELETE FROM settings", [()]),
                ("INSERT INTO settings VALUES (?, ?)", list(settings.items())),
                ("INSERT INTO files VALUES (x'', '', ?, NULL)", [(header.encode(),)]),
            ]
            database.write(self._db, lambda: statements)
            self.path.touch()
        elif earlier != settings:
            changed = [name for name in settings if earlier.get(name) != settings[name]]
            raise ConfigError(
                f"{self.path}: was begun with another {', '.join(changed)}: "
                "give the same as then, or name a new file"
            )
        with self.path.open("r+b") as file:
            self._mend(file)

    def _mend(self, file: BinaryIO) -> None:
        query = "SELECT path, fingerprint, rows, identity FROM files ORDER BY rowid"
        for path, fingerprint, rows, identity in self._db.execute(query):
            self._done.setdefault(path, set()).add(fingerprint)
            if identity:
                self._places.setdefault(identity, []).append(path)
            start = file.tell()
            present = file.read(len(rows))
            if present == rows:
                continue
            # A power cut can leave zeros in place of what was written last.
            pairs = zip(present, rows, strict=False)
            if any(byte not in (0, wanted) for byte, wanted in pairs):
                raise self._changed()
            file.seek(start)
            file.write(rows)
        if file.read(1):
            raise self._changed()

    def _changed(self) -> ConfigError:
        return ConfigError(f"{self.path}: was changed since it was written: name a new file")

    def _save(self) -> None:
        unsaved = self._unsaved
        self._unsaved = []
        if not unsaved:
            return
        try:
            database.write(self._db, lambda: [("INSERT INTO files VALUES (?, ?, ?, ?)", unsaved)])
            with self.path.open("ab") as file:
                file.write(b"".join(rows for _, _, rows, _ in unsaved))
        except database.FAULTS as error:
            cause = getattr(error, "strerror", None) or error
            raise DeliveryError(f"{self.path}: cannot be written: {cause}") from error
        self._saved_at = time.monotonic()


def _key(source: str) -> bytes:
    return os.fsencode(os.path.realpath(source))


def _fingerprint(source: str) -> str:
    """Not its time, which on a memory card shifts with the reader's time zone."""
    try:
        if not Path(source).is_file():
            return ""
        with Path(source).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            return f"{size} {zlib.crc32(file.read(_FINGERPRINT_BYTES))}"
    except OSError:
        return ""


def _identity(source: str) -> str | None:
    """What a file keeps under any path: its name, size, time but for the zone, and three samples.

    None if that could not tell it from another card's file, as when it is empty.
    """
    path = Path(os.path.realpath(source))
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            size = status.st_size
            seconds = int(status.st_mtime) % _ZONE_SECONDS // 2  # FAT keeps only even seconds
            digest = hashlib.sha256(ascii((path.name, size, seconds)).encode())
            for start in 0, size // 2, max(size - _FINGERPRINT_BYTES, 0):
                file.seek(start)
                digest.update(file.read(_FINGERPRINT_BYTES))
    except OSError:
        return None
    return digest.hexdigest() if size else None
