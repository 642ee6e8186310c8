"""A subject that keeps still counts until its ground is seen again, or the count is not known."""

import math
import time
from itertools import groupby

import cv2
import numpy as np
import pytest

import edgeinfer as ei
from edgeinfer.daemon.sightings import Sighting
from edgeinfer.events import Status
from edgeinfer.findings import Look, Presence
from edgeinfer.sources.notices import recall
from edgeinfer.steps.motion import moving, stationary
from edgeinfer.steps.tracking import centre
from edgeinfer.store import Store
from tests.footage import Footage, Visitor, patch

RED, BLUE = patch((200, 40, 40)), patch((40, 60, 200))
SPOT = 0.3, 0.7


@pytest.fixture(autouse=True)
def _stop_soon(monkeypatch):
    monkeypatch.setattr(moving, "STILL_SECONDS", 8.0)


def parked(start=4, end=999, at=SPOT):
    return Visitor(RED, start, end, at, width=0.15)


def leaving(start, seconds=4):
    return Visitor(RED, start, start + seconds, SPOT, width=0.15, to=(1.1, 0.7))


def watch(footage, span=(0, math.inf), memory=None, name="yard", away=(0, 0), edit=None, **options):
    """The counts that are shown one after the other, with None for not known, and the visits."""

    def frames():
        if memory:
            yield from recall(name, memory, "rtsp://yard")
        for number, picture in enumerate(footage.pictures()):
            seconds = number / footage.fps
            if away[0] <= seconds < away[1]:
                yield Status(name, online=False)
            elif span[0] <= seconds < span[1]:
                origin = ei.Origin(name, number, seconds, seconds, kind="camera")
                yield ei.Frame(
                    ei.Frame.of(edit(picture, seconds) if edit else picture).picture, origin
                )

    heard = []

    @ei.stage(notices=True)
    def listen():
        yield heard.append

    found = ei.Stream(frames).pipe(ei.motion, **options)
    starts = sorted(round(visit.start) for visit in found.pipe(ei.visits).tap(listen()))
    counts = []
    lease = None
    last_look = None
    for news in heard:
        last_look = news if isinstance(news, Look) else last_look
        if isinstance(news, Presence):
            if lease is not None and news.lease is not lease:
                counts.append(None)
            counts.append(news.count)
            lease = news.lease
    if not (last_look.is_sure or last_look.tracks or last_look.stationary):
        counts.append(None)
    return [count for count, _ in groupby(counts)], starts


@pytest.mark.parametrize("trouble", ["exposure", "clouds", "rain", "shadows", "leaves", "drift"])
def test_a_still_subject_counts_until_it_leaves_and_is_one_visit(trouble):
    footage = Footage(48, [parked(end=36), leaving(36)], ("noise", trouble), fps=3)
    assert watch(footage, span=(0, 36)) == ([0, 1], [4])
    assert watch(footage) == ([0, 1, 0], [4])


@pytest.mark.parametrize("seconds", [0, 1, 12])
def test_it_may_leave_at_any_pace(seconds):
    assert watch(Footage(40, [parked(end=20), leaving(20, seconds)])) == ([0, 1, 0], [4])


def test_it_may_shift_in_its_sleep():
    poses = [parked(4, 20), parked(20, 34, (0.32, 0.7)), parked(34, 50, (0.38, 0.72))]
    assert watch(Footage(56, poses, fps=3)) == ([0, 1, 0], [4])


def test_a_passer_by_is_counted_beside_it_and_does_not_take_it_away():
    walker = Visitor(BLUE, 20, 28, (0.95, 0.7), width=0.2, to=(-0.1, 0.7))
    counts, starts = watch(Footage(36, [parked(), walker]))
    assert (counts[:3], min(counts[1:]), counts[-1], starts) == ([0, 1, 2], 1, 1, [4, 20])


@pytest.mark.parametrize("arrives", [2, 11])
def test_it_counts_through_a_switch_to_infrared_and_may_leave_there(arrives):
    footage = Footage(29, [parked(arrives, 21), leaving(21)], ("noise", "infrared"))
    assert watch(footage) == ([0, 1, 0], [arrives])


@pytest.mark.parametrize(("end", "after"), [(999, 1), (24, 0)])
def test_in_the_dark_the_count_is_not_known(end, after):
    def night(picture, seconds):
        return cv2.convertScaleAbs(
            picture, alpha=np.interp(seconds, (16, 22, 26, 32), (1, 0, 0, 1))
        )

    counts, _ = watch(Footage(44, [parked(end=end)], fps=3), edit=night)
    assert (counts[:3], counts[-1], 0 in counts[1:-1]) == ([0, 1, None], after, False)


