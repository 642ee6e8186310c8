"""What is read from the graph, and the ways in which a classifier gives wrong answers."""

import numpy as np
import onnx
import pytest

from edgeinfer.errors import ModelError
from edgeinfer.models.prepare import prepare
from edgeinfer.models.resolve import NotAClassifierError
from edgeinfer.vision import Encoding
from tests.tiny_models import COLOR_CARD, classifier, save_classifier, scores, tensor

COLOR = (255, 128, 0)
LOGITS = 4 * np.array(COLOR) / 255
SOFTMAX, SIGMOID = np.exp(LOGITS) / np.exp(LOGITS).sum(), 1 / (1 + np.exp(-LOGITS))


@pytest.fixture
def make(tmp_path):
    return lambda **options: save_classifier(tmp_path / "model.onnx", **options)


def test_a_float_model_takes_bytes(make):
    spec = prepare(make(shape=(4, 3, 8, 8)))
    assert (spec.input, spec.output, spec.batch) == ("image", "output", 4)
    assert spec.encoding == Encoding()
    assert spec.model_encoding == Encoding("float32", "nchw", "rgb", (0, 0, 0), (1, 1, 1))


def test_channels_last_with_a_non_square_input(make):
    spec = prepare(make(shape=("n", 6, 10, 3), layout="nhwc"))
    assert (spec.geometry.height, spec.geometry.width, spec.batch) == (6, 10, None)
    assert scores(spec, COLOR) == pytest.approx(SOFTMAX, abs=1e-5)


@pytest.mark.parametrize("shape", [(1, 3, 8, 3), ("n", "a", "b", "c")])
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_a_shape_that_fits_both_layouts_needs_the_setting(make, shape, layout):
    path = make(shape=shape, layout=layout)
    with pytest.raises(ModelError, match='set "layout"'):
        prepare(path)
    assert scores(prepare(path, card={"layout": layout}), COLOR) == pytest.approx(SOFTMAX, abs=1e-3)


def test_dynamic_sizes_come_from_the_card_and_fixed_ones_must_agree_with_it(make):
    path = make(shape=(1, 3, "h", "w"))
    assert prepare(path).geometry.width == 224
    spec = prepare(path, card={"width": 12, "height": 6})
    assert (spec.geometry.width, spec.geometry.height) == (12, 6)
    assert scores(spec, COLOR) == pytest.approx(SOFTMAX, abs=1e-5)
    with pytest.raises(ModelError, match="width is 12"):
        prepare(make(), card={"width": 12})


def test_bgr_and_grey(make):
    assert scores(prepare(make(), card={"color": "bgr"}), COLOR) == pytest.approx(
        SOFTMAX[::-1], 1e-4
    )
    grey = make(shape=(1, 1, 8, 8))
    red, green, _ = scores(prepare(grey), (255, 0, 0))
    assert np.log(red / green) == pytest.approx(4 * 0.299, abs=1e-4)
    with pytest.raises(ModelError, match="for rgb pictures"):
        prepare(grey, preset="imagenet")


def test_letterbox_bars_take_the_mean_colour_in_rgb(make):
    assert prepare(make(), preset="caffe").geometry.fill == (124, 117, 104)


@pytest.mark.parametrize(
    "twin",
    [
        {"ending": ["Softmax"]},
        {"ending": ["Softmax", "Flatten"], "output_quantization": (1 / 255, 0)},
        {"ending": ["LogSoftmax"]},
        {"output_quantization": (4 / 200, 30)},
        {"dtype": "float16"},
        {"dtype": "uint8", "input_quantization": (1 / 255, 0)},
        {"dtype": "int8", "input_quantization": (1 / 255, -128)},
        {"opset": 8},
    ],
)
def test_twin_models_give_equal_scores(make, twin):
    assert scores(prepare(make(**twin)), COLOR) == pytest.approx(SOFTMAX, abs=4e-3)


