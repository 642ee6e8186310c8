"""Finding and downloading, with the real hub client against a hub on loopback."""

import json
import socket
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from edgeinfer.errors import ModelError
from edgeinfer.models.hub import DEFAULT_MODEL, locate
from tests import loopback_hub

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


def config(architecture, labels=("open", "shut")):
    trained = {"input_size": [3, 8, 8], "mean": [0.5] * 3, "std": [0.5] * 3}
    settings = {"architecture": architecture, "label_names": labels}
    return json.dumps(settings | {"pretrained_cfg": trained}).encode()


SHAPES = {"conv1.weight": (4, 3, 7, 7), "fc.weight": (2, 4), "fc.bias": 2} | {
    f"bn1.{name}": 4 for name in ("weight", "bias", "running_mean", "running_var")
}
WEIGHTS = safetensors.numpy.save({name: np.ones(shape, "f") for name, shape in SHAPES.items()})
GATE = {"config.json": config("resnet18"), "model.safetensors": WEIGHTS}


@pytest.fixture
def hub():
    with loopback_hub.running_hub() as server:
        server.push("our/gate", GATE)
        yield server


def start(home, address, *names):
    return loopback_hub.start(home, address, "-c", PROGRAM, *names)


def load(home, address, *names):
    return loopback_hub.run(home, address, "-c", PROGRAM, *names)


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
