"""The history of a real daemon, through its routes."""

import csv
import io
import json
import time
from datetime import UTC, datetime, timedelta, timezone
from itertools import pairwise
from urllib.parse import urlencode

import pytest
from PIL import Image

from edgeinfer.testing import LoopbackCamera
from tests import tiny_models
from tests.broker import eventually
from tests.daemon import past
from tests.daemon.client import ask
from tests.daemon.in_process import BLUE, RED
from tests.daemon.running import Daemon
from tests.soak.disk import Disk
from tests.tiny_detectors import save_detector, scene

NOON = int(time.time()) - 86400
FORMULA = '=HYPERLINK("x");@y'


def config(folder, camera, more=""):
    tiny_models.save_classifier(folder / "colors.onnx", classes=3, card=tiny_models.COLOR_CARD)
    return f"""{more}
        models = [{{ model = "colors.onnx" }}]
        [cameras.yard]
        source = "{camera.url}"
        hold = 0
        regions.door.box = [0, 0, 0.5, 1]
    """


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def page(daemon, **query):
    return ask(daemon, f"/v1/history?{urlencode(query)}").json


def events(daemon, **query):
    return page(daemon, **query)["events"]


def has_labels(daemon, *labels):
    eventually(lambda: [one["label"] for one in reversed(events(daemon))] == list(labels))


def day(daemon, middle=None):
    middle = middle or time.time()
    query = urlencode({"after": iso(middle - 3600), "before": iso(middle + 3600)})
    return ask(daemon, f"/page/history/day?{query}").json


def spans(daemon, kind):
    return [one for row in day(daemon)["rows"] if row["kind"] == kind for one in row["spans"]]


def alerts(daemon):
    return [alert["text"] for alert in ask(daemon, "/v1/status").json["alerts"]]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """With 2,500 events of one moment, and a few others. Its camera is off."""
    folder = tmp_path_factory.mktemp("history")
    entries = [past.entry(NOON, "busy", id=f"busy-{number}") for number in range(2500)]
    entries += [
        past.entry(NOON - 60, id="a/b", label=FORMULA, pictures=past.pictures_of(RED)),
        past.entry(NOON + 60, region=None, label="robin", duration=3, id="robin"),
        past.entry(NOON + 61, region="path", label="wren", duration=1, id="wren"),
        past.entry(NOON + 62, region="path", label="wren", duration=2, id="wren-2"),
    ]
    past.write(folder / "state", entries)
    with LoopbackCamera(RED) as camera:
        text = config(folder, camera).replace("hold = 0", "enabled = false")
    with Daemon(folder, text) as daemon:
        yield daemon


def test_pages_neither_skip_nor_repeat_events_of_one_time(daemon):
    ids, cursor = [], ""
    while cursor is not None:
        answer = page(daemon, before=cursor, limit=313)
        ids += [one["id"] for one in answer["events"]]
        cursor = answer["next"]
    assert ids == ["wren-2", "wren", "robin", *(f"busy-{n}" for n in range(2499, -1, -1)), "a/b"]
    assert len(events(daemon, camera="", region="", label="", before="")) == 100


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ({"camera": "yard"}, ["wren-2", "wren", "robin", "a/b"]),
        ({"region": "path"}, ["wren-2", "wren"]),
        ({"whole": "true"}, ["robin"]),
        ({"label": FORMULA}, ["a/b"]),
        ({"camera": "busy", "label": "wren"}, []),
        ({"camera": "' OR 1 --"}, []),
        ({"before": iso(NOON)}, ["a/b"]),
        ({"before": iso(NOON).removesuffix("+00:00")}, ["a/b"]),
        ({"after": iso(NOON + 60), "before": iso(NOON + 62)}, ["wren", "robin"]),
        ({"after": iso(NOON + 61.0004)}, ["wren-2"]),
    ],
)
def test_filters(daemon, query, ids):
    assert [one["id"] for one in events(daemon, **query)] == ids


