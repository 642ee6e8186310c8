import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edgeinfer.errors import ConfigError
from edgeinfer.vision import Box, Encoding, Frame, Geometry, Quantization, decode, preprocess

MODES = ["center", "squash", "letterbox"]
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def resize_then_crop(image, geometry):
    """timm's evaluation geometry, done the plain way."""
    wanted = geometry.width, geometry.height
    size = target = [math.floor(side / geometry.crop_pct) for side in wanted]
    if geometry.crop_mode == "center" and target[0] == target[1]:
        size = [int(target[0] * side / min(image.size)) for side in image.size]
    elif geometry.crop_mode != "squash":
        pick = max if geometry.crop_mode == "letterbox" else min
        ratio = pick(image.width / target[0], image.height / target[1])
        size = [round(side / ratio) for side in image.size]
    corner = [
        (want - have) // 2 if want > have else -round((have - want) / 2)
        for want, have in zip(wanted, size, strict=True)
    ]
    page = Image.new("RGB", wanted, geometry.fill)
    page.paste(image.resize(size, Image.Resampling[geometry.interpolation.upper()]), corner)
    return page


@given(
    size=st.tuples(st.integers(30, 160), st.integers(30, 160)),
    geometry=st.builds(
        Geometry,
        width=st.sampled_from([32, 45]),
        height=st.sampled_from([32, 45]),
        crop_mode=st.sampled_from(MODES),
        crop_pct=st.sampled_from([0.875, 0.95, 1.0]),
        interpolation=st.sampled_from(["bilinear", "lanczos"]),
        fill=st.just((124, 116, 104)),
    ),
)
def test_geometry_is_resize_then_crop(size, geometry, gap):
    # Mid-range, because clipping would depend on which axis Pillow resizes first.
    noise = np.random.default_rng(0).integers(50, 206, (*size, 3), np.uint8)
    expected = resize_then_crop(Image.fromarray(noise), geometry)
    assert gap(preprocess(Frame.of(noise), geometry), expected).max() <= 2


def test_photos_stay_close_to_resize_then_crop(data, gap):
    geometry = Geometry(224, 224, crop_pct=0.875)
    gaps = []
    for path in sorted(data.glob("photos/*"))[::8]:
        with Image.open(path) as image:
            expected = resize_then_crop(image.convert("RGB"), geometry)
        gaps.append(gap(preprocess(decode(path, geometry), geometry), expected).mean())
    assert np.median(gaps) < 0.4
    assert max(gaps) < 2


def test_nearest_invents_no_values(encode):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (96, 96), np.uint8))
    frame = Frame.of(encode(noise))
    tensor = preprocess(frame, Geometry(32, 32, interpolation="nearest"))
    assert (tensor == frame.pixels[1::3, 1::3]).all()


@pytest.mark.parametrize("shape", [(1, 1), (1, 100_000), (100_000, 1), (3, 60_001)])
@pytest.mark.parametrize("mode", MODES)
def test_extreme_shapes(shape, mode):
    tensor = preprocess(Frame.of(np.full(shape, 200, np.uint8)), Geometry(224, 224, mode, 0.875))
    assert tensor.shape == (224, 224, 3)
    assert (tensor[111, 111] == 200).all()


def test_a_box_is_never_cropped(scene, gap):
    frame = replace(Frame.of(scene(400, 200)), box=Box(0.25, 0.5, 0.75, 1))
    squashed = preprocess(frame, Geometry(40, 40, "center", 0.5))
    assert gap(squashed, frame.view((40, 40), "bicubic")).max() == 0
    boxed = preprocess(frame, Geometry(40, 40, "letterbox", 0.5, fill=(1, 2, 3)))
    assert gap(boxed[10:30], frame.view((40, 20), "bicubic")).max() == 0
    assert (boxed[:10] == (1, 2, 3)).all()
    assert (boxed[30:] == (1, 2, 3)).all()


@pytest.mark.parametrize(
    ("dtype", "layout", "color"),
    list(
        itertools.product(
            ["float32", "float16", "uint8", "int8"], ["nchw", "nhwc"], ["rgb", "bgr", "grey"]
        )
    ),
)
def test_every_encoding(dtype, layout, color, scene):
    image = scene(12, 8)
    rgb = np.asarray(image)
    pixels = {"rgb": rgb, "bgr": rgb[..., ::-1], "grey": np.asarray(image.convert("L"))[..., None]}
    mean, std = (MEAN[:1], STD[:1]) if color == "grey" else (MEAN, STD)
    stored = {"uint8": Quantization(0.02, 120), "int8": Quantization(0.02, -8)}.get(dtype)
    encoding = Encoding(dtype, layout, color, mean, std, stored)
    tensor = preprocess(Frame.of(image), Geometry(12, 8), encoding)
    assert tensor.dtype == dtype
    assert tensor.flags.c_contiguous
    real = tensor.transpose(1, 2, 0) if layout == "nchw" else tensor
    if stored:
        real = (real.astype(float) - stored.zero_point) * stored.scale
    tolerance = {"float32": 1e-6, "float16": 1e-3}.get(dtype, 0.01001)
    np.testing.assert_allclose(real, (pixels[color] / 255 - mean) / std, 0, tolerance)


@pytest.mark.parametrize(
    ("encoding", "expected"),
    [
        (Encoding(), [0, 127, 128, 255]),
        (Encoding(color="grey"), [0, 127, 128, 255]),
        (Encoding("int8", quantization=Quantization(1, -128)), [-128, -1, 0, 127]),
        (Encoding("int8", std=(1,), quantization=Quantization(1 / 255, -128)), [-128, -1, 0, 127]),
        (Encoding("int8", quantization=Quantization(1, 0)), [0, 127, 127, 127]),
        (Encoding("uint8", quantization=Quantization(0.5, -2)), [0, 252, 254, 255]),
        (
            Encoding("uint8", mean=(0.5,), std=(0.5,), quantization=Quantization(1 / 128, 128)),
            [0, 127, 129, 255],
        ),
    ],
)
def test_integer_inputs_never_wrap(encoding, expected):
    frame = Frame.of(np.array([[0, 127, 128, 255]], np.uint8))
    assert preprocess(frame, Geometry(4, 1), encoding)[0, :, 0].tolist() == expected


def test_three_means_do_not_fit_one_channel(scene):
    with pytest.raises(ConfigError, match="each of 1 channels"):
        preprocess(Frame.of(scene(8, 8)), Geometry(8, 8), Encoding(color="grey", mean=MEAN))
