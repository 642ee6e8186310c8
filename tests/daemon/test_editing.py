"""Any run of changes on the page, two at a time, leaves a site that a restart finds again."""

import random
from contextlib import suppress

import anyio
import pytest

from edgeinfer.daemon.build import empty_plan, plan_site
from edgeinfer.daemon.config.load import load_config
from edgeinfer.daemon.config.schema import Config
from edgeinfer.daemon.editing import cameras, regions
from edgeinfer.daemon.editing.cameras import TypedCamera
from edgeinfer.daemon.editing.revisions import revision_of
from edgeinfer.daemon.export import export
from edgeinfer.daemon.models import TaughtModels
from edgeinfer.daemon.refusals import ConflictError, GoneError, LockedError
from edgeinfer.daemon.settings import RegionSettings
from edgeinfer.daemon.state import Setup
from tests.daemon.in_process import running, until
from tests.tiny_detectors import save_detector

CAMERAS = "filed", "yard", 'a "b"/c'
REGIONS = "door", "gate", "<ü>"
BOXES = (0.0, 0.0, 0.5, 1.0), (0.25, 0.25, 1.0, 1.0)
JOBS = [
    {"job": "state"},
    {"job": "ignore"},
    {"job": "model", "on": "red"},
    {"job": "model", "model": "finder"},
    {"job": "visitors"},
    {"job": "visitors", "finder": "finder"},
]


async def change_something(site, url, tokens, rng):
    camera, new_camera = rng.choices(CAMERAS, k=2)
    region, new_region = rng.choices(REGIONS, k=2)
    settings = RegionSettings(rng.choice(BOXES), **rng.choice(JOBS))
    state = site.state.of(camera)
    revision = revision_of(state.settings)
    drawn = state.regions[region].settings if region in state.regions else None
    place = camera, region, revision_of(drawn)
    change = rng.choice(
        [
            lambda: cameras.add_camera(site, camera, TypedCamera(url=url)),
            lambda: cameras.change_camera(site, camera, revision, new_camera, TypedCamera()),
            lambda: cameras.remove_camera(site, camera, revision),
            *[lambda: regions.add_region(site, camera, region, settings)] * 3,
            lambda: regions.change_region(site, *place, new_region, settings),
            lambda: regions.delete_region(site, *place),
            lambda: regions.watch_whole(site, camera, rng.random() < 0.5),
            lambda: site.undo.undo(rng.choice(tokens)),
        ]
    )
    with suppress(ConflictError, GoneError, LockedError):
        tokens.append(await change() or tokens[-1])


def work_of(plan):
    return {
        (name, region): (camera.find_of(region), camera.model_of(region).name)
        for name, camera in plan.cameras.items()
        for region in camera.regions
        if camera.config.enabled
    }


def all_is_known(site):
    return all(
        runner.label_of(region) or runner.count_of(region) is not None
        for runner in site.cameras.runners.values()
        for region in runner.plan.regions
    )


@pytest.mark.parametrize("seed", range(3))
async def test_a_restart_and_the_export_give_the_same_site(tmp_path, color_model, camera, seed):
    save_detector(tmp_path / "finder.onnx")
    text = f"""
        server.state = "state"
        models = [{{ model = "colors.onnx" }}, {{ model = "finder.onnx" }}]
        cameras.filed = {{ source = "{camera.url}", smooth = 1, regions.door.box = [0, 0, 1, 1] }}
    """
    rng = random.Random(seed)
    tokens = ["none"]
    async with running(tmp_path, text) as site:
        for _ in range(30):
            async with anyio.create_task_group() as tabs:
                for _ in range(2):
                    tabs.start_soon(change_something, site, camera.url, tokens, rng)
        await until(lambda: all_is_known(site))
        before = site.plan
    async with running(tmp_path, text) as site:
        assert site.plan.setup == before.setup
        assert work_of(site.plan) == work_of(before)
        assert site.alerts == []

    (tmp_path / "export.toml").write_text(export(before))
    config = load_config(tmp_path / "export.toml")
    exported = plan_site(config, Setup(), TaughtModels(tmp_path), empty_plan(Config()))
    assert work_of(exported) == work_of(before)
