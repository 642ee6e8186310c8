"""The second step of loading: gathers a model's cards, and holds them against its graph."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from msgspec.structs import replace

from edgeinfer.errors import ConfigError, ModelError
from edgeinfer.graph.signature import Port, Signature
from edgeinfer.models import hub_configs, importers, resolve, resolve_detector
from edgeinfer.models.card import BUNDLED_LABELS, METADATA_KEY, PRESETS, Card, parse_json, read_json
from edgeinfer.models.detector_importers import DETR_FAMILIES, DETR_OUTPUTS, ultralytics_batch
from edgeinfer.models.digest import model_digest
from edgeinfer.models.headless import feature_output
from edgeinfer.models.resolve import NotAClassifierError, NotADetectorError
from edgeinfer.models.sidecar import read_sidecar
from edgeinfer.models.spec import DetectorSpec, ModelFile, ModelSpec
from edgeinfer.models.tuned import Tuning
from edgeinfer.vision.label_numbers import Readings
from edgeinfer.vision.labels import bundled_labels, readings_of, readings_of_file
from edgeinfer.vision.specs import Encoding, Scoring

StrPath = str | os.PathLike[str]
LabelsLike = StrPath | Sequence[str] | Mapping[Any, str]
CardLike = Card | Mapping[str, Any] | StrPath


class Overrides(NamedTuple):
    """What the caller says of a model."""

    card: Card
    preset_labels: tuple[str, ...] | None  # only for a model that has none, if their number fits
    readings: Readings | None = None  # of the caller's labels; `card` has the likeliest

    @classmethod
    def read(cls, labels: LabelsLike | None, preset: str | None, card: CardLike | None) -> Self:
        """Checks and merges the arguments of `Classifier` that have these names."""
        preset_card = _preset_card(preset)
        merged = replace(preset_card, labels=None)
        merged = merged.overridden_by(_given_card(card))
        readings = None if labels is None else _label_readings(labels)
        if readings is not None:
            merged = replace(merged, labels=readings.choose(None))
        return cls(merged, preset_card.labels, readings)


class Description(NamedTuple):
    """A model's file, and all that its cards say. Errors call the model `name`.

    `NotAClassifierError` means that the graph is of another kind, or that no card says enough of
    it. Any other `ModelError` is a mistake in a card, a sidecar, the labels or the preset.
    """

    name: str
    file: ModelFile
    card: Card
    has_own_card: bool  # somebody wrote one for edgeinfer
    preset_labels: tuple[str, ...] | None
    readings: Readings | None

    def as_classifier(self) -> ModelSpec:
        """Work out how to run the file as it is, as a classifier."""
        if self.card.task == "detect":
            raise NotAClassifierError(
                f"{self.name}: not an image classifier but a detector: load it with ei.Detector, "
                "or give it to --find"
            )
        self._refuse_detector_settings()
        try:
            image = resolve.image_input(self.file.signature)
        except NotAClassifierError as error:
            raise NotAClassifierError(f"{self.name}: {error}{self._detr_hint()}") from None
        tuning = Tuning.of(self.file.signature.metadata, self.file.path)
        try:
            return self._classifier_spec(image, tuning)
        except ModelError as error:
            kind = type(error) if self.has_own_card else NotAClassifierError
            raise kind(f"{self.name}: {error}{self._detr_hint()}") from None

    def as_detector(self, fixed_size: bool = False) -> DetectorSpec:
        """The same for a detector. With `fixed_size`, all pictures get one input size."""
        if self.card.task != "detect":
            self._refuse_detector_settings()
            raise NotADetectorError(f"{self.name}: {self._why_no_detector()}")
        try:
            return self._detector_spec(fixed_size)
        except ModelError as error:
            kind = ModelError if self.has_own_card else NotAClassifierError
            raise kind(f"{self.name}: {error}") from None

    def _classifier_spec(self, image: Port, tuning: Tuning | None) -> ModelSpec:
        card = self.card
        features = feature_output(self.file.signature, card)
        scores = features or resolve.score_output(self.file.signature, card)
        batch = resolve.batch_size(image, scores)
        count = resolve.score_count(scores, batch)
        if self.readings is not None:
            card = _with_fitting_labels(card, self.readings, count)
        if card.labels is None and _may_name(self.preset_labels, count):
            card = replace(card, labels=self.preset_labels)
        encoding = resolve.encoding_of(image, card)
        return ModelSpec(
            **self._common_fields(image, card, encoding),
            batch=batch,
            geometry=resolve.geometry_of(image, card, encoding),
            output=scores.name,
            scoring=Scoring(()) if features else resolve.scoring_of(scores, card, batch),
            tuning=tuning,
        )

    def _detector_spec(self, fixed_size: bool) -> DetectorSpec:
        card = self.card
        signature = self.file.signature
        image, mask = resolve_detector.inputs_of(signature)
        outputs = resolve_detector.outputs_of(signature, card)
        batch = resolve_detector.batch_size(image, outputs[0])
        encoding = resolve.encoding_of(image, card)
        geometry, sizing = resolve_detector.geometry_of(image, card, encoding, fixed_size)
        return DetectorSpec(
            **self._common_fields(image, card, encoding),
            batch=batch or ultralytics_batch(signature.metadata),
            geometry=geometry,
            sizing=sizing,
            mask=mask,
            outputs=tuple(port.name for port in outputs),
            head=resolve_detector.head_of(outputs, card),
        )

    def _common_fields(self, image: Port, card: Card, encoding: Encoding) -> dict[str, Any]:
        return {
            "name": self.name,
            "digest": model_digest(self.file.digests, card),
            "path": self.file.path,
            "graph": self.file.path,
            "input": image.name,
            "encoding": encoding,
            "model_encoding": encoding,
            "card": card,
        }

    def _refuse_detector_settings(self) -> None:
        names = self.card.detector_settings()
        if names:
            raise ModelError(
                f'{self.name}: its card has "{names[0]}", which is for a detector: '
                'if it is one, add "task": "detect"'
            )

    def _why_no_detector(self) -> str:
        try:
            self.as_classifier()
        except ModelError:
            advice = self._detr_hint() or ': give it a card with "task": "detect" and a "head"'
            return f"nothing says that it is a detector{advice}"
        return "not a detector but an image classifier: load it with ei.Classifier, or use --model"

    def _detr_hint(self) -> str:
        if not _has_detr_outputs(self.file.signature):
            return ""
        return (
            f"; it looks like a DETR: put its config.json and {hub_configs.PREPROCESSOR_CONFIG} "
            f"beside it, or a card if its type is none of {', '.join(sorted(DETR_FAMILIES))}"
        )


def describe(name: str, file: ModelFile, overrides: Overrides) -> Description:
    """Gather the cards of `file`, and lay them over each other."""
    embedded = _embedded_card(file)
    inside = embedded or importers.ultralytics_card(file.signature, file.path)
    own_labels = inside or importers.zipmap_card(file.signature, file.path)
    outside = read_sidecar(file.path, own_labels).overridden_by(overrides.card)
    if inside is None:  # the configs of other kinds of model are not read
        configs = _card_of_configs(file.path) if _may_have_configs(file.signature) else Card()
        pixels = importers.image_card(file.signature, file.path, configs.overridden_by(outside))
        inside = pixels.overridden_by(configs).overridden_by(own_labels or Card())
    if overrides.readings is not None and inside.overridden_by(outside).task == "detect":
        outside = _with_detector_labels(name, inside, outside, overrides.readings)
    _check_label_count(name, inside, outside)
    has_own_card = embedded is not None or outside != Card()
    card = inside.overridden_by(outside)
    return Description(name, file, card, has_own_card, overrides.preset_labels, overrides.readings)


def _may_name(preset_labels: tuple[str, ...] | None, count: int | None) -> bool:
    """A model that was fine-tuned on other classes shares only a preset's normalisation."""
    return preset_labels is not None and (count is None or abs(count - len(preset_labels)) <= 1)


