import json

import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeinfer.errors import ConfigError, ModelError
from edgeinfer.models.card import IMAGENET_LABELS, PRESETS, Card
from edgeinfer.models.prepare import prepare
from tests.tiny_models import COLOR_CARD, classifier, save_classifier


@pytest.fixture
def model(tmp_path):
    return save_classifier(tmp_path / "model.onnx", card=COLOR_CARD | {"crop_pct": 0.5})


def test_imagenet_labels_are_distinct_and_in_order():
    assert len({label.lower() for label in IMAGENET_LABELS}) == 1000
    assert [IMAGENET_LABELS[index] for index in (0, 285, 999)] == [
        "tench",
        "Egyptian cat",
        "toilet tissue",
    ]


@pytest.mark.parametrize("card", PRESETS.values(), ids=PRESETS)
def test_a_card_survives_json_and_states_its_version(card):
    parsed = json.loads(card.to_json())
    assert (parsed["version"], Card.parse(parsed, "here")) == (1, card)


def test_arguments_override_the_sidecar_which_overrides_the_embedded_card(model):
    sidecar = {"mean": [0.1], "std": [0.2], "labels": ["a", "b", "c"]}
    model.with_name("model.card.json").write_text(json.dumps(sidecar))
    card = prepare(model).card
    assert (card.crop_pct, card.mean, card.labels) == (0.5, (0.1,), ("a", "b", "c"))
    card = prepare(model, preset="Signed", card=Card(std=(0.7,)), labels=["x", "y", "z"]).card
    assert (card.mean, card.std, card.labels) == ((0.5,), (0.7,), ("x", "y", "z"))


def test_imagenet_labels_go_only_to_models_that_lack_and_fit_them(model, tmp_path):
    def labels(classes, **options):
        path = save_classifier(tmp_path / "bare.onnx", classes=classes, card=None)
        return prepare(path, preset="imagenet", **options).scoring.labels[:2]

    assert prepare(model, preset="imagenet").scoring.labels[0] == "red"
    assert labels(10) == ("0", "1")
    assert labels(1000) == ("tench", "goldfish")
    assert labels(1001, card={"label_offset": 1}) == ("background", "tench")
    with pytest.raises(ModelError, match="1001 outputs but 1000 labels"):
        labels(1001)


def test_an_offset_that_no_longer_fits_is_named(model):
    model.with_name("model.card.json").write_text('{"labels": ["b", "c"], "label_offset": 1}')
    with pytest.raises(ModelError, match='set "label_offset": 0'):
        prepare(model, labels=["x", "y", "z"])


def test_a_card_as_windows_saves_it(model):
    path = model.with_name("model.card.json")
    path.write_bytes(b'\xef\xbb\xbf{\r\n"Color": "BGR"\r\n}\r\n\r\n')
    assert prepare(model).model_encoding.color == "bgr"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"maen": [0]}', "unknown field `maen`"),
        ('{"version": 5, "novel": 1}', "version 5.*upgrade"),
        ('{"box": [0, 0, 640, 480]}', "fractions of the frame"),
        ('{"box": [0.5, 0, 0.2, 1]}', "left < right"),
        ('{"mean": [123.7, 116.3, 103.5]}', "divide them by 255"),
        ('{"mean": [NaN]}', "mean and std"),
        ('{"std": [0]}', r"\$.std"),
        ('{"width": 8, "width": 9}', "'width' has two values"),
        ('{"labels": []}', "no labels"),
        ("[]", "JSON object"),
        ("", "not valid JSON"),
        pytest.param("[" * 100_000, "not valid JSON", id="deep"),
    ],
)
def test_a_bad_card_names_the_file_and_the_cause(model, tmp_path, text, cause):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(ModelError, match=rf"bad\.json: .*{cause}"):
        prepare(model, card=tmp_path / "bad.json")


def test_an_unknown_preset_lists_the_known(model):
    with pytest.raises(ConfigError, match="imagenet, raw, unit, signed, caffe"):
        prepare(model, preset="torch")


scalars = st.none() | st.integers(-2, 9) | st.floats() | st.sampled_from(["nhwc", "grey", "x"])


@given(st.dictionaries(st.sampled_from(Card.__struct_fields__), scalars | st.lists(scalars)))
def test_any_settings_make_a_card_or_one_line(settings):
    try:
        card = Card.parse(settings, "here")
    except ModelError as error:
        lines = str(error).splitlines()
    else:
        lines = [card.to_json()]
        assert Card.parse(json.loads(lines[0]), "here") == card
    assert len(lines) == 1


def ultralytics_export(path, task):
    model = classifier(ending=["Softmax"], card=None)
    names = {0: "jack-o'-lantern", 1: "b, c", 2: "3"}
    onnx.helper.set_model_props(model, {"task": task, "imgsz": "[8, 8]", "names": repr(names)})
    onnx.save(model, path)
    return path


