"""What the backbone sees in the pictures that a model is taught from."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeinfer import vision
from edgeinfer.errors import ConfigError, InputError
from edgeinfer.models.embedder import Embedder
from edgeinfer.runtime.cores import usable_cores
from edgeinfer.stream import Stream
from edgeinfer.teaching.neighbours import Floats, Indices, Points, blocks
from edgeinfer.vision import Box, Frame

FEWEST_IMAGES = 5  # of a class
SAME_FEATURES = 0.98  # the cosine of the feature vectors of two near-duplicates
_SAME_DISTANCE = 2 * (1 - SAME_FEATURES)  # the same, as the squared distance of unit vectors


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
_ROUNDING = 1e-6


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
        scene_sizes = np.bincount(self.scenes)[self.scenes]
        largest_of_class = np.zeros(self.classes.max() + 1, np.intp)
        np.maximum.at(largest_of_class, self.classes, scene_sizes)
        odd_ones = np.flatnonzero(_OUTNUMBERED * scene_sizes <= largest_of_class[self.classes])
        in_bursts = np.flatnonzero(scene_sizes >= _OUTNUMBERED)
        points = Points(self.features[:, 0])

        @cache
        def loosest(scene: int) -> float:
            return points.loosest(np.flatnonzero(self.scenes == scene))

        strays = np.zeros(len(self.paths), bool)
        for rows in blocks(odd_ones):
            is_suspect = points.may_be_near(rows, in_bursts, _SAME_DISTANCE)
            is_suspect &= _OUTNUMBERED * scene_sizes[rows, np.newaxis] <= scene_sizes[in_bursts]
            is_suspect &= self.classes[rows, np.newaxis] != self.classes[in_bursts]
            is_needed = is_suspect.any(axis=0)
            frames = in_bursts[is_needed]
            # A burst's loosest frame sets how like the burst a suspect has to be.
            limits = [min(loosest(scene), _SAME_DISTANCE) for scene in self.scenes[frames].tolist()]
            is_alike = points.distances(rows, frames) <= np.array(limits) + _ROUNDING
            strays[rows] = (is_alike & is_suspect[:, is_needed]).any(axis=1)
        return strays


class _Example(NamedTuple):
    class_index: int
    path: str
    features: Floats  # lights x features
    thumbnail: Floats


def read_examples(
    classes: dict[str, list[str]], backbone: Embedder, boxes: Mapping[str, Box]
) -> tuple[Examples, list[InputError]]:
    """The features that `backbone` gives for each picture's box, and any errors."""

    def read(job: tuple[int, str]) -> _Example:
        class_index, path = job
        frame = replace(Frame.of(path), box=boxes[path])  # just as `regions` makes it
        pixels = vision.preprocess(frame, backbone.spec.geometry)
        thumbnail = frame.view(_THUMBNAIL_SIZE).ravel().astype(np.float32)
        try:
            rows = backbone.infer([_relit(pixels, light) for light in _LIGHTS])
        except InputError as error:  # the predictor knows only the tensor's name
            raise InputError(frame.source, error.cause) from error
        features = [backbone.postprocess(row, frame.origin).vector for row in rows]
        return _Example(class_index, path, np.stack(features), thumbnail)

    jobs = [(index, path) for index, paths in enumerate(classes.values()) for path in paths]
    failures: list[InputError] = []
    stream = Stream(jobs).map(read, workers=usable_cores()).catch(InputError, do=failures.append)
    examples = list(stream)

    class_indices = np.array([example.class_index for example in examples], np.intp)
    for index, (label, paths) in enumerate(classes.items()):
        own = set(paths)
        own_failures = [failure for failure in failures if failure.source in own]
        require_enough(label, int((class_indices == index).sum()), own_failures)
    features = np.stack([example.features for example in examples])
    thumbnails = np.stack([example.thumbnail for example in examples])
    scenes = find_scenes(class_indices, features[:, 0], thumbnails)
    paths = [example.path for example in examples]
    return Examples(paths, class_indices, features, scenes), failures


def require_enough(name: str, count: int, failures: Sequence[InputError] = ()) -> None:
    """Refuses a class of too few images, and says why any others could not be read."""
    if count < FEWEST_IMAGES:
        causes = "".join(f"; {failure}" for failure in failures[:3])
        raise ConfigError(f"{name}: a class needs {FEWEST_IMAGES} images, not {count}{causes}")


def _relit(pixels: NDArray[np.uint8], light: _Light) -> NDArray[np.uint8]:
    levels = 255 * np.linspace(0, 1, 256) ** light.gamma
    tables = np.outer(light.gains, levels).round().clip(0, 255).astype(np.uint8)
    planes = [table.take(pixels[..., channel]) for channel, table in enumerate(tables)]
    return np.stack(planes, axis=-1)


def find_scenes(classes: Indices, features: Floats, thumbnails: Floats) -> Indices:
    """Joins each example to all its near-duplicates, so that a burst of frames is one scene."""
    scenes = np.arange(len(classes))
    for one in np.unique(classes):
        members = np.flatnonzero(classes == one)
        groups = np.arange(len(members))
        Points(thumbnails[members]).join(groups, _SAME_PIXELS**2 * thumbnails.shape[1])
        Points(features[members]).join(groups, _SAME_DISTANCE)
        scenes[members] = members[groups]
    _, renumbered = np.unique(scenes, return_inverse=True)
    return renumbered
