import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from edgeinfer.errors import DeviceError
from edgeinfer.graph.draft import Draft
from edgeinfer.runtime import session, supervisor
from edgeinfer.runtime.devices import CPU
from edgeinfer.runtime.predictor import Predictor
from tests.tiny_models import assemble, tensor

SIMPLE = Path(onnx.__file__).parent / "backend/test/data/simple"
NAMES = ["query", "title", "body", "url", "site", "clicks"]
TABLES = np.random.default_rng(0).normal(size=(6, 20, 1)).astype("f")


def ranking_model():
    """Sums each field's embeddings over each line, and gives the sigmoid of the total."""
    draft, inputs, sums = Draft(), [], []
    for name, table in zip(NAMES, TABLES, strict=True):
        inputs += [tensor(name, "i8", [None]), tensor(f"{name}_offsets", "i8", [None])]
        x = draft.add("Gather", f"{name}.rows", table, name)
        x = draft.add("Concat", f"{name}.padded", np.zeros((1, 1), "f"), x, axis=0)
        x = draft.add("CumSum", f"{name}.sums", x, np.array(0))
        x = draft.add("Gather", f"{name}.edges", x, f"{name}_offsets")
        ends = draft.add("Slice", f"{name}.ends", x, np.array([1]), np.array([2**31]))
        starts = draft.add("Slice", f"{name}.starts", x, np.array([0]), np.array([-1]))
        sums.append(draft.add("Sub", f"{name}.sum", ends, starts))
    draft.add("Sigmoid", "score", draft.add("Sum", "total", *sums))
    return assemble(draft, inputs, [tensor("score", "f", [None, 1])])


def save(name, lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines))


@pytest.fixture
def truth(tmp_path, monkeypatch):
    """Writes model.onnx, data and truth: twelve lines, in groups of five."""
    monkeypatch.chdir(tmp_path)
    onnx.save(ranking_model(), "model.onnx")
    random = np.random.default_rng(1)
    lines = [
        [random.integers(20, size=random.integers(4)).tolist() for _ in NAMES] for _ in range(12)
    ]
    fields = [";".join(" ".join(map(str, ids)) for ids in line) for line in lines]
    save("data", (f"q{n // 5};{line}" for n, line in enumerate(fields)))
    totals = [sum(TABLES[n][ids or [-1]].sum() for n, ids in enumerate(line)) for line in lines]
    save("truth", scores := 1 / (1 + np.exp(-np.array(totals, float))))
    return scores


@pytest.fixture
def verify(cli, truth):
    return lambda *more: cli("verify", "model.onnx", "--data", "data", "--truth", "truth", *more)


def test_a_six_input_ranking_model_on_two_threads(verify):
    result = verify("--threads", 2, "--batch-size", 4, "--repeats", 3, "--dump", "dump")
    assert result.code == 0
    assert "72 checked, 0 off" in result.out
    assert "of 30 calls" in result.out
    batches = map(json.loads, Path("dump").read_text().splitlines())
    assert [len(batch["outputs"]["score"]) for batch in batches] == [4, 1, 4, 1, 2]
    assert verify("--dump", "truth").code == 2  # nothing is overwritten


@pytest.mark.parametrize("error", [0.001, np.nan])
def test_a_wrong_truth_fails_with_its_line(verify, truth, error):
    truth[7] += error
    save("truth", truth)
    result = verify("--batch-size", 4)
    assert result.code == 1
    assert "truth line 8, data line 8" in result.out
    assert verify("--tolerance", 0.002).code == np.isnan(error)


@pytest.mark.parametrize("count", [0, 11, 13])
def test_another_count_fails(verify, truth, count):
    save("truth", [*truth, 0.5][:count])
    result = verify("--batch-size", 5)
    assert result.code == 1
    assert f"12 values, but truth has {count}" in result.out


def test_a_range_another_order_and_an_inner_layer(verify, truth):
    save("truth", np.log(truth / (1 - truth))[3:7])
    lines = [line.split(";") for line in Path("data").read_text().splitlines()]
    save("data", (";".join([group, *fields[::-1]]) for group, *fields in lines))
    options = "--first", 3, "--last", 6, "--output", "total"
    assert verify(*options, "--inputs", ",".join(NAMES[::-1])).code == 0
    assert verify(*options).code == 1


def test_files_as_windows_saves_them(verify):
    for path in Path("data"), Path("truth"):
        path.write_text(path.read_text() + "\n \n", "utf-8-sig", newline="\r\n")
    assert verify().code == 0


@pytest.mark.parametrize(
    "options",
    [("--first", 12), ("--last", 12), ("--inputs", "a"), ("--tolerance", "nan"), ("--output", "z")],
)
def test_wrong_options(verify, options):
    result = verify(*options)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)


def test_a_fixed_batch_of_plain_tensors(verify):
    draft = Draft()
    draft.add("Neg", "y", "x")
    onnx.save(
        assemble(draft, [tensor("x", "f", [2, 1, 2])], [tensor("y", "f", None)]), "model.onnx"
    )
    save("data", ["a;1 2", "a;", "a;3 4"])
    save("truth", [-1, -2, 1, 1, -3, -4])
    assert verify("--batch-size", 2).code == 0


@pytest.mark.parametrize("case", sorted(SIMPLE.iterdir()), ids=lambda case: case.name)
def test_the_simple_models_of_onnx(cli, case):
    model = case / "model.onnx"
    graph = onnx.load(model).graph
    plain = all(port.type.HasField("tensor_type") for port in (*graph.input, *graph.output))
    try:  # only ONNX Runtime's own refusal is a reason to skip, never one of ours
        runtime = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
        if plain:  # older runtimes look for a locale only at the first run
            files = sorted(case.glob("test_data_set_0/input_*.pb"))
            tensors = [onnx.numpy_helper.to_array(onnx.load_tensor(file)) for file in files]
            runtime.run(
                None, dict(zip([x.name for x in runtime.get_inputs()], tensors, strict=True))
            )
    except Exception as error:
        if not any(cause in str(error) for cause in ("preview.training", "en_US.UTF-8")):
            raise
        pytest.skip("ONNX Runtime lacks the training operators or the locale that it needs")
    result = cli("verify", case)
    assert result.code == (0 if plain else 2)


