"""Files of version 1, written out here without the product's help, must load for good."""

import hashlib
import json

import numpy as np
import onnx
import pytest

import edgeinfer as ei
from edgeinfer.models.export import export
from edgeinfer.models.tuned import machine
from tests import tiny_models
from tests.tiny_models import COLOR_CARD

RED, DIM_RED = (np.full((8, 8, 3), (level, 0, 0), np.uint8) for level in (255, 30))
SETTINGS = {"mode": 15, "plain_cpu": True, "exact": True, "threads": 3, "streams": 1}


@pytest.fixture
def version_1(tmp_path):
    """The small model says red to red. The large one has a card for BGR, and so says blue."""

    def write(**changes):
        small = tiny_models.classifier().SerializeToString()
        model = tiny_models.classifier(card=COLOR_CARD | {"color": "bgr"})
        inner = onnx.numpy_helper.from_array(np.frombuffer(small, "u1"), "edgeinfer.small_model")
        model.graph.initializer.append(inner)
        tuning = {
            "version": 1,
            "summary": "two models",
            "machine": machine({}),
            "settings": SETTINGS | {"batch_size": 4},
            "cascade": {"threshold": 0.7, "sha256": hashlib.sha256(small).hexdigest()},
        }
        model.metadata_props.add(key="edgeinfer.tuning", value=json.dumps(tuning | changes))
        onnx.save(model, path := tmp_path / "tuned.onnx")
        return path

    return write


def answers(classifier):
    return [classifier(image).top[0].label for image in (RED, DIM_RED)]


def test_each_model_of_a_cascade_has_its_own_card(version_1):
    assert answers(ei.Classifier(version_1())) == ["red", "blue"]
    assert answers(ei.Classifier(version_1(), labels=list("xyz"))) == ["x", "z"]


def test_a_cascade_embeds_with_its_small_model_everywhere(version_1, colors, tmp_path, cli):
    path = version_1()
    cli("embed", colors / "red.png", "-m", path, "-o", tmp_path / "v.npy")
    assert np.load(tmp_path / "v.npy").tolist() == [[1, 0, 0]]
    assert ei.Classifier(path).embed(DIM_RED).tolist() == [1, 0, 0]


def test_infer_and_classify_raw_ask_the_large_model_too(version_1):
    model = ei.Classifier(version_1())
    scores = model.infer([model.preprocess(image) for image in (RED, DIM_RED)])
    assert scores.argmax(axis=1).tolist() == [0, 2]
    raw = np.float32([RED, DIM_RED]).transpose(0, 3, 1, 2) / 255
    assert [one.top[0].label for one in model.classify_raw(raw)] == ["red", "blue"]


def test_settings_apply_on_their_machine_unless_the_caller_chooses(version_1):
    def settings(path, **chosen):
        model = ei.Classifier(path, **chosen)
        return model.predictor.threads, model.predictor.streams, model.batch_size

    path = version_1()
    assert settings(path) == settings(path, mode="cpu") == (3, 1, 4)
    assert settings(path, streams=3, batch_size=2) == (3, 3, 2)
    assert settings(path, mode="cpu_2_thread") == (2, 2, 1)
    assert settings(version_1(machine="another")) == settings(version_1(machine="", settings={}))
    assert answers(ei.Classifier(version_1(machine="another"))) == ["red", "blue"]


def test_a_cascade_loads_without_a_cache(version_1, color_model, monkeypatch):
    monkeypatch.setenv("EDGEINFER_CACHE", str(color_model / "below a file"))
    assert answers(ei.Classifier(version_1())) == ["red", "blue"]


def test_a_plain_export_is_the_large_model_alone(version_1, tmp_path):
    export(version_1(), tmp_path / "plain.onnx", plain=True)
    plain = onnx.load(tmp_path / "plain.onnx")
    assert (plain.graph, list(plain.metadata_props)) == (tiny_models.classifier().graph, [])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 3, "new": 1}, "is version 3.*upgrade edgeinfer"),
        ({"settings": {"streams": 0}}, "is not valid"),
        ({"cascade": {"threshold": 0.5, "sha256": "../other"}}, "is not valid"),
        ({"cascade": {"threshold": 0.5, "sha256": "0" * 64}}, "missing or damaged"),
    ],
)
def test_a_bad_tuning_is_named(version_1, changes, message):
    with pytest.raises(ei.ModelError, match=f"tuned.onnx.*{message}"):
        ei.Classifier(version_1(**changes))
