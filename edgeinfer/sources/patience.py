"""What a source with `patience` keeps to, so that `skim` can check key frames alone."""

import math

from edgeinfer.errors import ConfigError
from edgeinfer.vision.pictures import EncodedPicture, Picture

MAX_KEPT_BYTES = 32 << 20  # from one key frame to the next
KEY_JITTER = 0.5  # seconds by which a key frame may be later than the patience


def check_patience(patience: float | None) -> None:
    """Raise `ConfigError` unless `patience` is a usable time, or None."""
    if patience is not None and not 0 < patience < math.inf:
        raise ConfigError(f"patience must be a number of seconds above 0, not {patience}")


class JpegKeys:
    """Any JPEG can be decoded alone, so one in every `patience` seconds serves as the key frame."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._key: Picture | None = None
        self._key_arrived = -math.inf
        self._last_arrived = -math.inf
        self._kept_bytes = 0

    def key_of(self, picture: EncodedPicture, arrived: float) -> Picture | None:
        """The key frame's picture, which is `picture` itself if the next one would be too late."""
        next_arrives = arrived + (arrived - self._last_arrived)
        self._last_arrived = arrived
        self._kept_bytes += picture.nbytes
        if next_arrives - self._key_arrived > self._patience or self._kept_bytes > MAX_KEPT_BYTES:
            self._key = picture
            self._key_arrived = arrived
            self._kept_bytes = 0
        return self._key
