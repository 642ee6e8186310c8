"""Label files. A label's place is its class, so whatever could shift one is refused."""

import codecs
import os
import re
import reprlib
from collections.abc import Mapping
from pathlib import Path

from edgeinfer.errors import ModelError
from edgeinfer.vision.label_documents import parse_document, read_document
from edgeinfer.vision.label_lines import SYNSET_ID, read_lines
from edgeinfer.vision.label_numbers import Readings

MAX_LABEL_BYTES = 32 << 20

_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\ud800-\udfff]")


def bundled_labels(name: str) -> tuple[str, ...]:
    """The labels of a file that comes with edgeinfer. `name` has no suffix: "imagenet"."""
    package = Path(__file__).parents[1]
    folder = package / "labels"  # where a wheel has them
    if not folder.is_dir():
        folder = package.parent / "labels"  # the top of a checkout
    return tuple((folder / f"{name}.txt").read_text(encoding="utf-8").splitlines())


def read_labels(path: str | os.PathLike[str], classes: int | None = None) -> tuple[str, ...]:
    """Read the labels in the file at `path`, in the order of their classes.

    Args:
        path: A list, a table, JSON, YAML, a Python literal or a label map.
        classes: How many the model has. It settles what a file can leave open, such as whether
            there is a class 0 before labels that are numbered from 1.
    """
    readings = readings_of_file(Path(path))
    try:
        labels = readings.choose(classes)
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None
    if classes not in (None, len(labels)):
        raise ModelError(f"{path}: has {len(labels)} labels for {classes} classes")
    return labels


def readings_of_file(file: Path) -> Readings:
    """Every way to read the labels in `file`."""
    try:
        text = _read_text(file)
        document = parse_document(text, file.suffix.lower())
        return _checked(read_lines(text)) if document is None else readings_of(document)
    except OSError as error:
        cause = error.strerror
    except UnicodeDecodeError:
        cause = "is not UTF-8 text: save it as UTF-8"
    except ModelError as error:
        cause = str(error)
    raise ModelError(f"{file}: {cause}")


def readings_of(value: object) -> Readings:
    """Every way to read the labels in a parsed list or mapping."""
    return _checked(read_document(value))


def labels_from(value: object) -> tuple[str, ...]:
    """Check `value`: a list of labels, a mapping by class number, or a config with `id2label`."""
    if isinstance(value, Mapping):
        value = value.get("id2label", value)
    if isinstance(value, Mapping):
        value = _in_class_order(value)
    if not isinstance(value, list | tuple):
        raise ModelError(f"labels must be a list or an id2label mapping, not {reprlib.repr(value)}")
    if not value:
        raise ModelError("there are no labels")
    for index, label in enumerate(value):
        if not isinstance(label, str) or not label.strip() or _CONTROL.search(label):
            shown = reprlib.repr(label)
            raise ModelError(f"the label of class {index} is not one line of text: {shown}")
    return tuple(SYNSET_ID.sub("", label.strip()) for label in value)


def _read_text(file: Path) -> str:
    with file.open("rb") as stream:
        content = stream.read(MAX_LABEL_BYTES + 1)
    if len(content) > MAX_LABEL_BYTES:
        raise ModelError(f"is too large for a label file: over {MAX_LABEL_BYTES >> 20} MiB")
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return re.sub("\r\n?", "\n", content.decode("utf-16" if is_utf16 else "utf-8-sig"))


def _checked(readings: Readings) -> Readings:
    return readings._replace(options=tuple(map(labels_from, readings.options)))


def _in_class_order(mapping: Mapping[object, object]) -> list[object]:
    by_number = {str(key): label for key, label in mapping.items()}
    try:
        return [by_number[str(index)] for index in range(len(mapping))]
    except KeyError as error:
        raise ModelError(
            f"no label for class {error.args[0]}: id2label must number the classes from 0"
        ) from None