def _with_fitting_labels(card: Card, readings: Readings, count: int | None) -> Card:
    """The card, with that reading of the labels which suits `count` outputs."""
    if count is None:
        return card
    if count == 1 and any(len(option) == 2 for option in readings.options):
        count = 2  # one score is that of the second of two labels
    return replace(card, labels=readings.choose(count - (card.label_offset or 0)))


def _with_detector_labels(name: str, inside: Card, outside: Card, readings: Readings) -> Card:
    """A detector may give bare class numbers, so only its own labels show how many it has."""
    count = len(inside.output_labels()) or None
    if count is None and readings.is_doubtful:
        raise ModelError(
            f"{name}: nothing says how many classes it has, so the labels are ambiguous: "
            f"{readings.note}. Number them as the model does, from its class 0, as in '0: cat'"
        )
    try:
        return _with_fitting_labels(outside, readings, count)
    except ModelError as error:
        raise ModelError(f"{name}: {error}") from None


def _has_detr_outputs(signature: Signature) -> bool:
    return {port.name for port in signature.outputs}.issuperset(DETR_OUTPUTS)


def _may_have_configs(signature: Signature) -> bool:
    try:
        resolve.image_input(signature)
    except NotAClassifierError:
        return _has_detr_outputs(signature)
    return True


def _check_label_count(name: str, inside: Card, outside: Card) -> None:
    """A head that gives class numbers cannot show how many there are, but its own labels can."""
    if inside.head != "rows" or inside.labels is None:
        return
    count = len(inside.output_labels())
    labels = inside.overridden_by(outside).output_labels()
    if len(labels) != count:
        raise ModelError(f"{name}: it has {count} classes, but {len(labels)} labels")


def _embedded_card(file: ModelFile) -> Card | None:
    text = file.signature.metadata.get(METADATA_KEY)
    if text is None:
        return None
    source = f"the card in {file.path}"
    return Card.parse(parse_json(text, source), source)


def _card_of_configs(model: Path) -> Card:
    folders = [model.absolute().parent]
    if folders[0].name == "onnx":  # hub repositories keep their exports there, below the configs
        folders.append(folders[0].parent)
    for folder in folders:
        config = folder / hub_configs.PREPROCESSOR_CONFIG
        if config.is_file():
            return hub_configs.transformers_card(config)
    return Card()


def _preset_card(name: str | None) -> Card:
    if name is None:
        return Card()
    if name.lower() not in PRESETS:
        raise ConfigError(f"there is no preset {name!r}: choose from {', '.join(PRESETS)}")
    return PRESETS[name.lower()]


def _given_card(card: CardLike | None) -> Card:
    if card is None:
        return Card()
    if isinstance(card, Card):  # its constructor checks no types
        return Card.parse(card.settings(), "card")
    if isinstance(card, Mapping):
        return Card.parse(card, "card")
    if Path(card).name == hub_configs.PREPROCESSOR_CONFIG:
        return hub_configs.transformers_card(Path(card))
    return Card.parse(read_json(Path(card)), card)


def _label_readings(labels: LabelsLike) -> Readings:
    if isinstance(labels, str) and labels in BUNDLED_LABELS and not Path(labels).is_file():
        return Readings((bundled_labels(labels),))
    if isinstance(labels, str | os.PathLike):
        return readings_of_file(Path(labels))
    try:
        return readings_of(labels if isinstance(labels, Mapping) else list(labels))
    except ModelError as error:
        raise ModelError(f"labels: {error}") from None
