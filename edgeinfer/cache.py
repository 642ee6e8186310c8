"""Where derived files live, and how any file is written whole or not at all."""

import os
from pathlib import Path

import platformdirs


def cache_folder(purpose: str) -> Path:
    """The folder for one kind of cached file. It may not exist yet, and is safe to delete."""
    root = os.environ.get("EDGEINFER_CACHE") or platformdirs.user_cache_dir("edgeinfer")
    return Path(root, purpose)


def write_atomically(path: Path, content: bytes) -> None:
    """Neither a power cut nor a second writer can leave `path` half written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
