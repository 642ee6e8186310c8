import numpy as np
import onnx
import pytest

import edgeinfer as ei
from edgeinfer.graph.draft import Draft
from edgeinfer.runtime import options, saturation
from edgeinfer.runtime.saturation import int8_saturates
from tests.tiny_models import assemble, run, tensor

BRIGHT = np.full((4, 16), 255, np.uint8)


@pytest.fixture
def product():
    (draft := Draft()).add("MatMulInteger", "y", "x", np.full((16, 16), 127, np.int8))
    model = assemble(draft, [tensor("x", "uint8", [4, 16])], [tensor("y", "int32", [4, 16])])
    return model.SerializeToString()


def test_the_trial_agrees_with_a_plain_session(product):
    assert int8_saturates() == (run(product, BRIGHT) != 16 * 255 * 127).any()


@pytest.mark.parametrize("is_forced", [False, True])
def test_the_largest_int8_products_are_right(product, is_forced, monkeypatch):
    if is_forced:
        monkeypatch.setattr(options, "int8_saturates", lambda: True)
    assert (ei.Predictor(product).run({"x": BRIGHT})["y"] == 16 * 255 * 127).all()


def test_an_older_runtime_is_given_the_zero_points(product, monkeypatch):
    monkeypatch.setattr(saturation, "int8_saturates", lambda: True)
    monkeypatch.setattr(saturation.ort, "__version__", "1.24.4")
    mended = saturation.safe_to_load(product)
    assert len(onnx.load_from_string(mended).graph.node[0].input) == 4
    assert (run(mended, BRIGHT // 4) == 16 * 63 * 127).all()
