"""Converted models beside their own tools. They are made in another Python, and run in this one.

EDGEINFER_TEST_PEERS names a Python with `edgeinfer[export]`, for real models from the hub.
EDGEINFER_TEST_TRANSFORMERS names one that may lack timm, for small ones from a hub on loopback.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import safetensors.numpy
from PIL import Image

import edgeinfer as ei
from benchmarks.detector import differences, rows_of
from edgeinfer import vision
from edgeinfer.cli.demo import PHOTOS
from edgeinfer.graph.signature import Port
from edgeinfer.models import resolve
from edgeinfer.models.card import METADATA_KEY
from edgeinfer.models.hub_configs import transformers_card
from tests import loopback_hub

pytestmark = pytest.mark.slow

PEER = Path(__file__).parents[1] / "hub_peer.py"
FETCH = """
import sys
import edgeinfer as ei
from edgeinfer.models.hub import locate
for name in sys.argv[1:]:
    try:
        print(locate(name))
    except ei.EdgeInferError as error:
        print(error)
"""


def python_named_by(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} names no Python that can convert models")
    return os.environ[variable]


def call(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """Two wide photos, and a tall one."""
    folder = tmp_path_factory.mktemp("images")
    shutil.copy(PHOTOS / "cat.jpg", folder)
    shutil.copy(PHOTOS / "coffee.jpg", folder)
    Image.open(PHOTOS / "cat.jpg").resize((300, 450)).save(folder / "tall.png")
    return folder


def assert_same_scores(classifier, images, answers, tolerance):
    ours = [classifier(image).scores for image in sorted(images.iterdir())]
    np.testing.assert_allclose(ours, answers, atol=tolerance)


def assert_same_boxes(detector, images, answers, tolerance):
    gaps = []
    for image, theirs in zip(sorted(images.iterdir()), answers, strict=True):
        clear = [row for row in theirs if row[1] > detector.min_score + tolerance]
        gaps += differences(clear, rows_of(detector(image)))
    print(f"{len(gaps)} boxes, largest difference {max(gaps):.6f}")
    assert max(gaps) < tolerance


def assert_same_features(model, images, answers):
    with ei.Predictor(model, "cpu") as predictor:
        assert list(predictor.outputs) == ["features"]
        card = json.loads(predictor.metadata[METADATA_KEY])
        assert "labels" not in card
        pixels = np.stack(
            [tensor_of(image, ei.Card.parse(card, model)) for image in sorted(images.iterdir())]
        )
        ours = predictor.run({"pixel_values": pixels})["features"]
    cosines = [
        a @ b / np.linalg.norm(a) / np.linalg.norm(b) for a, b in zip(ours, answers, strict=True)
    ]
    print(f"lowest cosine {min(cosines):.6f}")
    assert min(cosines) > 0.99


def tensor_of(image, card):
    port = Port("image", "float32", (None, 3, None, None))
    encoding = resolve.encoding_of(port, card)
    return vision.preprocess(ei.decode(image), resolve.geometry_of(port, card, encoding), encoding)


def converted(name, images, tmp_path):
    """Gives an export of `name`, which is then in the cache too, and its own tool's answers."""
    python = python_named_by("EDGEINFER_TEST_PEERS")
    call(python, "-m", "edgeinfer", "export", tmp_path / "model.onnx", "--model", name)
    call(python, PEER, "predict", images, tmp_path / "answers.json", name)
    return tmp_path / "model.onnx", json.loads((tmp_path / "answers.json").read_text())


@pytest.mark.parametrize(
    "name",
    [
        "timm/mobilenetv4_conv_small.e2400_r224_in1k",
        "microsoft/resnet-50",
        "google/vit-base-patch16-224",
    ],
)
def test_a_classifier_by_name_agrees_with_its_own_tool(name, data, cat, tmp_path):
    exported, answers = converted(name, data / "photos", tmp_path)
    classifier = ei.Classifier(name, mode="cpu")
    ours = np.array([classifier(photo).scores for photo in sorted((data / "photos").iterdir())])
    same = ours.argmax(1) == np.argmax(answers, 1)
    gaps = np.abs(ours - answers).max(1)
    print(f"{name}: {same.sum()} of {len(same)}, {np.median(gaps):.6f}, {gaps.max():.4f}")
    assert same.mean() >= 0.99
    assert ei.Classifier(exported, mode="cpu")(cat).top == classifier(cat).top


def test_a_detector_by_name(images, tmp_path):
    exported, answers = converted("facebook/detr-resnet-50", images, tmp_path)
    for model in "facebook/detr-resnet-50", exported:
        assert_same_boxes(ei.Detector(model, mode="cpu"), images, answers, 0.001)


def test_a_model_with_no_classes_by_name(images, tmp_path):
    _, answers = converted("facebook/dinov2-small", images, tmp_path)
    assert_same_features("facebook/dinov2-small", images, answers)


def test_the_large_imagenets_get_their_labels_from_timm():
    program = """
from edgeinfer.models.hub_configs import timm_card
trained = {"input_size": [3, 8, 8], "mean": [0], "std": [1]}
for count in 11221, 11821, 21841, 21842, 21843:
    labels = timm_card({"num_classes": count, "pretrained_cfg": trained}, "").labels
    print(len(labels) == count and "goldfish" in labels)
"""
    assert call(python_named_by("EDGEINFER_TEST_PEERS"), "-c", program).split() == ["True"] * 5


def square(side):
    return {"height": side, "width": side}


