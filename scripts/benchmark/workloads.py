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


def scenes(photos: Path, size: tuple[int, int], count: int) -> Iterator[Image.Image]:
    """Photos brought to `size`, with the noise of a sensor: smooth pictures decode too easily."""
    noise = np.random.default_rng(0).normal(0, 3, (size[1], size[0], 1)).astype(np.int16)
    paths = list(find_images(str(photos)))
    for path in paths[:: max(1, len(paths) // count)][:count]:
        with Image.open(path) as photo:
            pixels = np.asarray(ImageOps.fit(photo.convert("RGB"), size))
        yield Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8))


WORKLOADS = {
    "photos": Stills(1000),
    "1080p": Stills(400, (1920, 1080), options={"quality": 80, "subsampling": "4:2:2"}),
    "12mp": Stills(100, (4000, 3000), distinct=8, options={"quality": 90}),
}