def test_a_time_may_have_a_bare_plus(daemon):
    local = datetime.fromtimestamp(NOON, timezone(timedelta(hours=5, minutes=30))).isoformat()
    assert [one["id"] for one in ask(daemon, f"/v1/history?before={local}").json["events"]] == [
        "a/b"
    ]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/v1/history?before=yesterday", 400, "not 'yesterday'"),
        (f"/v1/history?before={'9' * 30}_1", 400, "before must be"),
        ("/v1/history.csv?after=1_1", 400, "after must be"),
        ("/v1/history?limit=0", 400, "from 1 up"),
        ("/v1/history?limit=1001", 400, "at most 1000"),
        ("/v1/history?lable=open", 400, "'label'"),
        ("/v1/history?whole=true&region=door", 400, "in place of a region"),
        ("/v1/history/robin/picture", 404, "no picture"),
        ("/v1/history/none/thumbnail", 404, "no picture"),
        ("/page/history/day", 400, "a day"),
    ],
)
def test_bad_requests_are_refused_with_the_cause(daemon, path, status, cause):
    answer = ask(daemon, path)
    assert answer.status == status
    assert cause in answer.json["error"]


def test_a_picture_is_whole_and_has_its_box(daemon):
    picture = events(daemon, label=FORMULA)[0]["picture"]
    assert picture["box"] == [0.25, 0.25, 0.5, 0.75]
    assert Image.open(io.BytesIO(ask(daemon, picture["url"]).body)).size == RED.size
    assert Image.open(io.BytesIO(ask(daemon, picture["thumbnail"]).body)).size == (40, 60)
    assert ask(daemon, picture["url"], token=None).status == 401


def test_the_csv_has_all_pages_and_no_formula(daemon):
    def table(query=""):
        return list(
            csv.DictReader(io.StringIO(ask(daemon, f"/v1/history.csv?{query}").body.decode()))
        )

    rows = table()
    assert len({row["id"] for row in rows}) == len(rows) == 2504
    assert rows[-1]["label"] == "'=HYPERLINK(\"x\");'@y"
    assert [(row["region"], row["duration"]) for row in table("label=robin")] == [("", "3")]


def test_visits_are_counted_by_label(daemon):
    counts = [tuple(one.values()) for one in day(daemon, NOON)["counts"]]
    assert counts == [("yard", "path", "wren", 2), ("yard", None, "robin", 1)]


def test_the_history_outlasts_a_kill_and_a_restart_invents_no_change(tmp_path, camera):
    daemon = Daemon(tmp_path, config(tmp_path, camera))
    with daemon:
        has_labels(daemon, "red")
        camera.show(BLUE)
        has_labels(daemon, "red", "blue")
        before = events(daemon)
        daemon.process.kill()
        killed_at = time.time() * 1000
    assert [(one.get("first"), one.get("changed_from")) for one in before] == [
        (None, "red"),
        (True, None),
    ]
    with daemon:
        eventually(lambda: spans(daemon, "label")[-1][0] > killed_at)
        assert events(daemon) == before
        picture = Image.open(io.BytesIO(ask(daemon, before[0]["picture"]["url"]).body))
        assert picture.getpixel((150, 9)) == pytest.approx((0, 0, 255), abs=5)
        first_run, second_run = spans(daemon, "daemon")
        *earlier, resumed = spans(daemon, "label")
    assert [state for _, _, state in [*earlier, resumed]] == ["red", "blue", "blue"]
    assert earlier[-1][1] <= first_run[1] <= killed_at < second_run[0] <= resumed[0]


def test_no_state_covers_a_time_when_the_camera_was_away_or_off(tmp_path, camera):
    def has_come_to(state, label_spans):
        eventually(lambda: [one[2] for one in spans(daemon, "camera")][-1:] == [state])
        eventually(lambda: len(spans(daemon, "label")) == label_spans)

    with Daemon(tmp_path, config(tmp_path, camera)) as daemon:
        has_come_to("online", 1)
        ask(daemon, "/v1/cameras/yard/enabled", "false", method="PUT")
        has_come_to("off", 1)
        ask(daemon, "/v1/cameras/yard/enabled", "true", method="PUT")
        has_come_to("online", 2)
        camera.stop()
        has_come_to("offline", 2)
        blind = [one for one in spans(daemon, "camera") if one[2] != "online"]
        in_order = sorted(blind + spans(daemon, "label"))
        assert all(first[1] <= second[0] for first, second in pairwise(in_order))
        has_labels(daemon, "red")


