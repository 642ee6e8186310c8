"""Real packets and a real decoder, on a made-up clock."""

import itertools

import av
import pytest

import edgeinfer as ei
from edgeinfer.sources.decoder import LiveDecoder
from edgeinfer.sources.hwaccel import live_codec
from edgeinfer.sources.video_display import DisplayReader


class Counting:
    def __init__(self, codec):
        vars(self).update(codec=codec, decoded=[])

    def __getattr__(self, name):
        return getattr(self.codec, name)

    def __setattr__(self, name, value):
        setattr(self.codec, name, value)

    def decode(self, packet):
        self.decoded.extend(frames := self.codec.decode(packet))
        return frames


def play(videos, fps, lag=lambda number: 0):
    """For each picture: the packet that brought it out, and the frame that it shows."""
    packets, codec = [], None
    for video in videos:
        with av.open(str(video)) as file:
            packets += [packet for packet in file.demux() if packet.size]
            codec = codec or Counting(live_codec(packets[0], None, "cam")[0])
            display = DisplayReader(file.streams.video[0])
    decoder, shown = LiveDecoder(codec, display, "cam", fps), []
    for number, packet in enumerate(packets):
        for shot in decoder.feed(packet, number / 30, number / 30 + lag(number)):
            shown.append(
                (number, round(shot.picture.render((0, 0, 8, 8), (1, 1), "bilinear").mean() / 4))
            )
    return shown, len(codec.decoded)


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_only_key_frames_are_decoded_and_none_is_held_back(ramp, codec):
    shown, decoded = play([ramp("a.ts", codec=codec, b_frames=2)] * 5, fps=1)
    assert shown[1:] == [(number, number % 60) for number in range(30, 300, 30)]
    assert decoded < 30 + 9  # all of the first second, in which the interval is not yet known


def test_the_rate_holds_when_key_frames_grow_rare(ramp):
    often, rare = ramp("often.ts", key_every=15), ramp("rare.ts", key_every=60)
    shown, _ = play([often, often, rare, rare, often], fps=2)
    assert len(shown) == pytest.approx(20, abs=1)
    assert all(number % 60 == frame for number, frame in shown)
    assert max(after[0] - before[0] for before, after in itertools.pairwise(shown)) <= 24


@pytest.mark.parametrize("key_every", [1, 7, 30, 60])
@pytest.mark.parametrize("fps", [0.5, 1, 5, 12, 30, None])
def test_any_rate_gives_the_newest_frame(ramp, fps, key_every):
    shown, _ = play([ramp("a.ts", key_every=key_every)] * 5, fps)
    assert len(shown) == pytest.approx(10 * (fps or 30), abs=1, rel=0.03)
    assert all(number % 60 == frame for number, frame in shown)


def test_frames_that_nothing_needs_are_not_decoded(ramp):
    assert play([ramp("p.ts")] * 5, fps=5)[1] < 270
    assert play([ramp("b.ts", b_frames=2)] * 5, fps=5)[1] < 220


def test_a_slow_decoder_skips_to_the_next_key_frame(ramp, caplog):
    def source():
        yield play([ramp("a.ts")], None, lag=lambda number: 1 if 10 <= number < 15 else 0)

    with ei.Stream(source).open() as run:
        [(shown, _)] = run
    assert run.stats[0].dropped == 20
    assert shown == [(number, number) for number in [*range(10), *range(30, 60)]]
    assert caplog.text.count("substream") == 1


def test_the_size_may_change_within_a_stream(ramp):
    shown, _ = play([ramp("a.ts"), ramp("b.ts", size=(128, 72)), ramp("a.ts")], None)
    assert len(shown) == 180
