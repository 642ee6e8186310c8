import json
import os
import subprocess
import sys

import pytest

from edgeinfer.cli.demo import PHOTOS

EDGEINFER = [sys.executable, "-m", "edgeinfer"]


def records(result):
    return [json.loads(line) for line in result.out.splitlines()]


def test_the_demo_names_the_cat_and_the_coffee(cli):
    result = cli("demo")
    lines = result.out.splitlines()
    assert (result.code, len(lines)) == (0, 12)
    assert lines[1].endswith(" cat")
    assert lines[7].endswith("espresso")
    assert "2 images in" in result.err


def test_bad_files_fail_alone_with_name_and_cause(cli, color_model, colors, cat):
    (colors / "cut.jpg").write_bytes(cat.read_bytes()[:9000])
    (colors / "empty.jpg").touch()
    (colors / "text.jpg").write_text("not an image")
    result = cli("classify", colors, "nowhere.jpg", "-m", color_model, "--format", "jsonl")
    outcomes = [row.get("error") or row["top"][0]["label"] for row in records(result)]
    causes = ["blue", "truncated", "is empty", "green", "red", "is not a JPEG", "No such file"]
    assert all(cause in outcome for cause, outcome in zip(causes, outcomes, strict=True))
    assert records(result)[1]["source"] == str(colors / "cut.jpg")
    assert result.code == 1
    assert "3 images, 4 failed" in result.err


def test_pipe_keeps_a_line_for_each_input(cli, color_model, colors):
    inputs = [colors / "red.png", "nowhere.jpg", colors / "blue.png"]
    result = cli("classify", *inputs, "-m", color_model, "--format", "pipe", "--top", 2)
    assert result.out == "red|green\n\nblue|red\n"
    assert "nowhere.jpg" in result.err


def test_csv_has_as_many_guesses_as_top(cli, color_model, colors):
    lines = cli("classify", colors, "-m", color_model, "--format", "csv", "--top", 1).out.split()
    assert lines[0].startswith("source,label,score,region,")
    assert [line.split(",")[1] for line in lines[1:]] == ["blue", "green", "red"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "gone.onnx"], "gone.onnx: no such file"),
        (["--model", __file__], "test_classify.py"),
        (["--labels", PHOTOS / "CREDITS.md"], "CREDITS.md"),
        (["--mode", "fast"], "unknown hardware mode 'fast'"),
        (["--top", "0"], "top must be at least 1"),
        (["--top", "x"], "--top"),
        (["--nonsense"], "--nonsense"),
    ],
)
def test_a_mistake_is_one_line_and_exit_2(cli, cat, options, message):
    result = cli("classify", cat, *options)
    assert (result.code, result.out) == (2, "")
    assert message in result.err.splitlines()[-1]
    assert "Traceback" not in result.err


def test_a_label_count_that_does_not_match_names_both_counts(cli, cat, color_model, tmp_path):
    (tmp_path / "labels.txt").write_text("a\nb\nc\nd\ne\n")
    result = cli("classify", cat, "-m", color_model, "--labels", tmp_path / "labels.txt")
    [line] = result.err.splitlines()
    assert (result.code, "3 " in line, "5 labels" in line) == (2, True, True)


def test_a_file_name_cannot_steer_the_terminal(cli, color_model, colors):
    (colors / "red.png").rename(colors / os.fsdecode(b"\x1b[2J\n\xff.png"))
    assert r"\x1b[2J\n\udcff.png" in cli("classify", colors, "-m", color_model).out


def test_standard_input(color_model, colors):
    command = [*EDGEINFER, "classify", "-", "-m", color_model, "--format", "pipe"]
    done = subprocess.run(command, input=(colors / "blue.png").read_bytes(), capture_output=True)
    assert done.stdout.split() == [b"blue|red|green"]


def test_redirected_output_is_utf_8_under_any_code_page(color_model, colors, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    image = (colors / "blue.png").rename(colors / "é門.png")
    command = [*EDGEINFER, "classify", image, "-m", color_model, "--format", "csv"]
    assert image.name.encode() in subprocess.run(command, capture_output=True).stdout


def test_a_closed_pipe_ends_the_run_quietly(color_model, colors):
    command = [*EDGEINFER, "classify", *[colors] * 2000, "-m", color_model]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_warm_run_imports_nothing_slow(default_classifier, cat):
    command = [sys.executable, "-X", "importtime", "-m", "edgeinfer", "classify", cat]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "onnxruntime" in imported
    assert not imported & {"onnx", "huggingface_hub", "structlog", "rich", "av", "pillow_heif"}


def test_inspect_shows_tensors_and_preparation(cli, color_model):
    out = cli("inspect", color_model).out
    assert "'image' (float32 [?, 3, 8, 8])" in out
    assert "3: red, green, blue" in out


def test_an_exported_model_gives_the_same_answers(cli, cat, tmp_path):
    assert cli("export", tmp_path / "m.onnx").code == 0
    assert cli("classify", cat, "-m", tmp_path / "m.onnx").out == cli("classify", cat).out
