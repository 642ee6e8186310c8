"""`teach`: a model for your own classes, from a few pictures of each."""

from dataclasses import replace
from pathlib import Path

import onnx

from edgeinfer.errors import ConfigError, ModelError
from edgeinfer.evaluation.folders import Labelled, read_dataset
from edgeinfer.graph.draft import Draft
from edgeinfer.graph.wiring import Wiring
from edgeinfer.models.card import Card
from edgeinfer.models.describe import CardLike, StrPath
from edgeinfer.models.detector import Detector
from edgeinfer.models.embedder import Embedder, backbone_of
from edgeinfer.models.export import embed_card
from edgeinfer.models.hub import DEFAULT_MODEL, locate
from edgeinfer.models.output_file import ModelOutput, is_taught
from edgeinfer.models.prepare import prepare, read_backbone
from edgeinfer.models.spec import ModelSpec
from edgeinfer.models.tuned import set_tuning
from edgeinfer.teaching.classes import (
    Classes,
    all_paths,
    classes_to_learn,
    classes_to_test,
    training_split,
)
from edgeinfer.teaching.crops import Crops, crops_by_detector, crops_by_motion
from edgeinfer.teaching.examples import FEWEST_IMAGES, read_examples
from edgeinfer.teaching.head import Head, fit
from edgeinfer.teaching.lesson import Lesson, lesson_of, suspects_of
from edgeinfer.teaching.split_report import tested_on
from edgeinfer.verdict import EMPTY, UNSURE
from edgeinfer.vision.origin import Box

_WHOLE_PICTURE = Box(0, 0, 1, 1)  # unlike `WHOLE`, it overrides any box of the backbone's


def teach(
    pictures: StrPath | Labelled,
    output: StrPath,
    *,
    region: Box | None = None,
    find: StrPath | Detector | None = None,
    model: StrPath = DEFAULT_MODEL,
    preset: str | None = None,
    card: CardLike | None = None,
    overwrite: bool = False,
) -> Lesson:
    """Write a model that tells your own classes of pictures apart, and report how well it does.

    Args:
        pictures: A folder with a subfolder for each class, or a mapping from each label to its
            folder or its files. Of a folder of splits, `train` is learnt from, and `test` or else
            `val` gives the report.
        output: The ONNX file to write.
        region: The pictures are whole frames, and only this box of each is used. The model
            remembers the box, and looks there unless it is given another.
        find: "motion", a `Detector` or its file: learn from what it finds in each picture.
            "empty" and "unsure" are then no classes, and motion takes "empty" for the background.
            A `region` only says where to look.
        model: The backbone: a float32 model whose features the new one is built on.
        preset: For the backbone, as for `Classifier`.
        card: For the backbone, as for `Classifier`.
        overwrite: Replace `output` even if it is not a taught model.
    """
    dataset = read_dataset(pictures)
    no_classes = () if find is None else (EMPTY, UNSURE)
    training = training_split(dataset)
    classes = classes_to_learn(training, no_classes)
    destination = ModelOutput(Path(output), overwrite, "a taught model", is_taught)
    destination.check()
    if destination.path.exists() and destination.path.samefile(locate(model)):
        raise ConfigError(f"{output}: that is the backbone itself")
    original = prepare(model, preset=preset, card=card, fold=False)
    spec = backbone_of(original)
    if spec.model_encoding.dtype != "float32":
        raise ModelError(f"{spec.name}: teach needs a float32 model; tune what it writes")

    empties = training.classes.get(EMPTY, [])
    boxes, nothing_found = _boxes(classes, empties, find, region)
    with Embedder.open(original, mode="cpu") as backbone:
        lesson, head = _learn(_with_things(classes, boxes), boxes, backbone)
        graph = _with_head(spec, head)
        embed_card(graph, _card(spec, lesson.labels, region if find is None else None))
        destination.write(graph)

        split = dataset.held_out
        if split is not None:
            tests, untested = classes_to_test(split, classes, no_classes)
            boxes, missed = _boxes(tests, empties + split.classes.get(EMPTY, []), find, region)
            nothing_found += missed
            lesson = tested_on(lesson, split.name, tests, boxes, backbone, head)
            lesson = replace(lesson, untested=untested)
    return replace(lesson, nothing_found=nothing_found)


def _learn(classes: Classes, boxes: Crops, backbone: Embedder) -> tuple[Lesson, Head]:
    examples, unreadable = read_examples(classes, backbone, boxes)
    is_stray = examples.strays()
    sound = examples.only(~is_stray)
    head, held_out = fit(sound)
    labels = tuple(classes)
    strays = examples.only(is_stray)
    left_out = suspects_of(labels, strays, head.scores(strays.features[:, 0]))
    return lesson_of(labels, sound, held_out, left_out, unreadable), head


def _boxes(
    classes: Classes, empties: list[str], find: StrPath | Detector | None, region: Box | None
) -> tuple[Crops, tuple[str, ...]]:
    """The box that counts in each picture, and the pictures in which nothing was found."""
    paths = all_paths(classes)
    if find is None:
        return dict.fromkeys(paths, region or _WHOLE_PICTURE), ()
    crops = _crops(paths, empties, find, region)
    return crops, tuple(path for path in paths if path not in crops)


def _crops(
    paths: list[str], empties: list[str], find: StrPath | Detector, region: Box | None
) -> Crops:
    if isinstance(find, Detector):
        return crops_by_detector(paths, find, region)
    if str(find).lower() == "motion":
        return crops_by_motion(paths, empties, region)
    with Detector(find) as detector:
        return crops_by_detector(paths, detector, region)


def _with_things(classes: Classes, crops: Crops) -> Classes:
    kept = {}
    for label, paths in classes.items():
        kept[label] = [path for path in paths if path in crops]
        if len(kept[label]) < FEWEST_IMAGES:
            raise ConfigError(
                f"{label}: a class needs {FEWEST_IMAGES} images, and something was found in only "
                f"{len(kept[label])} of its {len(paths)}"
            )
    return kept


def _with_head(backbone: ModelSpec, head: Head) -> onnx.ModelProto:
    features = f"pooled.{backbone.digest}"  # a backbone that was taught has such a layer already
    model = read_backbone(backbone, features)
    del model.graph.output[:]
    set_tuning(model, None)  # it was measured on the backbone
    name = Wiring(model.graph).unused_name("scores")
    draft = Draft()
    head.append(draft, features, name)
    model.graph.node.extend(draft.nodes)
    model.graph.initializer.extend(draft.initializers)
    shape = [backbone.batch or "batch", len(head.bias)]
    model.graph.output.append(
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
    )
    return model


def _card(backbone: ModelSpec, labels: tuple[str, ...], region: Box | None) -> Card:
    """A plain image is then seen as the examples were: all of it, or all of the region."""
    geometry = backbone.geometry
    encoding = backbone.model_encoding
    box = None
    if region:  # its edges may be NumPy's floats
        box = float(region.left), float(region.top), float(region.right), float(region.bottom)
    return Card(
        width=geometry.width,
        height=geometry.height,
        crop_mode="letterbox" if geometry.crop_mode == "letterbox" else "squash",
        interpolation=geometry.interpolation,
        fill=geometry.fill,
        box=box,
        layout=encoding.layout,
        color=encoding.color,
        mean=encoding.mean,
        std=encoding.std,
        output_kind="probabilities",
        labels=labels,
    )
