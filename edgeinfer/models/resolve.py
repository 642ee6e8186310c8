"""Works out, from a graph's signature and its card, what to feed a classifier and how to read it.

Errors leave out the model's name, which the caller adds.
"""

import math
from typing import cast, get_args

from edgeinfer.errors import ModelError
from edgeinfer.graph.signature import Port, Signature
from edgeinfer.models.card import IMAGENET_LABELS, PRESETS, Card
from edgeinfer.vision.origin import Box
from edgeinfer.vision.specs import Encoding, Geometry, InputType, Layout, Quantization, Scoring

_USUAL_SIDE = 224
_BACKGROUND_NAMES = {"background", "dummy", "???"}
_SCORE_NAMES = {"logits", "probabilities", "probs", "scores"}
_INTEGER_RANGES = {"uint8": (0, 255), "int8": (-128, 127)}
# Calibration clips a little and leaves some levels unused. A wrong preset is far past these.
_LEAST_SHARE_UNCLIPPED = 2 / 3
_FEWEST_LEVELS = 16


class NotAClassifierError(ModelError):
    """The graph is no image classifier, or has no card that would make it one.

    It can still run as a `Predictor`. A mistake in a card is a plain `ModelError`.
    """


class NotADetectorError(ModelError):
    """The graph is no detector, or has no card that would make it one."""


def image_input(signature: Signature, kind: str = "an image classifier") -> Port:
    """The graph's only input, which must be a batch of images for a model of that `kind`."""
    if len(signature.inputs) == 1:
        [port] = signature.inputs
        if port.shape is not None and len(port.shape) == 4 and port.dtype in get_args(InputType):
            return port
    raise NotAClassifierError(
        f"not {kind}: it takes {', '.join(map(str, signature.inputs)) or 'nothing'}, "
        f"not one batch of images as {', '.join(get_args(InputType))}"
    )


def score_output(signature: Signature, card: Card) -> Port:
    """The output that holds a row of scores for each image."""
    listed = ", ".join(map(str, signature.outputs))
    rows = [port for port in signature.outputs if _holds_scores(port)]
    if card.output is not None:
        if card.output not in (port.name for port in signature.outputs):
            raise ModelError(f"the card's output {card.output!r} is not among {listed}")
        named = [port for port in rows if port.name == card.output]
        if rows and not named:
            raise ModelError(f"the card's output {card.output!r} is no row of scores: {listed}")
        rows = named
    if not rows:
        raise NotAClassifierError(
            f"not an image classifier: no row of scores among its outputs {listed}"
        )
    rows = [port for port in rows if port.labels] or rows
    if len(rows) > 1:
        rows = [port for port in rows if port.is_probability or port.name in _SCORE_NAMES]
    if len(rows) != 1:
        raise ModelError(f'set "output" in a card to say which holds the scores: {listed}')
    return rows[0]


def batch_size(source: Port, scores: Port) -> int | None:
    """None if any will do. A dynamic input often hides a Reshape that fixes the size."""
    taken = source.shape[0] if source.shape else None
    given = scores.shape[0] if scores.shape else None
    if scores.shape is not None and len(scores.shape) == 1:
        # The output is one score for each image, or else all the scores of a single image.
        return 1 if given and not taken else taken
    if taken and given and taken != given:
        raise NotAClassifierError(f"not an image classifier: it takes {source} and gives {scores}")
    return taken or given


def geometry_of(port: Port, card: Card, encoding: Encoding) -> Geometry:
    """How a picture is brought to the size of the input `port`."""
    sizes = dict(zip(encoding.layout, port.shape or (), strict=True))
    _check_side("width", sizes["w"], card.width, port)
    _check_side("height", sizes["h"], card.height, port)
    return Geometry(
        width=sizes["w"] or card.width or card.height or _USUAL_SIDE,
        height=sizes["h"] or card.height or card.width or _USUAL_SIDE,
        crop_mode=card.crop_mode or "center",
        crop_pct=card.crop_pct or 1.0,
        interpolation=card.interpolation or "bicubic",
        fill=card.fill or _mean_color(encoding),  # as in timm
        box=Box(*card.box) if card.box else None,
    )


def encoding_of(port: Port, card: Card) -> Encoding:
    """How RGB bytes become the values of the input `port`."""
    layout = _layout(port, card)
    channels = _channels(port, layout)
    if channels is None:
        channels = 1 if card.color == "grey" else 3
    if card.mean is None or card.std is None:
        raise ModelError(
            "its normalisation is unknown: give a card with a mean and a std, "
            f"or a preset: {', '.join(PRESETS)}"
        )
    color = card.color or ("grey" if channels == 1 else "rgb")
    if (color == "grey") != (channels == 1):
        raise ModelError(f"the card or preset is for {color} pictures, but the input is {port}")
    encoding = Encoding(
        dtype=cast(InputType, port.dtype),
        layout=layout,
        color=color,
        mean=_per_channel("mean", card.mean, channels),
        std=_per_channel("std", card.std, channels),
        quantization=_quantization(port, card.input_quantization),
    )
    if port.dtype in _INTEGER_RANGES:
        _check_range(encoding)
    return encoding


