"""`patience`, with real packets and decoders on a made-up clock, and then on real cameras."""

import time

import av
import numpy as np
import pytest
from PIL import Image

import edgeinfer as ei
from edgeinfer.pipeline.build import Steps
from edgeinfer.pipeline.spec import StepsSpec
from edgeinfer.sources import decoder as decoding
from edgeinfer.sources.decoder import LiveDecoder
from edgeinfer.sources.hwaccel import live_codec
from edgeinfer.sources.kept import KeptPicture, PacketGroup
from edgeinfer.sources.running_decoders import hint_for
from edgeinfer.sources.video_display import DisplayReader
from edgeinfer.testing import LoopbackCamera
from tests.servers import MediaMtx, Publisher, write_video
from tests.tiny_detectors import save_detector, scene

FPS = 25
LEFT, RIGHT = ei.Box(0, 0, 0.5, 1), ei.Box(0.5, 0, 1, 1)
CODECS = [("libx264", 0), ("libx264", 2), ("libx265", 0), ("libx265", 2)]


def yard(seconds, visit=(0, 0), speed=12):
    """A red thing is on the left from the first time of `visit` to the second."""
    ground = np.random.default_rng(0).integers(70, 150, (12, 20, 3), np.uint8)
    backdrop = Image.fromarray(ground).resize((320, 192), Image.Resampling.BICUBIC)
    for number in range(seconds * FPS):
        image = backdrop.copy()
        if visit[0] <= number / FPS < visit[1]:
            left = 20 + round(speed * (number / FPS - visit[0]))
            image.paste((250, 20, 20), (left, 80, left + 30, 110))
        yield image


@pytest.fixture
def film(tmp_path):
    def write(images, name="a.mp4", **settings):
        return write_video(tmp_path / name, images, **{"fps": FPS, "key_every": 50} | settings)

    return write


@pytest.fixture
def decoded(monkeypatch):
    """The groups in which more than the key frame was decoded."""
    groups = set()
    decode = PacketGroup.decode
    monkeypatch.setattr(PacketGroup, "decode", lambda *call: (groups.add(call[0]), decode(*call)))
    return groups


def frames_of(video, patience=2, fps=5, clock=lambda number: number / FPS):
    with av.open(str(video)) as file:
        packets = [packet for packet in file.demux() if packet.size]
        codec, _ = live_codec(packets[0], None, "cam")
        decoder = LiveDecoder(codec, DisplayReader(file.streams.video[0]), "cam", fps, patience)
    for number, packet in enumerate(packets):
        for shot in decoder.feed(packet, clock(number), clock(number)):
            origin = ei.Origin("cam", number, timestamp=shot.arrived, kind="camera")
            yield ei.Frame(shot.picture, origin, key=shot.key)


def stream_of(frames, patience=2):
    return ei.Stream(frames).declare(patience=patience)


def times_of(frames):
    return [round(frame.origin.timestamp, 2) for frame in frames]


def has_visitor(frame):
    return (frame.pixels[..., 0] > 220).any()


def visits_in(video, patience, **settings):
    things = stream_of(frames_of(video, patience), patience).pipe(ei.motion, **settings)
    return [(visit.origin.timestamp, visit.duration) for visit in things.pipe(ei.visits)]


@pytest.mark.parametrize(("codec", "b_frames"), CODECS)
@pytest.mark.parametrize("order", [1, -1])
def test_kept_pictures_show_their_own_times_in_any_order(film, codec, b_frames, order):
    ramp = (Image.new("RGB", (64, 64), (2 * number,) * 3) for number in range(125))
    frames = list(frames_of(film(ramp, codec=codec, b_frames=b_frames)))
    assert times_of(frames) == pytest.approx(np.arange(25) / 5)
    assert sum(isinstance(frame.picture, KeptPicture) for frame in frames) == 22
    for frame in frames[::order]:
        assert frame.pixels.mean() / 2 == pytest.approx(frame.origin.timestamp * FPS, abs=1)


@pytest.mark.parametrize(("codec", "b_frames"), CODECS)
def test_a_group_is_decoded_once_while_its_packets_come(film, monkeypatch, codec, b_frames):
    fed = []
    feed = PacketGroup._feed
    monkeypatch.setattr(PacketGroup, "_feed", lambda *call: (fed.append(1), feed(*call)))
    for frame in frames_of(film(yard(2), codec=codec, b_frames=b_frames), fps=None):
        frame.view((8, 8))
    assert len(fed) == 50


@pytest.mark.parametrize("b_frames", [0, 2])
def test_a_bare_stream_is_shown_in_order(film, b_frames):
    ramp = (Image.new("RGB", (64, 64), (2 * number,) * 3) for number in range(125))
    frames = list(frames_of(film(ramp, "a.h264", b_frames=b_frames), fps=None))
    levels = [frame.pixels.mean() for frame in frames]
    assert len(levels) > 115
    assert levels == sorted(levels)
    assert any(isinstance(frame.picture, KeptPicture) for frame in frames) == (b_frames == 0)


@pytest.mark.parametrize(("codec", "b_frames"), CODECS)
def test_a_damaged_packet_spoils_no_more_than_its_group(film, monkeypatch, codec, b_frames):
    add = PacketGroup.add

    def add_with_damage(group, packet):
        is_hit = round(packet.pts * packet.time_base * FPS) in (60, 63)
        return add(group, av.Packet(bytes(packet)[:9]) if is_hit else packet)

    monkeypatch.setattr(PacketGroup, "add", add_with_damage)
    frames = ei.Stream(frames_of(film(yard(6, (0, 6)), codec=codec, b_frames=b_frames)))
    times = times_of(frames.filter(has_visitor).catch(ei.InputError))
    assert [one for one in times if not 2 < one < 4] == pytest.approx(np.r_[:11, 20:30] / 5)


