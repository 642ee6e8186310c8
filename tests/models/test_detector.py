"""Detectors that really find coloured patches, in each form that is read."""

import io
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, replace

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import edgeinfer as ei
from edgeinfer.errors import ClosedError, ConfigError, InputError, ModelError
from edgeinfer.graph.draft import Draft
from edgeinfer.models.card import Card
from edgeinfer.models.detector import Detector
from edgeinfer.models.export import export
from edgeinfer.models.loading import load_model
from edgeinfer.models.prepare import prepare_detector
from edgeinfer.models.resolve import NotAClassifierError, NotADetectorError
from edgeinfer.vision.labels import bundled_labels
from tests import tiny_detectors as tiny
from tests.tiny_detectors import LABELS, floats, save_detector, save_detr, scene
from tests.tiny_models import assemble, tensor

RED = (0.1, 0.25, 0.3, 0.75)
BLUE = (0.5, 0.5, 0.9, 1)
PICTURE = scene(red=RED, blue=BLUE)
CARD = {"task": "detect", "mean": 0, "std": 1, "labels": LABELS}

FORMS = {
    "raw": lambda folder: save_detector(folder / "m.onnx"),
    "rectangular": lambda folder: save_detector(folder / "m.onnx", size=(96, 160)),
    "fixed batch": lambda folder: save_detector(folder / "m.onnx", batch=3),
    "dynamic": lambda folder: save_detector(folder / "m.onnx", dynamic=True, batch="batch"),
    "end to end": lambda folder: save_detector(folder / "m.onnx", head="end2end"),
    "detr": save_detr,
    "small mask": lambda folder: save_detr(folder, mask=(64, 64)),
    "yolos": lambda folder: save_detr(folder, model_type="yolos", mask=None),
    "old config": lambda folder: save_detr(folder, size=96, max_size=128),
    "rt-detr": lambda folder: save_detr(
        folder, model_type="rt_detr", mask=None, size={"width": 128, "height": 96}
    ),
}


@pytest.fixture(scope="module", params=FORMS)
def detector(request, tmp_path_factory):
    with Detector(FORMS[request.param](tmp_path_factory.mktemp("model"))) as opened:
        yield opened


@pytest.fixture
def yolo(tmp_path):
    return save_detector(tmp_path / "yolo.onnx")


def assert_found(detections, tolerance=0.02, **boxes):
    assert [one.label for one in detections] == list(boxes)
    for one in detections:
        assert one.score == pytest.approx(tiny.SCORES[one.index], abs=0.01)
        assert astuple(one.box) == pytest.approx(boxes[one.label], abs=tolerance)


def test_each_form_needs_no_settings(detector):
    assert_found(detector(PICTURE), red=RED, blue=BLUE)
    assert list(detector(scene())) == []
    assert detector.labels == LABELS


@given(
    size=st.tuples(st.integers(100, 500), st.integers(100, 500)),
    corner=st.tuples(st.floats(0.2, 0.5), st.floats(0.2, 0.5)),
    region=st.sampled_from([None, ei.Box(0.15, 0.1, 0.83, 1), ei.Box(0, 0.171, 1, 0.9)]),
    orientation=st.integers(1, 8),
)
def test_boxes_come_back_to_the_whole_upright_picture(detector, size, corner, region, orientation):
    box = (*corner, corner[0] + 0.3, corner[1] + 0.25)
    undo = [None, None, 0, 3, 1, 5, 2, 6, 4][orientation]  # Pillow's numbers of the transposes
    upright = scene(size, green=box)
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = upright if undo is None else upright.transpose(undo)
    stored.save(content := io.BytesIO(), "PNG", exif=exif)
    frame = replace(ei.Frame.of(content), box=region)
    coarsest = min(detector.preprocess(frame).placement.window.size)
    found = detector(frame)
    assert_found(found, tolerance=1 / coarsest + 0.5 / min(size), green=box)
    assert found.origin.box == region


