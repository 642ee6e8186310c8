import base64
import gc
import itertools
import socket
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from urllib.parse import quote

import av
import psutil
import pytest

import edgeinfer as ei
from edgeinfer.sources import device, live, logins, rtsp
from tests.broker import certificate
from tests.servers import MediaMtx, Publisher, wait_until

PASSWORD = "p@ss#1/%: x"


@pytest.fixture
def server():
    with MediaMtx() as running:
        yield running


def has_size(size):
    return lambda value: isinstance(value, ei.Frame) and value.picture.size == size


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_frames_arrive_in_order(server, ramp, codec):
    with Publisher(server.url(), ramp(codec=codec, key_every=10, b_frames=2)):
        frames = list(ei.camera(server.url(), fps=10).take(6))
    levels = [int(frame.pixels[0, 0, 0]) for frame in frames]
    assert all(0 < (after - before) % 240 < 200 for before, after in itertools.pairwise(levels))
    assert {frame.source for frame in frames} == {server.url()}


@pytest.fixture
def secure_server(tmp_path, ramp):
    """Its certificate is `tmp_path/cert.pem`, for 127.0.0.1 alone."""
    with (
        MediaMtx(tls=certificate(tmp_path)) as server,
        Publisher(server.url(), ramp(key_every=5)),
    ):
        yield server


@pytest.mark.parametrize("probes", [True, False], ids=["at the probe", "in FFmpeg"])
def test_a_strange_certificate_is_refused(secure_server, follow, monkeypatch, probes):
    if not probes:
        monkeypatch.setattr(rtsp, "_probe_rtsp", lambda *_: [])
    status = follow(ei.camera(secure_server.secure_url())).status()
    assert not status.online
    assert ("certificate" in status.cause) == probes


@pytest.mark.parametrize("probes", [True, False], ids=["at the probe", "in FFmpeg"])
def test_a_trusted_certificate_of_another_host_is_refused(
    secure_server, follow, monkeypatch, tmp_path, probes
):
    if not probes:
        monkeypatch.setattr(rtsp, "_probe_rtsp", lambda *_: [])
    url = secure_server.secure_url().replace("127.0.0.1", "localhost")
    options = {"ca_file": str(tmp_path / "cert.pem")}
    assert not follow(ei.camera(url, options=options)).status().online


def test_the_ways_to_trust_a_certificate(secure_server, follow, monkeypatch, tmp_path):
    url, cert = secure_server.secure_url(), str(tmp_path / "cert.pem")
    for options in {"ca_file": cert}, {"tls_verify": "0"}:
        assert follow(ei.camera(url, options=options)).status().online
    monkeypatch.setenv("SSL_CERT_FILE", cert)
    assert follow(ei.camera(url)).status().online


def test_silence_and_a_restart_at_another_size(server, ramp, follow, quick_retries):
    with Publisher(server.url(), ramp(key_every=5)) as camera:
        watching = follow(ei.camera(server.url(), timeout=1))
        assert watching.status().online
        camera.stalled = True
        offline = watching.status()
        assert (offline.online, offline.cause) == (False, "silent for 1 s")
        assert watching.seen[-1] is offline
        camera.stalled = False
        watching.next(has_size((64, 64)))
        camera.video = ramp("large.mp4", size=(128, 72), key_every=5)
        server.stop()
        assert not watching.status().online
        server.start()
        assert watching.status().online
        watching.next(has_size((128, 72)))


def test_a_short_pause_keeps_the_connection(server, ramp, follow, monkeypatch):
    with Publisher(server.url(), ramp(key_every=5)) as camera:
        watching = follow(ei.camera(server.url(), timeout=20))
        watching.next()
        monkeypatch.delattr(rtsp, "_probe_rtsp")  # without which it cannot connect again
        camera.stalled = True
        time.sleep(3.2)  # longer than two of FFmpeg's reads
        camera.stalled, resumed = False, time.monotonic()
        watching.next(lambda frame: frame.origin.timestamp > resumed)
        assert len(watching.seen) == len(watching.values()) + 1


def test_a_stop_ends_every_state(server, ramp, follow):
    with (
        socket.create_server(("127.0.0.1", 0)) as mute,
        Publisher(server.url(), ramp(key_every=5)) as camera,
    ):
        reading = follow(ei.camera(server.url(), timeout=60))
        reading.next()
        camera.stalled = True
        urls = [server.url(), server.url("none"), f"rtsp://127.0.0.1:{mute.getsockname()[1]}/"]
        connecting = follow(ei.merge(*(ei.camera(url, timeout=60) for url in urls)))
        time.sleep(0.3)
        connecting.stop()
        reading.stop()
        assert not [t for t in threading.enumerate() if t.name.startswith("edgeinfer")]


