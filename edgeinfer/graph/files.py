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
    if path.stat().st_size > _LARGEST_FILE:
        raise ModelError(f"{path}: not an ONNX model: it is larger than 2 GB")


def read_structure(path: Path) -> onnx.ModelProto:
    """The model, with any external data left where it is."""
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
    """The model with all its weights inside. Bytes are a file's content, known to be good."""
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
    """The other files that hold weights of the model at `path`."""
    entries = (entry for tensor in _tensors(model.graph) for entry in tensor.external_data)
    files = sorted({path.parent / entry.value for entry in entries if entry.key == "location"})
    if missing := [file for file in files if not file.is_file()]:
        raise ModelError(f"{path}: its external data is missing: {missing[0]}")
    return files


def set_metadata(model: onnx.ModelProto, key: str, value: str | None) -> None:
    """Sets one value, or removes it, and keeps the others."""
    kept = {entry.key: entry.value for entry in model.metadata_props if entry.key != key}
    onnx.helper.set_model_props(model, kept if value is None else kept | {key: value})


def _tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            yield attribute.t
            if attribute.HasField("g"):
                yield from _tensors(attribute.g)
