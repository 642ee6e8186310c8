"""One fixed scene with a gate in it, by day and by night."""

import io

import numpy as np
from PIL import Image, ImageDraw

from edgeinfer.cli.demo import PHOTOS

BOX = (0.1, 0.1, 0.6, 0.95)  # around the gate


def yard(state, seed):
    """In light that the seed chooses."""
    scene = _scene(state)
    random = np.random.default_rng(seed)
    light = random.uniform(0.3, 1.4) * random.uniform(0.85, 1.15, 3)
    shade = np.linspace(*random.uniform(0.6, 1, 2), scene.width)[:, None]
    pixels = 255 * (np.asarray(scene) / 255) ** random.uniform(0.7, 1.4) * light * shade
    return Image.fromarray(random.normal(pixels, 3).clip(0, 255).astype(np.uint8))


def night(state, seed):
    """Grey, dark and grainy."""
    grey = 8 + 0.06 * np.asarray(_scene(state).convert("L"))
    pixels = np.random.default_rng(seed).normal(grey, 10)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).convert("RGB")


def jpeg(image):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG")
    return buffer.getvalue()


def _scene(state):
    with Image.open(PHOTOS / "coffee.jpg") as photo:
        scene = photo.copy()
    draw = ImageDraw.Draw(scene)
    for bar in range(7):  # an open gate has swung edge-on, against its post
        x = 100 + bar * (4 if state == "open" else 32)
        draw.rectangle((x, 120, x + 9, 340), (205, 205, 195))
    return scene