def scoring_of(port: Port, card: Card, batch: int | None) -> Scoring:
    """How the values of the output `port` become a probability for each label."""
    quantization = _quantization(port, card.output_quantization)
    if port.dtype in _INTEGER_RANGES and not quantization:
        raise ModelError(f'the scale of {port} is unknown: set "output_quantization" in a card')
    count = score_count(port, batch)
    labels = labels_of(card, count)
    if port.is_probability or card.output_kind == "probabilities":
        return Scoring(labels, "none", quantization)
    if count == 1 or card.output_kind == "multi_label":
        return Scoring(labels, "sigmoid", quantization)
    return Scoring(labels, "softmax", quantization)  # which also undoes a log-softmax


def score_count(port: Port, batch: int | None) -> int | None:
    """How many scores an image gets, if the graph says."""
    if port.shape is None or None in port.shape[1:]:
        return None
    if len(port.shape) == 1 and batch == 1:  # the batch axis was squeezed away
        return port.shape[0]
    return math.prod(size or 1 for size in port.shape[1:])


def _check_side(name: str, of_graph: int | None, of_card: int | None, port: Port) -> None:
    if of_graph and of_card and of_graph != of_card:
        raise ModelError(f"the card's {name} is {of_card}, but the input is {port}")


def _mean_color(encoding: Encoding) -> tuple[int, int, int]:
    """In RGB bytes."""
    levels = [min(max(round(255 * mean), 0), 255) for mean in encoding.mean]
    if encoding.color == "grey":
        levels = levels * 3
    elif encoding.color == "bgr":
        levels.reverse()
    red, green, blue = levels
    return red, green, blue


def _channels(port: Port, layout: Layout) -> int | None:
    assert port.shape is not None  # `image_input` has seen to that
    return port.shape[layout.index("c")]


def _holds_scores(port: Port) -> bool:
    long_axes = [size for size in (port.shape or ())[1:] if size != 1]
    return len(long_axes) <= 1 and port.dtype in (*get_args(InputType), "float64")


def _layout(port: Port, card: Card) -> Layout:
    layouts: tuple[Layout, ...] = (card.layout,) if card.layout else get_args(Layout)
    channels = {layout: _channels(port, layout) for layout in layouts}
    fitting = [layout for layout in layouts if channels[layout] in (1, 3)]
    if not fitting:
        fitting = [layout for layout in layouts if channels[layout] is None]
    if not fitting:
        kind = ModelError if card.layout else NotAClassifierError
        raise kind(f"its input {port} has no 1 or 3 channels as {' or '.join(layouts)}")
    if len(fitting) > 1:
        raise ModelError(
            f'its input {port} fits two layouts: set "layout" in a card to nchw or nhwc'
        )
    return fitting[0]


def _per_channel(name: str, values: tuple[float, ...], channels: int) -> tuple[float, ...]:
    if len(set(values)) == 1:
        return values[:1] * channels
    if len(values) != channels:
        raise ModelError(f"the card's {name} has {len(values)} values for {channels} channel(s)")
    return values


def _quantization(port: Port, from_card: Quantization | None) -> Quantization | None:
    if port.dtype not in _INTEGER_RANGES:
        return None
    quantization = Quantization(*port.quantization) if port.quantization else from_card
    if quantization and not quantization.scale > 0:
        raise ModelError(f"the quantisation scale of {port} is {quantization.scale}, not positive")
    return quantization


def _check_range(encoding: Encoding) -> None:
    """Refuses values that would mostly be clipped, or rounded to a few levels."""
    quantization = encoding.quantization or Quantization(1.0, 0)
    step = quantization.scale
    low, high = ((end - quantization.zero_point) * step for end in _INTEGER_RANGES[encoding.dtype])
    for mean, std in zip(encoding.mean, encoding.std, strict=True):
        black = -mean / std
        white = (1 - mean) / std
        held = min(white, high) - max(black, low)
        if held < _LEAST_SHARE_UNCLIPPED * (white - black) or held < _FEWEST_LEVELS * step:
            raise ModelError(
                f"its {encoding.dtype} input holds {low:.3g} to {high:.3g} in steps of {step:.3g}, "
                f"but the card or preset gives {black:.3g} to {white:.3g}: choose another, "
                'or set "input_quantization" in a card'
            )


def labels_of(card: Card, count: int | None) -> tuple[str, ...]:
    """The card's labels, held against the `count` of scores if the graph gives one."""
    if card.labels is None:
        if count is None:
            raise ModelError("the graph does not say how many classes it has: give labels")
        return tuple(map(str, range(max(count, 2))))
    labels = card.output_labels()
    is_binary = count == 1 and len(labels) == 2
    if count is None or count == len(labels) or is_binary:
        return labels
    advice = _label_advice(card.labels, count)
    raise ModelError(f"it has {count} outputs but {len(card.labels)} labels: {advice}")


def _label_advice(labels: tuple[str, ...], count: int) -> str:
    """An offset shifts every label, so a count that is off by one is not enough to advise it."""
    if len(labels) == count:
        return 'set "label_offset": 0 in a card'
    if len(labels) == count + 1 and labels[0].strip("_").lower() in _BACKGROUND_NAMES:
        return f'if the model has no class {labels[0]!r}, set "label_offset": -1 in a card'
    if len(labels) == count - 1 == len(IMAGENET_LABELS):
        return 'if it has a background class before ImageNet\'s, set "label_offset": 1 in a card'
    return "give one label for each output, with no header or title, or number the labels"
