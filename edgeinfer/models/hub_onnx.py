"""Chooses among a repository's ONNX files, and gathers what belongs to the chosen one."""

import posixpath
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from onnx import ModelProto

from edgeinfer.errors import ModelError
from edgeinfer.graph.files import external_locations, read_structure
from edgeinfer.models.card import METADATA_KEY, read_json
from edgeinfer.models.hub_configs import PREPROCESSOR_CONFIG, is_timm, timm_card
from edgeinfer.models.hub_name import HubName
from edgeinfer.models.repository import CONFIG, Repository
from edgeinfer.models.sidecar import sidecar_path


def _usual_files(variant: str | None) -> list[str]:
    """Where Optimum and transformers.js keep the ONNX file of a variant, the likeliest first."""
    stems = [f"model_{variant}", variant] if variant else ["model"]
    return [f"{folder}{stem}.onnx" for stem in stems for folder in ("onnx/", "")]


def choose_file(name: HubName, files: Sequence[str]) -> str | None:
    """Give the ONNX file that `name` means, or None if there is none and none was asked for."""
    graphs = [file for file in files if file.endswith(".onnx")]
    for file in _usual_files(name.variant):
        if file in graphs:
            return file
    if not name.variant and len(graphs) <= 1:
        return graphs[0] if graphs else None
    if not graphs:
        raise ModelError(f"{name}: it has no ONNX files, so no variants: leave out :{name.variant}")
    variants = [_variant_of(file, graphs) for file in graphs]
    problem = "it has no such variant" if name.variant else "it has several ONNX files"
    raise ModelError(
        f"{name}: {problem}: choose from {', '.join(variants)}, "
        f"as in {name._replace(variant=variants[0])}"
    )


def _variant_of(file: str, graphs: Sequence[str]) -> str:
    """The shortest way to ask for `file`."""
    short = PurePosixPath(file).stem.removeprefix("model_")
    chosen = next((usual for usual in _usual_files(short) if usual in graphs), None)
    return short if chosen == file else file.removesuffix(".onnx")


def gather(repository: Repository, file: str, listed: Sequence[str]) -> dict[str, bytes]:
    """Fetch the ONNX `file`, its external data and its configs. Each keeps its path."""
    path, graph = _fetch_graph(repository, file)
    files = {file: path.read_bytes()}
    for location in external_locations(graph):
        data = posixpath.normpath(posixpath.join(posixpath.dirname(file), location))
        if data not in listed:
            raise ModelError(f"{repository.name}: {file} needs {location!r}, which it lacks")
        files[data] = repository.fetch(data).read_bytes()
    if all(entry.key != METADATA_KEY for entry in graph.metadata_props):
        files |= _configs(repository, file, listed)
    sidecar = sidecar_path(Path(file)).as_posix()
    if sidecar in listed:
        files[sidecar] = repository.fetch(sidecar).read_bytes()
    return files


def _fetch_graph(repository: Repository, file: str) -> tuple[Path, ModelProto]:
    path = repository.fetch(file)
    with suppress(ModelError):  # the client's own copy may be damaged
        return path, read_structure(path)
    path = repository.fetch(file, afresh=True)
    try:
        return path, read_structure(path)
    except ModelError as error:
        raise ModelError(f"{repository.name}: {error}") from error


def _configs(repository: Repository, file: str, listed: Sequence[str]) -> dict[str, bytes]:
    """Each config is the nearest one at or above `file`, and is put beside it."""
    graph = PurePosixPath(file)
    paths = {}
    for config in CONFIG, PREPROCESSOR_CONFIG:
        places = (str(folder / config) for folder in graph.parents)
        nearest = next((place for place in places if place in listed), None)
        if nearest is not None:
            paths[config] = repository.fetch(nearest)
    settings = read_json(paths[CONFIG]) if CONFIG in paths else None
    if is_timm(settings):
        card = timm_card(settings, str(repository.name))
        return {sidecar_path(Path(file)).as_posix(): card.to_json().encode()}
    return {str(graph.with_name(config)): path.read_bytes() for config, path in paths.items()}
