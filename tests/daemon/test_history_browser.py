"""The history's screen in a real Chromium."""

import csv
import io
import random
from datetime import datetime
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

from edgeinfer.cli.demo import PHOTOS
from tests.daemon import past
from tests.daemon.browser import PHONE, check_screen, sign_in, toast
from tests.daemon.client import ask
from tests.daemon.in_process import BLUE
from tests.daemon.running import Daemon
from tests.daemon.test_history import config, has_labels
from tests.servers import free_port

FOREVER = "history.days = 36500"
LONG = "the side gate by the old greenhouse, seen from the roof of the garden shed"
MARKUP = "<img src=x onerror=alert(1)>"
HOUR = 3600
# In Berlin this day has 25 hours.
DAY, MIDNIGHT = "2025-10-26", datetime.fromisoformat("2025-10-26T00:00+02:00").timestamp()


def in_berlin(page):
    session = page.context.new_cdp_session(page)
    session.send("Emulation.setTimezoneOverride", {"timezoneId": "Europe/Berlin"})


def items(page):
    return page.locator(".history-list button")


def legend(page):
    return page.locator(".history-legend li")


def hours(start, end, state, **where):
    return past.span(MIDNIGHT + start * HOUR, MIDNIGHT + end * HOUR, state, **where)


def runs(*times):
    return [hours(*run, "running", camera="", region="", kind="daemon") for run in times]


def test_a_change_outlasts_a_restart_which_invents_none(page, tmp_path, camera):
    daemon = Daemon(tmp_path, config(tmp_path, camera), port=free_port())
    with daemon:
        sign_in(page, daemon, "#/history")
        expect(items(page)).to_contain_text(["First reading"])
        camera.show(BLUE)
        page.get_by_role("button", name="Show new").click()
        expect(items(page)).to_contain_text(["Changed from red", "First reading"])
        daemon.process.kill()

    unloaded = page.get_by_text("Not loaded yet")
    page.get_by_role("button", name="Export CSV").click()
    expect(toast(page)).to_contain_text("does not answer")
    items(page).last.click()
    expect(page.get_by_role("dialog")).to_contain_text("The picture did not come")
    page.keyboard.press("Escape")
    page.get_by_label("Label").select_option("blue")
    expect(unloaded).to_be_visible()
    expect(items(page)).to_have_count(0)
    expect(page.get_by_text("Nothing").locator("visible=true")).to_have_count(0)
    check_screen(page, "history-down")

    with daemon:
        expect(items(page)).to_contain_text(["Changed from red"])
        expect(unloaded).to_be_hidden()
        page.get_by_label("Label").select_option("")
        expect(items(page)).to_have_count(2)
        expect(legend(page).filter(has_text="daemon not running")).to_be_visible()
        check_screen(page, "history-one")


def test_a_day_is_the_readers_own_and_shows_only_what_was_known(page, tmp_path, camera):
    edges = {-1: "before", 0: "first", 25 * HOUR - 1: "last", 25 * HOUR: "after"}
    changes = [past.entry(MIDNIGHT + at, label=label) for at, label in edges.items()]
    changes += [
        *runs((-9, 10), (12, 30)),
        *(hours(-9, 5, "shut"), hours(5, 6, "open"), hours(12, 20, "shut")),
        hours(6, 9, "offline", region="", kind="camera"),
        hours(21, 30, "off", region="", kind="camera"),
    ]
    past.write(tmp_path / "state", changes, days=36500)
    with Daemon(tmp_path, config(tmp_path, camera, FOREVER)) as daemon:
        in_berlin(page)
        sign_in(page, daemon, f"#/history?day={DAY}")
        expect(items(page)).to_contain_text(["last", "first"])
        expect(items(page).locator("time")).to_have_text(["23:59:59", "00:00:00"])
        totals = ["shut13 h", "switched off4 h", "camera offline3 h", "daemon not running2 h"]
        expect(legend(page)).to_have_text([*totals, "open1 h"])
        opened = page.locator(".history-strip [title^=open]")
        assert opened.evaluate("({ style }) => [style.left, style.width]") == ["20%", "4%"]

        with page.expect_download() as download:
            page.get_by_role("button", name="Export CSV").click()
        rows = csv.DictReader(Path(download.value.path()).read_text().splitlines())
        assert [row["label"] for row in rows] == ["last", "first"]

        page.get_by_role("button", name="The day after").click()
        expect(items(page)).to_contain_text(["after"])
        page.reload()
        expect(page.get_by_label("Day", exact=True)).to_have_value("2025-10-27")
        page.get_by_label("Day", exact=True).fill("2025-10-01")
        expect(page.get_by_text("Nothing was recorded")).to_be_visible()
        page.goto(page.url.replace("2025-10-01", "2025-13-45"))
        expect(items(page)).to_have_count(5)


def test_a_place_that_is_no_longer_watched_comes_last(page, tmp_path, camera):
    spans = [hours(1, 2, "shut", camera="yard", region=name) for name in ("attic", "door")]
    past.write(tmp_path / "state", spans, days=36500)
    with Daemon(tmp_path, config(tmp_path, camera, FOREVER)) as daemon:
        in_berlin(page)
        sign_in(page, daemon, f"#/history?day={DAY}")
        expect(page.locator(".history-place h3")).to_have_text(["yard · door", "yard · attic"])


