"""What converters write into a model: ONNX's `Image.*` metadata, and scores in a ZipMap."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import edgeinfer as ei
from edgeinfer.errors import ModelError
from edgeinfer.models.export import export
from edgeinfer.models.prepare import prepare
from tests.tiny_models import classifier, scores

COLORS = ["red", "green", "blue"]
GREEN = np.full((8, 8, 3), (0, 255, 0), np.uint8)
SURE = np.exp(4) / (np.exp(4) + 2)  # the score of a pure colour
UNIT = {"Image.NominalPixelRange": "Normalized_0_1"}


@pytest.fixture
def save(tmp_path):
    def save(metadata, model=None):
        model = model or classifier(card=None, classes=4)
        helper.set_model_props(model, metadata)
        onnx.save(model, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save


def zipped(labels=COLORS, ending=("Softmax",), opset=17, keep_row=False):
    """As converters end a classifier: with the best label, and a map of the scores."""
    model = classifier(card=None, ending=ending, opset=opset)
    graph = model.graph
    are_texts = isinstance(labels[0], str)
    key = TensorProto.STRING if are_texts else TensorProto.INT64
    attribute = {"classlabels_strings" if are_texts else "classlabels_int64s": labels}
    names = np.array(labels, object if are_texts else np.int64)
    graph.initializer.append(onnx.numpy_helper.from_array(names, "names"))
    ml = {"domain": "ai.onnx.ml"}
    graph.node.append(helper.make_node("ArgMax", ["output"], ["best"], axis=1))
    graph.node.append(helper.make_node("ArrayFeatureExtractor", ["names", "best"], ["label"], **ml))
    graph.node.append(helper.make_node("ZipMap", ["output"], ["loss"], **ml, **attribute))
    if not keep_row:
        del graph.output[:]
    score_map = helper.make_map_type_proto(key, helper.make_tensor_type_proto(1, []))
    graph.output.append(helper.make_tensor_value_info("label", key, None))
    graph.output.append(helper.make_value_info("loss", helper.make_sequence_type_proto(score_map)))
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 1))
    return model


@pytest.mark.parametrize(
    ("name", "black", "white"),
    [
        ("NominalRange_0_255", 0, 255),
        ("Normalized_0_1", 0, 1),
        ("NORMALIZED_1_1", -1, 1),
        ("NominalRange_16_235", 16, 235),
    ],
)
def test_the_pixel_range(save, name, black, white):
    encoding = prepare(save({"image.nominalpixelrange": name})).model_encoding
    ends = (np.array([0, 1]) - encoding.mean[0]) / encoding.std[0]
    assert ends == pytest.approx([black, white])


@pytest.mark.parametrize(("name", "channel"), [("Rgb8", 0), ("Bgr8", 2), ("Bgra8", 2)])
@pytest.mark.parametrize("preset", [None, "raw"])
def test_the_pixel_format(save, name, channel, preset):
    path = save(UNIT | {"Image.BitmapPixelFormat": name, "Image.ColorSpaceGamma": "SRGB"})
    assert scores(prepare(path, preset=preset), (255, 0, 0)).argmax() == channel


def test_a_pixel_format_says_nothing_of_normalisation(save):
    with pytest.raises(ModelError, match="normalisation is unknown"):
        prepare(save({"Image.BitmapPixelFormat": "Bgr8"}))


def test_a_preset_overrides_the_pixel_format_with_a_warning(save, caplog):
    spec = prepare(save({"Image.BitmapPixelFormat": "Bgr8"}), preset="imagenet")
    assert spec.model_encoding.color == "rgb"
    assert "asks for bgr pixels" in caplog.text


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("Image.ColorSpaceGamma", "linear"),
        ("Image.BitmapPixelFormat", "yuv8"),
        ("Image.NominalPixelRange", "nominalrange_48_208"),
    ],
)
def test_pixels_that_cannot_be_made_are_named(save, caplog, key, value):
    path = save(UNIT | {key: value})
    with pytest.raises(ModelError, match=f"{key} '{value}'"):
        prepare(path)
    prepare(path, preset="unit")
    assert key in caplog.text


@pytest.mark.parametrize(
    "options", [{}, {"opset": 7}, {"ending": []}, {"ending": ["LogSoftmax"]}, {"keep_row": True}]
)
def test_scores_in_a_zipmap(save, options):
    with ei.Classifier(save(UNIT, zipped(**options))) as model:
        raw = GREEN.transpose(2, 0, 1).astype(np.float32) / 255
        for best in model(GREEN).top[0], model.classify_raw(raw)[0].top[0]:
            assert (best.label, best.score) == ("green", pytest.approx(SURE, abs=1e-4))


def test_the_mean_of_an_ensemble_gets_no_second_softmax(save):
    model = zipped(ending=["Softmax", "ReduceMean"])
    [mean] = [node for node in model.graph.node if node.op_type == "ReduceMean"]
    mean.attribute.append(helper.make_attribute("axes", [0]))
    assert scores(prepare(save(UNIT, model)), (0, 255, 0))[1] == pytest.approx(SURE, abs=1e-4)


def test_a_zipmap_by_class_number_and_labels_that_override_it(save):
    path = save(UNIT, zipped([3, 5, 7]))
    assert prepare(path).scoring.labels == ("3", "5", "7")
    assert prepare(path, labels=["r", "g", "b"]).scoring.labels == ("r", "g", "b")


def test_a_sidecar_may_not_move_the_labels_of_a_zipmap(save):
    path = save(UNIT, zipped())
    path.with_suffix(".card.json").write_text('{"labels": ["blue", "green", "red"]}')
    with pytest.raises(ModelError, match="delete this file"):
        prepare(path)


def test_an_export_keeps_all_that_the_model_said(save, tmp_path):
    export(save(UNIT | {"Image.BitmapPixelFormat": "Bgr8"}, zipped()), tmp_path / "out.onnx")
    spec = prepare(tmp_path / "out.onnx")
    assert spec.scoring.labels[scores(spec, (255, 0, 0)).argmax()] == "blue"
