"""Reading and writing ONNX files, with errors that name the file."""

from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from edgeinfer.errors import ModelError

# The onnx package stamps new files with versions that ONNX Runtime 1.24 refuses to open.
NEWEST_IR_VERSION = 10
_LARGEST_FILE = 2**31 - 1  # protobuf's limit


def check_size(path: Path) -> None:
    """Raise `ModelError` if the file at `path` is too large to be an ONNX model."""
    if path.stat().st_size > _LARGEST_FILE:
        raise ModelError(f"{path}: not an ONNX model: it is larger than 2 GB")


def read_structure(path: Path) -> onnx.ModelProto:
    """Read the model at `path`, leaving any external data where it is."""
    try:
        check_size(path)
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}") from error
    except DecodeError as error:
        raise ModelError(f"{path}: not an ONNX model, or cut short or corrupt") from error
    if not (model.graph.node and model.graph.output and model.opset_import):
        raise ModelError(f"{path}: not an ONNX model, or cut short: it holds no whole graph")
    return model


def read_model(path: Path | bytes) -> onnx.ModelProto:
    """Read the model at `path` with all its weights. Bytes are the content of a good file."""
    if isinstance(path, bytes):
        return onnx.load_model_from_string(path)
    model = read_structure(path)
    try:
        if sum(file.stat().st_size for file in external_files(model, path)) > _LARGEST_FILE:
            raise ModelError(f"{path}: its weights are larger than the 2 GB that one file can hold")
        onnx.load_external_data_for_model(model, str(path.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise ModelError(f"{path}: cannot read its external data: {error}") from error
    return model


def external_files(model: onnx.ModelProto, path: Path) -> list[Path]:
    """List the other files that hold weights of `model`, which was read from `path`."""
    files = sorted({path.parent / location for location in external_locations(model)})
    for file in files:
        if not file.is_file():
            raise ModelError(f"{path}: its external data is missing: {file}")
    return files


def external_locations(model: onnx.ModelProto) -> list[str]:
    """List the paths of those files as `model` gives them, which is from its own folder."""
    entries = (entry for tensor in _tensors(model.graph) for entry in tensor.external_data)
    return sorted({entry.value for entry in entries if entry.key == "location"})


def set_metadata(model: onnx.ModelProto, key: str, value: str | None) -> None:
    """Set the model's metadata `key` to `value`, or remove it for None. The others stay."""
    metadata = {entry.key: entry.value for entry in model.metadata_props if entry.key != key}
    if value is not None:
        metadata[key] = value
    onnx.helper.set_model_props(model, metadata)


def _tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            yield attribute.t
            if attribute.HasField("g"):
                yield from _tensors(attribute.g)
