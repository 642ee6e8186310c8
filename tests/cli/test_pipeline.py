"""`classify`, `watch` and the config have one set of options."""

import dataclasses
import json
import re

import av
import pytest
from PIL import Image

from edgeinfer.cli import COMMANDS
from edgeinfer.pipeline.spec import InferenceSpec, ModelSpec, SourceSpec, StepsSpec
from edgeinfer.testing import LoopbackCamera

SINGULAR = {"regions": "region", "options": "option", "provider_options": "provider_option"}


@pytest.fixture
def recording(tmp_path):
    """Ten minutes, in which the left half turns blue at 200 s, and blinks green at 400 s."""
    with av.open(tmp_path / "yard.mp4", "w") as file:
        stream = file.add_stream("libx264", rate=1, width=64, height=48)
        stream.codec_context.gop_size = 100  # so that the key frame nearest to 400 s is the blink
        for second in range(600):
            picture = Image.new("RGB", (64, 48), "red")
            if second >= 200:
                picture.paste("lime" if second == 400 else "blue", (0, 0, 32, 48))
            file.mux(stream.encode(av.VideoFrame.from_image(picture)))
        file.mux(stream.encode(None))
    return tmp_path / "yard.mp4"


def test_classify_gives_a_recordings_events_in_its_own_time(cli, recording, color_model, tmp_path):
    (tmp_path / "bad.jpg").write_text("no picture")
    regions = ["--region", "left=0,0,0.4,1", "--region", "right=0.6,0,1,1"]
    options = ["--changes", "--hold", 2, "--snapshots", tmp_path / "shots", "--format", "jsonl"]
    result = cli("classify", *regions, recording, tmp_path / "bad.jpg", *options, "-m", color_model)
    records = [json.loads(line) for line in result.out.splitlines()]
    events = [(one["region"], one["label"], one["seconds"]) for one in records if "label" in one]
    assert events == [("left", "red", 2), ("right", "red", 2), ("left", "blue", 202)]
    assert (result.code, "1,200 images, 2 failed" in result.err) == (1, True)
    assert len(list((tmp_path / "shots").rglob("*.jpg"))) == 3
    assert list((tmp_path / "shots").rglob("*_left_blue_202.0s_*.jpg"))


def test_a_thinly_sampled_recording_needs_no_second_frame(cli, recording, color_model):
    options = ["--region", "0,0,0.4,1", "--changes", "--fps", 0.01, "--format", "pipe"]
    labels = cli("classify", recording, *options, "-m", color_model).out.split()
    assert labels == ["red", "blue", "green", "blue"]


def test_both_commands_run_a_users_steps(cli, colors, color_model, tmp_path):
    (tmp_path / "steps.py").write_text(
        "import edgeinfer as ei\n"
        "def build(frames, model):\n"
        "    return frames.filter(lambda frame: 'red.' in frame.source).pipe(ei.classify, model)"
    )
    options = ["--steps", f"{tmp_path}/steps.py:build", "-m", color_model, "--format", "pipe"]
    for command in "classify", "watch":
        assert cli(command, colors, *options, "--top", 1, "--limit", 1).out == "red\n"
    assert "takes the place of" in cli("classify", colors, *options, "--changes").err


def test_watch_takes_a_cameras_settings(cli, color_model):
    with LoopbackCamera(Image.new("RGB", (32, 24), "red")) as camera:
        options = [camera.url, "-m", color_model, "--limit", 1]
        assert cli("watch", *options, "--timeout", 20, "--option", "a=b").code == 0
        assert "timeout must be" in cli("watch", *options, "--timeout", 0).err


def test_ray_refuses_the_steps_that_it_would_ignore(cli, colors):
    result = cli("classify", colors, "--ray", "127.0.0.1:1", "--output", "x", "--changes")
    assert (result.code, "no steps" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("command", "specs"),
    [
        ("classify", [ModelSpec, InferenceSpec, StepsSpec]),
        ("watch", [ModelSpec, InferenceSpec, StepsSpec, SourceSpec]),
        ("serve", [ModelSpec, InferenceSpec]),
    ],
)
def test_each_key_of_the_config_is_an_option(cli, command, specs):
    options = {word.replace("-", "_") for word in re.findall(r"--(\S+)", cli(command, "-h").out)}
    keys = {field.name for spec in specs for field in dataclasses.fields(spec)}
    assert {SINGULAR.get(key, key) for key in keys} <= options


def test_the_help_says_what_each_command_does(cli):
    text = " ".join(cli("--help").out.replace("│", " ").split())
    assert [name for name, summary in COMMANDS.items() if f"{name} {summary}" not in text] == []


def test_the_whole_frame_is_classified_beside_regions(cli, color_model, tmp_path):
    picture = Image.new("RGB", (40, 10), "red")
    picture.paste("blue", (0, 0, 10, 10))
    picture.save(tmp_path / "a.png")
    options = "-m", color_model, "--region", "left=0,0,0.25,1", "--whole", "--format", "jsonl"
    records = map(json.loads, cli("classify", tmp_path / "a.png", *options).out.splitlines())
    labels = {record.get("region"): record["top"][0]["label"] for record in records}
    assert labels == {None: "red", "left": "blue"}


def test_patience_needs_a_step_that_tells_what_is_still(cli, color_model):
    with LoopbackCamera(Image.new("RGB", (32, 24), "red")) as camera:
        options = [camera.url, "-m", color_model, "--limit", 1, "--patience"]
        assert cli("watch", *options, 2, "--gate").code == 0
        assert "patience needs gate or find" in cli("watch", *options, 2).err
        assert "patience must be" in cli("watch", *options, 0, "--gate").err
