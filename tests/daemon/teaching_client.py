"""Teaches through the page's routes."""

import json
from itertools import count
from urllib.parse import urlencode

from tests.daemon.client import ask
from tests.gate_scene import BOX, jpeg, yard

_numbers = count()


class Region:
    """The page's requests about one region. Each gives the answer with its `status`."""

    def __init__(self, daemon, name, camera="yard"):
        self.daemon = daemon
        self.place = {"camera": camera, "region": name}

    @classmethod
    def drawn(cls, daemon, **settings):
        region = cls(daemon, settings.get("name", f"gate {next(_numbers)}"))
        fields = {"name": region.place["region"], "box": BOX, "job": "state"} | settings
        assert region.send("POST", "regions", **fields)["status"] == 201
        return region

    def get(self, path, **fields):
        return ask(self.daemon, f"/page/{path}?{urlencode(self.place | fields)}")

    def send(self, method, path, **fields):
        answer = ask(self.daemon, f"/page/{path}", json.dumps(self.place | fields), method=method)
        return answer.json | {"status": answer.status}

    def upload(self, label, content, shows="whole", name="a.jpg"):
        query = urlencode(self.place | {"label": label, "shows": shows, "name": name})
        answer = ask(self.daemon, f"/page/uploads?{query}", content)
        return answer.json | {"status": answer.status}

    def fill(self, seeds=range(5)):
        for state in "open", "closed":
            for seed in seeds:
                assert self.upload(state, jpeg(yard(state, seed)))["status"] == 201

    def undo(self, answer):
        return self.send("POST", "undo", token=answer["undo"])["status"]

    def edit(self, **changes):
        shown = self.shown
        assert self.send("PUT", "regions", **shown | changes)["status"] == 200
        self.place["region"] = changes.get("name", shown["name"])

    def events(self, label):
        return ask(self.daemon, f"/v1/history?{urlencode(self.place | {'label': label})}").json[
            "events"
        ]

    @property
    def teaching(self):
        return self.get("teaching").json

    @property
    def classes(self):
        return {one["label"]: one["examples"] for one in self.teaching["classes"]}

    @property
    def shown(self):
        [camera] = self.get("site").json["cameras"]
        return next(one for one in camera["places"] if one["name"] == self.place["region"])

    @property
    def moments(self):
        [queue] = self.get("review").json
        return queue["moments"]


def config(camera, more=""):
    return f"[cameras.yard]\nsource = '{camera.url}'\nfps = 3\ngate = true\n{more}"
