"""What the backbone sees in the pictures that a model is taught from."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeinfer import vision
from edgeinfer.errors import ConfigError, InputError
from edgeinfer.models.classifier import Classifier
from edgeinfer.runtime.cores import usable_cores
from edgeinfer.stream import Stream
from edgeinfer.vision import Box, Frame

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]

FEWEST_IMAGES = 5  # of a class
SAME_FEATURES = 0.98  # the cosine of the feature vectors of two near-duplicates


class _Light(NamedTuple):
    gains: tuple[float, float, float]  # of red, green and blue
    gamma: float


# Nothing is mirrored or cropped, since which side is open may be the very question.
_LIGHTS = (
    _Light((1, 1, 1), 1),  # as taken
    _Light((0.4, 0.42, 0.5), 1.1),  # dusk
    _Light((1.45, 1.45, 1.4), 0.8),  # glare
    _Light((0.9, 0.7, 0.5), 1.5),  # a dim lamp
)
_THUMBNAIL_SIZE = (16, 16)
_SAME_PIXELS = 4.0  # the root mean square difference of two thumbnails, of 255
_OUTNUMBERED = 5  # to one


@dataclass(frozen=True)
class Examples:
    """The pictures that could be read. Each field has an entry for each of them."""

    paths: list[str]
    classes: Indices
    features: Floats  # examples x lights x features, each of length 1; the first light is as taken
    scenes: Indices  # near-duplicates of one class share a number

    def only(self, kept: NDArray[np.bool_]) -> "Examples":
        """Those for which `kept` is true."""
        paths = list(itertools.compress(self.paths, kept))
        return Examples(paths, self.classes[kept], self.features[kept], self.scenes[kept])

    def strays(self) -> NDArray[np.bool_]:
        """The odd ones out of their class that would pass unnoticed in a burst of another.

        As a scene of its own, such a slip would weigh as much as the burst that it came from.
        """
        features = self.features[:, 0]
        scene_sizes = np.bincount(self.scenes)[self.scenes]
        largest_of_class = np.array(
            [scene_sizes[self.classes == one].max() for one in np.unique(self.classes)]
        )
        is_odd = _OUTNUMBERED * scene_sizes <= largest_of_class[self.classes]
        strays = np.zeros(len(self.paths), bool)
        for scene in np.unique(self.scenes[scene_sizes >= _OUTNUMBERED]):
            burst = self.scenes == scene
            is_outnumbered = _OUTNUMBERED * scene_sizes <= burst.sum()
            is_of_other_class = self.classes != self.classes[burst][0]
            suspects = is_odd & is_outnumbered & is_of_other_class
            if not suspects.any():
                continue
            # The burst's loosest frame sets how like the burst a suspect has to be.
            within_burst = features[burst] @ features[burst].T
            np.fill_diagonal(within_burst, 0)
            alike_from = max(within_burst.max(axis=1).min(), SAME_FEATURES)
            likeness = (features[suspects] @ features[burst].T).max(axis=1)
            strays[suspects] |= likeness >= alike_from
        return strays


class _Example(NamedTuple):
    class_index: int
    path: str
    features: Floats  # lights x features
    thumbnail: Floats


def read_examples(
    classes: dict[str, list[str]], backbone: Classifier, layer: str, boxes: Mapping[str, Box]
) -> tuple[Examples, list[InputError]]:
    """The features that `layer` of `backbone` gives for each picture's box, and any errors."""

    def read(job: tuple[int, str]) -> _Example:
        class_index, path = job
        frame = replace(Frame.of(path), box=boxes[path])  # just as `regions` makes it
        pixels = vision.preprocess(frame, backbone.spec.geometry)
        thumbnail = frame.view(_THUMBNAIL_SIZE).ravel().astype(np.float32)
        try:
            features = [_features(backbone, layer, _relit(pixels, light)) for light in _LIGHTS]
        except InputError as error:  # the predictor knows only the tensor's name
            raise InputError(frame.source, error.cause) from error
        return _Example(class_index, path, np.stack(features), thumbnail)

    jobs = [(index, path) for index, paths in enumerate(classes.values()) for path in paths]
    failures: list[InputError] = []
    stream = Stream(jobs).map(read, workers=usable_cores()).catch(InputError, do=failures.append)
    examples = list(stream)

    class_indices = np.array([example.class_index for example in examples], np.intp)
    for index, (label, paths) in enumerate(classes.items()):
        own_failures = [failure for failure in failures if failure.source in paths]
        require_enough(label, int((class_indices == index).sum()), own_failures)
    features = np.stack([example.features for example in examples])
    thumbnails = np.stack([example.thumbnail for example in examples])
    scenes = _scenes(class_indices, features[:, 0], thumbnails)
    paths = [example.path for example in examples]
    return Examples(paths, class_indices, features, scenes), failures


def require_enough(name: str, count: int, failures: Sequence[InputError] = ()) -> None:
    """Refuses a class of too few images, and says why any others could not be read."""
    if count < FEWEST_IMAGES:
        causes = "".join(f"; {failure}" for failure in failures[:3])
        raise ConfigError(f"{name}: a class needs {FEWEST_IMAGES} images, not {count}{causes}")


def _features(backbone: Classifier, layer: str, pixels: NDArray[np.uint8]) -> Floats:
    feeds = {backbone.spec.input: pixels[np.newaxis]}
    outputs = backbone.predictor.run(feeds, [layer], batch_size=backbone.spec.batch)
    features: Floats = outputs[layer].astype(np.float32).ravel()
    if not np.isfinite(features).all():  # one would spoil every weight of the head
        raise InputError(layer, "the backbone's features for it hold NaN or infinity")
    return features / max(float(np.linalg.norm(features)), 1e-12)


def _relit(pixels: NDArray[np.uint8], light: _Light) -> NDArray[np.uint8]:
    levels = 255 * np.linspace(0, 1, 256) ** light.gamma
    tables = np.outer(light.gains, levels).round().clip(0, 255).astype(np.uint8)
    planes = [table.take(pixels[..., channel]) for channel, table in enumerate(tables)]
    return np.stack(planes, axis=-1)


def _scenes(classes: Indices, features: Floats, thumbnails: Floats) -> Indices:
    """Joins each example to all its near-duplicates, so that a burst of frames is one scene."""
    scenes = np.arange(len(classes))
    thumbnails = thumbnails - thumbnails.mean(axis=0)  # keeps the sums below precise
    energy = np.square(thumbnails).sum(axis=1)
    for new in range(1, len(classes)):
        squared_distances = energy[:new] + energy[new] - 2 * thumbnails[:new] @ thumbnails[new]
        same_pixels = squared_distances < _SAME_PIXELS**2 * thumbnails.shape[1]
        same_features = features[:new] @ features[new] > SAME_FEATURES
        duplicates = (same_pixels | same_features) & (classes[:new] == classes[new])
        scenes[np.isin(scenes, scenes[:new][duplicates])] = new
    _, renumbered = np.unique(scenes, return_inverse=True)
    return renumbered