LABELS = {"id2label": {0: "open", 1: "shut", 2: "gone"}}
RESNET = {"depths": [1, 1], "hidden_sizes": [8, 16], "embedding_size": 8}
VIT = {"hidden_size": 24, "intermediate_size": 24, "num_hidden_layers": 1, "image_size": 32}
DETR = {
    "backbone_config": {"model_type": "resnet", **RESNET},
    "d_model": 16,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "num_queries": 4,
}
SIDES = {"shortest_edge": 64, "longest_edge": 100}
MODELS = {
    "resnet": ("ResNetForImageClassification", RESNET | LABELS, "ConvNext", {"size": 56}),
    "detr": ("DetrForObjectDetection", DETR | LABELS, "Detr", {"size": SIDES}),
    "vit": ("ViTModel", VIT, "ViT", {"size": square(32)}),
}


@pytest.fixture(scope="module")
def small(images, tmp_path_factory):
    """Converts the small models and their faulty kin. Gives each one's file or error, by name."""
    python = python_named_by("EDGEINFER_TEST_TRANSFORMERS")
    home = tmp_path_factory.mktemp("small")
    call(python, PEER, "make", images, home, json.dumps(MODELS))
    sound = {
        name: {file.name: file.read_bytes() for file in (home / name).iterdir()} for name in MODELS
    }
    resnet, vit = sound["resnet"], sound["vit"]
    code = {"code.py": f"open({str(home / 'ran')!r}, 'w')".encode()}
    own_code = {"architectures": ["OwnModel"], "auto_map": {"AutoModel": "code.OwnModel"}}
    repositories = sound | {
        "headless": without_weights(resnet, "classifier."),
        "poolerless": without_weights(vit, "pooler."),
        "pickled": resnet | {"model.safetensors": b"", "pytorch_model.bin": b"pickle"},
        "code": with_config(vit, own_code) | code,
        "kernel": with_config(resnet, {"_attn_implementation_internal": "other/kernel"}),
    }
    with loopback_hub.running_hub() as hub:
        for name, files in repositories.items():
            hub.push(f"our/{name}", files)
        names = [f"our/{name}" for name in repositories]
        lines, _ = loopback_hub.run(home, hub.server_address, "-c", FETCH, *names, python=python)
    return SimpleNamespace(
        result=dict(zip(repositories, lines, strict=True)),
        answers={name: json.loads(files["answers.json"]) for name, files in sound.items()},
        requests=hub.requests,
        home=home,
    )


def with_config(files, settings):
    return files | {"config.json": json.loads(files["config.json"]) | settings}


def without_weights(files, prefix):
    weights = safetensors.numpy.load(files["model.safetensors"])
    kept = {name: value for name, value in weights.items() if not name.startswith(prefix)}
    return files | {"model.safetensors": safetensors.numpy.save(kept)}


def test_a_small_classifier(small, images):
    classifier = ei.Classifier(small.result["resnet"], mode="cpu")
    assert classifier.labels == ("open", "shut", "gone")
    assert_same_scores(classifier, images, small.answers["resnet"], 0.005)


def test_a_small_detector(small, images):
    detector = ei.Detector(small.result["detr"], mode="cpu", min_score=0.1)
    assert_same_boxes(detector, images, small.answers["detr"], 0.005)


def test_a_small_model_with_no_classes(small, images):
    assert_same_features(small.result["vit"], images, small.answers["vit"])


def test_missing_weights_are_never_made_up(small):
    assert "its weights lack classifier." in small.result["headless"]
    graph = onnx.load(small.result["poolerless"]).graph
    assert [output.name for output in graph.output] == ["features"]
    assert "Tanh" not in {node.op_type for node in graph.node}  # which ends the pooler


def test_no_code_or_pickle_is_fetched_or_run(small):
    assert "code from a repository is never run" in small.result["code"]
    assert "pickled weights are never loaded" in small.result["pickled"]
    assert small.result["kernel"].endswith("kernel.onnx")
    assert not [path for path in small.requests if path.endswith((".py", ".bin"))]
    assert all("/our/" in path for path in small.requests)
    assert not (small.home / "ran").exists()


PROCESSORS = {
    **{
        family: (family, {})
        for family in [
            "Beit",
            "Bit",
            "CLIP",
            "ConvNext",
            "DeiT",
            "EfficientNet",
            "Levit",
            "MobileNetV1",
            "MobileNetV2",
            "PoolFormer",
            "Pvt",
            "Segformer",
            "Siglip",
            "ViT",
        ]
    },
    "cropped": ("ConvNext", {"size": {"shortest_edge": 224}, "crop_pct": 0.875}),
    "offset": ("EfficientNet", {"rescale_offset": True, "rescale_factor": 1 / 127.5}),
    "flipped": ("MobileViT", {"size": {"shortest_edge": 288}}),
}


def test_each_image_processor_is_followed(images, tmp_path):
    python = python_named_by("EDGEINFER_TEST_TRANSFORMERS")
    call(python, PEER, "preprocess", images, tmp_path, json.dumps(PROCESSORS))
    gaps = {}
    for name in PROCESSORS:
        card = transformers_card(tmp_path / name / "preprocessor_config.json")
        ours = np.stack([tensor_of(image, card) for image in sorted(images.iterdir())])
        levels = np.abs(ours - np.load(tmp_path / name / "pixels.npy")) * 255 * max(card.std)
        gaps[name] = levels.mean(axis=(1, 2, 3)).round(2)
    print(gaps)
    assert {name: gap for name, gap in gaps.items() if gap.max() > 0.5} == {}