def test_a_still_place_keeps_its_rate_and_is_not_decoded(film, decoded):
    frames = list(stream_of(frames_of(film(yard(15)))).pipe(ei.gate))
    assert times_of(frames) == pytest.approx(np.arange(75) / 5)
    assert times_of(frame for frame in frames if not frame.unchanged) == [0, 10]
    assert not any(map(has_visitor, frames))  # as a preview would look
    assert len(decoded) == 2  # before the second key frame, and after the last


@pytest.mark.parametrize(("codec", "b_frames"), CODECS)
def test_a_change_has_its_true_time_and_picture(film, codec, b_frames):
    video = film(yard(10, (4.7, 10), speed=0), codec=codec, b_frames=b_frames)
    frames = list(stream_of(frames_of(video)).pipe(ei.gate))
    assert times_of(frame for frame in frames if not frame.unchanged) == [0, 4.8]
    assert times_of(filter(has_visitor, frames)) == pytest.approx(np.arange(24, 50) / 5)


@pytest.mark.parametrize(("speed", "end"), [(12, 11.1), (0, 17.1)], ids=["walks", "sits"])
def test_visits_are_the_same_as_without_patience(film, speed, end):
    video = film(yard(24, (6.7, end), speed))
    [visit] = visits_in(video, patience=2)
    assert [pytest.approx(visit)] == visits_in(video, patience=None)
    assert visit[0] == pytest.approx(6.8)


@pytest.mark.parametrize("gate", [False, True])
def test_a_detector_sees_the_frames_around_a_visit(film, tmp_path, decoded, gate):
    empty, visited = scene(), scene(red=(0.1, 0.2, 0.3, 0.6))
    video = film([empty] * 168 + [visited] * 150 + [empty] * 183)
    detector = ei.Detector(save_detector(tmp_path / "detector.onnx"))
    steps = Steps(StepsSpec(gate=gate, patience=2, visits=True))
    [visit] = steps.apply(stream_of(frames_of(video)), detector)
    assert (visit.origin.timestamp, visit.duration) == pytest.approx((6.8, 5.8))
    assert len(decoded) == 5  # the first, and two each for its coming and its going


def test_what_is_not_watched_wakes_nothing(film, decoded):
    video = film(yard(12, (2.5, 12), speed=10))
    assert list(stream_of(frames_of(video)).pipe(ei.regions, right=RIGHT).pipe(ei.motion)) == []
    assert len(decoded) == 2
    assert visits_in(video, patience=2, ignore=[LEFT]) == []
    assert len(decoded) == 4


def test_a_dropped_key_frame_is_still_compared(film):
    frames = frames_of(film(yard(9, (4.7, 9), speed=0)))
    thinned = (frame for frame in frames if frame.picture is not frame.key)
    changed = stream_of(thinned).pipe(ei.gate).filter(lambda frame: not frame.unchanged)
    assert times_of(changed) == [0.2, 4.8]


def test_held_frames_are_looked_at_before_an_outage(film):
    frames = [*frames_of(film(yard(6, (4.7, 6)))), ei.Status("cam", False, "gone")]
    *passed, last = stream_of(frames).pipe(ei.gate).with_notices()
    assert last == frames[-1]
    assert times_of(filter(has_visitor, passed)) == [4.8, 5, 5.2, 5.4, 5.6, 5.8]


@pytest.mark.parametrize("limit", ["time", "bytes"])
def test_far_key_frames_fall_back_to_decoding(film, monkeypatch, limit):
    if limit == "bytes":
        monkeypatch.setattr(decoding, "MAX_KEPT_BYTES", 100)
    patience = 1 if limit == "time" else 4
    video = film(yard(18, (5.1, 5.9), speed=0), key_every=100)
    frames = list(stream_of(frames_of(video, patience)).pipe(ei.gate))
    assert times_of(frames) == pytest.approx(np.arange(90) / 5)
    assert times_of(filter(has_visitor, frames)) == [5.2, 5.4, 5.6, 5.8]
    assert "I-frame interval" in hint_for("cam")


def test_a_pause_of_the_network_is_not_blamed_on_the_camera(film):
    frames = frames_of(film(yard(12)), clock=lambda number: number / FPS + 4 * (number > 120))
    assert {hint_for("cam") for _ in frames} == {None}


def test_an_rtsp_camera_is_skimmed_and_its_frames_last_longer(film, decoded):
    video = film(yard(2), key_every=10)
    with MediaMtx() as server, Publisher(server.url(), video) as publisher:
        camera = ei.camera(publisher.url, fps=10, patience=1)
        frames = list(camera.pipe(ei.gate).take(25))
    assert sum(not frame.unchanged for frame in frames) == 1
    assert len(decoded) <= 2
    assert frames[-1].origin.expires - frames[-1].origin.timestamp == pytest.approx(9.15)


def test_an_mjpeg_camera_is_checked_once_in_each_patience(tmp_path):
    next(yard(1)).save(tmp_path / "a.jpg")
    with LoopbackCamera((tmp_path / "a.jpg").read_bytes()) as camera:
        start = time.monotonic()
        frames = list(ei.camera(camera.url, patience=0.4).pipe(ei.gate).take(45))
    still = [frame for frame in frames if frame.origin.timestamp > frames[0].origin.timestamp + 0.5]
    assert 1 <= len({frame.picture for frame in still}) <= (time.monotonic() - start) / 0.3
    assert len(still) > 10


@pytest.mark.parametrize("patience", [0, -1, float("inf"), float("nan")])
def test_a_bad_patience_is_refused(patience):
    with pytest.raises(ei.ConfigError, match="patience must be"):
        ei.camera([], patience=patience)
