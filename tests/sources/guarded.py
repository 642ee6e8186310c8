"""Cameras that ask for a login, and count the wrong ones as a real camera does."""

import base64
import hashlib
import re
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress
from http.client import parse_headers

from tests.sources.test_web import RED, head, serving

MD5 = 'Digest realm="cam", nonce="n", qop="auth"'
SHA256 = f"{MD5}, algorithm=SHA-256"


class Guard:
    def __init__(self, *challenges, password="sésame", status=401):
        self.challenges = challenges or [MD5]
        self.password = password
        self.status = status
        self.stale = 0  # so many logins from now on are called stale
        self.closed_paths = ()
        self.failures = 0
        self.requests = 0

    def refusal(self, method, uri, headers):
        """The status and the headers with which to refuse, or None."""
        self.requests += 1
        given = headers.get("Authorization")
        status, extra = 401, ""
        if given and self.stale:
            self.stale -= 1
            extra = ", stale=TRUE"
        elif given and self._is_right(given, method, uri) and not uri.endswith(self.closed_paths):
            return None
        elif given:
            self.failures += 1
            status = self.status
        return status, "".join(f"WWW-Authenticate: {one}{extra}\r\n" for one in self.challenges)

    def _is_right(self, given, method, uri):
        if given.startswith("Basic "):
            return base64.b64decode(given[6:]).decode() == f"me:{self.password}"
        field = {k: a or b for k, a, b in re.findall(r'(\w+)=(?:"([^"]*)"|([^,\s]+))', given)}
        algorithm = field.get("algorithm", "MD5").lower()
        name = algorithm.removesuffix("-sess").replace("-", "", 1).replace("-", "_")

        def hashed(*parts):
            return hashlib.new(name, ":".join(parts).encode()).hexdigest()

        secret = hashed("me", field["realm"], self.password)
        if algorithm.endswith("-sess"):
            secret = hashed(secret, "n", field["cnonce"])
        middle = [field["nc"], field["cnonce"], field["qop"]] if "qop" in field else []
        body = [hashed("")] if field.get("qop") == "auth-int" else []
        return field["response"] == hashed(secret, "n", *middle, hashed(method, uri, *body))


def web_camera(guard, content=lambda: [head("image/jpeg"), RED], tls=None):
    def answer(request):
        refusal = guard.refusal("GET", request.path, request.headers)
        return [head("text/html", *refusal)] if refusal else content()

    return serving(answer, tls)


def server_tls(cert, key):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cert, key)
    return tls


@contextmanager
def tcp_server(handle):
    """Gives its port. `handle` takes each connection's `StreamRequestHandler`."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(OSError):
                handle(self)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@contextmanager
def rtsp_camera(guard, mediamtx):
    """What `guard` lets through goes on to `mediamtx`."""

    def pass_back(server, client):
        with suppress(OSError):
            while data := server.recv(65536):
                client.sendall(data)
            client.shutdown(socket.SHUT_RDWR)

    def handle(client):
        with socket.create_connection(("127.0.0.1", mediamtx.port)) as server:
            threading.Thread(target=pass_back, args=[server, client.request], daemon=True).start()
            while start := client.rfile.read(1):
                if start == b"$":
                    client.rfile.read(int.from_bytes(client.rfile.read(3)[1:]))
                    continue
                line = start + client.rfile.readline()
                headers = parse_headers(client.rfile)
                refusal = guard.refusal(*line.decode().split()[:2], headers)
                if refusal:
                    status, extra = refusal
                    answer = f"RTSP/1.0 {status} No\r\nCSeq: {headers['CSeq']}\r\n{extra}\r\n"
                    client.wfile.write(answer.encode())
                else:
                    del headers["Authorization"]
                    text = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
                    server.sendall(line + text.encode() + b"\r\n")
            server.shutdown(socket.SHUT_RDWR)

    with tcp_server(handle) as port:
        yield f"rtsp://127.0.0.1:{port}/camera"
