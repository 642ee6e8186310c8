import base64
import gc
import hashlib
import io
import itertools
import logging
import shutil
import socket
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote
from urllib.request import parse_http_list, parse_keqv_list

import httpx2
import psutil
import pytest
from PIL import Image

import edgeinfer as ei
from edgeinfer.events import Status
from edgeinfer.network import transport
from edgeinfer.sources import http_camera, live
from edgeinfer.testing.camera import LoopbackCamera
from edgeinfer.vision import formats
from edgeinfer.vision.origin import WHOLE
from tests.servers import free_port, wait_until

PASSWORD = "p@ss#1/%: x"
DIGEST = 'Digest realm="cam", nonce="n", qop="auth"'


def jpeg(color, size=(64, 48)):
    Image.new("RGB", size, color).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def color_of(frame):
    return ("red", "green", "blue")[frame.pixels[0, 0].argmax()]


RED, BLUE = jpeg("red"), jpeg("blue")


@contextmanager
def serving(answer, tls=None):
    """A server that sends the pieces that `answer(request)` gives."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(OSError):
                for piece in answer(self):
                    self.wfile.write(piece)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def head(kind, status=200, extra=""):
    return f"HTTP/1.1 {status} X\r\nContent-Type: {kind}\r\n{extra}\r\n".encode()


@pytest.mark.parametrize("kind", ["url", "snapshot_url"])
def test_frames_carry_their_origin_and_follow_the_scene(follow, kind):
    with LoopbackCamera(RED) as camera:
        url = getattr(camera, kind)
        watching = follow(ei.camera(url, fps=20))
        first, second = watching.next(), watching.next()
        camera.show(BLUE)
        watching.next(lambda frame: color_of(frame) == "blue")
    assert watching.seen[0] == Status(url, True, time=watching.seen[0].time)
    assert (first.source, first.box, first.origin.live, color_of(first)) == (
        url,
        WHOLE,
        True,
        "red",
    )
    assert first.number < second.number
    assert first.origin.timestamp < second.origin.timestamp <= time.monotonic()
    assert first.captured_at == pytest.approx(time.time(), abs=60)


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(
    ("kind", "part"),
    [
        ("multipart/x-mixed-replace;boundary=b", b"--b\r\nContent-Length: %d\r\n\r\n%s\r\n"),
        ("multipart/x-mixed-replace;boundary=--x", b"\r\n--other\ncontent-length:%d\n\n%s"),
        ("multipart/x-mixed-replace;boundary=bound", b"--bound\r\nX-Size: %d\r\n\r\n%s\r\n"),
        ("application/octet-stream", b"--ffmpeg\r\nContent-length: %d\r\n\r\n%s\r\n"),
        ("multipart/x-mixed-replace;boundary=b", b"--b\r\nContent-Length: %d\r\n\r\n%s"),
    ],
)
def test_dialects_of_mjpeg(kind, part, chunked):
    def answer(_):
        yield head(kind, extra="Transfer-Encoding: chunked\r\n" * chunked)
        body = b"".join(part % (len(picture), picture) for picture in [RED, BLUE] * 3)
        for start in range(0, len(body), 97):
            piece = body[start : start + 97]
            yield b"%x\r\n%s\r\n" % (len(piece), piece) if chunked else piece

    with serving(answer) as url:
        shots = http_camera.web_shots(http_camera.Address.parse(url, None, None), None, 5, "c")
        frames = [ei.Frame(shot.picture, ei.Origin("c")) for shot in itertools.islice(shots, 4)]
        shots.close()
    assert list(map(color_of, frames)) == ["red", "blue"] * 2


def test_a_slow_model_gets_fresh_frames_and_the_rest_are_never_decoded(monkeypatch):
    opened, open_jpeg = [], formats.open_jpeg
    monkeypatch.setattr(formats, "open_jpeg", lambda data: opened.append(1) or open_jpeg(data))

    def slow(frame):
        frame.view((8, 8))
        time.sleep(0.1)
        return frame.number

    with LoopbackCamera(RED, fps=100) as camera:
        with ei.camera(camera.url).map(slow).take(10).open() as run:
            numbers = list(run)
        assert numbers[-1] > 20  # a queue would have given 0 to 9
        assert run.stats[0].dropped > 10
        assert len(opened) <= 12


def test_silence_and_a_restart_go_offline_and_invent_no_frames(follow, quick_retries):
    with LoopbackCamera(RED) as camera:
        watching = follow(ei.camera(camera.url, timeout=0.6))
        assert watching.status().online
        for cut, mend, cause in [
            (camera.stall, camera.resume, "silent for 0.6 s"),
            (camera.stop, camera.start, "Connection refused"),
        ]:
            cut()
            offline = watching.status()
            assert (offline.online, offline.cause) == (False, cause)
            time.sleep(0.2)
            assert watching.seen[-1] is offline
            mend()
            assert watching.status().online
            watching.next()


def test_a_camera_that_is_down_at_the_start_joins_later(follow, quick_retries):
    with LoopbackCamera(RED) as up, LoopbackCamera(BLUE) as late:
        late.stop()
        watching = follow(ei.merge(ei.camera(up.url, name="a"), ei.camera(late.url, name="b")))
        wait_until(
            lambda: len(watching.values()) > 2 and len(watching.seen) - len(watching.values()) == 2
        )
        [down] = [status for status in watching.seen if status.source == "b"]
        assert not down.online
        assert "refused" in down.cause
        late.start()
        watching.next(lambda value: isinstance(value, ei.Frame) and value.source == "b")


def test_the_size_is_read_from_each_frame(follow):
    with LoopbackCamera(RED) as camera:
        watching = follow(ei.camera(camera.url).pipe(ei.regions, half=ei.Box(0, 0, 0.5, 1)))
        for width, height in [(640, 480), (1280, 720), (640, 480)]:
            camera.show(jpeg("red", (width, height)))
            shape = height, width // 2, 3
            watching.next(
                lambda v, shape=shape: isinstance(v, ei.Frame) and v.pixels.shape == shape
            )


def test_a_damaged_frame_is_skipped(color_model, caplog):
    with LoopbackCamera(RED, RED[:300], fps=20) as camera:
        predictions = ei.camera(camera.url).pipe(ei.classify, ei.Classifier(color_model)).take(5)
        assert {prediction.top[0].label for prediction in predictions} == {"red"}
    assert "frame skipped" in caplog.text


@pytest.mark.parametrize("state", ["connecting", "handshake", "backing off", "silent", "full"])
def test_a_stop_ends_every_state(follow, state):
    with socket.create_server(("127.0.0.1", 0)) as mute, LoopbackCamera(RED) as camera:
        place = f"127.0.0.1:{mute.getsockname()[1]}"
        urls = {
            "connecting": f"http://{place}/",
            "handshake": f"https://{place}/",
            "backing off": f"http://127.0.0.1:{free_port()}/",
        }
        if state == "silent":
            camera.stall()
        stream = ei.camera(urls.get(state, camera.url), timeout=60)
        watching = follow(stream.tap(lambda _: ei.stopping().wait(60)))
        time.sleep(0.3)
        watching.stop()
        assert not [t for t in threading.enumerate() if t.name.startswith("edgeinfer")]


def basic(request):
    given = request.headers.get("Authorization")
    return given == "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()


def digest(request, algorithm="md5"):
    def hashed(*parts):
        return hashlib.new(algorithm, ":".join(parts).encode()).hexdigest()

    if not (header := request.headers.get("Authorization")):
        return False
    given = parse_keqv_list(parse_http_list(header.removeprefix("Digest ")))
    secret, target = hashed("me", "cam", PASSWORD), hashed("GET", request.path)
    return given["response"] == hashed(secret, "n", given["nc"], given["cnonce"], "auth", target)


@pytest.mark.parametrize(
    ("check", "challenge"),
    [
        (basic, 'Basic realm="cam"'),
        (digest, DIGEST),
        (digest, f'Basic realm="cam"\r\nWWW-Authenticate: {DIGEST}'),
        (partial(digest, algorithm="sha256"), f"{DIGEST}, algorithm=SHA-256"),
    ],
)
def test_passwords_work_and_are_never_shown(follow, caplog, check, challenge):
    caplog.set_level(logging.DEBUG)
    wrong = []

    def answer(request):
        if check(request):
            return [head("image/jpeg"), RED]
        wrong.extend(request.headers.get_all("Authorization", []))
        return [head("text/html", 401, f"WWW-Authenticate: {challenge}\r\n")]

    encoded = quote(PASSWORD, safe="")
    with serving(answer) as url:
        url += f"a?channel=2&pwd={encoded}"
        streams = [
            ei.camera(url.replace("//", f"//me:{encoded}@")),
            ei.camera(url, username="me", password=PASSWORD),
        ]
        frames = [next(iter(stream.take(1))) for stream in streams]
        watching = follow(ei.camera(url, username="me", password=PASSWORD + "!"))
        refused = watching.status()
        assert len(wrong) == 1  # cameras lock an account after a few
        watching.stop()
    assert refused.cause == "wrong user name or password (401)"
    assert frames[0].source.endswith("/a?channel=2&pwd=***")
    shown = f"{streams} {frames} {refused} {caplog.text} {watching.run.stats}"
    assert "ss#1" not in shown
    assert "ss%231" not in shown


@pytest.mark.parametrize(
    ("pieces", "cause"),
    [
        ([head("text/html", 404)], "no such path (404)"),
        ([head("text/html", 401)], "wrong user name or password (401)"),
        ([head("text/html", 503)], "the camera refused the request (503)"),
        ([head("text/html"), b"<html>Log in</html>"], "the URL gives text/html, not MJPEG"),
        ([b"SSH-2.0\r\n"], "bad answer"),
        ([head("multipart/x"), b"--b\r\nContent-Length: 9999999999\r\n\r\n"], "over 64 MiB"),
        ([head("multipart/x"), b"\n--b\n" + b"x\n" * 50_000], "not MJPEG"),
        ([head("text/html", 302, "Location: file:///picture.jpg\r\n")], "refused the request"),
    ],
)
def test_wrong_answers_are_said_plainly(follow, pieces, cause):
    with serving(lambda _: pieces) as url:
        assert cause in follow(ei.camera(url)).status().cause


def test_a_redirect_is_followed_without_the_login(follow):
    logins = []

    def elsewhere(request):
        logins.append(request.headers.get("Authorization"))
        return [head("text/html", 401, 'WWW-Authenticate: Basic realm="cam"\r\n')]

    def camera(request):
        if not basic(request):
            return [head("text/html", 401, 'WWW-Authenticate: Basic realm="cam"\r\n')]
        return [head("text/html", 302, f"Location: {other}\r\n")]

    with serving(elsewhere) as other, serving(camera) as url:
        assert not follow(ei.camera(url, username="me", password=PASSWORD)).status().online
    assert set(logins) == {None}


def test_the_login_is_given_after_a_redirect_within_the_camera():
    def answer(request):
        if request.path == "/":
            return [head("text/html", 302, "Location: /still\r\n")]
        if digest(request):
            return [head("image/jpeg"), RED]
        return [head("text/html", 401, f"WWW-Authenticate: {DIGEST}\r\n")]

    with serving(answer) as url:
        [frame] = ei.camera(url, username="me", password=PASSWORD).take(1)
    assert color_of(frame) == "red"


def test_a_redirect_to_itself_ends(follow):
    with serving(lambda _: [head("text/html", 302, "Location: /\r\n")]) as url:
        assert "(302)" in follow(ei.camera(url)).status().cause


@pytest.mark.parametrize(
    ("challenge", "named"),
    [('Digest realm="cam"', "no nonce"), (f"{DIGEST}, algorithm=ROT13", "ROT13"), ("NTLM", "Ntlm")],
)
def test_a_login_that_cannot_be_given_is_named(follow, challenge, named):
    with serving(lambda _: [head("text/html", 401, f"WWW-Authenticate: {challenge}\r\n")]) as url:
        status = follow(ei.camera(url, username="me", password=PASSWORD)).status()
    assert named in status.cause
    assert "set its authentication to" in status.cause


def test_a_refusal_without_an_end_is_not_read():
    def answer(request):
        if basic(request):
            return [head("image/jpeg"), RED]
        refusal = head("text/html", 401, 'WWW-Authenticate: Basic realm="cam"\r\n')
        return itertools.chain([refusal], itertools.repeat(b"no" * 100))

    with serving(answer) as url:
        [frame] = ei.camera(url, username="me", password=PASSWORD).take(1)
    assert color_of(frame) == "red"


@pytest.mark.parametrize(
    "sloppy", ["Content-Length: -1", "Cache Control: no", "Expires", "Server: caméra\r\n  folded"]
)
def test_sloppy_headers(sloppy):
    with serving(lambda _: [head("image/jpeg", extra=f"{sloppy}\r\n"), RED]) as url:
        [frame] = ei.camera(url).take(1)
    assert color_of(frame) == "red"


def test_a_proxy_in_the_environment_is_not_used(monkeypatch, follow):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    with serving(lambda _: [head("image/jpeg"), RED]) as url:
        assert follow(ei.camera(url)).status().online


def test_only_the_applications_own_requests_are_logged_by_httpx(caplog):
    caplog.set_level(logging.INFO, "httpx2")
    with serving(lambda _: [head("image/jpeg"), RED]) as url:
        list(ei.camera(f"{url}secret").take(1))
        httpx2.get(f"{url}own", trust_env=False)
    assert "/own" in caplog.text
    assert "secret" not in caplog.text


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not on PATH")
def test_https_checks_the_certificate(follow, tmp_path, monkeypatch, quick_retries):
    pem, key = tmp_path / "camera.pem", tmp_path / "camera.key"
    command = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=camera -addext"
    names = ["subjectAltName=IP:127.0.0.1", "-out", pem, "-keyout", key]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem, key)
    with serving(lambda _: [head("image/jpeg"), RED], tls) as url:
        watching = follow(ei.camera(url))
        assert "certificate" in watching.status().cause
        monkeypatch.setattr(
            transport, "_default_tls", lambda: ssl.create_default_context(cafile=pem)
        )
        assert color_of(watching.next()) == "red"


@pytest.mark.parametrize(
    "pieces", [[head("multipart/x"), b"--b\nContent-Length: 2\n\nab"], [], [head("a/b", 401)]]
)
def test_a_thousand_reconnects_leave_nothing(monkeypatch, caplog, pieces):
    monkeypatch.setattr(live, "FIRST_RETRY", 0)
    connects, marks = itertools.count(1), []

    def answer(_):
        if next(connects) in (100, 1000):
            gc.collect()
            marks.append(
                (len(gc.get_objects()), psutil.Process().num_fds(), threading.active_count())
            )
        return pieces

    with serving(answer) as url, ei.camera(url).filter(lambda _: False).open() as run:
        (reader := threading.Thread(target=list, args=[run])).start()
        wait_until(lambda: len(marks) == 2, 40)
    reader.join()
    objects, descriptors, threads = (after - before for before, after in zip(*marks, strict=True))
    assert objects < 800
    assert max(descriptors, threads) < 10
    assert len(caplog.records) <= 6
