"""The `verify` command."""

import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Annotated

from cyclopts import Parameter, validators

from edgeinfer.cli import SOME_FAILED
from edgeinfer.cli.options import HardwareOptions, ModelOptions, load_classifier
from edgeinfer.cli.terminal import counted, say, show_table
from edgeinfer.errors import ConfigError, InputError
from edgeinfer.evaluation.scores import accuracy, is_no_better_than_chance, tabulate
from edgeinfer.evaluation.truth import Truth, truth_if_any
from edgeinfer.models.classifier import Classifier
from edgeinfer.models.hub import locate
from edgeinfer.runtime.predictor import Predictor
from edgeinfer.verify.check import Batches, Report, check
from edgeinfer.verify.folders import find_sets, set_batches
from edgeinfer.verify.images import compare_images, is_reference, paired
from edgeinfer.verify.lines import DataFile, fields_of

Count = Annotated[int, Parameter(validator=validators.Number(gte=1, lte=10**9))]
LineNumber = Parameter(validator=validators.Number(gte=0, lte=10**15))
Rows = list[tuple[str, object]]


@Parameter(name="*", group="Data file")
@dataclass(frozen=True, kw_only=True)
class LineOptions:
    truth: Path | None = None
    """The expected values, one a line."""
    inputs: str | None = None
    """The inputs in the order of the fields, with commas between. By default the model's order."""
    batch_size: Count = 1
    """The most lines in a batch. A batch never spans two groups."""
    first: Annotated[int, LineNumber] = 0
    """The first line to run, from zero. The truth starts there."""
    last: Annotated[int | None, LineNumber] = None
    """The last line to run, inclusive."""


@Parameter(name="*", group="Check")
@dataclass(frozen=True, kw_only=True)
class CheckOptions:
    data: Path | None = None
    """Lines of group;field;field..., or ONNX test_data_set_N folders (default: by the model)."""
    output: str | None = None
    """The output or inner layer to check. By default the first output; all for test folders."""
    tolerance: float = 1e-4
    """The largest difference that passes."""
    repeats: Count = 1
    """How often each thread goes through the data."""
    threads: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=256))] = 1
    """Clones that run at once, each checking all the data."""
    dump: Path | None = None
    """A new file for each batch's inputs and outputs, as JSON lines."""
    force: bool = False
    """Let --dump replace a file."""


def verify(
    name: str | None = None,
    /,
    *,
    images: Path | None = None,
    agreement: Annotated[float, Parameter(validator=validators.Number(gte=0, lte=1))] = 0.99,
    options: CheckOptions = CheckOptions(),
    lines: LineOptions = LineOptions(),
    model: ModelOptions = ModelOptions(),
    hardware: HardwareOptions = HardwareOptions(),
) -> int:
    """Check a model's outputs against the truth, or a device's against the CPU's.

    Parameters
    ----------
    name
        The model, as for --model, or a folder that holds model.onnx.
    images
        Compare the device with the CPU on this folder. Subfolders may name the classes.
    agreement
        With --images, the share of images whose best class must be the CPU's. On the CPU
        itself, it must be the subfolder's.
    """
    name = name or model.model
    in_folder = Path(name, "model.onnx")
    if in_folder.is_file():
        name = str(in_folder)
    if images and (options != CheckOptions() or lines != LineOptions()):
        raise ConfigError("--images goes with --agreement and the model and hardware options only")
    if images:
        passed, rows = _on_images(images, agreement, replace(model, model=name), hardware)
    else:
        passed, rows = _on_tensors(locate(name), options, lines, hardware)
    show_table([*rows, ("result", "passed" if passed else "FAILED")])
    return 0 if passed else SOME_FAILED


def _on_tensors(
    path: Path, options: CheckOptions, lines: LineOptions, hardware: HardwareOptions
) -> tuple[bool, Rows]:
    if not 0 <= options.tolerance < math.inf:
        raise ConfigError(f"--tolerance must be a finite number from 0, not {options.tolerance}")
    _check_dump(options, [path, options.data, lines.truth])
    with Predictor(path, **hardware.settings) as predictor:
        batches, checked = _batches(predictor, options.data or path.parent, options, lines)
        with _open_dump(options) as dump:
            report = check(
                predictor,
                batches,
                tolerance=options.tolerance,
                repeats=options.repeats,
                threads=options.threads,
                dump=dump,
            )
        return report.passed, [("device", predictor.placement), ("output", checked), *_rows(report)]


def _open_dump(options: CheckOptions) -> AbstractContextManager[IO[bytes] | None]:
    if options.dump is None:
        return nullcontext()
    return options.dump.open("wb" if options.force else "xb")


def _check_dump(options: CheckOptions, inputs: list[Path | None]) -> None:
    """An earlier dump is kept too, since it is what a later one gets compared with."""
    dump = options.dump
    if dump is None or not dump.exists():
        return
    if any(path and path.exists() and dump.samefile(path) for path in inputs):
        raise ConfigError(f"{dump}: the dump would overwrite a file that is being checked")
    if not options.force:
        raise ConfigError(f"{dump}: exists: choose another name, or replace it with --force")


