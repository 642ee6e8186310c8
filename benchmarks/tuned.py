"""A model before and after `tune`, beside OpenVINO, on photos that tuning never saw."""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from unittest import SkipTest

import numpy as np
import onnx
from onnx import TensorProto

import edgeinfer as ei
from benchmarks.inputs import Stills
from benchmarks.measure import measure_rounds, speedup
from benchmarks.programs import LARGE_MODEL, best_class, classify_command, peer_command
from benchmarks.settings import Settings
from edgeinfer.cli.terminal import say
from edgeinfer.evaluation.names import ClassNames
from edgeinfer.graph.draft import Draft
from edgeinfer.graph.files import read_model
from edgeinfer.models.card import IMAGENET_LABELS, PRESETS
from edgeinfer.models.hub import DEFAULT_MODEL
from edgeinfer.sources.files import find_images
from edgeinfer.tuning.accuracy import FEWEST_IMAGES

WORKLOADS = ("tuned-photos", "tuned")  # the model of the settings with no options, and ResNet-50
HEADERS = ("program", "images/s", "of float", "of OpenVINO", "CPU ms", "agrees", "top-1")
_FLOAT = "edgeinfer, float"
_PEER = "OpenVINO, float file"
_RESULTS = {"tuned-photos": 1000, "tuned": 300}


def compare(name: str, settings: Settings) -> Iterator[list[str]]:
    """Tune on three fifths of the photos, and yield a row for each program on the others."""
    paths = list(find_images(str(settings.photos)))
    if len(paths) < 2 * FEWEST_IMAGES:
        raise SkipTest(f"tuning needs --photos with {2 * FEWEST_IMAGES} or more")
    folder = settings.scratch / name
    seen = _copy(folder / "seen", [path for at, path in enumerate(paths) if at % 5 < 3])
    unseen = _copy(folder / "unseen", [path for at, path in enumerate(paths) if at % 5 >= 3])
    results = _RESULTS[name]
    source = Stills(results).make(unseen, folder / "stills")

    original = LARGE_MODEL if name == "tuned" else settings.model
    models: dict[str, str | Path] = {_FLOAT: original}
    models["edgeinfer, tuned"] = _tune(original, seen, folder / "tuned.onnx")
    if name == "tuned":
        models |= _tune_cascades(seen, folder)
    commands = {program: classify_command(model, source) for program, model in models.items()}
    commands[_PEER] = peer_command("openvino", original, source, folder)
    int8 = _int8_for_peer(folder / "tuned.onnx", folder / "int8.onnx")
    if int8:
        command = peer_command("openvino", original, source, folder, graph=int8)
        commands["OpenVINO, tuned int8 file"] = command
    runs = measure_rounds(commands, results, settings.rounds)

    truths = _true_classes(unseen)[:results]
    answers = {}  # only edgeinfer's, since the peer's come out of order
    for program in models:
        answers[program] = list(map(best_class, runs[program][0].lines[: len(truths)]))
    for program, own in runs.items():
        quality = ("", "")
        if program in answers:
            quality = _quality(answers[program], answers[_FLOAT], truths)
        yield [
            program,
            f"{median(run.rate for run in own):.0f}",
            speedup(own, runs[_FLOAT]),
            speedup(own, runs[_PEER]),
            f"{median(run.cpu for run in own) * 1000:.1f}",
            *quality,
        ]


def _tune(model: str, images: Path, output: Path, cascade: str | None = None) -> Path:
    start = time.monotonic()
    tuned = ei.tune(model, images=images, output=output, cascade=cascade)
    say(f"{output.stem} in {time.monotonic() - start:.0f} s: {tuned.winner.name}")
    return tuned.path


def _tune_cascades(photos: Path, folder: Path) -> dict[str, Path]:
    """ResNet-50 behind the default model, by the name of its row."""
    ways = {"tuned with cascade": photos}
    if any(_true_classes(photos)):
        ways["tuned with cascade and labels"] = _sort_by_class(photos, folder / "labelled")
    return {
        f"edgeinfer, {way}": _tune(LARGE_MODEL, images, folder / f"{way}.onnx", DEFAULT_MODEL)
        for way, images in ways.items()
    }


def _copy(folder: Path, paths: list[str]) -> Path:
    folder.mkdir(parents=True)
    for number, path in enumerate(paths):
        shutil.copy(path, folder / f"{number:06}-{Path(path).name}")
    return folder


def _sort_by_class(photos: Path, folder: Path) -> Path:
    """The same photos, each in a subfolder named for its class."""
    for path in find_images(str(photos)):
        subfolder = folder / _class_name(path)
        subfolder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, subfolder)
    return folder


def _class_name(path: str) -> str:
    """From a name such as n01440764_tench.JPEG."""
    return Path(path).stem.partition("_")[2]


def _true_classes(folder: Path) -> list[set[int]]:
    """The classes that count as right for each photo. There are none if its name does not say."""
    labels = ClassNames(IMAGENET_LABELS)
    names = map(_class_name, find_images(str(folder)))
    return [labels.classes_of(name) for name in names]


def _quality(answers: list[int], reference: list[int], truths: list[set[int]]) -> tuple[str, str]:
    """How many `answers` agree with the `reference`, and how many are right if that is known."""
    agreement = f"{np.mean(np.equal(answers, reference)):.1%}"
    known = sum(1 for truth in truths if truth)
    if not known:
        return agreement, ""
    right = sum(answer in truth for answer, truth in zip(answers, truths, strict=True))
    return agreement, f"{right} of {known}"


def _int8_for_peer(tuned: Path, output: Path) -> Path | None:
    """The same int8 graph and weights, behind the normalised float input that the peer feeds."""
    model = read_model(tuned)
    graph = model.graph
    source = graph.input[0]
    if source.type.tensor_type.elem_type != TensorProto.UINT8:
        return None
    # The first convolution has 1 / std in its weights, so it wants pixels less their mean.
    centring = next(node for node in graph.node if node.op_type == "Sub")
    std = np.reshape(255 * np.float32(PRESETS["imagenet"].std), (1, 3, 1, 1))
    draft = Draft()
    draft.add("Mul", centring.output[0], source.name, std)
    for node in graph.node[: list(graph.node).index(centring) + 1]:
        dequantizes_weights = node.op_type == "DequantizeLinear" and node.input[0] != source.name
        if not dequantizes_weights:
            graph.node.remove(node)
    graph.node.insert(0, draft.nodes[0])
    graph.initializer.extend(draft.initializers)
    del graph.value_info[:]
    source.CopyFrom(
        onnx.helper.make_tensor_value_info(source.name, TensorProto.FLOAT, ["batch", 3, 224, 224])
    )
    onnx.save(model, output)
    return output
