"""The video of a quiet camera: 1080p at 25 fps and 4 Mbit/s, with a key frame each 2 s."""

import itertools
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
from PIL import Image, ImageDraw

from benchmarks.inputs import FULL_HD, clean_scenes, with_noise
from tests.servers import write_video

FPS = 25
KEY_SECONDS = 2
VISIT_PERIOD = 60  # seconds, in which a visitor comes once
VISIT_START = 10.7  # seconds into each period, between two key frames
VISIT_SECONDS = 6

_GROUP = FPS * KEY_SECONDS  # frames
_QUIET_GROUPS = 3
_VISIT_GROUPS = 4
_VISITOR_SIZE = 200, 160


def quiet_clip(
    path: Path, photos: Path, seconds: int, *, codec: str = "libx264", visitor: bool = False
) -> Path:
    """Write `seconds` of one of the `photos` with a sensor's noise, in I and P frames, to `path`.

    With `visitor`, another photo crosses it for a tenth of the time. Only a few groups of frames
    are encoded, and then repeated, so an hour takes little longer to make than a minute.
    """
    reel = path.with_suffix(".reel.mp4")
    settings = {"fps": FPS, "key_every": _GROUP, "bit_rate": 4_000_000, "constant_rate": True}
    write_video(reel, _frames(photos, visitor), codec=codec, **settings)
    with av.open(str(reel)) as file, av.open(str(path), "w") as clip:
        stream = clip.add_stream_from_template(file.streams.video[0])
        packets = [bytes(packet) for packet in file.demux() if packet.size]
        for number in range(seconds * FPS):
            group, place = divmod(number, _GROUP)
            packet = av.Packet(packets[_group_of_reel(group, visitor) * _GROUP + place])
            packet.stream = stream
            packet.time_base = Fraction(1, FPS)
            packet.pts = packet.dts = number
            packet.duration = 1
            packet.is_keyframe = place == 0
            clip.mux(packet)
    reel.unlink()
    return path


def _group_of_reel(group: int, visitor: bool) -> int:
    """The reel's first group is left out, since the encoder has yet to find its rate there."""
    into_visit = group % (VISIT_PERIOD // KEY_SECONDS) - int(VISIT_START // KEY_SECONDS)
    if visitor and 0 <= into_visit < _VISIT_GROUPS:
        return 1 + _QUIET_GROUPS + into_visit
    return 1 + group % _QUIET_GROUPS


def _frames(photos: Path, visitor: bool) -> Iterator[Image.Image]:
    [scene] = clean_scenes(photos, FULL_HD, 1)
    _, animal = clean_scenes(photos, _VISITOR_SIZE, 2)
    outline = Image.new("L", _VISITOR_SIZE)
    ImageDraw.Draw(outline).ellipse((0, 0, *_VISITOR_SIZE), fill=255)
    empty = itertools.cycle([with_noise(scene, seed) for seed in range(8)])
    yield from itertools.islice(empty, (1 + _QUIET_GROUPS) * _GROUP)
    for number in range(_VISIT_GROUPS * _GROUP if visitor else 0):
        frame = next(empty).copy()
        seconds = number / FPS - VISIT_START % KEY_SECONDS
        if 0 <= seconds < VISIT_SECONDS:
            frame.paste(animal, (round(300 + 150 * seconds), 700), outline)
        yield frame
