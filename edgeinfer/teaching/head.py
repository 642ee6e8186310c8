"""Fits the layer that turns a backbone's features into calibrated scores."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeinfer.graph.draft import Draft
from edgeinfer.teaching.examples import Examples
from edgeinfer.teaching.neighbours import Floats, Indices

_FOLDS = 5
_RIDGE = 0.01  # of the features' whole variance. Fixed: choosing it would flatter the accuracy
_GAINS = np.geomspace(1, 24, 40)  # the sharpnesses of the softmax that are tried
_UNTESTED_GAIN = 4.0
_MOST_PROTOTYPES = 256
_SHORTLIST = 512  # of candidates for the next prototypes
# Unrelated pictures reach a cosine of 0.55. One scene in other light stays above 0.65.
_ALWAYS_FAMILIAR = 0.65
_FAMILIAR_SHARE = 0.8  # of the cosine that nine in ten held-out examples reach
_FAMILIAR_RAMP = 0.06  # the width of the step from strange to familiar, as a share of its cosine


@dataclass(frozen=True)
class Head:
    """A linear classifier of features, with what it needs to tell a strange scene."""

    weights: Floats  # features x classes
    bias: Floats
    prototypes: Floats  # the features of varied examples
    familiar_from: float  # the cosine with the nearest of them at which the scores are halved

    def scores(self, features: Floats) -> Floats:
        """Of the classes alone, without the familiarity."""
        return _softmax(features @ self.weights + self.bias)

    def append(self, draft: Draft, features: str, output: str) -> None:
        """Adds `softmax(linear(x)) * familiarity(x)`, whose sum is under 1 on a strange scene."""

        def add(operator: str, name: str, *inputs: str | NDArray[np.generic], **more: int) -> str:
            return draft.add(operator, f"{output}.{name}", *inputs, **more)

        unit = add("LpNormalization", "unit", features, axis=1, p=2)
        logits = add("Gemm", "logits", unit, self.weights, self.bias)
        classes = add("Softmax", "classes", logits, axis=1)
        slope = 1 / (_FAMILIAR_RAMP * self.familiar_from)
        offsets = np.full(len(self.prototypes), -slope * self.familiar_from, np.float32)
        likeness = add("Gemm", "likeness", unit, slope * self.prototypes.T, offsets)
        # Pooling is a maximum that is written the same way in every opset.
        column = add("Reshape", "column", likeness, np.array([0, 1, -1, 1], np.int64))
        maximum = add("GlobalMaxPool", "maximum", column)
        nearest = add("Flatten", "nearest", maximum)
        familiarity = add("Sigmoid", "familiarity", nearest)
        # `is_taught` knows a taught model by the names of this node's inputs.
        draft.add("Mul", output, classes, familiarity)


class HeldOut(NamedTuple):
    """What a head that never saw its scene makes of each example. NaN where there is none."""

    scores: Floats  # examples x classes, without the familiarity
    familiarity: Floats


def fit(examples: Examples) -> tuple[Head, HeldOut]:
    features = examples.features
    classes = examples.classes
    weights = _weights(examples)
    class_count = int(classes.max()) + 1
    margins = np.full((*features.shape[:2], class_count), np.nan, np.float32)
    nearest = np.full(len(classes), np.nan)  # the cosine with the nearest prototype
    folds = _folds(examples)
    tested = folds >= 0
    for fold in np.unique(folds[tested]):
        held_out = folds == fold
        kept = ~held_out
        matrix, bias = _ridge(features[kept], classes[kept], weights[kept], class_count)
        margins[held_out] = features[held_out] @ matrix + bias
        nearest[held_out] = (features[held_out, 0] @ _prototypes(features[kept]).T).max(axis=1)

    gain = _UNTESTED_GAIN
    familiar_from = _ALWAYS_FAMILIAR
    if tested.any():
        scene_count = len(np.unique(examples.scenes[tested]))
        gain = _calibrate(margins[tested], classes[tested], weights[tested], scene_count)
        usual = float(np.percentile(nearest[tested], 10))
        familiar_from = float(np.clip(_FAMILIAR_SHARE * usual, 0.05, _ALWAYS_FAMILIAR))
    matrix, bias = _ridge(features, classes, weights, class_count)
    head = Head(gain * matrix, gain * bias, _prototypes(features), familiar_from)
    familiarity = 1 / (1 + np.exp(np.minimum((1 - nearest / familiar_from) / _FAMILIAR_RAMP, 50)))
    return head, HeldOut(_softmax(gain * margins[:, 0]), familiarity.astype(np.float32))


def _weights(examples: Examples) -> Floats:
    """Each scene of a class counts alike, however many frames show it."""
    return (1 / np.bincount(examples.scenes)[examples.scenes]).astype(np.float32)


def _balanced(weights: Floats, classes: Indices) -> Floats:
    """Each class counts alike, however many scenes it has. The weights sum to 1."""
    shares: Floats = (weights / np.bincount(classes, weights)[classes]).astype(np.float32)
    return shares / float(shares.sum())


def _folds(examples: Examples) -> Indices:
    """Deals out each class's scenes. A class of one scene cannot be held out, and gets -1."""
    folds = np.full(len(examples.classes), -1)
    for label in np.unique(examples.classes):
        own = examples.classes == label
        scenes, ranks = np.unique(examples.scenes[own], return_inverse=True)
        if len(scenes) > 1:
            folds[own] = ranks % _FOLDS
    return folds


