"""`tune`: the fastest way to run a model on this device that keeps its accuracy."""

import hashlib
import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack, get_args

from msgspec import UNSET

from edgeinfer.errors import ConfigError, InputError, ModelError
from edgeinfer.evaluation.truth import truth_if_any
from edgeinfer.graph.files import read_model
from edgeinfer.models.card import Card
from edgeinfer.models.classifier import Classifier
from edgeinfer.models.describe import CardLike, LabelsLike, StrPath
from edgeinfer.models.export import embed_card
from edgeinfer.models.hub import DEFAULT_MODEL
from edgeinfer.models.opening import open_scorer
from edgeinfer.models.output_file import ModelOutput, is_tuned
from edgeinfer.models.prepare import prepare
from edgeinfer.models.spec import ModelSpec
from edgeinfer.models.tuned import CascadeTuning, Settings, Tuning, machine, set_tuning
from edgeinfer.runtime.hardware import HardwareSettings
from edgeinfer.runtime.modes import HardwareMode
from edgeinfer.tuning.accuracy import Sample, images_needed, usable_images
from edgeinfer.tuning.candidates import Setup, find_targets
from edgeinfer.tuning.ranking import Candidate, Ranking
from edgeinfer.tuning.search import Search
from edgeinfer.tuning.timing import Goal, Timer

_REFERENCE = Settings(mode=HardwareMode.CPU, plain_cpu=True, exact=True)


@dataclass(frozen=True)
class Tuned:
    """What `tune` found. The first candidate is the original, as it runs untuned."""

    path: Path
    candidates: tuple[Candidate, ...]
    winner: Candidate
    judged_on: int  # the validation images, which calibration never saw
    labelled: int  # of those
    needed: int  # images to judge on, for the verdict to mean something
    skipped: tuple[InputError, ...]  # the images that could not be read
    unmatched: tuple[InputError, ...] = ()  # the folders whose names were not taken for labels

    @property
    def improved(self) -> bool:
        """Whether any candidate beat the original."""
        return self.winner is not self.candidates[0]

    @property
    def too_few_images(self) -> bool:
        """Whether one wrong answer would be more than all that may be lost."""
        return self.judged_on < self.needed


def tune(
    model: StrPath = DEFAULT_MODEL,
    *,
    images: StrPath,
    output: StrPath,
    cascade: StrPath | None = None,
    goal: Goal = "throughput",
    keep: float = 0.99,
    overwrite: bool = False,
    labels: LabelsLike | None = None,
    preset: str | None = None,
    card: CardLike | None = None,
    mode: HardwareMode | int | str = HardwareMode.AUTO,
    progress: Callable[[str], None] = lambda _: None,
    **hardware: Unpack[HardwareSettings],
) -> Tuned:
    """Write the fastest way to run a model on this device that keeps its accuracy.

    Args:
        model: An ONNX file, or the name of a model on the hub.
        images: A folder of images like those the model will see. Subfolders may name classes.
        output: The ONNX file to write.
        cascade: A small model with the same labels, to answer first when it is sure.
        goal: "throughput" for a stream of images, or "latency" for one at a time.
        keep: The share of the model's accuracy to keep.
        overwrite: Replace `output` even if it is not a tuned model.
        labels: As for `Classifier`.
        preset: As for `Classifier`.
        card: As for `Classifier`.
        mode: The hardware to try. "auto" tries the best device of each kind.
        progress: Is told in a line what is being done.
        hardware: Further settings of the device, as for `Predictor`.
    """
    folder = Path(images)
    path = Path(output)
    if not 0.5 <= keep < 1:
        raise ConfigError(f"keep is a share of the accuracy, from 0.5 to under 1, not {keep}")
    if goal not in get_args(Goal):
        raise ConfigError(f"goal is throughput or latency, not {goal!r}")
    if not folder.is_dir():
        raise InputError(str(folder), "is not a folder")
    _check_is_no_source(path, model)
    if cascade is not None:
        _check_is_no_source(path, cascade)
    destination = ModelOutput(path, overwrite, "a tuned model", is_tuned)
    destination.check()
    targets = find_targets(HardwareMode.parse(mode), goal, hardware)
    spec = prepare(model, labels=labels, preset=preset, card=card)
    small = None if cascade is None else _small_model(cascade, spec, labels, preset)

    truth = truth_if_any(folder, spec.scoring.labels)
    classes = dict(truth.pictures)

    progress("running the original model")
    skipped: list[InputError] = []
    with Classifier.of(open_scorer(spec, _REFERENCE, {})) as original:
        paths = usable_images(folder, original, skipped.append)
        half = len(paths) // 2
        calibration = Sample.of(paths[:half], original, classes)
        validation = Sample.of(paths[half:], original, classes)
    unmatched = list(truth.unmatched)
    if validation.has_wrong_labels:
        cause = "by its subfolders' names, the model does no better than chance"
        unmatched.append(InputError(str(folder), cause))

    ranking = Ranking(validation, keep, Timer(paths, goal), hardware, progress)
    with tempfile.TemporaryDirectory() as scratch, closing(ranking):
        search = Search(ranking, Path(scratch), calibration, hardware, progress)
        search.try_precisions(spec, targets)
        single = search.try_int8_head()
        if small:
            search.try_cascades(single, small)
        search.try_first_passes(single)
        search.try_arrangements(goal)
        best = ranking.best
        is_emulated = best.model.predictor.device.is_emulated  # its speed says nothing of a chip
        _write(best.setup, "" if is_emulated else machine(hardware), destination)
    return Tuned(
        path=path,
        candidates=tuple(ranking.rows),
        winner=ranking.rows[best.row],
        judged_on=len(validation.paths),
        labelled=validation.labelled,
        needed=images_needed(keep),
        skipped=tuple(skipped),
        unmatched=tuple(unmatched),
    )


def _small_model(
    model: StrPath, large: ModelSpec, labels: LabelsLike | None, preset: str | None
) -> ModelSpec:
    card = Card(box=large.card.box)  # both models must look at the same place
    try:
        small = prepare(model, labels=labels, card=card)
    except ModelError:  # the large model's preset must not override a card of its own
        small = prepare(model, labels=labels, preset=preset, card=card)
    if small.scoring.labels != large.scoring.labels:
        raise ConfigError(f"{small.name} and {large.name} need the same labels")
    return small


def _check_is_no_source(output: Path, model: StrPath) -> None:
    if output.exists() and Path(model).exists() and output.samefile(model):
        raise ConfigError(f"{output}: tuning would overwrite the model that it starts from")


def _write(setup: Setup, measured_on: str, destination: ModelOutput) -> None:
    small_file = None
    cascade = None
    if setup.small:
        small = read_model(setup.small.spec.path)
        set_tuning(small, None)
        embed_card(small, setup.small.spec.card)
        small_file = small.SerializeToString()
        cascade = CascadeTuning(setup.threshold, hashlib.sha256(small_file).hexdigest())
    tuning = Tuning(
        summary=str(setup),
        machine=measured_on,
        settings=setup.settings,
        cascade=cascade,
        first_pass=setup.first_pass or UNSET,
    )
    model = read_model(setup.graph.spec.path)
    set_tuning(model, tuning, small_file)
    embed_card(model, setup.graph.spec.card)
    destination.write(model)
