import os
import signal
import subprocess
import sys
import threading

import av
import pytest
from PIL import Image

import edgeinfer as ei
from edgeinfer.findings import Presence
from edgeinfer.testing import LoopbackCamera, color_classifier
from tests.broker import eventually
from tests.footage import Footage, Visitor, garden, patch

RED, BLUE = patch((220, 30, 30)), patch((30, 30, 220))


class Counted(ei.Model):
    """The colour classifier, which counts its inferences."""

    def __init__(self):
        self.model = color_classifier()
        self.calls = 0

    def preprocess(self, frame):
        return self.model.preprocess(frame)

    def infer(self, inputs):
        self.calls += len(inputs)
        return self.model.infer(inputs)

    def postprocess(self, output, origin):
        return self.model.postprocess(output, origin)

    def schedule(self):
        return self.model.schedule()


def visits_of(frames, model=None, **settings):
    views = frames.pipe(ei.motion).pipe(ei.classify, model or color_classifier())
    return views.pipe(ei.visits, **settings)


def with_bird():
    picture = garden((320, 180))
    Visitor(RED, 0, 1, (0.4, 0.7), width=0.2).paint(picture, 0)
    return picture


@pytest.fixture
def camera():
    with LoopbackCamera(garden((320, 180)), fps=20) as camera:
        yield camera


def test_two_at_once_have_their_own_labels_times_boxes_and_pictures():
    birds = [Visitor(RED, 1, 6, (0.2, 0.7)), Visitor(BLUE, 3, 5, (0.8, 0.7))]
    blue, red = visits_of(ei.Stream(Footage(10, birds).frames))
    assert (blue.label, blue.start, blue.duration) == ("blue", 3, pytest.approx(1.8))
    assert (red.label, red.start, red.duration) == ("red", 1, pytest.approx(4.8))
    assert red.box.right < 0.3 < 0.7 < blue.box.left
    assert color_classifier()(red.frame).top[0].label == "red"
    assert red.id != blue.id


def test_the_best_views_outvote_a_poor_start_and_a_weak_winner_is_unknown():
    scrap = Visitor(BLUE, 1, 1.6, (0.3, 0.7), width=0.06)
    frames = ei.Stream(Footage(10, [scrap, Visitor(RED, 1.6, 7, (0.3, 0.7), width=0.12)]).frames)
    assert [visit.label for visit in visits_of(frames)] == ["red"]
    [unsure] = visits_of(frames, min_score=1)
    assert (unsure.label, unsure.top[0].label) == (ei.UNKNOWN, "red")


@pytest.mark.parametrize("fps", [5, 25])
def test_a_visit_of_20_seconds_costs_at_most_15_inferences(fps):
    model = Counted()
    footage = Footage(22, [Visitor(RED, 1, 21, (0.3, 0.7), fidget=0.02)], size=(320, 180), fps=fps)
    [visit] = visits_of(ei.Stream(footage.frames), model)
    assert (round(visit.duration), 5 <= model.calls <= 15) == (20, True)


def test_each_video_ends_its_own_visits(tmp_path):
    with av.open(tmp_path / "a.mp4", "w") as file:
        stream = file.add_stream("libx264", rate=5, width=640, height=360)
        for picture in Footage(3, [Visitor(RED, 1, 9, (0.3, 0.7))]).pictures():
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        file.mux(stream.encode(None))
    visits = visits_of(ei.files(tmp_path / "a.mp4", tmp_path / "a.mp4"))
    assert [(visit.label, visit.start) for visit in visits] == [("red", 1), ("red", 1)]


def test_a_count_changes_at_the_start_and_an_outage_ends_the_visit(camera):
    heard = []

    @ei.stage(notices=True)
    def listen():
        yield heard.append

    def counts():
        return [one.count for one in heard if isinstance(one, Presence)]

    def act():
        eventually(lambda: counts() == [0])
        camera.show(with_bird())
        eventually(lambda: counts() == [0, 1])
        camera.stop()

    actor = threading.Thread(target=act)
    actor.start()
    [visit] = visits_of(ei.camera(camera.url, timeout=0.5)).tap(listen()).take(1)
    actor.join()
    *_, presence = (one for one in heard if isinstance(one, Presence))
    assert (visit.label, presence.lease.is_valid) == ("red", False)
    assert visit.start == visit.captured_at > 1e9