@pytest.mark.parametrize("pixel", [0, 127, 128, 255])
@pytest.mark.parametrize(("dtype", "zero_point"), [("uint8", 128), ("int8", 0)])
def test_integer_inputs_do_not_wrap_around(make, dtype, zero_point, pixel):
    path = make(dtype=dtype, input_quantization=(1 / 128, zero_point), classes=4, card=None)
    found = scores(prepare(path, preset="signed"), (pixel,) * 3)
    assert np.log(found[0] / found[3]) / 4 == pytest.approx(pixel / 127.5 - 1, abs=1 / 127)


@pytest.mark.parametrize(
    ("options", "preset"),
    [
        ({"dtype": "uint8"}, "imagenet"),
        ({"dtype": "uint8"}, "unit"),  # would be rounded to 0 and 1
        ({"dtype": "int8"}, "raw"),
        ({"dtype": "uint8", "input_quantization": (1 / 255, 0)}, "signed"),
        ({"dtype": "uint8", "input_quantization": (1 / 255, 0)}, "raw"),
    ],
)
def test_an_integer_input_that_cannot_hold_the_values_is_refused(make, options, preset):
    with pytest.raises(ModelError, match=r"int8 input holds .* but the card or preset gives"):
        prepare(make(**options), preset=preset)


def test_a_card_gives_the_quantisation_that_a_graph_does_not_show(make):
    card = {"input_quantization": {"scale": 1, "zero_point": -128}}
    spec = prepare(make(dtype="int8"), preset="raw", card=card)
    assert scores(spec, (128, 127, 0))[:2] == pytest.approx([0.982, 0.018], abs=1e-3)


@pytest.mark.parametrize("ending", [[], ["Sigmoid"]])
def test_binary_and_multi_label(make, ending):
    binary = prepare(make(classes=1, ending=ending), labels=["other", "red"])
    assert scores(binary, COLOR) == pytest.approx([1 - SIGMOID[0], SIGMOID[0]], abs=1e-5)
    several = prepare(make(ending=ending), card={"output_kind": "multi_label"})
    assert scores(several, COLOR) == pytest.approx(SIGMOID, abs=1e-5)


@pytest.mark.parametrize(("outputs", "count", "offset"), [(1001, 1000, 1), (1000, 1001, -1)])
def test_labels_that_are_off_by_one(make, outputs, count, offset):
    path, labels = make(classes=outputs), [f"class {index}" for index in range(count)]
    labels[0] = "background" if offset == -1 else labels[0]
    message = f'{outputs} outputs but {count} labels.*"label_offset": {offset} '
    with pytest.raises(ModelError, match=message):
        prepare(path, labels=labels)
    spec = prepare(path, labels=labels, card={"label_offset": offset})
    assert spec.scoring.labels[scores(spec, (0, 255, 0)).argmax()] == f"class {1 - offset}"


@pytest.mark.parametrize("labels", [["Farbe", "a", "b", "c"], ["a", "b", "c", "d"], ["a", "c"]])
def test_an_offset_is_not_advised_on_a_count_alone(make, labels):
    with pytest.raises(ModelError, match=f"3 outputs but {len(labels)} labels") as refusal:
        prepare(make(), labels=labels)
    assert "label_offset" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "classes", "offset", "expected"),
    [
        ("id,name\n3,c\n1,a\n2,b", 3, None, "a|b|c"),
        ("id,name\n3,c\n1,a\n2,b", 4, None, "0|a|b|c"),
        ("id,name\n3,c\n1,a\n2,b", 4, 1, "background|a|b|c"),
        ("2,b\n1,a", 1, None, "a|b"),
        ("name\na\nb\nc", 3, None, "a|b|c"),
        ("name\na\nb\nc", 3, -1, "a|b|c"),
        ("label\nno label\ntorn", 3, None, "label|no label|torn"),
    ],
)
def test_a_label_file_is_fitted_to_the_outputs(make, tmp_path, text, classes, offset, expected):
    (file := tmp_path / "labels.txt").write_text(text)
    spec = prepare(make(classes=classes), labels=file, card={"label_offset": offset})
    assert "|".join(spec.scoring.labels) == expected


