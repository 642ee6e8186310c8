"""Finding and downloading, with the real hub client against a hub on loopback."""

import json
import shutil
import socket
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy

import edgeinfer as ei
from edgeinfer.errors import ModelError
from edgeinfer.models.hub import DEFAULT_MODEL, locate
from edgeinfer.models.hub_configs import timm_card
from tests import loopback_hub, tiny_models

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
BARE = tiny_models.classifier(card=None).SerializeToString()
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


def test_a_mirror_that_lists_no_files_still_serves_timm_models(hub, tmp_path):
    hub.lists_files = False
    assert load(tmp_path, hub.server_address, "our/gate")[0][0] == "open shut"


def test_a_model_of_timm_itself_asks_for_no_list(hub, tmp_path):
    hub.push("timm/gate", GATE)
    assert load(tmp_path, hub.server_address, "timm/gate")[0][0] == "open shut"
    assert all("/resolve/" in path for path in hub.requests)


def test_a_deleted_cache_is_built_again_from_the_downloads_with_no_network(hub, tmp_path):
    load(tmp_path, hub.server_address, "our/gate")
    shutil.rmtree(tmp_path / "cache")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert load(tmp_path, deaf.getsockname(), "our/gate")[0][0] == "open shut"


def configs(*labels):
    processor = {"image_processor_type": "ViTImageProcessor", "size": 8, "do_normalize": False}
    return {
        "config.json": {"id2label": dict(enumerate(labels))},
        "preprocessor_config.json": processor,
    }


def graph_with(*labels):
    card = {**tiny_models.COLOR_CARD, "labels": labels}
    return tiny_models.classifier(card=card).SerializeToString()


def with_external_data(location):
    """A graph whose weights are at `location`, and the content of that file."""
    model = tiny_models.classifier(card=None)
    weights = model.graph.initializer[0]
    content = weights.raw_data
    onnx.external_data_helper.set_external_data(weights, location)
    weights.ClearField("raw_data")
    return model.SerializeToString(), content


def test_an_onnx_file_comes_with_its_configs_and_external_data(hub, tmp_path, colors):
    graph, weights = with_external_data("model.onnx_data")
    files = {"onnx/model.onnx": graph, "onnx/model.onnx_data": weights, "onnx/model_q4.onnx": BARE}
    hub.push("our/colors", files | configs("red", "green", "blue") | {"model.safetensors": b"x"})
    program = """
import sys, edgeinfer as ei
print(ei.Classifier("our/colors")(sys.argv[1]).top[0].label)
print(*ei.Predictor("our/colors").outputs)
print("huggingface_hub" in sys.modules)
"""
    run = partial(loopback_hub.run, tmp_path, hub.server_address)
    assert run("-c", program, colors / "blue.png")[0] == ["blue", "output", "True"]
    assert not [path for path in hub.requests if path.endswith(("q4.onnx", ".safetensors"))]
    hub.requests.clear()
    shutil.rmtree(tmp_path / "hub")
    assert run("-c", program, colors / "red.png")[0] == ["red", "output", "False"]
    run("-m", "edgeinfer", "export", tmp_path / "one.onnx", "--model", "our/colors")
    assert not hub.requests
    shutil.rmtree(tmp_path / "cache")
    assert ei.Classifier(tmp_path / "one.onnx")(colors / "green.png").top[0].label == "green"


def test_an_onnx_file_comes_before_a_builder_and_takes_any_kind_of_card(hub, tmp_path):
    sidecar = {**tiny_models.COLOR_CARD, "labels": ["x", "y", "z"]}
    hub.push("our/timm", GATE | {"config.json": config("resnet18", list("abc")), "x.onnx": BARE})
    hub.push("our/inside", GATE | {"gate.onnx": graph_with("d", "e", "f")})
    hub.push("our/sidecar", {"gate.onnx": BARE, "gate.card.json": sidecar})
    lines, _ = load(tmp_path, hub.server_address, "our/timm", "our/inside", "our/sidecar")
    assert lines[:3] == ["a b c", "d e f", "x y z"]


def test_variants(hub, tmp_path):
    files = "onnx/model.onnx", "onnx/model_int8.onnx", "large.onnx", "old/model.onnx"
    hub.push("our/many", {file: graph_with(file, "b", "c") for file in files})
    names = "our/many", "our/many:int8", "our/many:large", "our/many:old/model@main"
    lines, _ = load(tmp_path, hub.server_address, *names, "our/many:fp16")
    assert tuple(line.split()[0] for line in lines[:4]) == files
    assert "no such variant: choose from model, int8, large, old/model, as in" in lines[4]