PROGRAM = """
import asyncio, signal, sys
import edgeinfer as ei
from edgeinfer.findings import Presence
from edgeinfer.testing import color_classifier

@ei.stage(notices=True)
def tell():
    yield lambda one: isinstance(one, Presence) and print(one.count, flush=True)

views = ei.camera(sys.argv[1]).pipe(ei.motion).pipe(ei.classify, color_classifier())
stream = views.pipe(ei.visits).tap(tell()).tap(ei.jsonl(sys.argv[2]))

async def main():
    async with stream.open() as run:
        async for _ in run:
            pass

signal.signal(signal.SIGINT, signal.default_int_handler)  # which a background job lacks
asyncio.run(main()) if sys.argv[3] == "async" else stream.run()
print("went on")
"""


@pytest.mark.parametrize("style", ["sync", "async"])
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_delivers_the_open_visit(camera, tmp_path, style, stop):
    command = [sys.executable, "-c", PROGRAM, camera.url, tmp_path / "visits.jsonl", style]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as program:
        assert program.stdout.readline() == b"0\n"
        camera.show(with_bird())
        assert program.stdout.readline() == b"1\n"
        os.kill(program.pid, stop)
        assert program.stdout.read() == b""
    assert (tmp_path / "visits.jsonl").read_text().count('"duration"') == 1


def test_a_stop_delivers_the_open_visits_of_a_fork(camera):
    def left(frames):
        return visits_of(frames.pipe(ei.regions, left=ei.Box(0, 0, 0.8, 1)))

    ended = []
    stream = ei.camera(camera.url).fork(left, visits_of, lambda frames: frames).tap(ended.append)
    with stream.open() as run:
        for number, _ in enumerate(run):
            if number == 5:
                camera.show(with_bird())
            if number == 40:
                break
    assert {one.region for one in ended if isinstance(one, ei.Visit)} == {"left", None}


def test_a_watched_folder_keeps_its_background_through_a_restart(tmp_path):
    (inbox := tmp_path / "inbox").mkdir()

    def upload_and_watch(first, pictures):
        for number, picture in enumerate(pictures, first):
            Image.fromarray(picture).save(inbox / f"{number}.png")
            os.utime(inbox / f"{number}.png", (1e9 + 600 * number,) * 2)
        frames = ei.watch_folder(inbox, memory=tmp_path / "memory.db")
        [visit] = visits_of(frames).take(1)
        return visit.source

    empty = garden((320, 180))
    assert upload_and_watch(0, [empty] * 4 + [with_bird()]).endswith("4.png")
    # `take` may end a run before the progress past its last picture is saved.
    assert upload_and_watch(5, [with_bird(), empty, with_bird()]).endswith(("4.png", "5.png"))


def test_visits_needs_found_things():
    predictions = ei.Stream([Image.new("RGB", (8, 8))]).pipe(ei.classify, color_classifier())
    with pytest.raises(ei.ConfigError, match=r"put ei\.motion or ei\.detect"):
        predictions.pipe(ei.visits)


def test_a_still_visitor_counts_after_a_restart_of_a_real_camera(camera, tmp_path):
    def counts():
        @ei.stage(notices="expand")
        def listen():
            yield lambda one: [one.count] if isinstance(one, Presence) else []

        frames = ei.camera(camera.url, memory=tmp_path / "memory.db")
        return visits_of(frames).flat_map(listen()).open()

    with counts() as run:
        assert next(run) == 0
        camera.show(with_bird())
        assert next(run) == 1
    with counts() as run:
        assert next(run) == 1
        camera.show(garden((320, 180)))
        assert next(run) == 0
