"""Every kind of login works, and a wrong one never locks the camera's account."""

import time
from contextlib import ExitStack
from functools import partial

import pytest
from PIL import Image

import edgeinfer as ei
from edgeinfer.daemon.probe import first_frame
from edgeinfer.network import login
from edgeinfer.sources import logins
from tests.servers import MediaMtx, Publisher, wait_until, write_video
from tests.sources.guarded import MD5, SHA256, Guard, rtsp_camera, web_camera
from tests.sources.test_web import head, serving

RIGHT = {"username": "me", "password": "sésame"}
WRONG = {"username": "me", "password": "guess"}


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "red.mp4"
    return write_video(path, [Image.new("RGB", (64, 64), "red")] * 30, key_every=3)


@pytest.fixture(scope="module")
def mediamtx(video):
    with MediaMtx() as server, Publisher(server.url(), video):
        yield server


@pytest.fixture(params=["http", "rtsp"])
def guarded(request):
    """Makes a camera behind a `Guard`, and gives its URL."""
    camera = web_camera
    if request.param == "rtsp":
        camera = partial(rtsp_camera, mediamtx=request.getfixturevalue("mediamtx"))
    with ExitStack() as stack:
        yield lambda guard: stack.enter_context(camera(guard))


@pytest.fixture
def short_pauses(monkeypatch, quick_retries):
    monkeypatch.setattr(logins, "PAUSES", (0.05, 0.1, *logins.PAUSES[2:]))


def settled_failures(guard):
    wait_until(lambda: guard.failures >= 3)
    time.sleep(0.5)  # for five more retries
    return guard.failures


@pytest.mark.parametrize(
    "challenges",
    [
        ['Basic realm="cam"'],
        [MD5],
        [SHA256],
        [f'{MD5}, algorithm="SHA-256-sess"'],
        [f"{MD5}, algorithm=MD5-sess"],
        [f"{MD5}, algorithm=SHA-512-256"],
        ['digest REALM="cam", Nonce="n", algorithm=md5'],
        ['Digest realm="a, b", nonce="n", opaque="", algorithm=SHA-256'],
        [MD5.replace("auth", "auth-int")],
        [MD5.replace("auth", "auth-int, auth")],
        [MD5, SHA256],
        [SHA256, MD5],
        [f"{MD5}, algorithm=ROT13", MD5],
        [f'Negotiate, Basic realm="cam", {SHA256}'],
    ],
    ids=" | ".join,
)
def test_logins_as_cameras_offer_them(guarded, follow, challenges):
    guard = Guard(*challenges)
    assert follow(ei.camera(guarded(guard), **RIGHT)).status().cause is None
    assert guard.failures == 0


@pytest.mark.parametrize(
    ("algorithm", "response"),
    [
        ("MD5", "8ca523f5e9506fed4657c9700eebdbec"),
        ("SHA-256", "753927fa0e85d155564e2e272a28d1802ca10daf4496794697cf8db5856cb6c1"),
    ],
)
def test_the_examples_of_rfc_7616(monkeypatch, algorithm, response):
    cnonce = "f2/wE4q74E6zIJEtWaHKaf5wv/H5QzzpXusqGemxURZJ"
    monkeypatch.setattr(login.secrets, "token_hex", lambda _: cnonce)
    header = (
        f'Digest realm="http-auth@example.org", qop="auth, auth-int", algorithm={algorithm}, '
        'nonce="7ypf/xlj9XXwfDPEoM4URrv/xwf94BcCAzFZH4GiTo0v"'
    )
    signer = login.Signer(*login.parse_challenges([header]), "Mufasa", "Circle of Life")
    assert f'response="{response}"' in signer.authorization("GET", "/dir/index.html")


def test_the_digest_of_mediamtx(video, follow):
    users = [
        {"user": "any", "permissions": [{"action": "publish"}]},
        {"user": "me", "pass": "sesame", "permissions": [{"action": "read"}]},
    ]
    with (
        MediaMtx(rtspAuthMethods=["digest"], authInternalUsers=users) as server,
        Publisher(server.url(), video),
    ):
        assert follow(ei.camera(server.url(), username="me", password="sesame")).status().online


def test_after_three_logins_they_are_minutes_apart():
    assert sum(logins.PAUSES[:2]) < 60
    assert min(logins.PAUSES[2:]) >= 120