def test_a_box_on_whole_pixels_is_exact(yolo):
    box = (0.25, 0.125, 0.5, 0.75)
    assert astuple(Detector(yolo)(scene((384, 216), red=box))[0].box) == pytest.approx(box)


def test_a_stream_of_mixed_sizes_agrees_with_calls_and_a_bad_image_fails_alone(tmp_path):
    path = FORMS["dynamic"](tmp_path)
    detector = Detector(path, batch_size=4)
    images = [scene(size, red=RED) for size in [(320, 180)] * 5 + [(100, 300), (320, 180)]]
    errors = []
    stream = ei.Stream([*images[:2], b"no picture", *images[2:]]).pipe(ei.run_model, detector)
    results = list(stream.catch(InputError, do=errors.append))
    assert [one.found for one in results] == [detector(image).found for image in images]
    assert len(errors) == 1


def test_one_output_can_be_read_again(detector):
    [output] = detector.infer([detector.preprocess(PICTURE)])
    for array in output.tensors:
        array.setflags(write=False)
    first, second = (detector.postprocess(output, ei.Origin(name)) for name in "ab")
    assert (first.found, second.source, len(first)) == (second.found, "b", 2)


def test_threads_may_share_it(detector):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(detector, [PICTURE] * 12))) == 1


def test_detections_are_a_sequence(yolo):
    with Detector(yolo) as detector:
        found = detector(ei.Frame.of(PICTURE, "yard"))
    assert (found[-1].label, found[:1], found.model) == ("blue", (found[0],), detector.digest)
    assert repr(found) == "<Detections for 'yard': 'red' 0.900, 'blue' 0.700>"
    with pytest.raises(ClosedError):
        detector(PICTURE)


def test_thresholds(yolo):
    assert Detector(yolo).min_score == 0.25
    assert len(Detector(yolo, min_score=0.8)(PICTURE)) == 1
    assert len(Detector(yolo, card={"min_score": 0.95})(PICTURE)) == 0
    assert len(Detector(yolo, card={"max_overlap": 1})(PICTURE)) == 4
    for wrong in (-0.1, 1, 25, float("nan")):
        with pytest.raises(ConfigError, match="min_score must be"):
            Detector(yolo, min_score=wrong)


def test_the_input_follows_the_picture_unless_the_device_compiles_for_one_size(tmp_path):
    for form, following, fixed in [("dynamic", (128, 96), 128), ("detr", (160, 90), 96)]:
        path = FORMS[form](tmp_path)
        assert Detector(path).preprocess(PICTURE).placement.input_size == following
        spec = prepare_detector(path, fixed_size=True)
        assert (spec.sizing, spec.geometry.width, spec.geometry.height) == (None, fixed, fixed)


def test_an_export_with_nms_inside_takes_the_batch_that_it_was_made_with(tmp_path):
    path = save_detector(tmp_path / "m.onnx", head="end2end", batch="n", args="{'nms': True}")
    model = onnx.load(path)
    model.metadata_props.add(key="batch", value="2")
    onnx.save(model, path)
    with pytest.raises(ConfigError, match="fixed at 2"):
        Detector(path, batch_size=4)


def test_configs_may_lie_above_an_onnx_folder(tmp_path):
    path = save_detr(tmp_path)
    (tmp_path / "onnx").mkdir()
    moved = path.rename(tmp_path / "onnx" / "model_fp16.onnx")
    assert_found(load_model(moved)(PICTURE), red=RED, blue=BLUE)


def test_a_detr_without_its_configs_says_what_it_lacks(tmp_path):
    alone = shutil.copy(save_detr(tmp_path / "detr"), tmp_path)
    with pytest.raises(NotADetectorError, match=r"looks like a DETR: put its config\.json"):
        Detector(alone)
    with pytest.raises(NotAClassifierError, match="looks like a DETR"):
        load_model(alone)