LEAVING_EARLY = """
import ctypes, gc, sys, time
import edgeinfer as ei

with ei.camera(sys.argv[1], timeout=3.5).open():
    time.sleep(1.8)  # into the long wait of the second try
time.sleep(0.04)
gc.freeze()  # Python then ends between two of FFmpeg's polls
libc = ctypes.CDLL(None)
libc.__cxa_atexit(libc.usleep, ctypes.c_void_p(300_000), None)  # and the process lasts for more
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it slows the exit through the C library")
def test_a_program_can_end_while_ffmpeg_waits():
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"rtsp://127.0.0.1:{server.getsockname()[1]}/"
        with subprocess.Popen([sys.executable, "-c", LEAVING_EARLY, url]) as program:
            server.settimeout(60)
            with server.accept()[0] as probe:  # FFmpeg's own connections get no answer
                probe.recv(4096)
                probe.sendall(b"RTSP/1.0 200 OK\r\n\r\n")
    assert program.returncode == 0


@pytest.fixture
def ffmpeg_logs(caplog):
    caplog.set_level(1)
    av.logging.set_level(av.logging.TRACE)
    yield
    av.logging.set_level(None)


def test_wrong_passwords_and_paths_are_said_plainly(ramp, follow):
    password = PASSWORD.replace(":", "")  # mediamtx cuts a password at a colon
    with MediaMtx(("me", password)) as server, Publisher(server.url(), ramp(key_every=5)):
        in_url = server.url().replace("//", f"//me:{quote(password, safe='')}@")
        assert follow(ei.camera(in_url)).next().source == server.url()
        wrong_path = follow(ei.camera(server.url("none"), username="me", password=password))
        wrong_login = follow(ei.camera(server.url(), username="me", password="guess"))
        assert wrong_path.status().cause == "no such path (404)"
        assert wrong_login.status().cause == "wrong user name or password (401)"


@contextmanager
def refusing(heard):
    """An RTSP server that takes no password."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            for line in self.rfile:
                name, _, value = line.decode().strip().partition(": ")
                if name == "Authorization":
                    heard.append(value)
                elif name == "CSeq":
                    number = value
                elif not name:
                    challenge = 'WWW-Authenticate: Basic realm="cam"'
                    self.wfile.write(
                        f"RTSP/1.0 401 No\r\nCSeq: {number}\r\n{challenge}\r\n\r\n".encode()
                    )

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"rtsp://127.0.0.1:{server.server_address[1]}/a"
        finally:
            server.shutdown()


def test_the_password_reaches_the_camera_and_no_log(follow, caplog, capfd, ffmpeg_logs):
    with refusing(heard := []) as url:
        url += f"?token={quote(PASSWORD, safe='')}"
        watching = follow(ei.camera(url, username="me", password=PASSWORD))
        status = watching.status()
        watching.stop()
    token = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
    assert heard[0] == f"Basic {token}"
    shown = f"{status} {caplog.text} {capfd.readouterr()}"
    assert "source offline" in shown
    assert [secret for secret in ("ss#1", "ss%231", token) if secret in shown] == []


def test_a_thousand_failed_connects_leave_nothing(monkeypatch):
    monkeypatch.setattr(live, "FIRST_RETRY", 0)
    monkeypatch.setattr(logins, "PAUSES", [0])
    process, marks = psutil.Process(), []
    with refusing(heard := []) as url, ei.camera(url, username="me", password="x").open():
        for count in (100, 1000):
            wait_until(lambda count=count: len(heard) > count, 60)
            gc.collect()
            marks.append((process.memory_info().rss, process.num_fds(), process.num_threads()))
    memory, descriptors, threads = (after - before for before, after in zip(*marks, strict=True))
    assert memory < 10e6
    assert max(descriptors, threads) < 10


def test_a_device_with_raw_frames(monkeypatch, follow, tmp_path):
    (red := tmp_path / "red.yuyv").write_bytes(bytes([81, 90, 81, 240]) * 32 * 48)
    monkeypatch.setattr(device, "device_input", lambda *_: ("rawvideo", str(red)))
    options = {"video_size": "64x48", "pixel_format": "yuyv422"}
    frame = follow(ei.camera(0, fps=10, options=options)).next()
    assert frame.source == "camera 0"
    assert frame.pixels[5, 5] == pytest.approx([255, 0, 0], abs=4)