def test_the_first_revision_stays_until_another_is_named(hub, tmp_path):
    first = hub.push("our/colors", {"model.onnx": graph_with("a", "b", "c")})
    assert load(tmp_path, hub.server_address, "our/colors")[0][0] == "a b c"
    hub.push("our/colors", {"model.onnx": graph_with("d", "e", "f")})
    hub.push("our/colors", {"model.onnx": graph_with("g", "h", "i")}, "refs/pr/1")
    names = [f"our/colors{revision}" for revision in ("@main", "@refs/pr/1", f"@{first}", "")]
    assert load(tmp_path, hub.server_address, *names)[0][:4] == ["d e f", "g h i", "a b c", "a b c"]
    shutil.rmtree(tmp_path / "hub")
    (tmp_path / f"cache/models/our/colors@{first}/model.onnx").write_bytes(b"damaged")
    assert load(tmp_path, hub.server_address, "our/colors")[0][0] == "a b c"


def test_a_repository_cannot_reach_outside_the_cache(hub, tmp_path):
    graph, weights = with_external_data("../../../../stolen")
    hub.push("our/data", {"model.onnx": graph, "../../../../stolen": weights})
    hub.push("our/file", {"../../../../stolen.onnx": BARE})
    lines, _ = load(tmp_path / "a/b", hub.server_address, "our/data", "our/file")
    assert all("a file outside its folder" in line for line in lines[:2])
    assert not list(tmp_path.rglob("stolen*"))


def test_names_that_cannot_be_used(hub, tmp_path):
    classifier = configs("a") | {"config.json": {"architectures": ["ViTForImageClassification"]}}
    hub.push("our/bert", {"config.json": {"architectures": ["BertModel"]}})
    hub.push("our/list", {"config.json": [1]})
    hub.push("our/tflite", {"model.tflite": b"x"})
    hub.push("our/pickle", {"config.json": config("resnet18"), "pytorch_model.bin": b"x"})
    hub.push("our/two", {"small.onnx": BARE, "large.onnx": BARE})
    hub.push("our/broken", {"model.onnx": b"no graph"})
    hub.push("our/half", {"model.onnx": with_external_data("data")[0]})
    hub.push("our/timm", {"config.json": config("vit_tiny_patch16_224")})
    hub.push("our/vit", classifier)
    expected = {
        "our/typo": "the hub has no such model, or none that is open to you",
        "our/gate@v9": "the hub has no such model or revision",
        "our/gate:int8": "it has no ONNX files, so no variants",
        "our/bert": "is no image classifier, detector or backbone",
        "our/list": "cannot read config.json",
        "our/tflite": "neither an ONNX file nor a config.json",
        "our/pickle": "pickled weights are never loaded",
        "our/two": "several ONNX files: choose from small, large, as in our/two:small",
        "our/broken": "not an ONNX model",
        "our/half": "needs 'data', which it lacks",
        "our/timm": "no model.safetensors" if find_spec("timm") else "edgeinfer[export]",
        "our/vit": "no model.safetensors" if find_spec("transformers") else "edgeinfer[export]",
    }
    lines, _ = load(tmp_path, hub.server_address, *expected)
    for (name, cause), line in zip(expected.items(), lines[:-1], strict=True):
        assert name in line
        assert cause in line


@pytest.mark.skipif(bool(find_spec("timm")), reason="timm gives the labels")
def test_a_large_imagenet_without_timm_says_where_its_labels_are(caplog):
    settings = json.loads(config("resnet18", None)) | {"num_classes": 11821}
    assert timm_card(settings, "timm/big").labels is None
    assert "where edgeinfer[export] is installed" in caplog.text


def test_a_predictor_runs_a_real_repository_of_another_kind():
    with ei.Predictor("Xenova/all-MiniLM-L6-v2:quantized", "cpu") as predictor:
        words = np.array([[101, word, 102] for word in (4937, 18401, 4744)])  # cat, kitten, truck
        feeds = {"input_ids": words, "attention_mask": words * 0 + 1, "token_type_ids": words * 0}
        cat, kitten, truck = predictor.run(feeds)["last_hidden_state"].mean(1)
    assert np.linalg.norm(cat - kitten) < np.linalg.norm(cat - truck)


def test_a_classifier_has_the_public_kind_of_predictor(color_model):
    assert isinstance(ei.Classifier(color_model).predictor, ei.Predictor)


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
    [
        *["models/gate.onnx", "models/gate.ONNX", "here/gate", "../gate", "gate", Path("a/b"), ""],
        *["a/b:../c", "a/b@../../c", "a/b@c/../../d", "a/b:/c", "a/b:c.onnx", "a/b@", "a/b@c:d"],
    ],
)
def test_a_mistyped_path_is_no_hub_request(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr("edgeinfer.models.hub._cached_build")
    Path("here").mkdir()
    with pytest.raises(ModelError, match=r"no such file \("):
        locate(name)
