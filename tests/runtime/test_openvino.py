"""Runs where onnxruntime-openvino has replaced onnxruntime."""

import numpy as np
import onnxruntime
import pytest

import edgeinfer as ei
from edgeinfer.errors import ConfigError
from edgeinfer.runtime import loader
from edgeinfer.runtime.devices import CPU
from edgeinfer.runtime.plugins import built_in_providers
from tests import tiny_models
from tests.outside import require

OPENVINO = "OpenVINOExecutionProvider"


@pytest.fixture(autouse=True)
def openvino():
    require(OPENVINO in built_in_providers(), "onnxruntime-openvino in place of onnxruntime")


def test_default_model_gives_the_cpus_top_1(data, default_classifier):
    model = default_classifier
    assert (model.predictor.provider, model.predictor.cpu_nodes) == (OPENVINO, 0)
    photos = sorted((data / "photos").iterdir())[:10]
    cpu = onnxruntime.InferenceSession(model.spec.graph, providers=[CPU.provider])
    feeds = {model.spec.input: np.stack([model.preprocess(photo) for photo in photos])}
    expected = cpu.run(None, feeds)[0].argmax(axis=1).tolist()
    assert len(set(expected)) == 10
    assert [model(photo).top[0].index for photo in photos] == expected


@pytest.mark.parametrize("mode", ["auto", "cpu", "cpu_1_thread"])
def test_a_predictor_keeps_the_files_precision_and_dynamic_sizes(mode, color_model):
    predictor = ei.Predictor(color_model, mode)
    assert predictor.provider == OPENVINO
    for batch in (1, 5):
        x = np.random.default_rng(0).random((batch, 3, 8, 8), np.float32)
        answer = predictor.run({"image": x})["output"]
        np.testing.assert_allclose(answer, tiny_models.run(color_model, x), rtol=1e-5)


def test_int8_goes_to_the_safe_provider_without_vnni(tmp_path, monkeypatch):
    monkeypatch.setattr(loader, "int8_saturates", lambda: True)
    path = tiny_models.save_classifier(tmp_path / "m.onnx", output_quantization=(0.1, 0))
    assert ei.Predictor(path).device == CPU


def test_an_overridden_weight_is_not_ignored():
    model = tiny_models.classifier()
    model.graph.input.append(tiny_models.tensor("conv.1", "float32", [3, 3, 1, 1]))
    feeds = {"image": np.ones((1, 3, 8, 8), np.float32), "conv.1": np.ones((3, 3, 1, 1), "f4")}
    assert ei.Predictor(model.SerializeToString()).run(feeds)["output"].tolist() == [[3, 3, 3]]


def test_a_bad_load_config_is_named(color_model):
    with pytest.raises(ConfigError, match="load_config must be JSON"):
        ei.Predictor(color_model, provider_options={"load_config": "[1"})
