"""Tells a model that has no classes, and which of its outputs holds the features."""

from edgeinfer.errors import ModelError
from edgeinfer.graph.signature import Port, Signature
from edgeinfer.models.card import Card
from edgeinfer.models.resolve import score_count

# What exporters call such an output. Of several, the first in this order is used.
_FEATURE_NAMES = (
    "features",
    "embedding",
    "embeddings",
    "image_embeds",
    "pooler_output",
    "last_hidden_state",
)


def feature_output(signature: Signature, card: Card) -> Port | None:
    """The output that holds the features of a model with no classes. None for any other model."""
    port = _chosen_output(signature, card)
    if port and not port.dtype.startswith("float") and not port.quantization:
        raise ModelError(f"the graph does not say the scale of its features {port}")
    return port


def _chosen_output(signature: Signature, card: Card) -> Port | None:
    ports = {port.name: port for port in signature.outputs if card.output in (None, port.name)}
    named = [ports[name] for name in _FEATURE_NAMES if name in ports]
    if card.output_kind == "features":
        if not named and len(ports) != 1:
            listed = ", ".join(map(str, signature.outputs))
            raise ModelError(f'set "output" in a card to say which holds the features: {listed}')
        return named[0] if named else next(iter(ports.values()))
    if card.output_kind is not None or not named or len(named) < len(ports):
        return None
    has_labels = len(card.output_labels()) == score_count(named[0], None)
    return None if has_labels or named[0].is_probability else named[0]
