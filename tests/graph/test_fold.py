import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeinfer.graph.draft import Draft
from edgeinfer.graph.fold import fold_normalization
from tests.tiny_models import assemble, run, tensor

PIXELS = np.random.default_rng(0).integers(0, 256, (2, 5, 7, 3), np.uint8)
IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
RGB = {"layout": "nchw", "color": "rgb", **IMAGENET}


def padded_conv(layout="nchw", channels=3, dtype="float32", group=1, opset=17, reuse=None):
    """Padding shows whether the borders survive the fold."""
    draft, x = Draft(), "image"
    if layout == "nhwc":
        x = draft.add("Transpose", "pixels", x, perm=[0, 3, 1, 2])  # a name that the fold wants
    weight = np.random.default_rng(1).normal(size=(3, channels // group, 3, 3)).astype(dtype)
    x = draft.add("Conv", "conv", x, weight, pads=[1] * 4, group=group)
    if reuse == "input":
        x = draft.add("Add", "sum", x, "image")
    if reuse == "weight":
        x = draft.add("Conv", "again", x, "conv.1", pads=[1] * 4)
    shape = [{"n": "batch", "c": channels, "h": "h", "w": "w"}[axis] for axis in layout]
    output = tensor(x, dtype, ["batch", 3, "h", "w"])
    return assemble(draft, [tensor("image", dtype, shape)], [output], opset=opset)


def check_fold(model, *, layout, color, mean, std, dtype="float32"):
    grey = PIXELS @ [[0.299], [0.587], [0.114]]
    values = ({"rgb": PIXELS, "bgr": PIXELS[..., ::-1], "grey": grey}[color] / 255 - mean) / std
    values = values.transpose(0, 3, 1, 2) if layout == "nchw" else values
    original = model.SerializeToString()
    folded = fold_normalization(
        model, "image", height=5, width=7, layout=layout, color=color, mean=mean, std=std
    )
    assert model.SerializeToString() == original
    onnx.checker.check_model(folded, full_check=True)
    expected = run(original, values.astype(dtype))
    tolerance = np.abs(expected).max() * (5e-3 if dtype == "float16" else 1e-5)
    np.testing.assert_allclose(run(folded, PIXELS), expected, atol=tolerance)
    return folded


def operators(model):
    return [node.op_type for node in model.graph.node]


@given(
    layout=st.sampled_from(["nchw", "nhwc"]),
    color=st.sampled_from(["rgb", "bgr", "grey"]),
    dtype=st.sampled_from(["float32", "float16"]),
    opset=st.sampled_from([7, 9, 10, 13, 21]),
    mean=st.tuples(*[st.floats(0, 1)] * 3),
    std=st.tuples(*[st.floats(1 / 255, 1)] * 3),
)
def test_the_folded_graph_answers_as_the_original(layout, color, dtype, opset, mean, std):
    channels = 1 if color == "grey" else 3
    model = padded_conv(layout, channels, dtype, opset=opset)
    normalization = {"mean": mean[:channels], "std": std[:channels]}
    folded = check_fold(model, layout=layout, color=color, dtype=dtype, **normalization)
    assert operators(folded)[0] == "DequantizeLinear"


def test_the_scale_goes_into_the_first_convolution():
    folded = check_fold(padded_conv(), **RGB)
    assert operators(folded) == ["DequantizeLinear", "Transpose", "Sub", "Conv"]


@pytest.mark.parametrize("options", [{"group": 3}, {"reuse": "input"}, {"reuse": "weight"}])
def test_the_scale_stays_outside_where_that_would_be_wrong(options):
    assert "Mul" in operators(check_fold(padded_conv(**options), **RGB))


def test_an_old_file_that_lists_weights_as_inputs():
    model = padded_conv(opset=7)
    model.ir_version = 3
    model.graph.input.insert(0, tensor("conv.1", "float32", [3, 3, 3, 3]))
    model.graph.value_info.append(model.graph.input[1])
    assert [value.name for value in check_fold(model, **RGB).graph.input] == ["image"]


def test_the_newest_ir_version_is_lowered_for_older_runtimes():
    model = padded_conv()
    model.ir_version = onnx.IR_VERSION
    assert fold_normalization(model, "image", height=5, width=7, **RGB).ir_version == 10
