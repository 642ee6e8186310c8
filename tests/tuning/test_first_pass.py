"""The int8 head and the first pass: what `tune` makes, and what the file then does."""

import io
import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from PIL import Image

import edgeinfer as ei
from edgeinfer.graph.draft import Draft
from edgeinfer.models.first_pass import TwoPassScorer
from edgeinfer.models.prepare import prepare
from edgeinfer.runtime.quantize import Scheme
from edgeinfer.tuning.accuracy import scores_of
from edgeinfer.tuning.calibration import Calibration
from edgeinfer.tuning.candidates import first_pass_sizes
from edgeinfer.tuning.int8_head import quantize_head
from edgeinfer.tuning.timing import Timer
from edgeinfer.vision import formats
from tests.tiny_models import COLOR_CARD, assemble, tensor

SIDE = 112
HIDDEN = 400


def network(path, *, pools=True, card=COLOR_CARD):
    """Tells colours apart by the brightest pixel, through a head with one large matrix."""
    draft = Draft()
    x = draft.add("Conv", "conv", "image", np.eye(3, dtype=np.float32)[..., None, None])
    if not pools:  # like a transformer, it then fits one size only
        x = draft.add("Reshape", "rows", x, np.int64([-1, 3, SIDE * SIDE, 1]))
    x = draft.add("Flatten", "pool", draft.add("GlobalMaxPool", "brightest", x))
    spread = np.eye(3, HIDDEN, dtype=np.float32)
    mix = np.eye(HIDDEN) + np.random.default_rng(0).normal(0, 0.01, (HIDDEN, HIDDEN))
    x = draft.add("Gemm", "wide", x, spread)
    x = draft.add("Gemm", "large", x, np.float32(mix), np.full(HIDDEN, 0.1, np.float32), transB=1)
    draft.add("Gemm", "logits", x, 8 * spread, transB=1)
    image = tensor("image", "float32", ["batch", 3, SIDE, SIDE])
    onnx.save(
        assemble(draft, [image], [tensor("logits", "float32", ["batch", 3])], card=card), path
    )
    return path


def specks(channel, level=255):
    """Lone pixels of one colour, which shrinking dims."""
    pixels = np.zeros((SIDE, SIDE, 3), np.uint8)
    pixels[8::14, 8::14, channel] = level
    return pixels


def with_first_pass(path, threshold, **changes):
    """Version 2, written out here without the product's help."""
    model = onnx.load(path)
    tuning = {"version": 2, "first_pass": {"width": 80, "height": 80, "threshold": threshold}}
    model.metadata_props.add(key="edgeinfer.tuning", value=json.dumps(tuning | changes))
    onnx.save(model, tuned := path.with_name(f"under {threshold}.onnx"))
    return tuned


def stored_tuning(path):
    metadata = {entry.key: entry.value for entry in onnx.load(path).metadata_props}
    return json.loads(metadata["edgeinfer.tuning"])


@pytest.fixture
def model(tmp_path):
    return network(tmp_path / "model.onnx")


@pytest.fixture
def images(tmp_path):
    folder = tmp_path / "images"
    for channel, color in enumerate(COLOR_CARD["labels"]):
        (folder / color).mkdir(parents=True)
        for number in range(8):
            levels = np.roll([200 + number, 10, 20], channel).tolist()
            Image.new("RGB", (SIDE, SIDE), tuple(levels)).save(folder / color / f"{number}.png")
    return folder


@pytest.fixture
def tune(images, tmp_path, monkeypatch):
    """A first pass is the only thing that is faster, since no test may hang on a clock."""

    def speed(classifier):
        return 1 + isinstance(classifier.scorer, TwoPassScorer)

    monkeypatch.setattr(Timer, "speedup", lambda _, new, old, rough: speed(new) / speed(old))
    return lambda model: ei.tune(model, images=images, output=tmp_path / "tuned.onnx")


def test_tune_finds_both_with_no_options(tune, model, images, cli, tmp_path, monkeypatch):
    tuned = tune(model)
    assert tuned.winner.name == "float with an int8 head at 80x80, then full size under 0.4"
    stored = stored_tuning(tuned.path)
    assert stored["version"] == 2
    assert stored["first_pass"] == {"width": 80, "height": 80, "threshold": 0.4}
    onnx.checker.check_model(onnx.load(tuned.path), full_check=True)
    assert tuned.path.stat().st_size < model.stat().st_size / 3

    copy = tmp_path / "copy.onnx"
    assert cli("export", copy, "-m", tuned.path).code == 0
    monkeypatch.setenv("EDGEINFER_CACHE", str(tmp_path / "another cache"))
    paths = sorted(map(str, images.glob("*/*.png")))
    before, after = (scores_of(ei.Classifier(path), paths) for path in (model, copy))
    np.testing.assert_allclose(after, before, atol=0.01)
    warm = f"ei.Classifier({str(copy)!r})({paths[0]!r}); assert 'onnx' not in sys.modules"
    subprocess.run([sys.executable, "-c", f"import sys, edgeinfer as ei; {warm}"], check=True)


