"""A real `edgeinfer serve` on a free loopback port."""

import json
import os
import subprocess
import sys
import threading

from tests.broker import eventually

TOKEN = "a-token-for-tests"


class Daemon:
    """Runs `folder/site.toml`, or no config for None, inside `with`. `logs` is its log so far."""

    def __init__(self, folder, config="", *arguments, port=0, env=None, through=()):
        self.config, self.state = folder / "site.toml", folder / "state"
        self._command = [*through, sys.executable, "-m", "edgeinfer", "serve"]
        if config is not None:
            self.config.write_text(config or "version = 1")
            self._command.append(self.config)
        self._command += map(str, ["--port", port, *arguments])
        self._env = {"EDGEINFER_TOKEN": TOKEN, "STATE_DIRECTORY": str(self.state)} | (env or {})

    def __enter__(self):
        self.logs = []
        self.process = subprocess.Popen(
            self._command, stderr=subprocess.PIPE, text=True, env=os.environ | self._env
        )
        self._reader = threading.Thread(target=self._read)
        self._reader.start()
        try:
            eventually(lambda: self.logged("ready") or not self._reader.is_alive(), 60)
            assert self.logged("ready"), self.logs
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()
            self._reader.join()

    @property
    def url(self):
        return self.logged("listening")[0]["url"]

    def logged(self, start):
        return [entry for entry in self.logs if entry["event"].startswith(start)]

    def _read(self):
        with self.process.stderr as lines:
            for line in lines:
                self.logs.append(json.loads(line) if line.startswith("{") else {"event": line})