def test_ultralytics_metadata(tmp_path):
    spec = prepare(ultralytics_export(tmp_path / "yolo.onnx", "classify"))
    assert spec.scoring.labels == ("jack-o'-lantern", "b, c", "3")
    assert (spec.geometry.interpolation, spec.model_encoding.std) == ("bilinear", (1, 1, 1))
    with pytest.raises(ModelError, match="its task is 'obb'"):
        prepare(ultralytics_export(tmp_path / "yolo.onnx", "obb"))


def transformers_export(folder, **processor):
    processor = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3} | processor
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    config = {
        "id2label": {"2": "c", "0": "a", "1": "b"},
        "problem_type": "multi_label_classification",
    }
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "vit"}))
    (folder / "onnx").mkdir()
    return save_classifier(folder / "onnx/model.onnx", shape=("n", "c", "h", "w"), card=None)


@pytest.mark.parametrize(
    ("kind", "settings", "expected"),
    [
        (None, {"size": 224}, (224, 224, "squash")),
        ("ViTFeatureExtractor", {"size": 224}, (224, 224, "squash")),
        ("ViTImageProcessorFast", {"size": {"height": 32, "width": 48}}, (48, 48, "squash")),
        ("ConvNextFeatureExtractor", {"size": 224, "crop_pct": 0.875}, (224, 256, "center")),
        ("ConvNextImageProcessor", {"size": {"shortest_edge": 384}}, (384, 384, "squash")),
        ("DeiTImageProcessor", {"size": 256, "crop_size": 224}, (224, 256, "squash")),
        (
            "BitImageProcessor",
            {"size": {"shortest_edge": 232}, "crop_size": 224},
            (224, 232, "center"),
        ),
    ],
)
def test_transformers_configs(tmp_path, kind, settings, expected):
    spec = prepare(transformers_export(tmp_path, image_processor_type=kind, **settings))
    geometry = spec.geometry
    assert (geometry.width, int(geometry.width / geometry.crop_pct), geometry.crop_mode) == expected
    assert (spec.scoring.labels, spec.scoring.activation) == (("a", "b", "c"), "sigmoid")
    assert spec.model_encoding.std == pytest.approx([0.25] * 3)


def test_a_processor_that_does_not_rescale(tmp_path):
    settings = {"image_processor_type": "ViTImageProcessor", "size": 8, "do_rescale": False}
    encoding = prepare(transformers_export(tmp_path, **settings)).model_encoding
    assert encoding.std == pytest.approx([0.25 / 255] * 3)


def test_an_unknown_processor_is_not_guessed_at(tmp_path):
    path = transformers_export(tmp_path, image_processor_type="PerceiverImageProcessor", size=8)
    with pytest.raises(ModelError, match="normalisation is unknown"):
        prepare(path)
    assert prepare(path, preset="signed").scoring.labels == ("a", "b", "c")


def test_labels_may_be_a_mapping_of_class_numbers(model):
    assert prepare(model, labels={2: "c", 0: "a", 1: "b"}).card.labels == ("a", "b", "c")


def test_one_number_serves_as_a_mean_and_a_wrong_choice_lists_the_right_ones():
    assert Card.parse({"mean": 0.5, "std": 1}, "card") == Card(mean=(0.5,), std=(1.0,))
    with pytest.raises(ModelError, match="choose from rgb, bgr, grey"):
        Card.parse({"color": "gray"}, "card")


@pytest.mark.parametrize(
    "sidecar",
    [
        {"labels": ["blue", "green", "red"]},
        {"labels": ["rouge", "Red", "bleu"]},
        {"labels": ["red", "green"], "label_offset": 1},
    ],
)
def test_a_sidecar_that_moves_a_label_is_refused(model, sidecar):
    model.with_name("model.card.json").write_text(json.dumps(sidecar))
    with pytest.raises(ModelError, match=r"model\.card\.json: puts '.*' at output \d, but"):
        prepare(model)


@pytest.mark.parametrize(
    ("sidecar", "labels"),
    [
        ({"labels": ["rot", "green", "blau"]}, ("rot", "green", "blau")),
        ({"labels": ["red", "red", "blue"]}, ("red", "red", "blue")),
        ({"labels": ["green", "blue"], "label_offset": 1}, ("background", "green", "blue")),
    ],
)
def test_a_sidecar_may_translate_or_join_labels(model, sidecar, labels):
    model.with_name("model.card.json").write_text(json.dumps(sidecar))
    assert prepare(model).scoring.labels == labels


def test_labels_that_are_asked_for_may_have_any_order(model):
    assert prepare(model, labels=["blue", "green", "red"]).scoring.labels[0] == "blue"
