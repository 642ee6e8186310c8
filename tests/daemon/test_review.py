"""The queue of unsure moments, and the comparison of two taught models."""

import asyncio
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from PIL import Image

import edgeinfer as ei
from edgeinfer.daemon import review
from edgeinfer.daemon.comparison import Comparison, compare
from edgeinfer.daemon.examples import Example, ExampleStore
from edgeinfer.daemon.review import MOST_WAITING, ReviewQueue
from edgeinfer.daemon.state import Place, RegionState, Taught
from edgeinfer.events import Event
from edgeinfer.findings import Visit
from edgeinfer.vision import Guess, Prediction
from tests.daemon.in_process import reload, running
from tests.gate_scene import BOX, night

GATE, DOOR, FEEDER = Place("yard", "gate"), Place("yard", "door"), Place("garden", "feeder")
_numbers = count(1)


@pytest.fixture
def text(camera, color_model):
    """The cameras are off, so the queue hears only what a test tells it."""
    return f"""
        server.state = "state"
        models = [{{ model = "colors.onnx" }}]
        [cameras.garden]
        source = "{camera.snapshot_url}"
        enabled = false
        find = "motion"
        regions.feeder.box = [0, 0, 1, 1]
        [cameras.yard]
        source = "{camera.url}"
        enabled = false
        regions.gate.box = {[*BOX]}
        regions.door.box = [0, 0, 1, 1]
    """


async def taught_queue(site):
    for place in GATE, DOOR, FEEDER:
        box = site.plan.cameras[place.camera].boxes[place.region]
        region = RegionState(f"taught/{place.region}", box, taught=Taught("../colors.onnx", box))
        await site.change_camera(
            place.camera, lambda camera, p=place, r=region: camera.with_region(p.region, r)
        )
    return ReviewQueue(site)


async def tell(site, place, image, score=0.1, kind=Event):
    number = next(_numbers)
    origin = ei.Origin(place.camera, number, number, region=place.region, kind="camera")
    box = ei.Box(*site.plan.cameras[place.camera].boxes[place.region])
    frame = replace(ei.Frame.of(image), origin=origin, box=box)
    top = (Guess(0, "red", score),)
    news = {
        Event: Event(origin, "red", None, score, top, frame),
        Visit: Visit(origin, "red", score, 1.0, top, frame),
        Prediction: Prediction(origin, np.float32([score]), ("red",), top, frame=frame),
    }[kind]
    before = asyncio.all_tasks()
    for listener in site.cameras.listeners:
        listener(place.camera, news)
    await asyncio.gather(*asyncio.all_tasks() - before)


def blobs(seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (6, 6, 3), np.uint8)
    return Image.fromarray(pixels).resize((96, 96))


async def test_a_night_gives_a_moment_for_each_state_and_they_last(tmp_path, text):
    async with running(tmp_path, text) as site:
        queue = await taught_queue(site)
        for seed in range(40):
            await tell(site, GATE, night("open" if seed % 10 == 9 else "closed", seed))
        opened, closed = queue.waiting(GATE)
        await queue.set_dismissed([closed], True)
    async with running(tmp_path, text.replace("regions.gate", "regions.new")) as site:
        queue = ReviewQueue(site)
        place = Place("yard", "new")
        await tell(site, place, night("closed", 99))
        assert queue.waiting(place) == [opened]
        filing = await ExampleStore(site).add(place, "open", Example(opened.example, b""))
        await tell(site, place, night("open", 99))
        assert queue.waiting(place) == []
        await site.undo.undo(filing.undo)
        assert queue.waiting(place) == [opened]


@pytest.mark.parametrize(("pause", "written"), [(600, MOST_WAITING), (0, 30)])
async def test_a_busy_region_is_bounded_and_pushes_out_no_other(
    tmp_path, text, monkeypatch, pause, written
):
    writes = []
    write = review.write_atomically
    monkeypatch.setattr(review, "write_atomically", lambda *given: writes.append(write(*given)))
    monkeypatch.setattr(review, "WRITE_SECONDS", pause)
    async with running(tmp_path, text) as site:
        queue = await taught_queue(site)
        await tell(site, GATE, blobs(0))
        for seed in range(30):
            await tell(site, DOOR, blobs(seed))
        assert [len(queue.waiting(place)) for place in (GATE, DOOR)] == [1, MOST_WAITING]
        assert len(writes) == 1 + written
        assert len(list(tmp_path.glob("state/review/*"))) == 1 + MOST_WAITING


async def test_only_a_lasting_doubt_or_an_unsure_visit_is_kept(tmp_path, text, monkeypatch):
    async with running(tmp_path, text) as site:
        queue = await taught_queue(site)
        monkeypatch.setattr(review, "LASTING", 0)
        for seed, score in enumerate([0.9, 0.6, 0.9, 0.6, 0.6, 0.6]):
            await tell(site, DOOR, blobs(seed), score, Prediction)
        for seed, score in enumerate([0.9, 0.6]):
            await tell(site, FEEDER, blobs(seed), score, Visit)
        assert [[one.score for one in queue.waiting(p)] for p in (DOOR, FEEDER)] == [[0.6], [0.6]]


async def test_moments_go_with_their_box(tmp_path, text):
    async with running(tmp_path, text) as site:
        queue = await taught_queue(site)
        await tell(site, GATE, blobs(0))
        await reload(site, tmp_path, text.replace("0.95", "0.5"))
        assert queue.waiting(GATE) == []
        await tell(site, DOOR, blobs(0))
        assert list(tmp_path.glob("state/review/*")) == [*map(queue.path, queue.waiting(DOOR))]


def test_no_model_is_scored_on_a_scene_that_it_learnt_from():
    old_classes = {"up": ("a", "b"), "shut": ("c",)}
    old = Taught("", BOX, {"held_out": {"a": "up", "b": "shut"}}, classes=old_classes)
    classes = {"open": ("a", "b", "like b", "new"), "shut": ("c", "other")}
    scenes = {"a": 0, "b": 1, "like b": 1, "new": 2, "c": 3, "other": 4}
    answers = {"like b": "up", "new": "unknown", "other": "shut"}
    held_out = dict.fromkeys(classes["open"], "open") | dict.fromkeys(classes["shut"], "shut")
    comparison = compare(old, lambda ids: {i: answers[i] for i in ids}, classes, held_out, scenes)
    # It was never tested on c, and its right answer for the twin of b proves nothing.
    assert comparison == Comparison(scenes=4, before=2, now=4, added=3, missed=1)
