import gzip
import io
import json
import re
import socket
import zlib
from contextlib import ExitStack
from itertools import islice
from urllib.parse import quote, urlsplit

import anyio
import psutil
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

import edgeinfer as ei
from edgeinfer.daemon.api import connection, limits
from edgeinfer.daemon.api.app import App
from edgeinfer.daemon.config.files import ConfigFiles
from edgeinfer.daemon.config.schema import Config, ServerConfig
from edgeinfer.daemon.history import History
from edgeinfer.daemon.server import serve_http
from edgeinfer.daemon.site import Site
from edgeinfer.errors import ConfigError
from edgeinfer.testing.camera import LoopbackCamera
from tests import tiny_models
from tests.broker import eventually
from tests.daemon.client import ask, ask_on, connect, listening
from tests.daemon.running import TOKEN, Daemon

DOOR = 'café/"front" door'
CAMERA = f"/v1/cameras/{quote(DOOR, safe='')}"
SIGNED = f"Host: x\r\nAuthorization: Bearer {TOKEN}\r\n".encode()


def picture(color, kind="JPEG", size=(64, 48), mode="RGB"):
    Image.new(mode, size, color).save(file := io.BytesIO(), kind)
    return file.getvalue()


def form(*parts):
    body = b"".join(
        b"--cut\r\nContent-Disposition: form-data; %b\r\n\r\n%b\r\n" % (about.encode(), content)
        for about, content in parts
    )
    return body + b"--cut--\r\n", {"Content-Type": "multipart/form-data; boundary=cut"}


def dial(daemon):
    return socket.create_connection(("127.0.0.1", urlsplit(daemon.url).port), timeout=30)


@pytest.fixture(scope="module")
def camera():
    with LoopbackCamera(picture("red", size=(320, 240))) as camera:
        yield camera


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, camera):
    folder = tmp_path_factory.mktemp("http")
    tiny_models.save_classifier(folder / "colors.onnx")
    tiny_models.save_classifier(folder / "bare.onnx", card=None)
    (folder / "inbox").mkdir()
    config = f"""
        models = [
            {{ model = "colors.onnx" }},
            {{ model = "colors.onnx", name = "in batches/é", batch_size = 4 }},
            {{ model = "bare.onnx" }},
        ]
        snapshots = {{}}
        webhooks.hook = {{ url = "http://127.0.0.1:{camera.port}/hook-secret" }}
        cameras.inbox = {{ source = "inbox" }}
        [cameras.'{DOOR}']
        source = "{camera.url.replace("//", "//me:camera-secret@")}?key=query-secret"
        fps = 20
        hold = 0
        regions.left.box = [0, 0, 0.5, 1]
        regions.right.box = [0.5, 0, 1, 1]
    """
    with Daemon(folder, config) as daemon:
        eventually(lambda: ask(daemon, "/v1/status").json["cameras"][DOOR]["results"])
        yield daemon
    assert daemon.process.returncode == 0
    assert not [entry for entry in daemon.logs if "exception" in entry]


def test_a_request_gets_what_the_library_gives(daemon):
    image = picture((200, 90, 20))
    expected = ei.Classifier(daemon.config.parent / "colors.onnx")(image)
    top = ask(daemon, "/v1/classify", image).json["top"]
    assert [guess["label"] for guess in top] == ["red", "green", "blue"]
    assert [guess["score"] for guess in top] == pytest.approx([g.score for g in expected.top], 1e-4)


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (picture("blue", "PNG"), {"Content-Type": "application/x-www-form-urlencoded"}),
        ([picture("blue")[:99], picture("blue")[99:]], {}),  # chunked
        (gzip.compress(picture("blue", "BMP", (900, 900))), {"Content-Encoding": "gzip"}),
        (zlib.compress(picture("blue", "TIFF")), {"Content-Encoding": "Deflate"}),
        form(('name="note"', b"hi"), ('name="x"; filename="é.jpg"', picture("blue"))),
    ],
    ids=["curl", "chunked", "gzip", "deflate", "form"],
)
def test_the_ways_to_send_an_image(daemon, body, headers):
    answer = ask(daemon, f"/v1/classify?top=1&model={quote('in batches/é')}", body, headers).json
    assert [guess["label"] for guess in answer["top"]] == ["blue"]
    assert answer["model"] == "in batches/é"


