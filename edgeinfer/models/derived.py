"""The cache of what is derived from a model file. A warm start needs no onnx, which loads slowly.

Each file has a folder, holding its signature and the graphs folded from it. Cards and labels are
never cached: they are read on every load, and all they decide about a graph is in its name.
"""

import hashlib
import os
import shutil
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec

from edgeinfer import graph, log
from edgeinfer.cache import cache_folder, write_atomically
from edgeinfer.errors import ModelError
from edgeinfer.graph.signature import Signature
from edgeinfer.models.receipt import Fingerprint, Receipt, digests
from edgeinfer.vision.specs import Encoding, Geometry

_GRAPHS_KEPT = 3  # of one unchanged file, which may be in use under several cards
_SIGNATURE = "signature.receipt"


class ModelFile:
    """An ONNX file, seen through the cache."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._folder = cache_folder("graphs") / _short_hash(os.fsencode(path.absolute()))
        receipt = Receipt.read_valid(self._folder / _SIGNATURE, _code_version()) or self._inspect()
        self.signature = msgspec.msgpack.decode(receipt.result, type=Signature)
        self._content = digests(receipt.files)

    def folded(self, input_name: str, geometry: Geometry, encoding: Encoding) -> Path | bytes:
        """The graph that takes RGB bytes: a cached file, or its content if none can be written."""
        recipe = (_code_version(), self._content, geometry.height, geometry.width, encoding)
        target = self._folder / f"{_short_hash(msgspec.msgpack.encode(recipe))}.onnx"
        if Receipt.read_valid(target.with_suffix(".receipt"), _code_version()) and target.is_file():
            return target

        from edgeinfer.graph.files import read_model
        from edgeinfer.graph.fold import fold_normalization

        content: bytes = fold_normalization(
            read_model(self.path),
            input_name,
            height=geometry.height,
            width=geometry.width,
            layout=encoding.layout,
            color=encoding.color,
            mean=encoding.mean,
            std=encoding.std,
        ).SerializeToString()
        self._make_room()
        try:
            write_atomically(target, content)
            receipt = Receipt(_code_version(), (Fingerprint.of(target),))
        except OSError as error:
            log.info("cannot cache the graph", folder=str(self._folder), cause=error.strerror)
            return content
        receipt.write(target.with_suffix(".receipt"))
        return target

    def _inspect(self) -> Receipt:
        from edgeinfer.graph.files import external_files, read_model, read_structure
        from edgeinfer.graph.inspection import signature_of

        try:  # fingerprints come first, so that a change made meanwhile voids the receipt
            files = [Fingerprint.of(self.path)]
            files += map(Fingerprint.of, external_files(read_structure(self.path), self.path))
        except OSError as error:
            raise ModelError(
                f"{self.path}: cannot read {error.filename}: {error.strerror}"
            ) from error
        signature = msgspec.msgpack.encode(signature_of(read_model(self.path)))
        receipt = Receipt(_code_version(), tuple(files), signature)
        shutil.rmtree(self._folder, ignore_errors=True)
        _forget_deleted_models()
        receipt.write(self._folder / _SIGNATURE)
        return receipt

    def _make_room(self) -> None:
        with suppress(OSError):
            graphs = sorted(self._folder.glob("*.onnx"), key=os.path.getmtime, reverse=True)
            for old in graphs[_GRAPHS_KEPT - 1 :]:
                old.unlink()
                old.with_suffix(".receipt").unlink(missing_ok=True)


def _forget_deleted_models() -> None:
    with suppress(OSError):
        for path in list(cache_folder("graphs").glob(f"*/{_SIGNATURE}")):
            if (receipt := Receipt.read(path)) and not receipt.files[0].file.exists():
                shutil.rmtree(path.parent, ignore_errors=True)


@cache
def _code_version() -> str:
    """Changes with the code that derives, so that nobody has to remember to raise a number."""
    sources = [Path(__file__), *sorted(Path(graph.__file__).parent.glob("*.py"))]
    return _short_hash(b"".join(source.read_bytes() for source in sources))


def _short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]
