"""What the page sets up, through its routes: cameras, regions and sinks."""

import base64
import io
import json
import stat
import tomllib

import pytest
from PIL import Image

from edgeinfer.daemon.editing import endpoints
from edgeinfer.testing import LoopbackCamera
from tests import tiny_models
from tests.broker import Broker, eventually
from tests.daemon.client import ask
from tests.daemon.running import Daemon
from tests.servers import free_port
from tests.sinks.helpers import web_server
from tests.soak.disk import Disk
from tests.tiny_detectors import save_detector, scene

MODELS = 'models = [{ model = "colors.onnx" }, { model = "finder.onnx" }]\n'
LEFT, RIGHT = [0, 0, 0.5, 1], [0.5, 0, 1, 1]
SECRET = "s3cr#t/w@rd"


def save_models(folder):
    tiny_models.save_classifier(folder / "colors.onnx")
    save_detector(folder / "finder.onnx")


@pytest.fixture
def site(tmp_path):
    """Not started yet, and with no camera."""
    save_models(tmp_path)
    return Daemon(tmp_path, MODELS)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A running site with one camera from its file. Tests leave it as they found it."""
    save_models(folder := tmp_path_factory.mktemp("site"))
    with LoopbackCamera(scene(red=LEFT)) as camera:
        url = camera.url.replace("://", "://viewer:from-the-file@")
        text = f"{MODELS}[cameras.porch]\nsource = '{url}'\nregions.door.box = {LEFT}"
        with Daemon(folder, text) as daemon:
            yield daemon


def send(daemon, route, status=None, **fields):
    method, path = route.split()
    answer = ask(daemon, f"/page/{path}", json.dumps(fields), method=method)
    assert answer.status == status if status else answer.status < 300, answer.body
    return answer.json


def refusal(daemon, route, status, **fields):
    return send(daemon, route, status, **fields)["error"]


def settings(daemon, kind):
    return {one["name"]: one for one in ask(daemon, "/page/settings").json[kind]}


def places(daemon, camera="yard"):
    [found] = ask(daemon, f"/page/site?camera={camera}").json["cameras"]
    return {place["name"]: place for place in found["places"]}


def labels(daemon, camera="yard"):
    return {name: place["label"] for name, place in places(daemon, camera).items()}


def draw(daemon, name, box, job="model", camera="yard", **fields):
    return send(daemon, "POST regions", camera=camera, name=name, box=box, job=job, **fields)


def region(daemon, name, camera="yard"):
    return {"camera": camera, "region": name, "revision": places(daemon, camera)[name]["revision"]}


def camera_of(daemon, name):
    return {"camera": name, "revision": settings(daemon, "cameras")[name]["revision"]}


def test_a_site_that_was_set_up_on_the_page_is_there_after_a_crash(site, tmp_path):
    with (
        LoopbackCamera(scene(red=LEFT, blue=RIGHT)) as camera,
        Broker(tmp_path, login=("home", SECRET)) as broker,
        web_server() as hook,
    ):
        with site:
            shown = send(site, "POST probe", url=camera.url)
            picture = Image.open(io.BytesIO(base64.b64decode(shown["picture"].split(",")[1])))
            assert picture.size == (shown["width"], shown["height"]) == (320, 180)
            send(site, "POST cameras", name="yard", url=camera.url, username="u", password=SECRET)
            draw(site, "left", LEFT)
            login = {"url": f"mqtt://127.0.0.1:{broker.port}", "username": "home"}
            assert "refused" in refusal(
                site, "POST sinks/test", 400, kind="broker", **login, password="wrong"
            )
            send(site, "POST sinks/test", kind="broker", **login, password=SECRET)
            send(site, "POST sinks", kind="broker", **login, password=SECRET)
            alarm = {"kind": "webhook", "url": f"{hook.url}/hidden-path", "password": "t0ken"}
            send(site, "POST sinks/test", **alarm)
            assert hook.requests[0].body["test"] is True
            send(site, "POST sinks", name="alarm", **alarm)
            eventually(lambda: labels(site)["left"] == "red")
            site.process.kill()

        with site:
            camera.show(scene(green=LEFT))
            eventually(lambda: "green" in hook.took)
            assert hook.requests[-1].headers["Authorization"] == "Bearer t0ken"
            eventually(lambda: "green" in broker.retained().get("edgeinfer/yard/left/state", ""))
            for path in "/page/settings", "/page/site", "/page/export", "/v1/status":
                text = ask(site, path).body.decode()
                assert not any(secret in text for secret in (SECRET, "t0ken", "hidden-path"))
            assert SECRET not in json.dumps(site.logs)
            holders = [
                file
                for file in site.state.rglob("*")
                if file.is_file() and SECRET.encode() in file.read_bytes()
            ]
            assert {stat.S_IMODE(file.stat().st_mode) for file in holders} == {0o600}


def test_regions_of_one_camera_have_their_own_jobs_and_the_whole_picture_goes_on(site):
    with LoopbackCamera(scene(red=[0, 0, 1, 1])) as camera, web_server() as hook, site:
        send(site, "POST sinks", kind="webhook", name="all", url=hook.url)
        send(site, "POST cameras", name="yard", url=camera.url)
        eventually(lambda: labels(site) == {None: "red"})
        draw(site, "gate", LEFT, "state")
        draw(site, "lamp", LEFT)
        draw(site, "feeder", RIGHT, "visitors", finder="finder")
        draw(site, "lawn", RIGHT, "visitors")
        eventually(lambda: places(site)["feeder"]["present"] == 1)
        eventually(lambda: places(site)["lawn"]["present"] == 0)
        eventually(lambda: labels(site)["lamp"] == "red")
        assert (labels(site)[None], labels(site)["gate"]) == ("red", None)
        assert Image.open(io.BytesIO(ask(site, "/page/view?camera=yard&region=gate").body))

        draw(site, "sign", RIGHT, "ignore")
        eventually(lambda: places(site)["feeder"]["present"] == 0)
        send(site, "DELETE regions", **region(site, "feeder"))
        send(site, "DELETE regions", **region(site, "lawn"))
        camera.show(scene(blue=[0, 0, 1, 1]))
        eventually(lambda: hook.took.count("blue") == 2)
        events = [one.body for one in hook.requests if "label" in one.body]
        changes = [(one.get("region"), one["label"]) for one in events if "duration" not in one]
        expected = [(place, label) for place in (None, "lamp") for label in ("red", "blue")]
        assert sorted(changes, key=str) == sorted(expected, key=str)  # no edit repeated a label

        send(site, "PUT whole", camera="yard", watched=False)
        send(site, "DELETE regions", **region(site, "lamp"))
        assert set(places(site)) == {"gate", "sign"}
        camera.show(scene(green=[0, 0, 1, 1]))  # nothing is watched, and the page still sees

        def colour():
            frame = ask(site, "/v1/cameras/yard/frame").body
            return Image.open(io.BytesIO(frame)).getpixel((9, 9))

        eventually(lambda: colour()[1] > 200)


def test_a_second_or_stale_change_is_refused_and_a_removal_can_be_undone(site, camera):
    with site:
        send(site, "POST cameras", name="yard", url=camera.url)
        assert "already" in refusal(site, "POST cameras", 409, name="yard ", url=camera.url)
        draw(site, "gaet", LEFT)
        stale = region(site, "gaet")
        fields = {"name": "gaet", "box": RIGHT, "job": "model"}
        assert "already" in refusal(site, "POST regions", 409, camera="yard", **fields)
        send(site, "PUT regions", **stale, **fields)
        assert "elsewhere" in refusal(site, "DELETE regions", 409, **stale)
        stale = region(site, "gaet")
        send(site, "PUT regions", **stale, **fields | {"name": "gate"})
        assert "renamed" in refusal(site, "PUT regions", 404, **stale, **fields)

        token = send(site, "DELETE regions", **region(site, "gate"))["undo"]
        send(site, "POST undo", token=token)
        assert "already" in refusal(site, "POST undo", 404, token=token)
        stale = camera_of(site, "yard")
        send(site, "PUT cameras", **stale, name="drive", fps=2)
        assert "renamed" in refusal(site, "DELETE cameras", 404, **stale)
        token = send(site, "DELETE cameras", **camera_of(site, "drive"))["undo"]
        assert ask(site, "/page/site").json["cameras"] == []
        send(site, "POST cameras", name="drive", url=camera.url)
        assert "already" in refusal(site, "POST undo", 409, token=token)
        send(site, "DELETE cameras", **camera_of(site, "drive"))
        send(site, "POST undo", token=token)
        eventually(lambda: labels(site, "drive") == {None: "red", "gate": "red"})
        assert settings(site, "cameras")["drive"]["fps"] == 2


def test_a_stored_password_goes_to_no_other_host(site, camera):
    with web_server() as first, web_server() as second, site:
        send(site, "POST sinks", kind="webhook", name="a", url=f"{first.url}/key", password="t0ken")
        stored = settings(site, "sinks")["a"]
        sink = {"sink": stored["key"], "revision": stored["revision"], "kind": "webhook"}
        for route in "POST sinks/test", "PUT sinks":
            for url in second.url, first.url.replace("http:", "https:"):
                assert "type the password again" in refusal(site, route, 400, **sink, url=url)
        assert second.requests == []
        send(site, "POST sinks/test", **sink, url=stored["url"])
        assert first.requests[0].path.endswith("/key")
        assert first.requests[0].headers["Authorization"] == "Bearer t0ken"
        send(site, "POST sinks/test", **sink, url=second.url, password="")
        assert "Authorization" not in second.requests[0].headers

        url = camera.url.replace("://", "://viewer:pw@") + "?token=abc"
        send(site, "POST cameras", name="yard", url=url)
        shown = settings(site, "cameras")["yard"]
        assert (shown["url"], shown["username"]) == (f"{camera.url}?token=***", "viewer")
        yard = camera_of(site, "yard") | {"name": "yard"}
        for route in "POST probe", "PUT cameras":
            assert "password again" in refusal(site, route, 400, **yard, url=second.url)
            assert "hidden" in refusal(site, route, 400, **yard, url=shown["url"] + "&x=1")
        send(site, "PUT cameras", **yard, url=shown["url"])
        assert settings(site, "cameras")["yard"] == shown


@pytest.mark.parametrize(
    "url", ["file:///site.toml", "colors.onnx", ".", "/dev/null", "0", "concat:a|b", "", "mqtt://a"]
)
def test_a_camera_is_never_a_file(shared, url):
    for route in "POST probe", "POST cameras":
        assert "must start with rtsp://" in refusal(shared, route, 400, name="new", url=url)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"box": [10, 10, 200, 100]}, "not pixels"),
        ({"box": [0.6, 0, 0.4, 1]}, "left of the right"),
        ({"name": " "}, "a name"),
        ({"name": "a\nb"}, "one line"),
        ({"model": "./colors.onnx"}, "no model"),
        ({"job": "visitors", "finder": "colors"}, "no detector"),
        ({"job": "steps.py:build"}, "job"),
    ],
)
def test_a_bad_region_is_not_saved(shared, fields, cause):
    good = {"camera": "porch", "name": "new", "box": LEFT, "job": "model"}
    assert cause in refusal(shared, "POST regions", 400, **good | fields)
    assert list(places(shared, "porch")) == ["door"]


def test_what_the_file_sets_is_marked_and_stays(shared):
    porch = settings(shared, "cameras")["porch"]
    assert porch["from_file"]
    assert places(shared, "porch")["door"]["from_file"]
    assert b"from-the-file" not in ask(shared, "/page/settings").body
    assert b"from-the-file" not in ask(shared, "/page/export").body
    assert "config file" in refusal(shared, "DELETE cameras", 403, **camera_of(shared, "porch"))
    assert "config file" in refusal(shared, "POST probe", 403, camera="porch")
    assert "config file" in refusal(
        shared, "DELETE regions", 403, **region(shared, "door", "porch")
    )


def test_a_test_button_gives_the_plain_cause(shared):
    nobody = f"127.0.0.1:{free_port()}"
    assert "refused" in refusal(shared, "POST probe", 400, url=f"rtsp://{nobody}/a").lower()
    for kind, scheme in ("broker", "mqtt"), ("webhook", "http"):
        cause = refusal(shared, "POST sinks/test", 400, kind=kind, url=f"{scheme}://{nobody}")
        assert "refused" in cause.lower()
    with web_server() as hook:
        hook.answer = lambda body: 422
        assert "422" in refusal(shared, "POST sinks/test", 400, kind="webhook", url=hook.url)


def test_only_a_signed_in_client_can_name_an_address(shared):
    with web_server() as hook:
        body = json.dumps({"kind": "webhook", "name": "a", "url": hook.url})
        for path in "probe", "cameras", "sinks", "sinks/test":
            assert ask(shared, f"/page/{path}", body, token=None).status == 401
        assert hook.requests == []


def test_a_locked_page_changes_nothing_and_what_was_set_runs_on(site, camera):
    with site:
        send(site, "POST cameras", name="yard", url=camera.url)
        site.config.write_text(f"{MODELS}page.locked = true")
        eventually(lambda: ask(site, "/page/site").json["locked"])
        for route in "POST probe", "POST sinks/test", "DELETE cameras", "POST model", "POST undo":
            assert "locked" in refusal(site, route, 403, url=camera.url)
        assert ask(site, "/v1/cameras/yard/enabled", "false", method="PUT").status == 403
        eventually(lambda: labels(site) == {None: "red"})


def test_the_export_runs_the_same_site(site, tmp_path):
    def jobs():
        keys = "job", "box", "label", "finder"
        return {name: [place[key] for key in keys] for name, place in places(site, "a.b").items()}

    with LoopbackCamera(scene(red=[0, 0, 1, 1])) as camera, web_server() as hook:
        with site:
            send(site, "POST cameras", name="a.b", url=camera.url, username="u", password=SECRET)
            send(site, "POST sinks", kind="webhook", name="alarm", url=hook.url)
            draw(site, 'the "lamp"\\', LEFT, camera="a.b", on="red")
            draw(site, "lawn", RIGHT, "visitors", camera="a.b")
            eventually(lambda: list(labels(site, "a.b").values()).count("red") == 2)
            before = jobs()
            text = ask(site, "/page/export").body.decode()
            site.config.write_text(f"{MODELS}cameras.'a.b'.source = '{camera.snapshot_url}'")
            problem = eventually(lambda: ask(site, "/page/site").json["problem"])
            assert "the page has another camera of this name" in problem
        assert tomllib.loads(text)["cameras"]["a.b"]["username"] == "u"
        secrets = {"EDGEINFER_A_B_PASSWORD": SECRET, "EDGEINFER_ALARM_URL": hook.url}
        with Daemon(tmp_path, text, env=secrets) as site:
            eventually(lambda: jobs() == before)
            assert settings(site, "cameras")["a.b"]["from_file"]
            assert settings(site, "sinks")["alarm"]["from_file"]
            assert ask(site, "/page/site").json["alerts"] == []
            site.config.write_text(text.replace('"a.b"', "drive"))
            eventually(lambda: list(settings(site, "cameras")) == ["drive"])
            site.config.write_text(text)
            eventually(lambda: list(settings(site, "cameras")) == ["a.b"])
        with Daemon(tmp_path, MODELS) as site:  # trying the file out has cost nothing
            eventually(lambda: jobs() == before)
            assert settings(site, "cameras")["a.b"]["has_password"]
            assert not settings(site, "sinks")["alarm"]["from_file"]
            assert ask(site, "/page/site").json["alerts"] == []


def test_a_model_that_leaves_the_config_stops_only_its_region(site, camera):
    with site:
        send(site, "POST cameras", name="yard", url=camera.url)
        draw(site, "feeder", LEFT, "visitors", finder="finder")
    site.config.write_text('models = [{ model = "colors.onnx" }]')
    with site:
        eventually(lambda: labels(site) == {None: "red", "feeder": None})
        assert "no model 'finder'" in places(site)["feeder"]["trouble"]
        draw(site, "lamp", RIGHT)
        fields = {"name": "feeder", "box": LEFT, "job": "visitors"}
        send(site, "PUT regions", **region(site, "feeder"), **fields)
        assert ask(site, "/page/site").json["alerts"] == []


def test_on_a_full_disk_nothing_is_set_up(tmp_path, camera):
    save_models(tmp_path)
    with Disk(tmp_path / "state") as disk:
        site = Daemon(tmp_path, MODELS, through=disk.command())
        with site:
            send(site, "POST cameras", name="yard", url=camera.url)
            draw(site, "gate", LEFT)
        disk.fill()
        with site:
            before = settings(site, "cameras")
            send(site, "POST cameras", 507, name="drive", url=camera.url)
            send(site, "DELETE cameras", 507, **camera_of(site, "yard"))
            send(site, "DELETE regions", 507, **region(site, "gate"))
            send(site, "POST sinks", 507, kind="webhook", name="a", url=camera.url)
            assert (settings(site, "cameras"), settings(site, "sinks")) == (before, {})
            eventually(lambda: labels(site) == {None: "red", "gate": "red"})


def test_usb_cameras_are_listed_by_their_lasting_names(tmp_path, monkeypatch):
    listed, lasting = tmp_path / "class", tmp_path / "by-id"
    listed.mkdir()
    lasting.mkdir()
    for number, bus, index in (0, "usb1", 0), (1, "usb1", 1), (2, "usb2", 0), (10, "codec", 0):
        (device := tmp_path / bus / f"video{number}").mkdir(parents=True)
        (device / "index").write_text(f"{index}\n")
        (device / "name").write_text(f"On {bus}\n")
        (listed / device.name).symlink_to(device)
    (lasting / "webcam-index0").symlink_to("../../video2")
    monkeypatch.setattr(endpoints, "_VIDEO_DEVICES", listed)
    monkeypatch.setattr(endpoints, "_LASTING_NAMES", lasting)
    expected = {"/dev/video0": "On usb1", str(lasting / "webcam-index0"): "On usb2"}
    assert endpoints.usb_cameras() == expected
    assert endpoints.camera_endpoint(endpoints.Typed(url="/dev/video0"), None).url == "/dev/video0"
