import io
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from edgeinfer.vision import Box, Frame, Geometry, decode, preprocess


def exif(orientation, endian=">"):
    tags = Image.Exif()
    tags.endian = endian
    tags[0x010F] = "A camera maker"
    tags[0x0112] = orientation
    return tags.tobytes()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
def test_every_route_is_upright(orientation, kind, scene, encode, gap, tmp_path):
    data = encode(scene(64, 40), kind, exif=exif(orientation))
    path = tmp_path / "photo"
    path.write_bytes(data)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    assert upright.size == ((64, 40) if orientation < 5 else (40, 64))
    for image in (path, str(path), data, io.BytesIO(data), Image.open(io.BytesIO(data)), upright):
        assert gap(decode(image).pixels, upright).max() == 0


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("box", [None, Box(0.1, 0.25, 0.6, 1.0)])
@pytest.mark.parametrize("crop_mode", ["center", "letterbox"])
def test_reduced_scale_and_boxes_are_upright(orientation, box, crop_mode, scene, encode, gap):
    data = encode(scene(801, 523), quality=95, exif=exif(orientation, "<"))
    actual = replace(Frame.of(data), box=box)
    expected = replace(Frame.of(ImageOps.exif_transpose(Image.open(io.BytesIO(data)))), box=box)
    geometry = Geometry(48, 40, crop_mode, 0.875)
    assert gap(preprocess(actual, geometry), preprocess(expected, geometry)).mean() < 1
    assert gap(actual.pixels, expected.pixels).max() == 0


def test_one_scene_under_five_orientations(data, gap):
    views = [decode(path).view((90, 60)) for path in sorted(data.glob("formats/orientation/*.jpg"))]
    assert len(views) == 5
    assert max(gap(view, views[0]).mean() for view in views) < 3  # each bears its own digit


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_the_tag_survives_damage_to_others(kind, scene, encode):
    assert decode(encode(scene(64, 40), kind, exif=exif(6)[:-12])).pixels.shape == (64, 40, 3)


@given(tail=st.binary(max_size=40), kept=st.integers(6, 26))
def test_corrupt_exif_is_passed_over(tail, kept, scene, encode):
    data = encode(scene(64, 40), exif=exif(6)[:kept] + tail)
    assert decode(data).pixels.shape == (40, 64, 3)
