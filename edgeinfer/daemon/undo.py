"""Takes back what was destroyed on the page. Its files are deleted only once that is too late."""

import secrets
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from edgeinfer.daemon.refusals import GoneError
from edgeinfer.daemon.state import SiteState

UNDO_SECONDS = 3600.0
MOST_OFFERS = 200


class _Offer(NamedTuple):
    take_back: Callable[[], Awaitable[object]]
    files: frozenset[str]  # within the state folder
    until: float


class UndoLog:
    """Offers end with the process. The store lists their files, so that a restart leaks none."""

    def __init__(self, state_folder: Path, state: Callable[[], SiteState]) -> None:
        self._state_folder = state_folder
        self._state = state
        self._offers: dict[str, _Offer] = {}

    def offer(
        self, take_back: Callable[[], Awaitable[object]], files: Iterable[Path | str] = ()
    ) -> str:
        """Give a token for `undo`. Later, `files` are deleted unless the state names them again."""
        folder = self._state_folder
        names = frozenset((folder / file).relative_to(folder).as_posix() for file in files)
        self._state().store.update({("trash", name): True for name in names}, sync=False)
        token = secrets.token_hex(8)
        self._offers[token] = _Offer(take_back, names, time.monotonic() + UNDO_SECONDS)
        if len(self._offers) > MOST_OFFERS:
            del self._offers[next(iter(self._offers))]
        return token

    async def undo(self, token: str) -> None:
        """If this raises, the offer stands."""
        offer = self._offers.get(token)
        if offer is None or offer.until < time.monotonic():
            raise GoneError("that was undone already, or can no longer be undone")
        # Its files stay spared meanwhile, and a second tap finds it taken.
        self._offers[token] = offer._replace(take_back=_under_way)
        try:
            await offer.take_back()
        except BaseException:
            self._offers[token] = offer
            raise
        self._offers.pop(token, None)

    def empty_trash(self) -> None:
        """Delete the files that no offer and no region needs. It blocks."""
        state = self._state()
        now = time.monotonic()
        trash = {key[1] for key in state.store.keys("trash")}
        for offer in list(self._offers.values()):
            if offer.until > now:
                trash -= offer.files
        in_use = {file for camera in state.cameras.values() for file in camera.files}
        for name in trash - in_use:
            with suppress(OSError):
                (self._state_folder / name).unlink(missing_ok=True)
                (self._state_folder / name).parent.rmdir()  # with its last file
        state.store.update({("trash", name): None for name in trash}, sync=False)


async def _under_way() -> None:
    raise GoneError("that is being undone already")
