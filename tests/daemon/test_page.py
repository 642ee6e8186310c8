"""The routes under /page/, and the albums behind them."""

import io
import json
import urllib.error
import urllib.request
from urllib.parse import urlencode

import pytest
from PIL import Image

from edgeinfer.cli.demo import PHOTOS
from edgeinfer.daemon.page.routes import FEWEST_EXAMPLES
from edgeinfer.teaching.examples import FEWEST_IMAGES
from edgeinfer.testing import LoopbackCamera
from tests.broker import eventually
from tests.daemon.running import TOKEN, Daemon

BOX = (0.0, 0.0, 0.5, 1.0)
DOOR = {"camera": "yard", "region": "door"}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with LoopbackCamera(PHOTOS / "cat.jpg", fps=5) as camera:
        config = f"[cameras.yard]\nsource = '{camera.url}'\nfps = 2\nregions.door.box = {[*BOX]}"
        with Daemon(tmp_path_factory.mktemp("site"), config) as daemon:
            eventually(lambda: ask(daemon, "GET", "page/results")[1])
            yield daemon


def ask(daemon, method, path, **fields):
    """The status, and the answer as data or bytes."""
    url, body = f"{daemon.url.rstrip('/')}/{path}", json.dumps(fields).encode()
    if method == "GET":
        url, body = f"{url}?{urlencode(fields)}", None
    request = urllib.request.Request(url, body, {"Authorization": f"Bearer {TOKEN}"}, method=method)
    try:
        reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
    except urllib.error.HTTPError as refusal:
        reply = refusal
    with reply:
        is_json = reply.headers["Content-Type"] == "application/json"
        return reply.status, json.load(reply) if is_json else reply.read()


def test_the_page_asks_for_as_many_examples_as_teach_does():
    assert FEWEST_EXAMPLES == FEWEST_IMAGES


def test_the_view_is_the_models_input(daemon):
    assert Image.open(io.BytesIO(ask(daemon, "GET", "page/view", **DOOR)[1])).size == (224, 224)


@pytest.mark.parametrize(
    ("method", "path", "fields", "status", "cause"),
    [
        ("GET", "page/view", {"camera": "nope"}, 404, "no camera 'nope'"),
        ("GET", "page/view", {"camera": "yard", "region": "nope"}, 404, "no picture"),
        ("GET", "page/view", {"camera": "yard", "box": "0,0,nan,1"}, 400, "float"),
        ("GET", "page/view", {"camera": "yard", "box": "1,0,0,1"}, 400, "left < right"),
        ("GET", "page/examples", DOOR | {"id": "../../../overrides.json"}, 404, "no such example"),
        ("GET", "static/../page.py", {}, 404, "Not Found"),
        ("POST", "page/examples", DOOR | {"box": BOX, "label": " "}, 400, "one line of text"),
        ("POST", "page/examples", DOOR | {"box": BOX, "label": "a" * 201}, 400, "label"),
        ("POST", "page/examples", DOOR, 400, "missing"),
        ("POST", "page/model", DOOR | {"region": "new"}, 400, "no examples"),
    ],
)
def test_bad_requests_are_refused_with_the_cause(daemon, method, path, fields, status, cause):
    answer = ask(daemon, method, path, **fields)
    assert answer[0] == status
    assert cause in answer[1]["error"]


def test_a_failed_teach_leaves_the_old_model_and_undo_leaves_none(daemon):
    def model():
        return ask(daemon, "GET", "v1/status")[1]["cameras"]["yard"]["regions"]["door"]["model"]

    def files():
        return [file.stem for file in daemon.state.rglob("*.onnx")]

    written = model()
    filed = [ask(daemon, "POST", "page/examples", **DOOR, box=BOX, label=x) for x in "ab" * 5]
    for _ in range(2):
        assert ask(daemon, "POST", "page/model", **DOOR)[1]["labels"] == ["a", "b"]
    assert files() == [taught := model()]

    assert ask(daemon, "DELETE", "page/examples", **DOOR, **filed[0][1])[0] == 204
    refusal = {"error": "a: a class needs 5 images, not 4"}
    assert ask(daemon, "POST", "page/model", **DOOR) == (400, refusal)
    assert files() == [model()] == [taught]

    assert ask(daemon, "DELETE", "page/model", **DOOR)[0] == 204
    assert (model(), files()) == (written, [])
    eventually(lambda: ask(daemon, "GET", "page/results")[1])
