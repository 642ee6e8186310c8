"""`Store`: small values by key, in a file that outlasts the program."""

import json
import os
import threading
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self, TypeAlias, TypeVar

import msgspec

from edgeinfer import database, log
from edgeinfer.errors import ConfigError, EdgeInferError
from edgeinfer.throttled_log import ThrottledLog

T = TypeVar("T")
Key: TypeAlias = tuple[str, ...]

RETRY_SECONDS = 1.0
FORMAT = database.Format(
    "memory",
    b"eiST",
    ("CREATE TABLE entries (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;",),
    is_private=True,
)

_open_stores = weakref.WeakValueDictionary[Path, "Store"]()
_opening = threading.Lock()


class StorageError(EdgeInferError):
    """A change could not be saved, and so was not made."""


class Store:
    """Any thread may use it. What the disk cannot take is held in memory, and written later."""

    def __init__(self, path: Path | None = None) -> None:
        """Raises `ConfigError` if another program has the file. Without one, nothing lasts."""
        self.transient: dict[Key, Any] = {}  # for the next run in this process; never written
        self.fault: str | None = None  # why the file cannot be written at present
        self.damaged_file: Path | None = None  # where it was put, if the file was found damaged
        self._path = path
        self._is_copy = False  # the file did not open, so `_db` is a copy that is only read
        self._lock = threading.RLock()
        self._unsaved: dict[str, str | None] = {}
        self._retry: threading.Timer | None = None
        self._fault_log = ThrottledLog("memory cannot be kept on disk", path=str(path))
        self._open()

    @classmethod
    def at(cls, memory: "Memory") -> "Store":
        """The one store of that file in this process. It closes when it is no longer used."""
        if isinstance(memory, Store):
            return memory
        path = database.check_path(memory, FORMAT)
        with _opening:
            store = _open_stores.get(path) or cls(path)
            _open_stores[path] = store
            return store

    @classmethod
    def copy_of(cls, path: Path) -> Self:
        """What the file holds, in memory. Its owner may be running."""
        store = cls()
        store._close()
        store._use(database.copy_into_memory(path, FORMAT))
        return store

    @property
    def is_durable(self) -> bool:
        """Whether all that it was told is on disk."""
        return self._path is not None and not (self._is_copy or self._unsaved)

    def get(self, key: Key, kind: type[T]) -> T | None:
        """The value, or None if there is none or it is no `kind`."""
        with self._lock:
            text = self._read(json.dumps(key))
        try:
            return None if text is None else msgspec.convert(json.loads(text), kind)
        except (ValueError, msgspec.ValidationError):
            return None

    def keys(self, *prefix: str) -> Iterator[Key]:
        """Those that begin with `prefix`, and are longer."""
        start = f"{json.dumps(prefix)[:-1]},"
        with self._lock:
            query = "SELECT key FROM entries WHERE key BETWEEN ? AND ?"
            found = {key for [key] in self._query(query, start, f"{start}~")}
            for key, text in self._unsaved.items():
                if text is None:
                    found.discard(key)
                elif key.startswith(start):
                    found.add(key)
        return (tuple(json.loads(key)) for key in sorted(found))

    def update(self, entries: Mapping[Key, object], *, sync: bool = True) -> None:
        """Set them all, or after a crash none. The value None removes an entry.

        Without `sync` it is far quicker, but a power cut may undo it.
        """
        with self._lock:
            self._unsaved |= self._changes(entries)
            if self._is_copy:
                self._retry_later()
            else:
                self._save(sync)

    def commit(self, entries: Mapping[Key, object]) -> None:
        """As `update`, but raises `StorageError` and changes nothing unless they reach the disk."""
        with self._lock:
            if not self._save(also=self._changes(entries)):
                raise StorageError(f"not saved: {self.fault or 'the store is closed'}")

    def close(self) -> None:
        with self._lock:
            self._save()
            if self._retry:
                self._retry.cancel()
            self._close()

    def _open(self) -> None:
        try:
            self._use(database.connect(self._path, FORMAT))
            self._is_copy = False
        except database.FAULTS as error:
            if database.is_lock(error):
                raise ConfigError(f"{self._path}: is in use by another program") from None
            if database.is_damage(error) and self._set_aside():
                self._open()
                self._save()
            else:
                self._note(error)
                self._use(database.copy_into_memory(self._path, FORMAT))
                self._is_copy = True

    def _use(self, db: database.Connection) -> None:
        self._db = db
        self._close = weakref.finalize(self, db.close)

    def _set_aside(self) -> bool:
        """Move the damaged file away, and take what can still be read from it."""
        assert self._path
        try:
            self.damaged_file = database.set_aside(self._path, FORMAT)
        except OSError:
            return False
        rows = database.salvage(self.damaged_file, "SELECT key, value FROM entries ORDER BY key")
        for key, text in rows:
            if _is_key(key) and isinstance(text, str):
                self._unsaved.setdefault(key, text)
        log.warning("memory is corrupt; set aside", path=str(self.damaged_file))
        return True

    def _changes(self, entries: Mapping[Key, object]) -> dict[str, str | None]:
        changes = {}
        for key, value in entries.items():
            name = json.dumps(key)
            text = None if value is None else json.dumps(msgspec.to_builtins(value))
            if text != self._read(name):
                changes[name] = text
        return changes

    def _read(self, name: str) -> str | None:
        if name in self._unsaved:
            return self._unsaved[name]
        rows = self._query("SELECT value FROM entries WHERE key = ?", name)
        if rows:
            return rows[0][0]
        return self._unsaved.get(name)  # which the query may just have salvaged

    def _query(self, sql: str, *values: str) -> list[tuple[str]]:
        try:
            return self._db.execute(sql, values).fetchall()
        except database.FAULTS as error:
            if self._close.alive:
                self._recover(error)
                self._retry_later()
            return []

    def _save(self, sync: bool = True, also: Mapping[str, str | None] = {}) -> bool:
        """Write what is unsaved, and `also`, which is not kept if that fails."""

        def statements() -> Iterator[database.Statement]:
            yield "DELETE FROM entries WHERE key = ?", ([k] for k, v in changes if v is None)
            yield "REPLACE INTO entries VALUES (?, ?)", ((k, v) for k, v in changes if v)

        changes = {**self._unsaved, **also}.items()
        if not (changes and self._close.alive):
            return not changes
        try:
            if self._path and not self._is_copy and not self._path.exists():
                self._keep_rows_of_deleted_file()
                changes = {**self._unsaved, **also}.items()
            if self._is_copy:
                db = database.connect(self._path, FORMAT)
                self._close()
                self._use(db)
                self._is_copy = False
            database.write(self._db, statements, sync=sync)
        except database.FAULTS as error:
            self._recover(error)
            self._retry_later()
            return False
        self._unsaved.clear()
        self.fault = None
        return True

    def _keep_rows_of_deleted_file(self) -> None:
        """SQLite would go on writing to it, and all would be lost at the close."""
        for key, text in self._db.execute("SELECT key, value FROM entries"):
            self._unsaved.setdefault(key, text)
        self._close()
        self._use(database.connect(None, FORMAT))
        self._is_copy = True

    def _retry_later(self) -> None:
        def save_again() -> None:
            with self._lock:
                self._retry = None
                self._save()

        if self._unsaved and not self._retry:
            self._retry = threading.Timer(RETRY_SECONDS, save_again)
            self._retry.daemon = True
            self._retry.start()

    def _recover(self, error: Exception) -> None:
        self._note(error)
        if database.is_damage(error) and self._path and not self._is_copy:
            self._close()
            self._set_aside()
            self._open()

    def _note(self, error: Exception) -> None:
        self.fault = f"{self._path}: {getattr(error, 'strerror', None) or error}"
        self._fault_log.note(cause=str(error))


def _is_key(text: Any) -> bool:
    try:
        return bool(msgspec.convert(json.loads(text), Key))
    except (ValueError, TypeError, msgspec.ValidationError):
        return False


Memory: TypeAlias = str | os.PathLike[str] | Store
