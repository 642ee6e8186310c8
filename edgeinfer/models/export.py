"""Writes a model out as one file, for devices that cannot download."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from onnx import ModelProto

from edgeinfer.errors import ConfigError, ModelError
from edgeinfer.graph.files import NEWEST_IR_VERSION, read_model, set_metadata
from edgeinfer.models.card import METADATA_KEY, Card
from edgeinfer.models.describe import CardLike, LabelsLike, StrPath
from edgeinfer.models.output_file import ModelOutput, is_taught, is_tuned
from edgeinfer.models.prepare import prepare_any
from edgeinfer.models.spec import DetectorSpec, ModelSpec
from edgeinfer.models.tuned import set_tuning


def export(
    model: StrPath,
    output: Path,
    *,
    plain: bool = False,
    overwrite: bool = False,
    labels: LabelsLike | None = None,
    preset: str | None = None,
    card: CardLike | None = None,
) -> None:
    """Write a model's graph, its weights and its card to one file.

    Args:
        model: An ONNX file, or the name of a model on the hub.
        output: The file to write.
        plain: Write the bare graph for other tools: normalised float NCHW in, logits out, no card.
        overwrite: Replace `output` even if it is not an earlier export of the same model.
        labels: As for `Classifier`.
        preset: As for `Classifier`.
        card: As for `Classifier`.
    """
    # Before any download, all that can be told is whether the file holds a model at all.
    destination = ModelOutput(output, overwrite, "an export of this model", lambda _: True)
    destination.check()
    spec = prepare_any(model, labels=labels, preset=preset, card=card, fold=False)
    in_place = output.exists() and output.samefile(spec.path)
    if plain:
        if not _has_plain_form(spec):
            raise ModelError(f"{spec.name}: has no plain form: float32 NCHW in and logits out")
        if in_place:
            raise ConfigError(f"{output}: a plain export over the model itself would lose its card")
    graph = read_model(spec.path)
    if plain:
        set_tuning(graph, None)
    embed_card(graph, None if plain else spec.card)
    destination = replace(destination, is_of_kind=partial(_is_earlier_export, graph, in_place))
    destination.write(graph)


def _has_plain_form(spec: ModelSpec | DetectorSpec) -> bool:
    if isinstance(spec, DetectorSpec):
        return False
    takes_plain = spec.encoding.dtype == "float32" and spec.encoding.layout == "nchw"
    return takes_plain and spec.scoring.activation != "none"


def _is_earlier_export(new: ModelProto, in_place: bool, old: ModelProto) -> bool:
    """The card may differ, unless the old file may be an original that holds work of its own."""
    if in_place or is_taught(old) or is_tuned(old):
        return bool(old == new)
    return bool(old.graph == new.graph)


def embed_card(graph: ModelProto, card: Card | None) -> None:
    """Sets or removes the card, and keeps the file's version one that every runtime opens."""
    graph.ir_version = min(graph.ir_version, NEWEST_IR_VERSION)
    set_metadata(graph, METADATA_KEY, card.to_json() if card else None)
