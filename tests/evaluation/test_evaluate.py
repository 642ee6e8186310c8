import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics

import edgeinfer as ei
from edgeinfer.evaluation.report import write_report
from edgeinfer.evaluation.result import Answer, Evaluation
from tests import tiny_detectors
from tests.daemon.browser import PHONE, page  # noqa: F401
from tests.tiny_models import COLOR_CARD, save_classifier


def paint(path, color):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (20, 10), color).save(path, "PNG")


@pytest.fixture
def evaluate(cli, color_model, tmp_path, monkeypatch):
    """Runs the command on pictures/, where three of four are filed rightly."""
    monkeypatch.chdir(tmp_path)
    paint("pictures/red/a.png", "red")
    paint("pictures/red/b.png", "darkred")
    paint("pictures/Blue/a.png", "blue")
    paint("pictures/Blue/slip.png", "red")
    return lambda *more, folder="pictures": cli("evaluate", folder, "-m", color_model, *more)


def test_the_table(evaluate):
    result = evaluate()
    rows = [" ".join(line.split()) for line in result.out.splitlines()]
    assert (result.code, result.err) == (0, "")
    assert {"red 2 66.7% 100.0%", "blue 2 100.0% 50.0%", "red 2 .", "blue 1 1"} <= set(rows)
    assert any(row.startswith("pictures/Blue/slip.png blue red") for row in rows)
    assert " 4 75.0% - 75.0% " in rows[-1]


@pytest.mark.parametrize("seed", range(4))
def test_the_figures_are_scikit_learns(tmp_path, seed):
    random = np.random.default_rng(seed)
    labels = list("abcdefgh")
    file = save_classifier(tmp_path / "m.onnx", classes=8, card=COLOR_CARD | {"labels": labels})
    paths = [tmp_path / f"x/{random.choice(labels)}/{number}.png" for number in range(60)]
    for path in paths:
        paint(path, tuple(random.integers(256, size=3).tolist()))
    with ei.Classifier(file, streams=3) as model:  # whose workers finish out of order
        scores = np.array([model(path).scores for path in paths])
        got = ei.evaluate(tmp_path / "x", model)
    true = np.array([labels.index(path.parent.name) for path in paths])
    predicted = scores.argmax(axis=1)
    precision, recall, _, _ = metrics.precision_recall_fscore_support(
        true, predicted, zero_division=np.nan
    )
    # Of equal scores, scikit-learn puts the last first.
    top5 = metrics.top_k_accuracy_score(7 - true, scores[:, ::-1], k=5, labels=range(8))
    assert (got.top1, got.top5) == pytest.approx((metrics.accuracy_score(true, predicted), top5))
    np.testing.assert_array_equal(got.confusion.matrix, metrics.confusion_matrix(true, predicted))
    np.testing.assert_allclose([one.precision for one in got.classes], precision)
    np.testing.assert_allclose([one.recall for one in got.classes], recall)
    sure = scores.max(axis=1) >= 0.4
    right = predicted == true
    assert got.at(0.4) == (0.4, sum(sure & right), sum(sure & ~right), sum(~sure))
    assert got.mistakes[0].score == pytest.approx(scores[~right].max())


def test_each_photo_is_scored_by_its_own_answer(data, default_classifier):
    paths = sorted((data / "photos").iterdir())[:60]
    got = ei.evaluate({path.name[:9]: [path] for path in paths}, default_classifier)
    expected = [(str(path), default_classifier(path).top[0].index) for path in paths]
    assert [(answer.path, answer.predicted) for answer in got.answers] == expected
    assert got.top1 > 0.8


def test_min_accuracy(evaluate):
    assert [evaluate("--min-accuracy", share).code for share in (0.75, 0.76)] == [0, 1]
    for old, new in ("red", "spare"), ("Blue", "red"), ("spare", "blue"):
        Path("pictures", old).rename(Path("pictures", new))
    result = evaluate("--min-accuracy", 0.75)
    assert (result.code, "1 of 4 right is under" in result.err) == (1, True)


@pytest.mark.parametrize(("slip", "advice"), [(95, "give 0.95"), ("nan", "0 to 1"), (-1, "0 to 1")])
def test_a_slip_in_min_accuracy(evaluate, slip, advice):
    result = evaluate(f"--min-accuracy={slip}")
    assert (result.code, result.out, advice in result.err) == (2, "", True)


@pytest.mark.parametrize(
    ("file", "key", "culprit"),
    [("Blue/bad.png", "unreadable", "Blue/bad.png"), ("purple/a.png", "unmatched", "purple")],
)
def test_what_is_left_out_is_named_and_fails_the_check(evaluate, file, key, culprit):
    Path("pictures", file).parent.mkdir(exist_ok=True)
    Path("pictures", file).write_text("no picture")
    result = evaluate("--min-accuracy", 0.5, "--format", "json")
    [record] = json.loads(result.out)["models"]
    assert (result.code, record["top1"]) == (1, 0.75)
    assert [one["source"] for one in record[key]] == [f"pictures/{culprit}"]
    assert f"left out pictures/{culprit}: " in result.err


