"""Which decoder each video camera uses now."""

from collections.abc import Iterator
from contextlib import contextmanager

_decoders: dict[str, str] = {}
_hints: dict[str, str] = {}


def decoder_of(camera: str) -> str | None:
    """Such as "h264_qsv" or "h264 (software)". None unless that camera is sending video."""
    return _decoders.get(camera)


def hint_for(camera: str) -> str | None:
    """Why that camera's `patience` saves nothing now, and what would mend that."""
    return _hints.get(camera)


def set_hint(camera: str, hint: str | None) -> None:
    if hint is None:
        _hints.pop(camera, None)
    else:
        _hints[camera] = hint


@contextmanager
def running(camera: str, decoder: str) -> Iterator[None]:
    _decoders[camera] = decoder
    try:
        yield
    finally:
        _decoders.pop(camera, None)
        set_hint(camera, None)
