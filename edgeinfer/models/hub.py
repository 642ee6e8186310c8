"""The first step of loading: finds a file, or else gets a model from the hub, once."""

import os
from pathlib import Path

from edgeinfer.cache import cache_folder
from edgeinfer.errors import ModelError
from edgeinfer.filesystem import write_atomically
from edgeinfer.models.checksums import MANIFEST_SUFFIX, Checksum, Manifest
from edgeinfer.models.hub_name import HubName

DEFAULT_MODEL = "timm/mobilenetv3_large_100.ra_in1k"

# Raise it only when built graphs must change: a device may no longer be able to download.
_BUILD_VERSION = "1"


def locate(model: str | os.PathLike[str]) -> Path:
    """Give the ONNX file of `model`, a path or a hub name. An existing path wins over a name."""
    name = hub_name_of(model)
    if name is not None:
        return _cached_build(name)
    if os.path.isfile(model):  # noqa: PTH113  (unlike Path.is_file, it never raises)
        return Path(model)
    if os.path.isdir(model):  # noqa: PTH112
        raise ModelError(f"{Path(model)}: a folder, not an ONNX file")
    raise ModelError(f"{Path(model)}: no such file ({_hint(model)})")


def hub_name_of(model: object) -> HubName | None:
    """Give the hub name that `model` is, or None if it is a path, be that a mistyped one."""
    if not isinstance(model, str) or os.path.exists(model):  # noqa: PTH110
        return None
    name = HubName.parse(model)
    if name is None or name.choices or name.owner == "timm":
        return name
    is_in_a_folder = os.path.isdir(name.owner)  # noqa: PTH112
    if is_in_a_folder and not os.path.exists(_manifest_path(name)):  # noqa: PTH110
        return None
    return name


def _hint(model: str | os.PathLike[str]) -> str:
    if not isinstance(model, str):
        return "a hub name is given as a string"
    if HubName.parse(model):
        return f"its folder exists here; for the model on the hub, write {model}@main"
    if ":" in model[2:] or "@" in model:  # the colon of a drive does not count
        return "a hub name looks like owner/model:variant@revision, with no .onnx"
    return f"a hub name looks like {DEFAULT_MODEL}"


def _manifest_path(name: HubName) -> Path:
    return cache_folder("models") / name.owner / f"{name.stem}{MANIFEST_SUFFIX}"


def _cached_build(name: HubName) -> Path:
    """The manifest lists the ONNX file first, and its result is the commit that was fetched."""
    path = _manifest_path(name)
    manifest = Manifest.read_valid(path, _BUILD_VERSION) or _build(name, path)
    return path.parent / manifest.files[0].file


def _build(name: HubName, manifest_path: Path) -> Manifest:
    from edgeinfer.models.download import download
    from edgeinfer.models.repository import Repository

    damaged = Manifest.read(manifest_path)
    repository = Repository(name, damaged.result.decode() if damaged else None)
    files = download(repository)
    folder = manifest_path.parent
    try:
        for file, content in files.items():
            write_atomically(folder / file, content)
        checksums = tuple(Checksum.of(Path(file), folder) for file in files)
    except OSError as error:
        raise ModelError(
            f"{name}: cannot write to {folder} ({error.strerror}): "
            "set EDGEINFER_CACHE to a folder that can be written"
        ) from error
    manifest = Manifest(_BUILD_VERSION, checksums, repository.revision.encode())
    manifest.write(manifest_path)
    return manifest
