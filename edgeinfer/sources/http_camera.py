"""HTTP cameras: an MJPEG stream or a snapshot URL, whose pictures stay encoded, or else video."""

import re
import ssl
import time
from contextlib import closing
from functools import lru_cache
from http.client import HTTPResponse

import httpx2

from edgeinfer import log
from edgeinfer.errors import MissingExtraError
from edgeinfer.network.address import Address
from edgeinfer.network.http import FAULTS, Client
from edgeinfer.network.transport import body_of
from edgeinfer.sources.extras import require
from edgeinfer.sources.live import OfflineError, Shot, Shots
from edgeinfer.sources.logins import CameraLogin, Reply
from edgeinfer.sources.mjpeg import MAX_PICTURE_BYTES, MultipartReader, check_picture_size
from edgeinfer.sources.pace import Pace
from edgeinfer.sources.trust import naming_the_certificate
from edgeinfer.stream import stopping
from edgeinfer.vision import formats
from edgeinfer.vision.pictures import EncodedPicture

SNAPSHOT_FPS = 1.0
_MAX_REDIRECTS = 10
_PAGES = re.compile("text|json|xml")


def web_shots(
    address: Address,
    fps: float | None,
    timeout: float,
    name: str,
    *,
    tls: ssl.SSLContext | None = None,
    hwaccel: str | None = None,
    patience: float | None = None,
) -> Shots:
    """The pictures of the camera called `name`. Its answer tells a stream from a snapshot."""
    stop = stopping()
    polls = Pace(fps or SNAPSHOT_FPS)
    login = CameraLogin(address)
    try:
        while not stop.wait(max(0, polls.due - time.monotonic())):
            polls.advance(time.monotonic())
            # Many cameras serve only a few connections, so none is held between two snapshots.
            with (
                Client(timeout, stop, tls) as client,
                closing(_get(client, address, login, timeout)) as response,
            ):
                body = body_of(response)
                start = body.read(8)
                if body.headers.get_content_maintype() == "multipart" or b"--" in start[:4]:
                    login.accepted()
                    _warn_of_software(hwaccel, name)
                    yield from _stream_shots(MultipartReader(body, start), fps, timeout, name)
                start += body.read(56)
                if _is_page(body, start):
                    cause = _unknown_content(body)
                    # Reolink and Foscam refuse a password in the query with a page of status 200.
                    if address.secret_parameters:
                        raise login.perhaps_refused(cause)
                    raise OfflineError(cause)
                login.accepted()
                if not _is_snapshot(body, start):
                    yield from _video_shots(body, start, fps, timeout, hwaccel, name, patience)
                    return
                snapshot = _read_snapshot(body, start)
            _warn_of_software(hwaccel, name)
            yield Shot(EncodedPicture(snapshot, name), time.monotonic())
    except FAULTS as error:
        raise OfflineError.of(error) from None


def _get(client: Client, address: Address, login: CameraLogin, timeout: float) -> httpx2.Response:
    """Follows redirects itself, so that the login goes to any path of the camera and no other."""
    camera = url = httpx2.URL(address.url)
    for _ in range(_MAX_REDIRECTS + 1):
        with naming_the_certificate(url.raw_host.decode(), url.port or 443, timeout):
            response = _request(client, url, login if _is_same_camera(url, camera) else None)
        if response.is_success:
            return response
        redirect = response.next_request
        if redirect is None or redirect.url.scheme not in ("http", "https"):
            break
        url = redirect.url.copy_with(userinfo=b"")
    raise OfflineError.refused(response.status_code)


def _request(client: Client, url: httpx2.URL, login: CameraLogin | None) -> httpx2.Response:
    """The answer is still open only if it is a success."""
    responses: list[httpx2.Response] = []

    def send(authorization: str | None) -> Reply:
        headers = {b"Connection": b"close"}
        if authorization:
            headers[b"Authorization"] = authorization.encode("latin-1")
        request = client.build_request("GET", url, headers=headers)
        if responses:  # a challenge may come with a cookie that belongs to its nonce
            responses[-1].cookies.set_cookie_header(request)
        response = client.send(request, stream=True)
        responses.append(response)
        if not response.is_success:
            response.close()
        challenges = body_of(response).headers.get_all("WWW-Authenticate", [])
        return Reply(response.status_code, challenges)

    if login:
        login.request("GET", url.raw_path.decode(), send)
    else:
        send(None)
    return responses[-1]


def _is_same_camera(url: httpx2.URL, camera: httpx2.URL) -> bool:
    """Whether the login may go there. A camera may send its clients on from http to https."""
    return url.netloc == camera.netloc and url.scheme in (camera.scheme, "https")


def _stream_shots(parts: MultipartReader, fps: float | None, timeout: float, name: str) -> Shots:
    """It ends only by raising."""
    pace = Pace(fps)
    last_picture = time.monotonic()
    while True:
        part = parts.next_part()
        now = time.monotonic()
        if part:
            last_picture = now
            if pace.take(now):
                yield Shot(EncodedPicture(bytes(part), name), now)
        elif now - last_picture > timeout:
            raise OfflineError.silent(timeout)


def _video_shots(
    body: HTTPResponse,
    start: bytes,
    fps: float | None,
    timeout: float,
    hwaccel: str | None,
    name: str,
    patience: float | None,
) -> Shots:
    kind = body.headers.get_content_type()[:40]
    if start.startswith(b"#EXTM3U"):
        raise OfflineError("the URL gives an HLS playlist; use the camera's RTSP or MJPEG address")
    # Played again after each end, it would pass for the present.
    if body.length is not None and ("Last-Modified" in body.headers or "ETag" in body.headers):
        raise OfflineError(f"the URL gives a stored file ({kind}), not a picture or live video")
    try:
        require("av", "video over HTTP")
    except MissingExtraError as error:
        raise OfflineError(f"the URL gives {kind}; {error}") from None
    from edgeinfer.sources.byte_stream import streamed_shots

    return streamed_shots(
        start, body.read1, _unknown_content(body), fps, timeout, hwaccel, name, patience
    )


@lru_cache(maxsize=256)  # so that it is said once
def _warn_of_software(hwaccel: str | None, name: str) -> None:
    if hwaccel:
        log.warning("JPEG pictures are decoded in software", source=name, hwaccel=hwaccel)


def _unknown_content(body: HTTPResponse) -> str:
    kind = body.headers.get_content_type()[:40]
    return f"the URL gives {kind}, not MJPEG, a picture, FLV, MPEG-TS or fragmented MP4"


def _is_page(body: HTTPResponse, start: bytes) -> bool:
    is_text = _PAGES.search(body.headers.get_content_type())
    return bool(is_text) and start.lstrip().startswith((b"<", b"{", b"["))


def _is_snapshot(body: HTTPResponse, start: bytes) -> bool:
    if body.headers.get_content_maintype() == "video" and body.length is None:
        return False  # though it may start as a JPEG does
    try:
        formats.identify(start)
    except formats.UnusableError:
        return False
    return True


def _read_snapshot(body: HTTPResponse, start: bytes) -> bytes:
    if body.length:
        check_picture_size(body.length)
    data = start + body.read(body.length or MAX_PICTURE_BYTES)
    check_picture_size(len(data))
    return data