def test_the_held_out_split_is_taken_and_copies_are_told(evaluate):
    shutil.copytree("pictures", "set/Valid")
    paint("set/train/red/first.png", "darkred")
    result = evaluate(folder="set")
    assert "On set/Valid, the held-out split" in result.out
    assert "set/Valid/red/b.png, which is set/train/red/first.png" in result.err
    shutil.rmtree("set/Valid")
    assert "no labelled val or test split" in evaluate(folder="set").err


@pytest.mark.parametrize(
    ("folder", "cause"),
    [("gone", "no such folder"), ("pictures/red", "needs a subfolder"), (".", "no folder names")],
)
def test_a_wrong_folder(evaluate, folder, cause):
    result = evaluate(folder=folder)
    assert (result.code, result.out, cause in result.err) == (2, "", True)


def test_models_side_by_side(evaluate):
    save_classifier("other.onnx", card=COLOR_CARD | {"labels": ["blue", "green", "red"]})
    result = evaluate("-m", "other.onnx", "--min-accuracy", 0.5, "--format", "json")
    assert result.code == 1
    assert [one["top1"] for one in json.loads(result.out)["models"]] == [0.75, 0.25]
    assert "other.onnx" in evaluate("-m", "other.onnx").out.splitlines()[-1]


def test_boxes_and_cascades(tmp_path, color_model):
    picture = Image.new("RGB", (40, 10), "blue")
    picture.paste("red", (0, 0, 10, 10))
    picture.save(tmp_path / "a.png")
    red = {"red": [tmp_path / "a.png"]}
    boxed = save_classifier(tmp_path / "boxed.onnx", card=COLOR_CARD | {"box": [0, 0, 0.25, 1]})
    assert ei.evaluate(red, color_model).top1 == 0
    assert ei.evaluate(red, color_model, region=ei.Box(0, 0, 0.25, 1)).top1 == 1
    assert ei.evaluate(red, boxed).top1 == 1
    assert ei.evaluate(red, boxed, region=ei.Box(0.5, 0, 1, 1)).top1 == 0
    with ei.Cascade(ei.Classifier(color_model), ei.Classifier(boxed), threshold=1) as cascade:
        assert ei.evaluate(red, cascade).top1 == 1


def test_a_detector_is_refused(evaluate):
    tiny_detectors.save_detector(Path("finder.onnx"))
    result = evaluate("-m", "finder.onnx")
    assert (result.code, "finder.onnx: is a detector" in result.err) == (2, True)


def test_a_report_replaces_only_a_report(evaluate):
    Path("mine.html").write_text("<p>mine")
    assert evaluate("--report", "mine.html").code == 2
    assert Path("mine.html").read_text() == "<p>mine"
    assert evaluate("--report", "colors.onnx", "--force").code == 2
    assert evaluate("--report", "mine.html", "--force").code == 0
    assert evaluate("--report", "mine.html").code == 0


def test_names_stay_text_in_the_report(evaluate, page):  # noqa: F811
    label = '<i>"b" & c'
    Path("labels.txt").write_text(f"red\ngreen\n{label}\n")
    Path("pictures/Blue").rename(Path("pictures", label))
    paint(os.fsdecode(b"pictures/red/<img src=x>\xff.png"), "blue")
    options = "--labels", "labels.txt", "--report", "report.html", "--format", "json"
    assert len(json.loads(evaluate(*options).out)["models"][0]["mistakes"]) == 2
    page.set_viewport_size(PHONE)
    page.set_content(Path("report.html").read_text())
    assert page.get_by_role("rowheader").all_inner_texts() == ["red", label]
    assert "<img src=x>" in page.locator(".gallery").inner_text()
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [280, 280]
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_a_report_is_bounded(tmp_path, cat):
    pairs = np.random.default_rng(0).integers(1000, size=(50_000, 2)).tolist()
    answers = tuple(Answer(str(cat), true, predicted, 0.5, 2) for true, predicted in pairs)
    labels = tuple(f"class {number}" for number in range(1000))
    evaluation = Evaluation("m", "CPU", labels, "x", None, None, answers, 1.0)
    write_report(tmp_path / "report.html", [evaluation])
    assert (tmp_path / "report.html").stat().st_size < 2_000_000


def run_apart(model, *more, **streams):
    command = [sys.executable, "-X", "importtime", "-m", "edgeinfer", "evaluate", "pictures"]
    root = {"PYTHONPATH": str(Path(ei.__file__).parents[1])}
    return subprocess.run([*command, "-m", model, *more], env=os.environ | root, **streams)


def test_a_warm_run_imports_nothing_slow(evaluate, color_model):
    evaluate()
    run = run_apart(color_model, capture_output=True, check=True)
    imported = {line.split()[-1] for line in run.stderr.decode().splitlines()}
    assert not imported & {"rich", "onnx", "structlog", "huggingface_hub"}


def test_a_closed_pipe_does_not_pass_a_check(evaluate, color_model):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        run = run_apart(color_model, "--min-accuracy", "1", stdout=pipe, stderr=subprocess.PIPE)
    assert (run.returncode, b"is under --min-accuracy" in run.stderr) == (1, True)
