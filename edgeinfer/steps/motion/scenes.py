"""What `motion` knows of a camera's places, kept so that a restart does not empty them."""

import time
import zlib
from dataclasses import astuple
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from edgeinfer.events import Recall
from edgeinfer.steps.motion.comparison import Cells
from edgeinfer.steps.motion.stationary import Stationary
from edgeinfer.vision import Box
from edgeinfer.vision.origin import WHOLE

_KEPT_SECONDS = 30 * 24 * 3600.0  # after which a scene is of a camera or a box that is gone


class Scene(NamedTuple):
    background: Cells
    stationary: list[Stationary]
    age: float = 0.0  # the seconds since it was saved


class _SavedThing(Struct):
    box: tuple[float, float, float, float]
    planes: bytes  # its mask, edges and ground
    in_colour: bool
    age: float


class _Saved(Struct):
    version: Literal[1]
    time: float
    size: tuple[int, int]  # rows and columns
    background: bytes
    stationary: list[_SavedThing]


class SceneMemory:
    """The scene of one place. It goes by address and box, so it follows a rename."""

    def __init__(self, recall: Recall, box: Box | None) -> None:
        self._store = recall.store
        self._key = "scene", recall.address, str(_sides_of(box or WHOLE))

    def load(self) -> Scene | None:
        """None if there is none that can be read."""
        saved = self._store.get(self._key, _Saved)
        if saved is None:
            return None
        try:
            background = _unpack(saved.background, (*saved.size, 3)).astype(np.float32)
            stationary = []
            for one in saved.stationary:
                mask, edges, ground = _unpack(one.planes, (3, *saved.size))
                stationary.append(
                    Stationary(Box(*one.box), mask, edges, ground, one.in_colour, one.age)
                )
        except (zlib.error, ValueError):
            return None
        return Scene(background, stationary, time.time() - saved.time)

    def save(self, scene: Scene) -> None:
        stationary = [
            _SavedThing(
                _sides_of(one.box),
                _pack(np.stack([one.mask, one.edges, one.ground])),
                one.in_colour,
                one.age,
            )
            for one in scene.stationary
        ]
        rows, columns, _ = scene.background.shape
        saved = _Saved(1, time.time(), (rows, columns), _pack(scene.background), stationary)
        self._store.update({self._key: saved})


def forget_unused(recall: Recall) -> None:
    """Remove the scenes of other addresses that have not been saved for long."""
    store = recall.store
    for key in store.keys("scene"):
        saved = store.get(key, _Saved)
        if saved and key[1] != recall.address and time.time() - saved.time > _KEPT_SECONDS:
            store.update({key: None})


def _sides_of(box: Box) -> tuple[float, float, float, float]:
    left, top, right, bottom = map(float, astuple(box))  # not NumPy's
    return left, top, right, bottom


def _pack(values: NDArray[Any]) -> bytes:
    return zlib.compress(values.clip(0, 255).round().astype(np.uint8).tobytes())


def _unpack(packed: bytes, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    return np.frombuffer(zlib.decompress(packed), np.uint8).reshape(shape)
