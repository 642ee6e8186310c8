"""Which decoder each video camera uses now."""

from collections.abc import Iterator
from contextlib import contextmanager

_decoders: dict[str, str] = {}


def decoder_of(camera: str) -> str | None:
    """Such as "h264_qsv" or "h264 (software)". None unless that camera is sending video."""
    return _decoders.get(camera)


@contextmanager
def running(camera: str, decoder: str) -> Iterator[None]:
    _decoders[camera] = decoder
    try:
        yield
    finally:
        _decoders.pop(camera, None)
