"""What the routes for teaching, filing and reviewing share."""

from contextlib import suppress
from pathlib import Path

import msgspec
from anyio import to_thread
from starlette.responses import Response

from edgeinfer.daemon.editing.choices import checked_name
from edgeinfer.daemon.refusals import GoneError
from edgeinfer.daemon.state import Place
from edgeinfer.errors import ConfigError
from edgeinfer.events import UNKNOWN
from edgeinfer.vision.labels import labels_from

_UNCHANGING = {"Cache-Control": "private, max-age=86400, immutable"}


class AboutRegion(msgspec.Struct):
    camera: str
    region: str

    @property
    def place(self) -> Place:
        return Place(self.camera, self.region)


class AboutItem(AboutRegion):
    id: str


class AboutClass(AboutRegion):
    label: str


def checked_label(text: str) -> str:
    [label] = labels_from([checked_name(text, "class")])
    if label.casefold() == UNKNOWN:
        raise ConfigError(
            f"{UNKNOWN!r} is what a region says when no class fits; choose another name"
        )
    return label


async def read_picture(path: Path, what: str) -> bytes:
    with suppress(OSError):
        return await to_thread.run_sync(path.read_bytes)
    raise GoneError(f"no such {what}")


async def picture_reply(path: Path, what: str) -> Response:
    return Response(await read_picture(path, what), headers=_UNCHANGING, media_type="image/jpeg")