def test_each_kind_of_file_is_told_apart(yolo, color_model, tmp_path):
    assert isinstance(load_model(yolo, top=2), Detector)
    assert load_model(color_model, top=2).top == 2
    with pytest.raises(NotAClassifierError, match=r"yolo\.onnx: .*but a detector: .*ei\.Detector"):
        ei.Classifier(yolo)
    with pytest.raises(NotADetectorError, match=r"colors\.onnx: .*classifier: .*ei\.Classifier"):
        Detector(color_model)
    with pytest.raises(NotAClassifierError, match="upright boxes: its task is 'obb'"):
        load_model(save_detector(tmp_path / "obb.onnx", task="obb"))


def save_other(path, layout, **metadata):
    """A detector in one of the layouts that only a card explains."""
    draft = Draft()
    corners, scores = tiny.find_colors(draft, "x")
    if layout == "yolov5":
        zeros = draft.add("Mul", "zeros", scores, floats(0))
        classes = draft.add("Add", "one_hot", zeros, floats(np.eye(3)))
        draft.add("Concat", "y", tiny.centred(draft, corners), scores, classes, axis=2)
        outputs = {"y": [1, 3, 8]}
    elif layout == "tensorflow":
        swapped = draft.add("Gather", "swapped", corners, np.array([1, 0, 3, 2]), axis=2)
        draft.add("Div", "b", swapped, floats(128))
        draft.add("Squeeze", "s", scores, np.array([2]))
        draft.add("Squeeze", "c", tiny.class_numbers(draft, scores), np.array([2]))
        outputs = {"c": [1, 3], "s": [1, 3], "b": [1, 3, 4]}
    else:  # torchvision's, which have no batch axis
        draft.add("Squeeze", "b", corners, np.array([0]))
        draft.add("Squeeze", "s", scores, np.array([0, 2]))
        draft.add("Squeeze", "c", tiny.class_numbers(draft, scores), np.array([0, 2]))
        outputs = {"b": ["n", 4], "c": ["n"], "s": ["n"]}
    ports = [tensor(name, "float32", shape) for name, shape in outputs.items()]
    model = assemble(draft, [tensor("x", "float32", [1, 3, 128, 128])], ports)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


LISTS = {"head": "lists", "outputs": ["b", "s", "c"]}


@pytest.mark.parametrize(
    ("layout", "card"),
    [
        ("yolov5", {"head": "yolov5"}),
        ("torchvision", LISTS),
        ("tensorflow", LISTS | {"box_format": "yxyx", "box_units": "fractions"}),
        ("torchvision", LISTS | {"crop_mode": "squash"}),
    ],
)
def test_others_run_with_a_card(tmp_path, layout, card):
    path = save_other(tmp_path / "m.onnx", layout)
    with pytest.raises(NotADetectorError, match='a card with "task": "detect"'):
        Detector(path)
    path.with_suffix(".card.json").write_text(json.dumps(CARD | card))
    assert_found(load_model(path)(PICTURE), red=RED, blue=BLUE)


def test_an_export_of_yolov5_needs_no_card(tmp_path):
    path = save_other(tmp_path / "m.onnx", "yolov5", stride="32", names=repr(list(LABELS)))
    assert_found(load_model(path)(PICTURE), red=RED, blue=BLUE)


