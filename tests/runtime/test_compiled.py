import os

from edgeinfer.runtime import compiled
from edgeinfer.runtime.devices import CPU
from edgeinfer.runtime.options import Setup


def test_only_the_graphs_used_last_are_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEINFER_CACHE", str(tmp_path))
    monkeypatch.setattr(compiled, "MOST_KEPT", 2)
    folders = {}
    for time, model in enumerate([b"a", b"b", b"a", b"c"]):
        folders[model] = compiled.Compiled(model, Setup(CPU), {}).writable_folder()
        os.utime(folders[model], (time, time))
    assert [model for model, folder in folders.items() if folder.exists()] == [b"a", b"c"]
