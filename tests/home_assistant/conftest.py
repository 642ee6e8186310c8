"""A real Home Assistant, from the Python that EDGEINFER_TEST_HOME_ASSISTANT names."""

import itertools
import json
import os
import queue
import subprocess
import threading
from pathlib import Path

import pytest

from tests.broker import Broker, eventually
from tests.daemon.browser import page  # noqa: F401
from tests.outside import require


class HomeAssistant:
    """Its states, their history and its notifications are kept here across its restarts."""

    def __init__(self, folder, broker):
        require(python := os.environ.get("EDGEINFER_TEST_HOME_ASSISTANT"), "Home Assistant")
        folder.mkdir()
        self.configuration, self.log = folder / "configuration.yaml", folder / "stderr"
        self.configuration.touch()
        self.states, self.attributes, self.changes, self.notifications = {}, {}, [], []
        self._command = [
            python,
            "-I",
            Path(__file__).with_name("host.py"),
            folder,
            str(broker.port),
        ]
        self._births, self._process = broker.listen(), None

    def start(self):
        """Returns once it has told the broker that it listens."""
        births, self._answers, self.states = self.births(), queue.SimpleQueue(), {}
        with self.log.open("a") as log:
            self._process = subprocess.Popen(
                self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
            )
        self._reader = threading.Thread(target=self._read)
        self._reader.start()
        eventually(lambda: self.births() > births or self._process.poll() is not None, 120)
        assert self._process.poll() is None, self.log.read_text()

    def stop(self, *, kill=False):
        process, self._process = self._process, None
        if kill:
            process.kill()
        process.stdin.close()
        process.wait(60)
        self._reader.join()

    def births(self):
        return self._births.payloads("homeassistant/status").count("online")

    def ask(self, *request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return self._answers.get(timeout=30)

    def shows(self, **states):
        """Wait for these, each an entity id with __ for its dot."""
        wanted = {name.replace("__", "."): state for name, state in states.items()}
        try:
            eventually(lambda: {name: self.states.get(name) for name in wanted} == wanted, 60)
        except AssertionError as error:
            error.add_note(f"wanted {wanted}, and it shows {self.states}")
            raise

    def history(self, entity, since=0):
        states = (state for name, state in self.changes[since:] if name == entity)
        return [state for state, _ in itertools.groupby(states)]

    def _read(self):
        with self._process.stdout as lines:
            for news in map(json.loads, lines):
                if news["kind"] == "state":
                    self.attributes[news["entity"]] = news["attributes"]
                    self.changes.append((news["entity"], news["state"]))
                    self.states[news["entity"]] = news["state"]
                elif news["kind"] == "notification":
                    self.notifications.append(news)
                elif news["kind"] == "answer":
                    self._answers.put(news["value"])


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path, persistent=True) as broker:
        yield broker


@pytest.fixture
def home(tmp_path, broker):
    """Not started yet. Afterwards, it must not have complained of anything that it was sent."""
    home = HomeAssistant(tmp_path / "home", broker)
    yield home
    if home._process:
        home.stop(kill=True)
    lines = home.log.read_text().splitlines()
    about_the_broker = "mqtt.client:"
    complaints = [line for line in lines if "mqtt" in line or "template" in line]
    assert [line for line in complaints if about_the_broker not in line] == []
