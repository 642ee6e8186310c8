import pytest

from edgeinfer import HardwareMode
from edgeinfer.runtime import plugins


def test_every_mode_has_a_device_or_a_reason(cli):
    shown = cli("devices")
    rows = {line.split()[1]: line for line in shown.out.splitlines()[1:]}
    assert (shown.code, list(rows)) == (0, [mode.name.lower() for mode in HardwareMode])
    assert "usable cores" in rows["cpu"]
    assert "nothing: NNAPI needs an Android build" in rows["nnapi"]


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_is_listed_but_does_not_start_is_not_shown_as_working(cli, monkeypatch):
    monkeypatch.setattr(plugins, "built_in_providers", lambda: {"NnapiExecutionProvider"})
    assert "nothing: NNAPI: the provider did not start" in cli("devices").out


def test_wheels_installed_over_each_other_get_a_repair(cli, tmp_path, monkeypatch):
    (wheel := tmp_path / "onnxruntime_gpu-1.24.4.dist-info").mkdir()
    (wheel / "METADATA").write_text("Name: onnxruntime-gpu\nVersion: 1.24.4\n")
    (wheel / "RECORD").write_text("onnxruntime/__init__.py,,\n")
    monkeypatch.syspath_prepend(tmp_path)
    shown = cli("devices")
    assert shown.code == 1
    repair = "pip uninstall -y onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu==1.24.4"
    assert repair in shown.err
