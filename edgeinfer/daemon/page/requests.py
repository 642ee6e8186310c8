"""What the page's routes share: reading a request, and finding its camera."""

from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta
from starlette.exceptions import HTTPException
from starlette.requests import Request

from edgeinfer.daemon.api.limits import read_body
from edgeinfer.daemon.refusals import GoneError
from edgeinfer.daemon.runner import CameraRunner
from edgeinfer.daemon.site import Site

T = TypeVar("T")

Name = Annotated[str, Meta(min_length=1, max_length=200)]


async def read(request: Request, kind: type[T]) -> T:
    """What was asked, in the query of a GET or else in the JSON body."""
    if request.method in ("GET", "HEAD"):
        asked: T = convert(dict(request.query_params), kind)
        return asked
    try:
        return msgspec.json.decode(await read_body(request), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise HTTPException(400, str(error)[:200]) from None


def convert(words: object, kind: Any) -> Any:
    try:
        return msgspec.convert(words, kind, strict=False)
    except msgspec.ValidationError as error:
        raise HTTPException(400, str(error)[:200]) from None


def runner_of(site: Site, camera: str) -> CameraRunner:
    """Its `plan` is the one that runs. `site.plan` also has the regions that are not watched."""
    runner = site.cameras.runners.get(camera)
    if runner is None or camera not in site.plan.cameras:
        raise GoneError.camera(camera)
    return runner
