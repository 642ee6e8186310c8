"""Writes a model out as one file, for devices that cannot download."""

from pathlib import Path

from onnx import ModelProto

from edgeinfer.cache import write_atomically
from edgeinfer.errors import ConfigError, ModelError
from edgeinfer.graph.files import NEWEST_IR_VERSION, read_model, set_metadata
from edgeinfer.models.card import METADATA_KEY, Card
from edgeinfer.models.prepare import CardLike, LabelsLike, StrPath, describe
from edgeinfer.models.tuned import set_tuning


def export(
    model: StrPath,
    output: Path,
    *,
    plain: bool = False,
    labels: LabelsLike | None = None,
    preset: str | None = None,
    card: CardLike | None = None,
) -> None:
    """Writes the graph, its weights and its card to `output`.

    `plain` gives the bare graph for other tools: normalised float NCHW in, logits out, no card.
    """
    _, spec = describe(model, labels=labels, preset=preset, card=card)
    if plain:
        wants = (spec.encoding.dtype, spec.encoding.layout)
        if wants != ("float32", "nchw") or spec.scoring.activation == "none":
            raise ModelError(f"{spec.name}: has no plain form: float32 NCHW in and logits out")
        if output.exists() and output.samefile(spec.path):
            raise ConfigError(f"{output}: a plain export over the model itself would lose its card")
    graph = read_model(spec.path)
    if plain:
        set_tuning(graph, None)
    write_model(graph, None if plain else spec.card, output)


def embed_card(graph: ModelProto, card: Card | None) -> None:
    """Also keeps the file within the versions that every supported runtime opens."""
    graph.ir_version = min(graph.ir_version, NEWEST_IR_VERSION)
    set_metadata(graph, METADATA_KEY, card.to_json() if card else None)


def write_model(graph: ModelProto, card: Card | None, output: Path) -> None:
    """Writes one file, whole or not at all."""
    embed_card(graph, card)
    try:
        write_atomically(output, graph.SerializeToString())
    except (OSError, ValueError) as error:  # ValueError: a path with no name, such as "."
        cause = error.strerror if isinstance(error, OSError) else "it is not a file name"
        raise ConfigError(f"{output}: cannot be written: {cause}") from error
