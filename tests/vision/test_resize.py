import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edgeinfer.vision.resize import resize

NOISE = np.random.default_rng(0).integers(50, 206, (150, 200, 3), np.uint8)


@given(
    corner=st.tuples(st.floats(0, 40), st.floats(0, 40)),
    span=st.tuples(st.floats(60, 160), st.floats(60, 110)),
    size=st.tuples(st.integers(20, 70), st.integers(20, 70)),
    mode=st.sampled_from(["RGB", "L"]),
)
def test_any_fractional_box_matches_pillow(corner, span, size, mode, gap):
    image = Image.fromarray(NOISE).convert(mode)
    box = (*corner, corner[0] + span[0], corner[1] + span[1])
    expected = image.resize(size, Image.Resampling.BICUBIC, box, 3.0)
    # On noise, a box that is off by a tenth of an output pixel differs by over 3.
    assert gap(resize(image, box, size, "bicubic"), expected).mean() < 1.5
