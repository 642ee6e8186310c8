"""What a source with `patience` keeps to, so that `skim` can check key frames alone."""

import math

from edgeinfer import log
from edgeinfer.errors import ConfigError
from edgeinfer.sources.running_decoders import set_hint
from edgeinfer.vision.pictures import EncodedPicture, Picture

MAX_KEPT_BYTES = 32 << 20  # from one key frame to the next
KEY_JITTER = 0.5  # seconds by which a key frame may be later than the patience
_HICCUP_SECONDS = 5.0  # a pause of the network, for which the camera's setting is not to blame


def check_patience(patience: float | None) -> None:
    """Raise `ConfigError` unless `patience` is a usable time, or None."""
    if patience is not None and not 0 < patience < math.inf:
        raise ConfigError(f"patience must be a number of seconds above 0, not {patience}")


class KeyFrameAdvice:
    """Suggests a setting for the camera called `name`, while its `patience` saves nothing."""

    def __init__(self, name: str, patience: float) -> None:
        self._name = name
        self._hint = (
            f"Key frames are too far apart for a patience of {patience:g} s, so every frame is "
            "decoded. Shorten the camera's I-frame interval (GOP), and turn off any smart codec."
        )
        self._wait = _HICCUP_SECONDS + 3 * patience  # one late key frame spoils up to three groups
        self._last_saved: float | None = None
        self._has_logged = False

    def note(self, arrived: float, *, has_saved: bool) -> None:
        """A packet has come. With `has_saved`, it ends a group that did not need decoding."""
        if has_saved or self._last_saved is None:
            self._last_saved = arrived
            set_hint(self._name, None)
        elif arrived - self._last_saved > self._wait:
            set_hint(self._name, self._hint)
            if not self._has_logged:
                log.warning("patience saves nothing", source=self._name, hint=self._hint)
            self._has_logged = True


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