def _batches(
    predictor: Predictor, data: Path, options: CheckOptions, lines: LineOptions
) -> tuple[Batches, str]:
    """The data, and the outputs that it checks."""
    if data.is_dir():
        if lines != LineOptions():
            raise ConfigError(
                "--truth, --inputs, --batch-size, --first and --last need --data FILE"
            )
        batches = partial(set_batches, find_sets(data), predictor, options.output)
        return batches, options.output or ", ".join(predictor.outputs)
    if lines.truth is None:
        raise ConfigError(f"{data} is not a folder of test data, and a data file needs --truth")
    if lines.last is not None and lines.last < lines.first:
        raise ConfigError(f"--last {lines.last} is before --first {lines.first}")
    if options.repeats * options.threads > 1 and (data.is_fifo() or lines.truth.is_fifo()):
        raise ConfigError("a pipe can be read only once: --repeats and --threads need files")
    order = [name.strip() for name in lines.inputs.split(",")] if lines.inputs else None
    file = DataFile(
        data=data,
        truth=lines.truth,
        inputs=predictor.inputs,
        fields=fields_of(predictor.inputs, order),
        output=options.output or next(iter(predictor.outputs)),
        batch_size=lines.batch_size,
        first=lines.first,
        last=lines.last,
    )
    return file.batches, file.output


def _rows(report: Report) -> Rows:
    times = ", ".join(f"p{p} {report.percentile(p) * 1000:g} ms" for p in (50, 90, 99))
    rows: Rows = [
        ("latency", f"{times}, of {counted(report.latencies.total(), 'call')}"),
        ("values", f"{report.values:,} checked, {report.wrong:,} off by over {report.tolerance:g}"),
    ]
    if report.values:
        rows.append(("worst", f"{report.worst:.3g} at {report.worst_at}"))
    if report.mismatch:
        rows.append(("mismatch", report.mismatch))
    return rows


def _on_images(
    folder: Path, min_agreement: float, model: ModelOptions, hardware: HardwareOptions
) -> tuple[bool, Rows]:
    if not folder.is_dir():
        raise InputError(str(folder), "is not a folder")
    with load_classifier(model, hardware) as device:
        truth = truth_if_any(folder, device.labels)
        for error in truth.unmatched:
            say(f"edgeinfer: no labels from {error}")
        if is_reference(device.predictor):
            return _against_labels(folder, truth, device, min_agreement)
        with load_classifier(model, HardwareOptions(mode="cpu")) as cpu:
            cpu.predictor.use_plain_cpu()  # the mode may mean OpenVINO, the very thing under test
            return _against_cpu(folder, truth, device, cpu, min_agreement)


def _against_labels(
    folder: Path, truth: Truth, device: Classifier, min_agreement: float
) -> tuple[bool, Rows]:
    """The CPU always agrees with itself, so only the folders' names can check it."""
    placement = device.predictor.placement
    if not truth.pictures:
        raise ConfigError(
            f"nothing to compare: the device ({placement}) is the reference itself, and no "
            f"subfolder of {folder} names a class. Choose another device with --mode"
        )
    result = compare_images(folder, device, device, _report_failure)
    true, answers = paired(dict(truth.pictures), result.got)
    rows: Rows = [
        ("device", placement),
        ("reference", "the subfolders' names, since the CPU cannot be checked against itself"),
        ("images", f"{len(true):,} compared, {result.failed:,} failed"),
    ]
    if true:
        rows.append(("accuracy", f"{_share(true, answers)}; --agreement is {min_agreement:g}"))
    if truth.unmatched:
        rows.append(("not checked", counted(len(truth.unmatched), "subfolder")))
    is_complete = not (result.failed or truth.unmatched)
    return is_complete and accuracy(true, answers) >= min_agreement, rows


def _against_cpu(
    folder: Path, truth: Truth, device: Classifier, cpu: Classifier, min_agreement: float
) -> tuple[bool, Rows]:
    result = compare_images(folder, device, cpu, _report_failure)
    expected, got = paired(result.expected, result.got)
    rows: Rows = [
        ("device", device.predictor.placement),
        ("reference", cpu.predictor.placement),
        ("images", f"{len(got):,} compared, {result.failed:,} failed"),
    ]
    if got:
        rows.append(("agreement", _share(expected, got)))
        rows.append(("worst", f"{result.worst:.3g} in a probability, at {result.worst_at}"))
    true, answers = paired(dict(truth.pictures), result.got)
    if true:
        rows.append(("accuracy", _share(true, answers)))
        rows.append(("on the CPU", _share(*paired(dict(truth.pictures), result.expected))))
    if result.on_reference:
        fault = f"the CPU stood in for the device on {counted(result.on_reference, 'image')}"
        return False, [*rows, ("fault", fault)]
    if is_no_better_than_chance(true, answers, len(device.labels)):
        return False, [*rows, ("fault", "no better than chance: check the labels and subfolders")]
    return not result.failed and accuracy(expected, got) >= min_agreement, rows


def _report_failure(error: InputError) -> None:
    say(f"edgeinfer: {error}")


def _share(true: list[int], answers: list[int]) -> str:
    _, confusion = tabulate(true, answers)
    return f"{confusion.right:,} of {confusion.total:,} ({confusion.accuracy:.1%})"