def test_a_wrong_or_broken_test_folder(cli, tmp_path):
    case = shutil.copytree(SIMPLE / "test_sign_model", tmp_path / "case")
    output = case / "test_data_set_0/output_0.pb"
    for wrong in np.zeros(7, "f"), np.zeros(3, "f"):
        onnx.save_tensor(onnx.numpy_helper.from_array(wrong), output)
        assert cli("verify", case / "model.onnx", "--data", output.parent).code == 1
    output.write_text("not a tensor")
    assert "output_0.pb: is not an ONNX tensor" in cli("verify", case).err


@pytest.fixture
def labelled(tmp_path):
    """Five pictures in each of red/ and blue/."""
    for color in "red", "blue":
        (tmp_path / "labelled" / color).mkdir(parents=True)
        for number in range(5):
            Image.new("RGB", (9, 9), color).save(tmp_path / f"labelled/{color}/{number}.png")
    return tmp_path / "labelled"


@pytest.fixture
def other_device(monkeypatch):
    """The CPU under another name."""
    load = session.load_session
    monkeypatch.setattr(session, "load_session", lambda model, _, **more: load(model, CPU, **more))
    monkeypatch.setattr(supervisor, "find_devices", lambda *_, **__: [replace(CPU, name="tuned")])


def swap(folder):
    for old, new in ("red", "spare"), ("blue", "red"), ("spare", "blue"):
        (folder / old).rename(folder / new)


def test_images(cli, color_model, colors, other_device):
    for color, folder in ("red", "Red"), ("green", "blue"), ("blue", "other"):
        (colors / folder).mkdir()
        (colors / f"{color}.png").rename(colors / folder / "a.png")
    result = cli("verify", color_model, "--images", colors)
    assert result.code == 0
    assert all(text in result.out for text in ["3 of 3 (100.0%)", "1 of 2 (50.0%)"])
    assert "other: its name is none of the model's labels" in result.err
    (colors / "bad.png").touch()
    result = cli("verify", color_model, "--images", colors)
    assert (result.code, "3 compared, 1 failed" in result.out) == (1, True)


ON_THE_CPU = [(), ("--mode", "cpu_1_thread"), ("--mode", "npu", "--cpu-fallback")]


@pytest.fixture
def only_cpu(monkeypatch):
    """A machine with no other provider, such as OpenVINO."""

    def find(mode, **_):
        if not mode.includes_cpu:
            raise DeviceError("no such device")
        return [CPU]

    monkeypatch.setattr(supervisor, "find_devices", find)


@pytest.mark.parametrize("options", ON_THE_CPU)
def test_the_cpu_is_checked_against_the_labels(cli, color_model, labelled, only_cpu, options):
    assert cli("verify", color_model, "--images", labelled, *options).code == 0
    swap(labelled)
    result = cli("verify", color_model, "--images", labelled, *options)
    assert (result.code, "0 of 10" in result.out, "passed" in result.out) == (1, True, False)


@pytest.mark.parametrize("options", ON_THE_CPU)
def test_the_cpu_is_not_compared_with_itself(cli, color_model, colors, only_cpu, options):
    result = cli("verify", color_model, "--images", colors, *options)
    assert (result.code, result.out, "nothing to compare" in result.err) == (2, "", True)


def test_agreement_on_wrong_answers_is_no_pass(cli, color_model, labelled, other_device):
    swap(labelled)
    result = cli("verify", color_model, "--images", labelled)
    assert (result.code, "no better than chance" in result.out) == (1, True)


def test_a_device_that_falls_back_midway_fails(cli, color_model, colors, other_device, monkeypatch):
    healths = iter(["ok", "ok", "fallback", "ok"])
    monkeypatch.setattr(Predictor, "health", property(lambda _: next(healths)))
    result = cli("verify", color_model, "--images", colors)
    assert (result.code, "stood in for the device on 1 image" in result.out) == (1, True)


def test_the_reference_is_never_the_device_under_test(cli, color_model, colors, other_device):
    device, reference, *_ = cli("verify", color_model, "--images", colors).out.splitlines()
    assert (device.split(), reference.split()) == (
        ["device", "CPU", "(tuned)"],
        ["reference", "CPU"],
    )


@pytest.mark.parametrize("error", [0, 1])
def test_large_ids_are_compared_exactly(cli, tmp_path, monkeypatch, error):
    monkeypatch.chdir(tmp_path)
    (draft := Draft()).add("Identity", "y", "x")
    onnx.save(assemble(draft, [tensor("x", "i8", [None])], [tensor("y", "i8", [None])]), "m.onnx")
    save("data", [f"q;{2**54 + 1}"])
    save("truth", [2**54 + 1 + error])
    assert cli("verify", "m.onnx", "--data", "data", "--truth", "truth").code == error


def test_only_force_lets_a_dump_replace_a_file_and_never_an_input(verify):
    Path("notes").write_text("mine")
    assert ("--force" in verify("--dump", "notes").err, Path("notes").read_text()) == (True, "mine")
    assert verify("--dump", "notes", "--force").code == 0
    assert len(Path("notes").read_text().splitlines()) == 12
    for name in "model.onnx", "data", "truth":
        assert verify("--dump", name, "--force").code == 2
    assert verify().code == 0