BOMB = gzip.compress(bytes(limits.LARGEST_BODY + 1), 1)
REFUSALS = {
    "is empty": (400, "", b"", {}),
    "is not a JPEG": (400, "", b"/etc/hostname", {}),
    "cannot be decoded": (400, "", picture("red")[:200], {}),
    "did you mean 'colors'": (404, "?model=color", picture("red"), {}),
    "preset": (400, "?model=bare", picture("red"), {}),
    "top must be": (400, "?top=0", picture("red"), {}),
    "has no file": (400, "", *form(('name="image"', b"photo.jpg"))),
    "goes in the URL": (400, "", *form(('name="top"', b"1"), ('name="a"; filename="a"', b"x"))),
    "one file": (400, "", *form(*[('name="a"; filename="a"', picture("red"))] * 2)),
    "boundary": (400, "", b"x", {"Content-Type": "multipart/form-data"}),
    "gzip or deflate": (415, "", b"x", {"Content-Encoding": "br"}),
    "not gzip": (400, "", b"plain", {"Content-Encoding": "gzip"}),
    "cut short": (400, "", gzip.compress(picture("red"))[:-9], {"Content-Encoding": "gzip"}),
    "decompressed body is over": (413, "", BOMB, {"Content-Encoding": "gzip"}),
    "the body is over": (413, "", b"", {"Content-Length": str(limits.LARGEST_BODY + 1)}),
    "64 MiB": (413, "", [bytes(limits.MIB)] * 65, {}),
    "megapixels": (413, "", picture(0, "PNG", (9000, 8000), "1"), {}),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_bad_request_is_told_why_and_fails_alone(daemon, cause):
    status, query, body, headers = REFUSALS[cause]
    answer = ask(daemon, f"/v1/classify{query}", body, headers)
    assert (answer.status, cause in answer.json["error"]) == (status, True), answer.json
    assert ask(daemon, "/v1/classify", picture("red")).status == 200


def test_refused_bodies_leave_no_memory_behind(daemon):
    process, junk = psutil.Process(daemon.process.pid), b"\x89PNG" + bytes(40 << 20)
    before = process.memory_info().rss
    for path in ["/v1/classify", "/v2/models/colors/infer"] * 6:
        assert ask(daemon, path, junk).status in (400, 413)
    assert process.memory_info().rss - before < 200 << 20


def test_unknown_routes_and_methods_answer_in_json(daemon):
    assert ask(daemon, "/v1/nothing").json == {"error": "Not Found"}
    answer = ask(daemon, "/v1/classify")
    assert (answer.status, answer.headers["allow"]) == (405, "POST")


def test_status_shows_the_site_and_no_secret(daemon):
    eventually(lambda: ask(daemon, "/v1/status").json["cameras"][DOOR]["regions"]["left"]["label"])
    answer = ask(daemon, "/v1/status")
    status, door = answer.json, answer.json["cameras"][DOOR]
    assert (status["ready"], status["problem"]) == (True, None)
    assert [model["labels"] for model in status["models"].values()] == [3, 3, 0]
    assert (door["state"], door["model"]) == ("online", "colors")
    assert door["regions"]["left"] == {
        "box": [0, 0, 0.5, 1],
        "model": "colors",
        "label": "red",
        "present": None,
    }
    assert "infer" in [stage["name"] for stage in door["stages"]]
    assert status["sinks"]["webhooks.hook"]["sent"] == 0
    assert b"secret" not in answer.body + ask(daemon, "/metrics").body


def test_the_frame_is_the_whole_picture(daemon):
    for query, size in ("", (320, 240)), ("?width=80", (80, 60)), ("?width=9999", (320, 240)):
        assert Image.open(io.BytesIO(ask(daemon, f"{CAMERA}/frame{query}").body)).size == size
    assert ask(daemon, "/v1/cameras/..%2F..%2Fsite.toml/frame").status == 404


def test_events_can_be_filtered(daemon, camera):
    with listening(daemon, f"?type=result&region=left&camera={quote(DOOR)}") as events:
        seen = {(kind, data["camera"], data["region"]) for kind, data in islice(events, 4)}
    assert seen == {("result", DOOR, "left")}
    with listening(daemon, "?type=event,status&region=right") as events:
        camera.show(picture("blue", size=(320, 240)))
        assert next(data for _, data in events if data.get("label") == "blue")["previous"] == "red"
    assert "did you mean 'result'" in ask(daemon, "/v1/events?type=results").json["error"]


def test_a_folders_results_name_their_camera(daemon):
    with listening(daemon, "?camera=inbox&type=result") as events:
        (daemon.config.parent / "inbox" / "new.jpg").write_bytes(picture("green"))
        _, data = next(events)
    assert (data["camera"], data["source"][-7:]) == ("inbox", "new.jpg")


def test_a_camera_is_switched_off_and_on(daemon):
    assert ask(daemon, f"{CAMERA}/enabled", b'"no"', method="PUT").status == 400
    with listening(daemon, f"?type=status&camera={quote(DOOR)}") as events:
        assert ask(daemon, f"{CAMERA}/enabled", b"false", method="PUT").status == 200
        assert next(events)[1]["cause"] == "switched off"
        assert "it is off" in ask(daemon, f"{CAMERA}/frame").json["error"]
        assert ask(daemon, f"{CAMERA}/enabled", b"true", method="PUT").status == 200
        assert next(events)[1]["status"] == "online"


def test_metrics_parse_and_count(daemon):
    def scrape():
        families = text_string_to_metric_families(ask(daemon, "/metrics").body.decode())
        samples = [sample for family in families for sample in family.samples]
        values = {(one.name, *sorted(one.labels.items())): one.value for one in samples}
        assert len(values) == len(samples)
        return values

    ask(daemon, "/v1/classify", picture("red"))
    results = ("edgeinfer_camera_results_total", ("camera", DOOR))
    first = scrape()
    eventually(lambda: scrape()[results] > first[results])
    assert first["edgeinfer_http_responses_total", ("code", "200")] > 0
    assert first["edgeinfer_requests_queued", ("model", "colors"), ("requests", "images")] == 0
    assert ("edgeinfer_sink_waiting", ("sink", "webhooks.hook")) in first
    assert any(("provider", "CPUExecutionProvider") in key for key in first)


def test_event_streams_are_limited_and_vanished_ones_are_forgotten(daemon):
    def opened(stack):
        client = stack.enter_context(dial(daemon))
        client.sendall(b"GET /v1/events HTTP/1.1\r\n" + SIGNED + b"\r\n")
        return client.recv(12).endswith(b"200")

    for _ in range(2):
        with ExitStack() as stack:
            for _ in range(limits.EVENT_STREAMS):
                eventually(lambda: opened(stack))
            assert ask(daemon, "/v1/events").status == 429


def test_stalled_uploads_hold_only_what_they_sent(daemon):
    head = b"POST /v1/classify HTTP/1.1\r\n" + SIGNED + b"Content-Length: 60000000\r\n\r\n"
    with ExitStack() as stack:
        clients = [stack.enter_context(dial(daemon)) for _ in range(2 * limits.QUEUE)]
        for client in clients:
            client.sendall(head + b"x")
        assert ask(daemon, "/v1/classify", picture("red")).status == 200
        for client in clients[:4]:
            client.sendall(bytes(59_000_000))
        large = bytes(40_000_000)
        eventually(lambda: ask(daemon, "/v1/classify", large).status == 429)
    eventually(lambda: ask(daemon, "/v1/classify", large).status == 400)


def test_connections_and_headers_are_limited(daemon):
    with connect(daemon) as first, ExitStack() as stack:
        first.connect()
        clients = [stack.enter_context(dial(daemon)) for _ in range(connection.CONNECTIONS)]
        assert clients[-1].recv(12) == b"HTTP/1.1 503"
        assert ask_on(first, "/v1/status").status == 200
    eventually(lambda: psutil.Process(daemon.process.pid).num_fds() < 100)
    with dial(daemon) as client:
        client.sendall(b"GET / HTTP/1.1\r\nx: " + b"x" * connection.LARGEST_HEAD)
        assert client.recv(12) == b"HTTP/1.1 400"


def site_with(**server):
    return Site(ConfigFiles(lambda: Config(server=ServerConfig(**{"port": 0} | server))))


@pytest.fixture
async def unloaded(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEINFER_TOKEN", TOKEN)
    return site_with(state=tmp_path)


async def exchange(site, request):
    """All that the server sends until it hangs up."""
    [note] = site.config.server.state.glob("listening-*")
    port, received = urlsplit(json.loads(note.read_text())["url"]).port, b""
    async with await anyio.connect_tcp("127.0.0.1", port) as client:
        for part in request:
            await client.send(part)
            await anyio.sleep(0.05)
        async for chunk in client:
            received += chunk
    return received


async def test_silent_clients_are_dropped(unloaded, monkeypatch):
    for limit in ("HEAD_SECONDS", "BODY_SECONDS", "IDLE_SECONDS"):
        monkeypatch.setattr(connection, limit, 0.5)
    refused = [b"POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\n", b"ab"]
    unfinished = [b"PUT /v1/cameras/a/enabled HTTP/1.1\r\n" + SIGNED + b"Content-Length: 9\r\n\r\n"]
    async with anyio.create_task_group() as server:
        await server.start(serve_http, unloaded, History(unloaded))
        with anyio.fail_after(20):
            async with anyio.create_task_group() as clients:
                for request in [], [b"GET / HT"], refused, unfinished:
                    clients.start_soon(exchange, unloaded, request)
        unloaded.stopping.set()


async def test_health_tells_the_truth(unloaded):
    async def status(route):
        request = f"{route} HTTP/1.0\r\n".encode() + SIGNED + b"\r\n"
        return int((await exchange(unloaded, [request])).split()[1])

    async with anyio.create_task_group() as server:
        await server.start(serve_http, unloaded, History(unloaded))
        assert await status("GET /v2/health/live") == 200
        assert await status("GET /v2/health/ready") == await status("POST /v1/classify") == 503
        hung = ei.stream.StageStats("infer", *[0] * 10, 999.0, 0, 0, 0)
        unloaded.watched.append(lambda: [hung])
        assert await status("GET /v2/health/live") == 503
        unloaded.stopping.set()


async def test_a_taken_port_or_bad_certificate_is_one_line(tmp_path):
    (pem := tmp_path / "bad.pem").write_text("no")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cases = {"in use": {"port": taken.getsockname()[1]}, "bad.pem": {"tls_cert": pem}}
        for cause, settings in (cases | {"needs server.tls_cert": {"tls_key": pem}}).items():
            with pytest.RaisesGroup(
                pytest.RaisesExc(ConfigError, match=cause), flatten_subgroups=True
            ):
                async with anyio.create_task_group() as server:
                    site = site_with(state=tmp_path, **settings)
                    await server.start(serve_http, site, History(site))


async def test_the_description_has_every_route(unloaded, daemon):
    routes = {
        (method.lower(), route.path_format)
        for route in App(unloaded, History(unloaded), TOKEN, None).routes
        for method in route.methods - {"HEAD"}
    }
    document = ask(daemon, "/openapi.json").json
    assert routes == {(m, path) for path, methods in document["paths"].items() for m in methods}
    for kind, name in re.findall(r"#/components/(\w+)/(\w+)", json.dumps(document)):
        assert name in document["components"][kind]
