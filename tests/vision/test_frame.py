import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from edgeinfer.errors import ConfigError, InputError
from edgeinfer.vision import Box, Frame, Geometry, Origin, decode, pictures, preprocess


@pytest.fixture
def decodes(monkeypatch):
    """The size of every image that gets decoded."""
    sizes, flatten = [], pictures.flatten
    monkeypatch.setattr(pictures, "flatten", lambda im: sizes.append(im.size) or flatten(im))
    return sizes


@pytest.mark.parametrize(
    "edges",
    [(0, 0, 640, 480), (-0.1, 0, 1, 1), (0.5, 0, 0.5, 1), (0, 1, 1, 0), (0, 0, np.nan, 1), "0011"],
)
def test_bad_box(edges):
    with pytest.raises(ConfigError, match="Box"):
        Box(*edges)


def test_origin(tmp_path):
    frame = Frame(Frame.of(b"").picture, Origin("door", 3, 1.5, 0.2, "step"))
    assert (frame.source, frame.number, frame.captured_at, frame.region) == ("door", 3, 1.5, "step")
    assert Frame.of(frame) is frame
    assert Frame.of(frame, "gate").origin == replace(frame.origin, source="gate")
    assert Frame.of(b"").source == "<bytes>"
    with (tmp_path / "a.jpg").open("w+b") as file:
        assert Frame.of(file).source == str(tmp_path / "a.jpg")


def test_a_path_is_read_late_and_once(scene, tmp_path):
    path = tmp_path / "late.jpg"
    frame = Frame.of(path)
    scene(640, 480).save(path)
    decode(frame, Geometry(32, 32))
    path.unlink()
    assert frame.pixels.shape == (480, 640, 3)


def test_bare_arrays_are_rgb_and_from_bgr_swaps():
    colour = np.array([[[1, 2, 3]]], np.uint8)
    assert decode(colour).pixels.tolist() == [[[1, 2, 3]]]
    assert Frame.from_bgr(colour).pixels.tolist() == [[[3, 2, 1]]]
    assert decode(colour[..., ::-1]).pixels.tolist() == [[[3, 2, 1]]]
    with_alpha = np.array([[[1, 2, 3, 255], [1, 2, 3, 0]]], np.uint8)
    assert Frame.from_bgr(with_alpha).pixels.tolist() == [[[3, 2, 1], [255, 255, 255]]]
    for grey in (colour[..., 0], colour[..., :1]):
        assert decode(grey).pixels.tolist() == [[[1, 1, 1]]]


@pytest.mark.parametrize("shape", [(4, 4), (4, 4, 3), (4, 4, 4)])
def test_an_array_may_be_reused(shape):
    array = np.full(shape, 255, np.uint8)
    frames = Frame.of(array), Frame.from_bgr(array), Frame.of(Image.fromarray(array))
    array[:] = 7
    for frame in frames:
        frame.pixels[:] = 0
        assert (frame.pixels == 255).all()


def test_files_may_be_closed_and_buffers_reused(scene, encode, gap):
    image = scene(20, 10)
    buffer, file = bytearray(encode(image, "PNG")), io.BytesIO()
    image.save(file, "PNG")
    with file, Image.open(io.BytesIO(buffer)) as opened:
        frames = Frame.of(buffer), Frame.of(file), Frame.of(opened)
        opened.paste("red", (0, 0, 20, 10))
    buffer.clear()
    assert [gap(frame.pixels, image).max() for frame in frames] == [0, 0, 0]


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (None, "is not a path"),
        (io.StringIO("text"), "mode 'rb'"),
        (np.zeros((8, 8, 3), np.float32), "holds float32"),
        (np.zeros((3, 8, 8), np.uint8), r"shape \(3, 8, 8\)"),
        (np.zeros((0, 8, 3), np.uint8), "no pixels"),
        (Image.new("F", (8, 8)), "range is unknown"),
    ],
)
def test_bad_input_fails_when_used(image, cause):
    frame = Frame.of(image, "item 3")
    with pytest.raises(InputError, match=f"^item 3: .*{cause}"):
        decode(frame)


def test_box_pixels_and_view(scene, gap):
    image = scene(200, 100)
    frame = replace(Frame.of(image), box=Box(0.1, 0.2, 0.5, 0.9))
    assert gap(frame.pixels, image.crop((20, 20, 100, 90))).max() == 0
    expected = image.resize((40, 30), Image.Resampling.LANCZOS, (20, 20, 100, 90))
    assert gap(frame.view((40, 30), "lanczos"), expected).max() == 0
    assert replace(frame, box=Box(0.9999, 0, 1, 0.0001)).pixels.shape == (1, 1, 3)
    with pytest.raises(ConfigError, match="at least 1"):
        frame.view((0, 4))


def test_the_decode_stage_does_all_the_decoding(scene, encode, decodes):
    geometry = Geometry(224, 224, crop_pct=0.875)
    frame = decode(encode(scene(1920, 1080)), geometry)
    assert decodes == [(480, 270)]
    before = preprocess(frame, geometry)
    assert decodes == [(480, 270)]
    assert frame.pixels.shape == (1080, 1920, 3)
    assert (preprocess(frame, geometry) == before).all()


def test_regions_on_threads_share_one_decode(scene, encode, decodes):
    frame = Frame.of(encode(scene(1920, 1080)))
    regions = [replace(frame, box=Box(i / 16, 0, i / 16 + 0.5, 0.5)) for i in range(8)]
    with ThreadPoolExecutor(8) as pool:
        views = list(pool.map(lambda region: region.view((128, 128)).tobytes(), regions))
    assert decodes == [(480, 270)]
    assert len(set(views)) == 8
