"""What loading finds out about a model."""

from pathlib import Path

from msgspec import Struct

from edgeinfer.errors import ModelError
from edgeinfer.graph.signature import Port, Signature
from edgeinfer.models.card import Card
from edgeinfer.models.tuned import Tuning
from edgeinfer.vision.specs import Encoding, Geometry, Head, Scoring, Sizing


class ModelFile(Struct, frozen=True):
    """What an ONNX file says of itself."""

    path: Path
    signature: Signature
    digests: tuple[str, ...]  # SHA-256 of the file and of its external data


class GraphSpec(Struct, frozen=True, kw_only=True):
    """What is needed to feed a model of any kind with images."""

    name: str
    digest: str  # of the file's content and the card
    path: Path  # the original file
    graph: Path | bytes  # what to run; bytes only when the cache cannot be written
    input: str
    batch: int | None  # None if any batch size will do
    geometry: Geometry
    sizing: Sizing | None = None  # if it is set, `geometry` has the largest size
    encoding: Encoding  # what `graph` wants
    model_encoding: Encoding  # what the original file wants
    card: Card  # with all overrides merged in


class ModelSpec(GraphSpec, frozen=True, kw_only=True):
    """All that is needed to run a classifier, but for the device."""

    output: str
    scoring: Scoring
    tuning: Tuning | None

    @property
    def has_classes(self) -> bool:
        """If it has none, its `output` holds features."""
        return bool(self.scoring.labels)

    def require_classes(self) -> None:
        """Refuse a model that cannot classify, and say what it is good for."""
        if not self.has_classes:
            raise ModelError(
                f"{self.name}: has no classes, and gives only features: use it with embed, "
                "or give it to teach to make a classifier of it"
            )


class DetectorSpec(GraphSpec, frozen=True, kw_only=True):
    """All that is needed to run a detector, but for the device."""

    mask: Port | None  # the input that says which pixels are no padding
    outputs: tuple[str, ...]
    head: Head