@pytest.mark.parametrize(("challenge", "status"), [(MD5, 401), (SHA256, 403)])
async def test_a_wrong_password_fails_three_times(guarded, follow, short_pauses, challenge, status):
    guard = Guard(challenge, status=status)
    url = guarded(guard)
    watching = follow(ei.camera(url, **WRONG))
    assert watching.status().cause.endswith(f"({status})")
    assert "minutes apart" in watching.status().cause
    assert settled_failures(guard) == 3

    watching.stop()
    requests = guard.requests
    assert "minutes apart" in follow(ei.camera(url, fps=1, **WRONG)).status().cause
    with pytest.raises(ei.DeviceError, match="minutes apart"):
        await first_frame(ei.camera(url, **WRONG))
    assert guard.requests == requests
    assert follow(ei.camera(url, **RIGHT)).status().online


def test_the_channels_of_a_recorder_share_the_three(guarded, follow, short_pauses):
    guard = Guard()
    url = guarded(guard)
    follow(ei.merge(*(ei.camera(f"{url}?channel={n}", **WRONG) for n in range(8))))
    assert settled_failures(guard) == 3


def test_a_password_that_is_changed_on_the_camera(follow, short_pauses):
    guard = Guard()
    with web_camera(guard) as url:
        watching = follow(ei.merge(*(ei.camera(f"{url}{n}", fps=5, **RIGHT) for n in range(6))))
        wait_until(lambda: len({frame.source for frame in watching.values()}) == 6)
        guard.password = "new"
        assert settled_failures(guard) == 3


@pytest.mark.parametrize("refusal", [[head("a/b", 403)], [head("text/html"), b'[{"code": 1}]']])
def test_a_password_in_the_query_counts_too(follow, short_pauses, refusal):
    guard = Guard()

    def answer(_):
        guard.failures += 1
        return refusal

    with serving(answer) as url:
        follow(ei.camera(f"{url}?user=me&password=guess"))
        assert settled_failures(guard) == 3


def test_a_camera_that_hangs_up_on_a_wrong_password(follow, short_pauses):
    guard = Guard()

    def answer(request):
        refusal = guard.refusal("GET", request.path, request.headers)
        return [] if "Authorization" in request.headers else [head("text/html", *refusal)]

    with serving(answer) as url:
        assert "may be wrong" in follow(ei.camera(url, **WRONG)).status().cause
        assert settled_failures(guard) == 3


def test_a_closed_channel_does_not_hold_the_others_back(follow, short_pauses):
    guard = Guard(status=403)
    guard.closed_paths = ("closed",)
    with web_camera(guard) as url:
        watching = follow(ei.camera(f"{url}open", fps=20, **RIGHT))
        watching.next()
        follow(ei.camera(f"{url}closed", **RIGHT))
        assert settled_failures(guard) == 3
        assert len(watching.seen) == len(watching.values()) + 1


@pytest.mark.parametrize("challenge", [MD5, SHA256])
def test_a_stale_nonce_is_no_outage(guarded, follow, challenge):
    guard = Guard(challenge)
    guard.stale = 1
    assert follow(ei.camera(guarded(guard), **RIGHT)).status().online


def test_a_camera_that_calls_every_login_stale(guarded, follow, short_pauses):
    guard = Guard()
    guard.stale = 100
    follow(ei.camera(guarded(guard), **WRONG))
    wait_until(lambda: guard.stale <= 97)
    time.sleep(0.5)
    assert guard.stale == 97


def test_a_camera_that_refuses_while_it_starts(guarded, follow, quick_retries, monkeypatch):
    monkeypatch.setattr(logins, "PAUSES", (0.05, 0.7, 300))
    guard = Guard(password="not loaded yet")
    watching = follow(ei.camera(guarded(guard), **RIGHT))
    wait_until(lambda: guard.failures == 2)
    guard.password = RIGHT["password"]
    assert watching.next().number == 0


def test_a_wrong_password_is_told_after_another_cause(follow, quick_retries):
    answers = [[head("text/html", 503)]]
    with serving(lambda _: answers[-1]) as url:
        watching = follow(ei.camera(url))
        assert "(503)" in watching.status().cause
        answers.append([head("text/html", 401)])
        assert "(401)" in watching.status().cause


def test_a_login_that_cannot_be_given_is_not_tried(guarded, follow):
    guard = Guard(f"{MD5}, algorithm=ROT13")
    assert "Digest with ROT13" in follow(ei.camera(guarded(guard), **RIGHT)).status().cause
    assert guard.failures == 0