@pytest.mark.parametrize(
    ("layout", "change", "message"),
    [
        ("yolov5", {}, 'set "head" in a card'),
        ("yolov5", {"head": "ssd"}, "choose from yolo, yolov5"),
        ("yolov5", {"head": "yolo"}, "classes, but 3 labels|too few values"),
        ("yolov5", {"head": "rows"}, "6 values for each box"),
        ("yolov5", {"head": "yolov5", "labels": "coco"}, "classes, but 80 labels|too few"),
        ("yolov5", {"head": "yolov5", "mean": None}, "normalisation is unknown"),
        ("yolov5", {"head": "yolov5", "task": None}, 'add "task": "detect"'),
        ("torchvision", {"head": "lists"}, "name those with the boxes, scores, classes"),
        ("torchvision", LISTS | {"outputs": ["b", "s", "k"]}, "'k' is not among"),
        ("torchvision", LISTS | {"outputs": ["s", "b", "c"]}, "no table of boxes"),
        ("torchvision", LISTS | {"labels": None}, "give labels"),
        ("torchvision", LISTS | {"labels": ["a"]}, r"m\.onnx: .* class 2, but has 1 labels"),
        ("tensorflow", LISTS | {"outputs": ["b", "c", "s"]}, "score of 2.* no probability"),
    ],
)
def test_a_wrong_card_is_named(tmp_path, layout, change, message):
    with pytest.raises(ModelError, match=message) as raised:
        load_model(save_other(tmp_path / "m.onnx", layout), card=CARD | change)(PICTURE)
    assert not isinstance(raised.value, NotAClassifierError)


@pytest.mark.parametrize("head", ["raw", "end2end"])
def test_labels_may_be_replaced_but_not_miscounted(tmp_path, head):
    path = save_detector(tmp_path / "m.onnx", head=head)
    assert Detector(path, labels=["rot", "grün", "blau"])(PICTURE)[1].label == "blau"
    with pytest.raises(ModelError, match="3 classes, but 80 labels"):
        Detector(path, labels="coco")


def test_labels_numbered_from_one_need_a_count_of_classes(tmp_path):
    path = save_detector(tmp_path / "m.onnx")
    labels = {3: "blau", 1: "rot", 2: "grün"}
    assert Detector(path, labels=labels)(PICTURE)[1].label == "blau"
    model = onnx.load(path)
    del model.metadata_props[:]
    onnx.save(model, path)
    with pytest.raises(ModelError, match="ambiguous: 3 of them are numbered from 1 to 3"):
        Detector(path, labels=labels, card={"task": "detect"})


def test_nan_is_no_empty_picture(detector):
    [output] = detector.infer([detector.preprocess(PICTURE)])
    broken = output._replace(tensors=tuple(array * np.nan for array in output.tensors))
    with pytest.raises(InputError, match=r"yard: .*NaN"):
        detector.postprocess(broken, ei.Origin("yard"))


@pytest.mark.parametrize("form", ["dynamic", "detr", "rt-detr"])
def test_an_export_is_one_file_that_answers_alike(tmp_path, form):
    (tmp_path / "source").mkdir()
    source = FORMS[form](tmp_path / "source")
    export(source, tmp_path / "copy.onnx")
    assert Detector(tmp_path / "copy.onnx")(PICTURE).found == Detector(source)(PICTURE).found
    with pytest.raises(ModelError, match="no plain form"):
        export(source, tmp_path / "plain.onnx", plain=True)


def test_only_a_detectors_card_has_version_3():
    cards = Card(), Card(box=(0, 0, 1, 1)), Card(task="detect"), Card(min_score=0.5)
    assert [card.version for card in cards] == [1, 2, 3, 3]


def test_cocos_two_numberings_hold_the_same_names():
    numbered = bundled_labels("coco91")
    assert bundled_labels("coco") == tuple(label for label in numbered if label != "N/A")
    assert (len(bundled_labels("coco")), len(numbered), numbered[16]) == (80, 91, "bird")


def test_inspect_and_profile_know_detectors(cli, yolo, tmp_path):
    rows = [line.split() for line in cli("inspect", yolo).out.splitlines()]
    assert all(row in rows for row in (["task", "detect"], ["head", "yolo"]))
    assert "96 on the shorter side" in cli("inspect", save_detr(tmp_path / "detr")).out
    profiled = cli("profile", "-m", yolo, "--runs", 2, "-o", tmp_path / "trace.json")
    assert (profiled.code, "postprocess" in profiled.out) == (0, True)