def test_what_never_leaves_becomes_scenery(monkeypatch):
    monkeypatch.setattr(stationary, "SCENERY_AFTER", 10.0)
    assert watch(Footage(36, [parked(end=30)], fps=3)) == ([0, 1, 0], [4])


def test_an_ignored_area_dismisses_it():
    footage, memory = Footage(24, [parked()], fps=3), Store()
    watch(footage, (0, 18), memory)
    assert watch(footage, (18, 24), memory, ignore=[ei.Box(0.2, 0.5, 0.4, 0.9)]) == ([0], [])


@pytest.mark.parametrize("stop", [8, 18])
@pytest.mark.parametrize("hours", [0, 5])
def test_it_counts_after_a_restart_and_a_rename(tmp_path, monkeypatch, stop, hours):
    footage = Footage(40, [parked(end=32), leaving(32)], ("noise", "exposure"), fps=3)
    memory = Store(tmp_path / "memory.db")
    assert watch(footage, (0, stop), memory) == ([0, 1], [4])
    memory.close()
    later = time.time() + hours * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert watch(footage, (22, 40), Store(tmp_path / "memory.db"), "drive") == ([1, 0], [])


@pytest.mark.parametrize(
    ("subject", "expected"), [(parked(end=20), ([0], [])), (parked(start=20), ([1], [22]))]
)
def test_it_may_leave_or_come_during_a_restart(subject, expected):
    footage, memory = Footage(36, [subject], fps=3), Store()
    watch(footage, (0, 18), memory)
    assert watch(footage, (22, 36), memory) == expected


@pytest.mark.parametrize("start", [8, 18])
def test_it_counts_after_an_outage(start):
    assert watch(Footage(36, [parked()], fps=3), away=(start, 22)) == ([0, 1, None, 1], [4])


@pytest.mark.parametrize("change", [{"version": 2}, {"background": "AAAA"}, {"size": [3, 3]}])
def test_a_scene_that_cannot_be_read_is_learnt_again(change):
    memory = Store()
    watch(Footage(2), memory=memory)
    [key] = memory.keys("scene")
    memory.update({key: memory.get(key, dict) | change})
    assert watch(Footage(7, [parked()]), memory=memory) == ([0, 1], [4])


def test_passing_visitors_cause_no_writes(monkeypatch):
    memory, writes = Store(), []
    monkeypatch.setattr(memory, "update", lambda entries: writes.extend(entries))
    watch(Footage(40, [leaving(start) for start in (4, 14, 24)], fps=3), memory=memory)
    assert len(writes) == 2  # at the start and at the end


def test_a_subject_that_goes_far_away_before_it_stops_still_counts():
    widths = np.geomspace(0.3, 0.08, 25)
    receding = [Visitor(RED, 4 + n / 5, 4.2 + n / 5, SPOT, one) for n, one in enumerate(widths)]
    assert watch(Footage(26, [*receding, Visitor(RED, 9, 999, SPOT, 0.08)])) == ([0, 1], [4])


def test_what_a_much_larger_visitor_leaves_behind_does_not_count():
    bottle = Visitor(BLUE, 6, 999, SPOT, width=0.05)
    person = Visitor(RED, 4, 7, SPOT, width=0.25)
    assert watch(Footage(24, [bottle, person])) == ([0, 1, 0], [4])


def test_ground_that_has_changed_meanwhile_is_still_known():
    def evening(picture, seconds):
        share = np.interp(seconds, (16, 30), (0, 1))
        return (picture * (1 - share * np.array([0.2, 0.45, 0.6]))).astype(np.uint8)

    assert watch(Footage(44, [parked(end=34), leaving(34)], fps=3), edit=evening) == (
        [0, 1, 0],
        [4],
    )


def test_the_page_gets_its_box():
    footage = Footage(20, [parked()], fps=3)
    heard = []

    @ei.stage(notices=True)
    def listen():
        yield heard.append

    frames = [
        ei.Frame(ei.Frame.of(picture).picture, ei.Origin("yard", n, n / 3, n / 3, kind="camera"))
        for n, picture in enumerate(footage.pictures())
    ]
    ei.Stream(frames).pipe(ei.motion).tap(listen()).run()
    last_look = [news for news in heard if isinstance(news, Look)][-1]
    [thing] = Sighting.of(last_look, {}).things
    assert not last_look.boxes
    assert centre(thing.box) == pytest.approx(SPOT, abs=0.05)
