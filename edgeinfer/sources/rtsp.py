"""The pictures of an RTSP camera."""

import atexit
import errno
import itertools
import ssl
import threading
import time
import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from http.client import HTTPException

import av
from av.container import InputContainer

from edgeinfer.network.address import Address
from edgeinfer.network.login import parse_challenges
from edgeinfer.network.rtsp import take_message
from edgeinfer.network.sockets import LONGEST_CALL, SilenceError, StoppableSocket
from edgeinfer.network.tls import PinnedContext, trusting
from edgeinfer.sources.ffmpeg import STATUSES, live_packets, video_shots
from edgeinfer.sources.live import OfflineError, Shots
from edgeinfer.sources.logins import REFUSALS, CameraLogin, Reply
from edgeinfer.sources.rtsp_relay import relayed
from edgeinfer.sources.trust import naming_the_certificate
from edgeinfer.stream import stopping

_READ_SECONDS = 1.0  # after which a read is broken off and tried again
# What FFmpeg makes of the ways in which cameras refuse to send over TCP, besides status 461.
_NO_TCP = (av.InvalidDataError, av.HTTPBadRequestError, av.HTTPOtherClientError, av.HTTPServerError)

# Each thread that reads a camera, with the seconds that its longest call into FFmpeg may take.
_readers = weakref.WeakKeyDictionary[threading.Thread, float]()


@atexit.register
def _join_readers() -> None:
    """A stop may leave a thread in FFmpeg, which calls Python back and crashes if that has gone."""
    for thread, longest_call in list(_readers.items()):
        thread.join(longest_call)


def rtsp_shots(
    address: Address,
    tls: ssl.SSLContext | None,
    options: Mapping[str, str],
    fps: float | None,
    timeout: float,
    hwaccel: str | None,
    name: str,
    patience: float | None = None,
) -> Shots:
    """Connect to the camera at `address`. `options` are FFmpeg's, and overrule the defaults."""
    if address.is_secure and tls is None:
        tls = trusting(None)
    login = CameraLogin(address)
    try:
        with naming_the_certificate(address.host, address.port, timeout):
            challenges = _probe_rtsp(address, timeout, tls, login)
    except (OSError, HTTPException, ValueError) as error:
        raise OfflineError.of(error) from None
    is_pinned = isinstance(tls, PinnedContext) and tls.fingerprint is not None
    needs_relay = is_pinned or not all(map(_ffmpeg_can_answer, challenges))

    @contextmanager
    def open_once(settings: dict[str, str], wait: float) -> Iterator[InputContainer]:
        with ExitStack() as stack:
            url = address.with_login()
            if needs_relay:
                camera = StoppableSocket(address.host, address.port, timeout, stopping(), tls)
                stack.enter_context(camera)
                url = stack.enter_context(relayed(address, camera, timeout))
            # PyAV times a read by taking the GIL for each piece of each packet, which costs three
            # times what reading does. So FFmpeg's own time-out ends a read, where that is brief.
            is_brief = wait <= LONGEST_CALL and "timeout" not in options
            if is_brief:
                settings = settings | {"timeout": str(round(wait * 1e6))}
            limits = wait, None if is_brief else _READ_SECONDS
            with av.open(url, "r", "rtsp", settings, timeout=limits) as container:
                yield container

    @contextmanager
    def connect() -> Iterator[InputContainer]:
        _readers[threading.current_thread()] = 2 * timeout + _READ_SECONDS  # opening waits twice
        settings = {**_defaults(address, timeout), **options}
        may_use_udp = not address.is_secure and "rtsp_transport" not in options
        # FFmpeg cannot be interrupted, so only a camera that needs a long wait is given one.
        wait = min(LONGEST_CALL, timeout)
        with ExitStack() as stack:
            while True:
                deadline = time.monotonic() + wait
                try:
                    container = stack.enter_context(open_once(settings, wait))
                    break
                except av.FFmpegError as error:
                    status = STATUSES.get(type(error))
                    if status in REFUSALS:
                        raise login.refused(status) from None
                    if status is None and time.monotonic() >= deadline:  # it has no one type
                        if wait == timeout:
                            raise SilenceError(timeout) from None
                        wait = timeout
                    elif may_use_udp and _refuses_tcp(error):
                        settings["rtsp_transport"] = "udp"
                        may_use_udp = False
                    else:
                        raise
                if stopping().is_set():
                    raise SilenceError(timeout)
            login.accepted()
            yield container

    yield from video_shots(partial(live_packets, connect), fps, timeout, hwaccel, name, patience)


def _refuses_tcp(error: av.FFmpegError) -> bool:
    return isinstance(error, _NO_TCP) or error.errno == errno.EPROTONOSUPPORT


def _defaults(address: Address, timeout: float) -> dict[str, str]:
    settings = {
        "rtsp_transport": "tcp",
        "protocol_whitelist": "tcp,rtp,udp",
        "allowed_media_types": "video",
        "timeout": str(round(timeout * 1e6)),
        "probesize": "32",
        "fpsprobesize": "0",
    }
    if address.is_secure:
        settings["protocol_whitelist"] = "tcp,tls"
        # FFmpeg checks no certificate unless told to, and does not read SSL_CERT_FILE.
        settings["tls_verify"] = "1"
        authorities = ssl.get_default_verify_paths().cafile
        if authorities:
            settings["ca_file"] = authorities
    return settings


def _ffmpeg_can_answer(header: str) -> bool:
    """It reads one challenge to a header, minds the case of its words, and hashes only with MD5."""
    challenges = parse_challenges([header])
    if len(challenges) != 1:
        return False
    [(_, fields)] = challenges
    return (
        all(f"{name}=" in header for name in fields)
        and fields.get("algorithm", "MD5") == "MD5"
        and fields.get("qop", "auth") == "auth"
    )


def _probe_rtsp(
    address: Address, timeout: float, tls: ssl.SSLContext | None, login: CameraLogin
) -> list[str]:
    """Wait until the camera answers, in a way that a stop can end, and give its challenges.

    A password is tried here first. FFmpeg would not say how often it had sent a wrong one.
    """
    method = "DESCRIBE" if address.login or address.secret_parameters else "OPTIONS"
    numbers = itertools.count(1)
    challenges: list[str] = []
    with ExitStack() as stack:
        socket: StoppableSocket | None = None

        def send(authorization: str | None) -> Reply:
            nonlocal socket
            if socket is None:
                socket = StoppableSocket(address.host, address.port, timeout, stopping(), tls)
                stack.enter_context(socket)
            lines = [f"{method} {address.url} RTSP/1.0", f"CSeq: {next(numbers)}"]
            lines += ["Accept: application/sdp", "User-Agent: edgeinfer"]
            if authorization:
                lines.append(f"Authorization: {authorization}")
            socket.sendall("\r\n".join([*lines, "", ""]).encode("latin-1"))
            reply = _read_reply(socket)
            challenges.extend(reply.challenges)
            return reply

        login.request(method, address.url, send)
    return challenges


def _read_reply(socket: StoppableSocket) -> Reply:
    data = bytearray()
    while True:
        piece = socket.read(4096)
        if not piece:
            raise ConnectionResetError(None, str(OfflineError.closed()))
        data += piece
        if data.startswith(b"HTTP"):
            raise OfflineError("this port speaks HTTP, not RTSP")
        answer = take_message(data)
        if answer:
            return Reply(answer.status or 0, answer.challenges)
