"""Inputs for the benchmark, made from a folder of photos."""

import itertools
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from edgeinfer.sources.files import find_images
from tests.servers import write_video

FULL_HD = 1920, 1080


@dataclass(frozen=True)
class Stills:
    """A folder of `count` images: the photos themselves, or `distinct` enlargements of them."""

    count: int
    size: tuple[int, int] | None = None
    distinct: int = 24
    suffix: str = ".jpg"
    options: dict[str, Any] = field(default_factory=dict)

    def make(self, photos: Path, folder: Path) -> Path:
        originals, inputs = folder / "originals", folder / "inputs"
        originals.mkdir(parents=True)
        inputs.mkdir()
        if self.size:
            for number, scene in enumerate(scenes(photos, self.size, self.distinct)):
                scene.save(originals / f"{number:06}{self.suffix}", **self.options)
        else:
            for number, path in enumerate(itertools.islice(find_images(str(photos)), self.count)):
                shutil.copy(path, originals / f"{number:06}{Path(path).suffix}")
        repeated = itertools.cycle(sorted(originals.iterdir()))
        for number, original in zip(range(self.count), repeated, strict=False):
            os.link(original, inputs / f"{number:06}{original.suffix}")
        return inputs


@dataclass(frozen=True)
class Video:
    """A file of `count` frames of 1080p H.264."""

    count: int

    def make(self, photos: Path, name: Path) -> Path:
        return clip(name.with_suffix(".mp4"), photos, FULL_HD, self.count // 30, b_frames=2)


def scenes(
    photos: Path, size: tuple[int, int], count: int, noise: float = 3
) -> Iterator[Image.Image]:
    """Photos brought to `size`, with the noise of a sensor: smooth pictures decode too easily."""
    paths = list(find_images(str(photos)))
    for path in itertools.islice(itertools.cycle(paths[:: max(1, len(paths) // count)]), count):
        with Image.open(path) as photo:
            yield with_noise(ImageOps.fit(photo.convert("RGB"), size), 0, noise)


def with_noise(scene: Image.Image, seed: int, strength: float = 3) -> Image.Image:
    noise = np.random.default_rng(seed).normal(0, strength, (scene.height, scene.width, 1))
    return Image.fromarray(
        (np.asarray(scene) + noise.astype(np.int16)).clip(0, 255).astype(np.uint8)
    )


def clip(path: Path, photos: Path, size: tuple[int, int], seconds: int, **settings: Any) -> Path:
    """At 30 fps and 4 Mbit/s. Each second starts with a key frame, and pans over another photo."""
    width, height = size
    wide = scenes(photos, (width + 60, height), seconds)
    frames = (scene.crop((x, 0, x + width, height)) for scene in wide for x in range(0, 60, 2))
    return write_video(path, frames, bit_rate=4_000_000, **settings)


WORKLOADS = {
    "photos": Stills(1000),
    "1080p": Stills(400, FULL_HD, options={"quality": 80, "subsampling": "4:2:2"}),
    "12mp": Stills(100, (4000, 3000), distinct=8, options={"quality": 90}),
    "h264": Video(600),
}