def _ridge(
    features: Floats, classes: Indices, weights: Floats, class_count: int
) -> tuple[Floats, Floats]:
    """The matrix and bias of a weighted ridge regression from features to one-hot classes."""
    lights = features.shape[1]
    x = features.reshape(-1, features.shape[2])
    y = np.eye(class_count)[classes].repeat(lights, axis=0)
    shares = _balanced(weights, classes).repeat(lights) / lights
    x_mean = shares @ x
    y_mean = shares @ y
    roots = np.sqrt(shares)[:, np.newaxis]
    x = (x - x_mean) * roots
    y = (y - y_mean) * roots
    penalty = _RIDGE * float(np.square(x).sum()) + 1e-9
    if len(x) < x.shape[1]:  # the same answer from the smaller of two systems
        matrix = x.T @ np.linalg.solve(x @ x.T + penalty * np.eye(len(x)), y)
    else:
        matrix = np.linalg.solve(x.T @ x + penalty * np.eye(x.shape[1]), x.T @ y)
    return matrix.astype(np.float32), (y_mean - x_mean @ matrix).astype(np.float32)


def _calibrate(margins: Floats, classes: Indices, weights: Floats, scenes: int) -> float:
    """The gain that fits held-out scenes best. As in Platt scaling, few scenes prove little."""
    class_count = margins.shape[-1]
    one_hot = np.eye(class_count)[classes]
    targets = (one_hot * scenes + 1 / class_count) / (scenes + 1)
    weighted = _balanced(weights, classes)[:, np.newaxis] * targets

    def cross_entropy(gain: float) -> float:
        logs = np.log(_softmax(gain * margins) + 1e-12)  # examples x lights x classes
        return float(-(weighted[:, np.newaxis] * logs).sum())

    return float(min(_GAINS, key=cross_entropy))


def _prototypes(features: Floats) -> Floats:
    """A few that cover all the examples in every light: each is the least like those before."""
    candidates = features.reshape(-1, features.shape[2])
    if len(candidates) <= _MOST_PROTOTYPES:
        return candidates
    chosen: list[Floats] = []
    likeness = np.full(len(candidates), -1, np.float32)
    while len(chosen) < _MOST_PROTOTYPES:
        # Likeness only grows, so the next ones are on a shortlist until another could beat them.
        order = np.argsort(likeness, kind="stable")
        shortlist = candidates[order[:_SHORTLIST]]
        of_shortlist = likeness[order[:_SHORTLIST]]
        best_of_rest = likeness[order[_SHORTLIST:]].min(initial=np.inf)
        known = len(chosen)
        while len(chosen) < _MOST_PROTOTYPES and of_shortlist.min() <= best_of_rest:
            chosen.append(shortlist[of_shortlist.argmin()])
            of_shortlist = np.maximum(of_shortlist, shortlist @ chosen[-1])
        likeness = np.maximum(likeness, (candidates @ np.stack(chosen[known:]).T).max(axis=1))
    return np.stack(chosen)


def _softmax(logits: Floats) -> Floats:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    shares: Floats = powers / powers.sum(axis=-1, keepdims=True)
    return shares