def test_labels_that_are_far_off(make):
    with pytest.raises(ModelError, match="3 outputs but 6 labels"):
        prepare(make(), labels=list("abcdef"))


def test_a_model_without_labels_gets_its_indices(make):
    assert prepare(make(card=None), preset="unit").scoring.labels == ("0", "1", "2")


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_normalisation_is_never_guessed(make, dtype):
    with pytest.raises(
        NotAClassifierError, match=r"model\.onnx: .*imagenet, raw, unit, signed, caffe"
    ):
        prepare(make(dtype=dtype, card=None))


def edited(tmp_path, *, inputs=None, outputs=None):
    model = classifier(card=COLOR_CARD)
    for ports, replacements in (model.graph.input, inputs), (model.graph.output, outputs):
        if replacements:
            del ports[:]
            ports.extend(tensor(*each) for each in replacements)
    onnx.save(model, tmp_path / "edited.onnx")
    return tmp_path / "edited.onnx"


@pytest.mark.parametrize(
    "ports",
    [
        {"inputs": [("image", "int64", [1, 128])]},
        {"inputs": [("image", "float32", [1, 3, 8, 8]), ("mask", "float32", [1, 8])]},
        {"outputs": [("output", "float32", [1, 84, 8400])]},
        {"outputs": [("output", "int64", [1])]},
        {"outputs": [("conv", "float32", ["n", 3, "h", "w"])]},
    ],
)
def test_other_kinds_of_model_are_refused(tmp_path, ports):
    with pytest.raises(NotAClassifierError, match=r"edited\.onnx: not an image classifier"):
        prepare(edited(tmp_path, **ports))


@pytest.mark.parametrize(
    ("sidecar", "arguments", "message"),
    [
        ('{"maen": [0.5]}', {}, "maen"),
        ("{", {}, "not valid JSON"),
        ('{"labels": ["a", "b", "c"]}', {}, "normalisation is unknown"),
        ('{"task": "segment", "anchors": 3}', {}, "task is 'segment'"),
        (None, {"labels": list("abcdef"), "preset": "unit"}, "3 outputs but 6 labels"),
        (None, {"card": COLOR_CARD | {"layout": "nhwc"}}, "no 1 or 3 channels"),
        (None, {"card": COLOR_CARD | {"output": "logit"}}, "is not among"),
    ],
)
def test_a_mistake_in_a_card_does_not_pass_for_another_kind_of_model(
    make, sidecar, arguments, message
):
    path = make(card=None)
    if sidecar:
        path.with_suffix(".card.json").write_text(sidecar)
    with pytest.raises(ModelError, match=message) as raised:
        prepare(path, **arguments)
    assert not isinstance(raised.value, NotAClassifierError)


def test_the_default_task_changes_no_digest_and_is_not_written(make):
    spec = prepare(make(), card={"task": "classify"})
    assert (spec.card.task, spec.digest) == ("classify", prepare(make()).digest)
    assert "task" not in spec.card.to_json()


def test_several_outputs(tmp_path):
    ports = [("pool", "float32", ["n", 3, 1, 1]), ("output", "float32", ["n", 3])]
    with pytest.raises(ModelError, match='set "output"'):
        prepare(edited(tmp_path, outputs=ports))
    assert prepare(edited(tmp_path, outputs=ports), card={"output": "pool"}).output == "pool"
    ports.append(("logits", "float32", ["n", 3]))
    assert prepare(edited(tmp_path, outputs=ports)).output == "logits"


def test_an_output_can_fix_the_batch(tmp_path):
    assert prepare(edited(tmp_path, outputs=[("output", "float32", [1, 3])])).batch == 1
