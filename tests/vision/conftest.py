import io

import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="session")
def scene():
    """Makes a smooth, colourful image with no symmetry, so that any flip or shift shows."""

    def make(width, height):
        blobs = np.random.default_rng(0).integers(30, 226, (7, 9, 3), np.uint8)
        return Image.fromarray(blobs).resize((width, height), Image.Resampling.BICUBIC)

    return make


@pytest.fixture(scope="session")
def encode():
    def save(image, kind="JPEG", **options):
        buffer = io.BytesIO()
        image.save(buffer, kind, **options)
        return buffer.getvalue()

    return save


@pytest.fixture(scope="session")
def gap():
    """The absolute difference of two images of one shape."""

    def subtract(actual, expected):
        actual, expected = np.asarray(actual, int), np.asarray(expected, int)
        assert actual.shape == expected.shape
        return np.abs(actual - expected)

    return subtract