def sixteen_cameras():
    """One is busy with visits, and the others have states."""
    chance = random.Random(0)
    photos = [past.pictures_of(photo) for photo in sorted(PHOTOS.glob("*.jpg"))]
    yield from runs((-9, 3), (4, 30))
    for number in range(15):
        place = {"camera": f"{LONG} {number}" if number % 4 == 1 else f"camera {number}"}
        place["region"] = MARKUP if number == 2 else "door"
        yield hours(14, 15, "offline", camera=place["camera"], region="", kind="camera")
        for start, end in (0, 3), (4, 14), (15, 25):
            while start < end:
                label = chance.choice(["open", "shut", "shut", "unknown", LONG])
                until = min(end, start + chance.expovariate(1))
                yield hours(start, until, label, **place)
                moment = MIDNIGHT + start * HOUR
                yield past.entry(moment, label=label, pictures=chance.choice(photos), **place)
                start = until
    yield hours(4, 25, "clear", camera="birds", region="", kind="visitors")
    for number in range(70):
        label = "robin" if number < 40 else chance.choice([MARKUP, *"abcdefghijk"])
        moment = MIDNIGHT + 7 * HOUR + 60 * number
        yield past.entry(moment, "birds", None, label, duration=9, pictures=photos[0])


def test_sixteen_cameras_are_filtered_and_paged(page, tmp_path, camera):
    past.write(tmp_path / "state", sixteen_cameras(), days=36500)
    with Daemon(tmp_path, config(tmp_path, camera, FOREVER)) as daemon:
        in_berlin(page)
        sign_in(page, daemon, f"#/history?day={DAY}")
        expect(page.get_by_role("heading", name="70 visits")).to_be_visible()
        check_screen(page, "history-sixteen")
        page.get_by_role("button", name="Show all 16 places").click()
        expect(page.locator(".history-place")).to_have_count(16)

        page.get_by_role("button", name="robin 40").click()
        expect(items(page)).to_have_count(30)
        page.get_by_role("button", name="Show older").dblclick()
        expect(items(page)).to_contain_text(["robin"] * 40)
        expect(items(page)).to_have_count(40)
        expect(page.get_by_role("button", name="Show older")).to_be_hidden()

        page.get_by_label("Camera", exact=True).select_option("camera 2")
        page.get_by_label("Region").select_option(label=MARKUP)
        page.get_by_label("Label").select_option("open")
        page.reload()
        expect(page.locator(".history-place h3")).to_have_text([f"camera 2 · {MARKUP}"])
        expect(items(page).first).to_contain_text("open")
        assert set(items(page).locator("strong").all_inner_texts()) == {"open"}


def test_an_event_opens_whole_with_its_box_and_time_on_a_phone(page, tmp_path, camera):
    with Image.open(PHOTOS / "cat.jpg") as cat:
        pictures = past.pictures_of(cat.resize((1920, 1080)))
    moment = MIDNIGHT + 22 * HOUR + 754
    changes = [past.entry(moment, LONG, label=LONG, pictures=pictures)]
    past.write(tmp_path / "state", changes, days=36500)
    with Daemon(tmp_path, config(tmp_path, camera, FOREVER)) as daemon:
        in_berlin(page)
        page.set_viewport_size(PHONE)
        sign_in(page, daemon, f"#/history?day={DAY}")
        items(page).click()
        dialog = page.get_by_role("dialog")
        image = dialog.locator("img")
        expect(image).to_be_visible()
        assert image.evaluate("(image) => [image.naturalWidth, image.naturalHeight]") == [1280, 720]
        whole, box = image.bounding_box(), dialog.locator(".box").bounding_box()
        assert whole["width"] > 320
        assert (box["x"] - whole["x"]) / whole["width"] == pytest.approx(0.25, abs=0.01)
        assert box["height"] / whole["height"] == pytest.approx(0.5, abs=0.01)
        expect(dialog.locator("time")).to_contain_text("26 October 2025 at 21:12:34")
        expect(dialog.locator("time")).to_be_in_viewport(ratio=1)
        check_screen(page, "history-opened")


def test_one_tap_files_a_past_picture_as_an_example(page, tmp_path, camera):
    def color_of(example):
        answer = ask(daemon, f"/page/examples?camera=yard&region=door&id={example}")
        picture = Image.open(io.BytesIO(answer.body))
        assert picture.size == (80, 120)  # the region
        return picture.getpixel((9, 9))

    with Daemon(tmp_path, config(tmp_path, camera)) as daemon:
        has_labels(daemon, "red")
        camera.show(BLUE)
        has_labels(daemon, "red", "blue")
        sign_in(page, daemon, "#/history")
        dialog = page.get_by_role("dialog")
        items(page).last.click()
        expect(dialog.get_by_role("button", name="Close")).to_be_focused()
        dialog.get_by_label("New class").fill("night")
        dialog.get_by_role("button", name="File it").click()
        expect(dialog).to_contain_text("Filed under")
        check_screen(page, "history-filing")
        page.keyboard.press("Escape")
        items(page).first.click()
        dialog.get_by_role("button", name="File under night").click()
        expect(dialog).to_contain_text("Filed under")
        [night] = ask(daemon, "/page/teaching?camera=yard&region=door").json["classes"]
        blue, red = sorted(map(color_of, night["examples"]))
    assert [*red, *blue] == pytest.approx([255, 0, 0, 0, 0, 255], abs=9)