def test_a_visit_that_a_stop_ends_is_kept_with_its_picture(tmp_path, camera):
    camera.show(scene(red=(0.1, 0.2, 0.3, 0.6)))
    save_detector(tmp_path / "finder.onnx")
    daemon = Daemon(
        tmp_path, f'cameras.yard = {{ source = "{camera.url}", model = "finder.onnx" }}'
    )
    with daemon:
        eventually(lambda: "present" in [one[2] for one in spans(daemon, "visitors")])
    with daemon:
        [visit] = events(daemon)
    assert visit["picture"]["box"] == visit["box"] == pytest.approx([0.1, 0.2, 0.3, 0.6], abs=0.02)


def test_a_full_disk_stops_no_camera_and_is_caught_up_with(tmp_path, camera):
    def label():
        return ask(daemon, "/v1/status").json["cameras"]["yard"]["regions"]["door"]["label"]

    text = config(tmp_path, camera)
    with Disk(tmp_path / "state") as disk:
        with Daemon(tmp_path, text, through=disk.command()) as daemon:
            has_labels(daemon, "red")
            disk.fill()
            camera.show(BLUE)
            eventually(lambda: label() == "blue")
            eventually(lambda: events(daemon) and "history cannot be" in json.dumps(alerts(daemon)))
            has_labels(daemon, "red")
            disk.free()
        with Daemon(tmp_path, text, through=disk.command()) as daemon:
            has_labels(daemon, "red", "blue")
            assert alerts(daemon) == []


def test_a_reload_takes_up_new_limits(tmp_path, camera):
    past.write(tmp_path / "state", [past.entry(NOON - 86400, label="old")])
    with Daemon(tmp_path, config(tmp_path, camera)) as daemon:
        has_labels(daemon, "old", "red")
        daemon.config.write_text(config(tmp_path, camera, "history.days = 1"))
        has_labels(daemon, "red")


def test_a_daemon_without_cameras_leaves_the_file_alone(tmp_path, color_model):
    with Daemon(tmp_path, 'models = [{ model = "colors.onnx" }]') as daemon:
        assert page(daemon) == {"events": [], "next": None}
        assert day(daemon)["rows"] == []
    assert list(daemon.state.glob("history*")) == []


def test_the_history_follows_a_rename(tmp_path, camera):
    def places():
        return {(one["camera"], one["source"], one["region"]) for one in events(daemon)}

    text = config(tmp_path, camera)
    with Daemon(tmp_path, text) as daemon:
        has_labels(daemon, "red")
        [first] = events(daemon)
        daemon.config.write_text(text.replace("yard", "court").replace("door", "gate"))
        eventually(lambda: places() == {("court", "court", "gate")})
        assert events(daemon)[-1]["id"] == first["id"]
        assert not any("changed_from" in one for one in events(daemon))
        assert {row["camera"] for row in day(daemon)["rows"]} == {None, "court"}
    daemon.config.write_text(text.replace("yard", "drive").replace("door", "porch"))
    with daemon:
        eventually(lambda: places() == {("drive", "drive", "porch")})
        assert events(daemon)[-1]["id"] == first["id"]


def test_a_camera_of_the_page_has_a_history_that_follows_it(tmp_path, camera, color_model):
    fields = {"name": "yard", "url": camera.url}
    daemon = Daemon(tmp_path, 'models = [{ model = "colors.onnx" }]')
    with daemon:
        assert ask(daemon, "/page/cameras", json.dumps(fields)).status == 201
        has_labels(daemon, "red")
        [first] = events(daemon)
        [yard] = ask(daemon, "/page/settings").json["cameras"]
        fields |= {"camera": "yard", "name": "court", "revision": yard["revision"]}
        assert ask(daemon, "/page/cameras", json.dumps(fields), method="PUT").status == 200
    with daemon:
        assert events(daemon, camera="court")[-1] == first | {"camera": "court", "source": "court"}
        assert events(daemon, camera="yard") == []
