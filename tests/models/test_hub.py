"""Finding and downloading, with the real hub client against a hub on loopback."""

import hashlib
import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from edgeinfer.errors import ModelError
from edgeinfer.models.hub import DEFAULT_MODEL, locate

PROGRAM = """
import sys
from edgeinfer.errors import EdgeInferError
from edgeinfer.models.prepare import prepare
for name in sys.argv[1:]:
    try:
        print(*prepare(name).scoring.labels)
    except EdgeInferError as error:
        print(error)
print(*sorted({"huggingface_hub", "onnx"} & sys.modules.keys()))
"""


def config(architecture):
    trained = {"input_size": [3, 8, 8], "mean": [0.5] * 3, "std": [0.5] * 3}
    settings = {"architecture": architecture, "label_names": ["open", "shut"]}
    return json.dumps(settings | {"pretrained_cfg": trained}).encode()


SHAPES = {"conv1.weight": (4, 3, 7, 7), "fc.weight": (2, 4), "fc.bias": 2} | {
    f"bn1.{name}": 4 for name in ("weight", "bias", "running_mean", "running_var")
}
WEIGHTS = safetensors.numpy.save({name: np.ones(shape, "f") for name, shape in SHAPES.items()})
FILES = {
    "/our/gate/resolve/main/config.json": config("resnet18"),
    "/our/gate/resolve/main/model.safetensors": WEIGHTS,
    "/our/vit/resolve/main/config.json": config("vit_tiny_patch16_224"),
    "/our/bert/resolve/main/config.json": b'{"architectures": ["BertModel"]}',
}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.agents.append(self.headers["User-Agent"])
        content = FILES.get(self.path, b"")
        self.send_response(200 if content else 404)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        content = FILES.get(self.path, b"")
        if content is WEIGHTS and self.server.cuts:
            self.wfile.write(content[: len(content) // 2])
            self.server.cuts.pop()()
        else:
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.agents, server.cuts = [], []  # each cut is called halfway through a download
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def start(home, address, *names):
    """A new process each time, since the hub client reads its settings on import."""
    settings = {
        "EDGEINFER_CACHE": str(home / "cache"),
        "HF_HOME": str(home / "hub"),
        "HF_ENDPOINT": "http://{}:{}".format(*address),
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    command = [sys.executable, "-c", PROGRAM, *names]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=inherited | settings, text=True, **pipes)


def load(home, address, *names):
    process = start(home, address, *names)
    out, err = process.communicate()
    assert process.returncode == 0, err
    return out.splitlines(), err


def test_downloads_once_then_needs_no_network_even_after_a_move(hub, tmp_path):
    lines, progress = load(tmp_path / "a", hub.server_address, "our/gate")
    assert lines == ["open shut", "huggingface_hub onnx"]
    assert "Downloading our/gate" in progress
    assert hub.agents
    assert all(agent.split("; ")[-1].startswith("python/") for agent in hub.agents)  # no telemetry
    hub.agents.clear()
    assert load(tmp_path / "a", hub.server_address, "our/gate") == (["open shut", ""], "")
    (tmp_path / "b").mkdir()
    (tmp_path / "a/cache").rename(tmp_path / "b/cache")
    assert load(tmp_path / "b", hub.server_address, "our/gate")[0][0] == "open shut"
    assert not hub.agents


def test_a_damaged_build_and_a_damaged_download_heal(hub, tmp_path):
    load(tmp_path, hub.server_address, "our/gate")
    for pattern in "gate.onnx", "model.safetensors":
        [file] = tmp_path.rglob(pattern)
        file.write_bytes(file.read_bytes()[:100])
    assert load(tmp_path, hub.server_address, "our/gate")[0][0] == "open shut"


def test_a_run_that_is_killed_in_its_download_leaves_no_bad_cache(hub, tmp_path):
    with start(tmp_path, hub.server_address, "our/gate") as process:
        hub.cuts.append(process.kill)
        assert process.communicate()[0] == ""
    assert load(tmp_path, hub.server_address, "our/gate")[0][0] == "open shut"


def test_two_first_runs_at_once(hub, tmp_path):
    both = [start(tmp_path, hub.server_address, "our/gate") for _ in range(2)]
    assert [process.communicate()[0].splitlines()[0] for process in both] == ["open shut"] * 2
    assert load(tmp_path, hub.server_address, "our/gate") == (["open shut", ""], "")


def test_names_that_cannot_be_used(hub, tmp_path):
    (unknown, bert, vit, _), _ = load(
        tmp_path, hub.server_address, "our/typo", "our/bert", "our/vit"
    )
    assert unknown.startswith("our/typo: no such file, and the hub has no such model")
    assert bert.startswith("our/bert: not a timm model")
    assert ("no model.safetensors" if find_spec("timm") else "edgeinfer[export]") in vit


def test_no_network_on_first_use_is_one_line_with_no_retries(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        (line, _), chatter = load(tmp_path, deaf.getsockname(), DEFAULT_MODEL)
    assert line.startswith(f"{DEFAULT_MODEL}: cannot download it")
    assert "edgeinfer export" in line
    assert not chatter


def test_an_existing_path_wins(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("timm").mkdir()
    Path(DEFAULT_MODEL).touch()
    assert locate(DEFAULT_MODEL) == Path(DEFAULT_MODEL)
    with pytest.raises(ModelError, match="timm: a folder"):
        locate("timm")


@pytest.mark.parametrize(
    "name",
    ["models/gate.onnx", "models/gate.ONNX", "here/gate", "../gate", "gate", Path("a/b"), ""],
)
def test_a_mistyped_path_is_no_hub_request(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr("edgeinfer.models.hub._cached_build")
    Path("here").mkdir()
    with pytest.raises(ModelError, match=r"no such file \("):
        locate(name)
