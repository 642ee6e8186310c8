"""The tutorial's site as a service has it, with its automation, and all that can go wrong."""

import json
import time

import numpy as np
import pytest

from edgeinfer.testing import LoopbackCamera
from tests.broker import eventually
from tests.daemon.client import ask
from tests.daemon.running import Daemon
from tests.home_assistant.yard import BINARY, LIGHTS, SENSOR, Yard, scene, start_with_automation

pytestmark = pytest.mark.slow

BOXES = {"gate": [0, 0, 0.6, 1], "porch": [0.6, 0, 1, 1]}


@pytest.fixture
def camera():
    with LoopbackCamera(scene("closed"), fps=10) as camera:
        yield camera


def send(daemon, method, path, **fields):
    answer = ask(daemon, f"/page/{path}", json.dumps({"camera": "camera1"} | fields), method=method)
    assert answer.status < 300, answer.body


def draw(daemon, region):
    send(daemon, "POST", "regions", name=region, box=BOXES[region], job="state")
    eventually(lambda: ask(daemon, f"/page/view?camera=camera1&region={region}").status == 200)


def add_views(daemon, camera, region, label, picture_of):
    for light in LIGHTS:
        camera.show(picture_of(light))
        time.sleep(0.8)
        send(daemon, "POST", "examples", region=region, label=label)


def seen(daemon, gate):
    def label():
        return ask(daemon, "/v1/status").json["cameras"]["camera1"]["regions"]["gate"]["label"]

    eventually(lambda: label() == gate)


def test_the_automation_fires_once_for_each_opening(tmp_path, cli, camera, broker, home):
    assert cli("init", "--folder", tmp_path).code == 0
    daemon = Daemon(tmp_path, (tmp_path / "edgeinfer.toml").read_text())
    start_with_automation(home)
    yard = Yard(camera, home)

    with daemon:
        send(daemon, "POST", "cameras", name="camera1", url=camera.url)
        draw(daemon, "gate")
        for gate in ("closed", "open"):
            add_views(daemon, camera, "gate", gate, lambda light, gate=gate: scene(gate, light))
        send(daemon, "POST", "model", region="gate")
        yard.gate = "open"  # which the first reading finds, and which is no opening
        send(daemon, "POST", "sinks", kind="broker", url=broker.url)
        yard.check()
        assert home.attributes[BINARY]["device_class"] == "opening"
        for gate in ("closed", "open"):
            yard.move(gate)
            yard.check()

        # None of this may show: a blink, a reload, an edit, teaching here and there, undoing that.
        since = len(home.changes)
        camera.stop()
        time.sleep(3.5)
        camera.start()
        time.sleep(1)
        daemon.config.write_text(daemon.config.read_text() + "[history]\ndays = 7")
        eventually(lambda: daemon.logged("reloaded"))
        revision = ask(daemon, "/page/settings").json["cameras"][0]["revision"]
        send(daemon, "PUT", "cameras", name="camera1", revision=revision, fps=3)
        send(daemon, "POST", "model", region="gate")
        draw(daemon, "porch")
        for label, colour in ("red", (150, 40, 40)), ("blue", (40, 40, 150)):

            def porch(light, colour=colour):
                (picture := scene("open"))[60:250, 320:440] = np.multiply(colour, light)
                return picture

            add_views(daemon, camera, "porch", label, porch)
        send(daemon, "POST", "model", region="porch")
        home.shows(sensor__camera1_porch="blue")
        send(daemon, "DELETE", "model", region="porch")
        home.shows(sensor__camera1_porch=None)
        yard.check()
        assert home.history(SENSOR, since) == home.history(BINARY, since) == []

        # The gate closes while the camera is away, and then opens while it is away.
        for gate in ("closed", "open"):
            camera.stop()
            since = yard.goes_unavailable()
            yard.move(gate)
            camera.start()
            yard.check()
            assert home.history(SENSOR, since) == [gate]
            assert len(home.history(BINARY, since)) == 1

        # It closes, opens and closes while the broker is away.
        broker.stop()
        since = yard.goes_unavailable()
        for gate in ("closed", "open", "closed"):
            yard.move(gate)
            seen(daemon, gate)
        broker.start()
        yard.check()
        assert home.history(BINARY, since) == ["off"]
        assert home.history(SENSOR, since)[-1] == "closed"

        # It opens, and then closes while the broker has crashed and sent nobody's will.
        yard.move("open")
        yard.check()
        broker.crash()
        since = yard.goes_unavailable()
        yard.move("closed")
        seen(daemon, "closed")
        broker.start()
        yard.check()
        assert home.history(BINARY, since) == ["off"]
        # Home Assistant itself shows a sensor's old value until it has subscribed again.
        assert home.history(SENSOR, since) in (["closed"], ["open", "closed"])
        daemon.process.kill()

    # It opens while the daemon is dead, and then stays open through a restart.
    for _ in range(2):
        since = yard.goes_unavailable()
        yard.move("open")
        with daemon:
            yard.check()
            assert (home.history(SENSOR, since), home.history(BINARY, since)) == (["open"], ["on"])

    with daemon:
        for gate in ("closed", "open"):
            yard.move(gate)
            yard.check()
        # Home Assistant dies just after an opening, and so has not saved that it saw it.
        time.sleep(2.5)
        home.stop(kill=True)
        home.start()
        yard.check()

        # Twice it opens while Home Assistant is away, and the daemon restarts in between.
        home.stop()
        for gate in ("closed", "open", "closed"):
            yard.move(gate)
            seen(daemon, gate)
    with daemon:
        yard.move("open")
        seen(daemon, "open")
        home.start()
        yard.check()
    assert yard.openings == 8
    assert len({one["message"] for one in home.notifications}) == 8  # each has its own time
