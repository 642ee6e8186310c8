"""The SQLite file in which undelivered messages outlive the program."""

import os
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from edgeinfer import log

VERSION = 1
_APPLICATION_ID = int.from_bytes(b"eiSP")
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE messages (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL, topic TEXT NOT NULL, body BLOB NOT NULL
    );
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {VERSION};
    COMMIT;
"""
FAULTS = (sqlite3.Error, OSError)


class Message(NamedTuple):
    number: int  # its place in the queue
    id: str
    topic: str
    body: bytes


class Spool:
    """Locked while open, so that two sinks never send or delete each other's messages."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def open(self) -> list[Message]:
        """What an earlier run left. A damaged file is set aside, and what can be read is kept."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        found: list[Message] = []
        try:
            self._load(found)
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
            aside = self._path.rename(f"{self._path}.corrupt-{os.urandom(4).hex()}")
            log.warning("spool is corrupt; set aside", path=str(aside), rescued=len(found))
            self._load([])
            self.update(add=found, drop_before=0)
        return found

    def update(self, *, add: Iterable[Message], drop_before: int) -> None:
        with self._db:
            self._db.execute("DELETE FROM messages WHERE number < ?", [drop_before])
            self._db.executemany("INSERT OR REPLACE INTO messages VALUES (?, ?, ?, ?)", add)

    def close(self) -> None:
        self._db.close()

    def _load(self, found: list[Message]) -> None:
        self._db = db = sqlite3.connect(self._path, timeout=0.5, check_same_thread=False)
        try:
            db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
            kind, version, tables = db.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master)"
                " FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if tables and (kind, version) != (_APPLICATION_ID, VERSION):
                raise sqlite3.NotSupportedError(f"not a spool of version {VERSION}")
            db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
            if not tables:
                db.executescript(_SCHEMA)
            found.extend(map(Message._make, db.execute("SELECT * FROM messages ORDER BY number")))
        except BaseException:
            db.close()
            raise
