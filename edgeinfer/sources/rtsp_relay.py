"""Stands between FFmpeg and an RTSP camera, to do what FFmpeg cannot.

FFmpeg knows no Digest but MD5, and cannot trust a certificate by its fingerprint. So it connects to
a loopback port without either, and a thread passes its requests on. The port takes one connection,
whose first request must name a random path.
"""

import secrets
import selectors
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException

from edgeinfer.network.address import Address
from edgeinfer.network.login import Signer, best_challenge, parse_challenges
from edgeinfer.network.rtsp import Message, take_message, take_packets
from edgeinfer.network.sockets import POLL_SECONDS, StoppableSocket

_CHUNK_BYTES = 256 << 10


@contextmanager
def relayed(address: Address, camera: StoppableSocket, timeout: float) -> Iterator[str]:
    """Gives the URL at which FFmpeg finds the camera, to which `camera` is connected."""
    done = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(POLL_SECONDS)
        url = f"rtsp://127.0.0.1:{listener.getsockname()[1]}/{secrets.token_hex(16)}"

        def serve() -> None:
            player = None
            while player is None and not done.is_set():
                with suppress(TimeoutError):
                    player, _ = listener.accept()
            listener.close()
            if player:
                # FFmpeg learns of any failure when its connection is closed.
                with player, suppress(OSError, HTTPException, ValueError):
                    player.settimeout(timeout)
                    _Relay(address, url, camera, player).run(done)

        thread = threading.Thread(target=serve, name="edgeinfer relay", daemon=True)
        thread.start()
        try:
            yield url
        finally:
            done.set()
            thread.join()


class _Relay:
    def __init__(
        self, address: Address, url: str, camera: StoppableSocket, player: socket.socket
    ) -> None:
        self._address = address
        self._url = url
        self._camera = camera
        self._player = player
        self._signer: Signer | None = None
        self._request: Message | None = None  # the latest
        self._repeats = 0  # of that request

    def run(self, done: threading.Event) -> None:
        """One thread serves both ways, since a TLS connection cannot be shared."""
        requests = bytearray()
        answers = bytearray()
        with selectors.DefaultSelector() as selector:
            selector.register(self._player, selectors.EVENT_READ)
            selector.register(self._camera, selectors.EVENT_READ)
            while True:
                ready = [key.fileobj for key, _ in selector.select(POLL_SECONDS)]
                if self._player in ready:
                    data = self._player.recv(_CHUNK_BYTES)
                    if not data:
                        return
                    requests += data
                    _pass_on(requests, self._send_packets, self._send_request)
                elif done.is_set():  # only now, so that the camera gets the TEARDOWN
                    return
                if self._camera in ready:
                    answers += self._camera.read_arrived(_CHUNK_BYTES)
                    with suppress(BrokenPipeError, ConnectionResetError):
                        _pass_on(answers, self._player.sendall, self._send_answer)

    def _send_packets(self, packets: bytes) -> None:
        if self._request:
            self._camera.sendall(packets)

    def _send_request(self, request: Message) -> None:
        if self._request is None and self._url not in request.line:
            raise ValueError("this is not FFmpeg")
        if request.status:  # the answer to a request of the camera's
            self._camera.sendall(bytes(request))
            return
        request.line = request.line.replace(self._url, self._address.url)
        self._request = request
        self._repeats = 0
        self._sign_and_send(request)

    def _sign_and_send(self, request: Message) -> None:
        if self._signer:
            method, uri, _ = request.line.split()
            del request.headers["Authorization"]
            request.headers["Authorization"] = self._signer.authorization(method, uri)
        self._camera.sendall(bytes(request))

    def _send_answer(self, answer: Message) -> None:
        if answer.status == 401 and self._repeat_with_login(answer):
            return
        transport = answer.headers.get("Transport", "")
        if "client_port" in transport and "source=" not in transport:
            # Over UDP, FFmpeg's reports go straight to the camera.
            answer.headers.replace_header("Transport", f"{transport};source={self._camera.peer}")
        del answer.headers["WWW-Authenticate"]  # or FFmpeg would repeat the request
        self._player.sendall(bytes(answer))
        if answer.status == 401:
            raise PermissionError("no more logins are spent on this connection")

    def _repeat_with_login(self, refusal: Message) -> bool:
        """False if it was the password that was refused."""
        challenge = best_challenge(parse_challenges(refusal.challenges))
        if not (challenge and self._request and self._address.login) or self._repeats == 2:
            return False
        if self._signer and not challenge.is_stale:
            return False
        self._signer = Signer(challenge, *self._address.login)
        self._repeats += 1
        self._sign_and_send(self._request)
        return True


def _pass_on(
    data: bytearray, send_packets: Callable[[bytes], None], send_message: Callable[[Message], None]
) -> None:
    """Take all that is whole from `data`."""
    while data:
        packets = take_packets(data)
        if packets:
            send_packets(bytes(packets))
        message = None if data.startswith(b"$") else take_message(data)
        if message is None:
            return
        send_message(message)