def test_a_model_that_fits_one_size_gets_no_first_pass_and_stays_version_1(tune, tmp_path):
    tuned = tune(network(tmp_path / "fixed.onnx", pools=False))
    [refused] = [row for row in tuned.candidates if "80x80" in row.name]
    assert "does not run at that size" in refused.lost_because
    stored = stored_tuning(tuned.path)
    assert (stored["version"], "first_pass" in stored) == (1, False)


def test_a_first_pass_that_is_sure_and_wrong_is_refused(tune, model, images):
    for number, path in enumerate(sorted(images.glob("*/*.png"))):
        channel = COLOR_CARD["labels"].index(path.parent.name)
        pixels = specks(channel, 255 - number)
        pixels[..., channel - 1] = 225
        Image.fromarray(pixels).save(path)
    tuned = tune(model)
    assert tuned.winner.kept == 1
    assert [row.lost_because for row in tuned.candidates if "80x80" in row.name] == [
        "no threshold keeps the accuracy"
    ]


def test_only_unsure_pictures_of_a_batch_get_the_full_size(model):
    pictures = [specks(0), np.full((SIDE, SIDE, 3), (0, 200, 0), np.uint8), specks(2, 40)]

    def scores(path):
        with ei.Classifier(path, batch_size=4) as classifier:
            return classifier.infer([classifier.preprocess(picture) for picture in pictures])

    full, shrunk = scores(model), scores(with_first_pass(model, 0))
    assert shrunk[0].max() < full[0].max() - 0.005
    assert shrunk[2].max() < full[2].max() - 0.05 < 0.7 < shrunk[0].max()
    expected = [shrunk[0], shrunk[1], full[2]]
    np.testing.assert_allclose(scores(with_first_pass(model, 0.7)), expected, atol=1e-6)


def test_an_int8_model_can_have_a_first_pass(images, tmp_path):
    model = network(tmp_path / "centred.onnx", card=COLOR_CARD | {"mean": [0.4, 0.5, 0.6]})
    paths = sorted(map(str, images.glob("*/*.png")))
    (int8 := tmp_path / "int8.onnx").write_bytes(Calibration(prepare(model), paths).int8(Scheme()))
    full, shrunk = (scores_of(ei.Classifier(x), paths) for x in (int8, with_first_pass(int8, 0)))
    np.testing.assert_allclose(shrunk, full, atol=0.01)


def test_both_passes_share_one_decode(model, monkeypatch):
    shrinks, load = [], formats.load_jpeg
    monkeypatch.setattr(formats, "load_jpeg", lambda *x: shrinks.append(x[1]) or load(*x))
    Image.new("RGB", (400, 400), "grey").save(file := io.BytesIO(), "JPEG")  # 80 px fit a quarter
    ei.Classifier(with_first_pass(model, 1))(file.getvalue())
    assert shrinks == [1]


def test_raw_tensors_embeddings_and_teaching_get_the_full_size(tune, model, images, tmp_path):
    tuned = tune(model)
    before, after = ei.Classifier(model), ei.Classifier(tuned.path)
    picture = specks(0) + 30 * (specks(0) == 0).astype(np.uint8)
    np.testing.assert_allclose(after.embed(picture), before.embed(picture), atol=1e-6)
    raw = np.float32(specks(0, 40).transpose(2, 0, 1)[None] / 255)
    [expected], [given] = before.classify_raw(raw), after.classify_raw(raw)
    np.testing.assert_allclose(given.scores, expected.scores, atol=0.01)
    ei.teach(images, taught := tmp_path / "taught.onnx", model=tuned.path)
    assert ei.Classifier(taught)(images / "blue" / "0.png").top[0].label == "blue"


def test_a_taught_head_is_left_in_float(model):
    graph = onnx.load(model)
    normalise = onnx.helper.make_node("LpNormalization", ["pool"], ["unit"])
    graph.graph.node.insert(3, normalise)
    assert not quantize_head(graph)
    assert quantize_head(onnx.load(model))


def test_a_model_with_several_labels_to_a_picture_gets_no_first_pass(model):
    assert first_pass_sizes(prepare()) == [(160, 160), (176, 176)]
    assert first_pass_sizes(prepare(model, card={"output_kind": "multi_label"})) == []


@pytest.mark.parametrize("bad", [{"width": 0}, {"threshold": 2}, {"depth": 1}])
def test_a_bad_first_pass_is_named(model, bad):
    first_pass = {"width": 80, "height": 80, "threshold": 0.5} | bad
    with pytest.raises(ei.ModelError, match=r"under 0\.onnx is not valid"):
        ei.Classifier(with_first_pass(model, 0, first_pass=first_pass))
