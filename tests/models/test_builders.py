"""The real models, against timm's own results."""

import numpy as np
import onnx
import pytest

from edgeinfer.models import builders
from edgeinfer.models.hub import locate
from edgeinfer.models.prepare import prepare
from tests.tiny_models import run, tensor

FEATURES = {"mobilenetv3_large_100.ra_in1k": 960, "resnet18.a1_in1k": 512, "resnet50.a1_in1k": 2048}
SINE = np.sin(0.01 * np.arange(3 * 224 * 224)).reshape(1, 3, 224, 224).astype(np.float32)


@pytest.mark.parametrize("name", FEATURES)
def test_logits_match_timm_in_a_batch(name, data):
    logits = run(locate(f"timm/{name}"), np.concatenate([-SINE, SINE]))
    np.testing.assert_allclose(logits[1], np.load(data / f"reference/{name}.sine.npy"), atol=1e-3)


@pytest.mark.parametrize(("name", "features"), FEATURES.items())
def test_pooled_features_have_a_name(name, features):
    model = onnx.load(locate(f"timm/{name}"))
    onnx.checker.check_model(model)
    model.graph.output.insert(0, tensor("pool", "float32", None))
    assert run(model, SINE).shape == (1, features)


def test_the_default_model_is_ready_for_bytes():
    spec = prepare()
    assert (spec.geometry.width, spec.geometry.crop_pct, spec.batch) == (224, 0.875, None)
    assert spec.scoring.labels[0] == "tench"
    pixels = np.random.default_rng(0).integers(0, 256, (1, 224, 224, 3), np.uint8)
    values = (pixels / 255 - spec.model_encoding.mean) / spec.model_encoding.std
    expected = run(spec.path, values.transpose(0, 3, 1, 2).astype(np.float32))
    np.testing.assert_allclose(run(spec.graph, pixels), expected, atol=1e-3)


@pytest.mark.parametrize(
    "config",
    [
        {"architecture": "tf_mobilenetv3_large_100"},
        {"architecture": "resnet50d"},
        {"architecture": "resnet50", "model_args": {"act_layer": "silu"}},
        {"architecture": "resnet50", "global_pool": "max"},
    ],
)
def test_lookalikes_are_not_built(config):
    assert not builders.reproduces(config)
