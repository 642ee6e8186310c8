import csv
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import edgeinfer as ei
from edgeinfer.models.hub import DEFAULT_MODEL
from tests import tiny_models
from tests.servers import write_video


def read(path):
    with path.with_suffix(".csv").open(newline="") as file:
        return np.load(path), list(csv.DictReader(file))


def test_all_three_forms_give_the_pooled_features(default_classifier, cat, tmp_path, cli):
    model = default_classifier
    feeds = {model.spec.input: model.preprocess(model.decode(cat))[None]}
    [pool] = model.predictor.run(feeds, ["pool"])["pool"]
    expected = pytest.approx(pool / np.linalg.norm(pool), abs=1e-5)
    [embedding] = ei.files(cat).pipe(ei.embed, model)
    assert cli("embed", cat, "-m", DEFAULT_MODEL, "-o", tmp_path / "v.npy").code == 0
    assert model.embed(cat) == expected
    assert (embedding.vector, embedding.source) == (expected, str(cat))
    assert np.load(tmp_path / "v.npy")[0] == expected


@pytest.mark.parametrize("batch_size", [1, 3])
def test_a_bad_file_shifts_no_row_and_each_frame_gets_one(
    colors, color_model, tmp_path, cli, batch_size
):
    (colors / "cut.png").touch()
    (colors / "red.png").rename(colors / 'r,"e\nd.png')
    write_video(colors / "z.mp4", [Image.new("RGB", (64, 48), "blue")] * 4)
    output = tmp_path / "v.npy"
    result = cli("embed", colors, "-m", color_model, "-o", output, "--batch-size", batch_size)
    assert (result.code, "cut.png: is empty" in result.err) == (1, True)
    vectors, rows = read(output)
    names = ["blue.png", "green.png", 'r,"e\nd.png', *["z.mp4"] * 4]
    assert [row["source"] for row in rows] == [str(colors / name) for name in names]
    assert vectors.argmax(axis=1).tolist() == [2, 1, 0, 2, 2, 2, 2]
    assert len({row["frame"] for row in rows[3:]}) == 4


@pytest.mark.parametrize("name", ["v.npy", "v.csv"])
def test_only_its_own_files_are_replaced(colors, color_model, tmp_path, cli, name):
    def embed(source, *options):
        return cli("embed", source, "-m", color_model, "-o", tmp_path / "v.npy", *options).code

    assert (embed(colors), embed(colors / "red.png"), embed(colors / "gone.png")) == (0, 0, 1)
    assert len(read(tmp_path / "v.npy")[0]) == 1
    with (tmp_path / name).open("wb") as file:
        np.save(file, np.ones((1, 3), np.float32))
    assert embed(colors) == 2
    assert np.load(tmp_path / name).sum() == 3
    assert embed(colors, "--force") == 0


def test_a_warm_run_does_not_import_onnx(colors, color_model, tmp_path, cli):
    arguments = ["embed", colors, "-m", color_model, "-o", tmp_path / "v.npy"]
    cli(*arguments)
    command = [sys.executable, "-X", "importtime", "-m", "edgeinfer", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "onnx" not in {line.rpartition("|")[2].strip() for line in imports.splitlines()}


def test_a_cascade_gives_the_small_models_vector(color_model, colors, tmp_path):
    small = ei.Classifier(color_model)
    large = ei.Classifier(color_model, card={"color": "bgr"})
    cascade = ei.Cascade(small, large, threshold=1)
    assert cascade.embed(colors / "red.png").tolist() == [1, 0, 0]


@pytest.mark.parametrize("card", [None, {"output_kind": "features"}])
def test_an_int8_model_gives_floats(colors, tmp_path, card):
    path = tiny_models.save_classifier(
        tmp_path / "m.onnx",
        dtype="uint8",
        input_quantization=(1 / 255, 0),
        output_quantization=(0.1, 100),
    )
    assert ei.Classifier(path, card=card).embed(colors / "red.png").tolist() == [1, 0, 0]


def test_a_file_that_was_replaced_after_loading_gives_no_vectors(color_model, colors):
    model = ei.Classifier(color_model)
    tiny_models.save_classifier(color_model, ending=["Softmax"])
    with pytest.raises(ei.ModelError, match="has changed"):
        model.embed(colors / "red.png")
