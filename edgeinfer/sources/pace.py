"""Choosing frames at a rate."""

import math

from edgeinfer.errors import ConfigError

_ROUNDING = 1e-3  # Matroska keeps times in milliseconds


def check_rate(fps: float | None) -> None:
    if fps is not None and not 0 < fps < math.inf:
        raise ConfigError(f"fps must be a number above 0, not {fps}")


class Pace:
    """Says which frames to take for `fps` a second on average. Without a rate it takes all."""

    def __init__(self, fps: float | None) -> None:
        self.interval = 1 / fps if fps else 0.0
        self.due = -math.inf

    def is_due(self, now: float) -> bool:
        return not self.interval or now >= self.due - _ROUNDING

    def advance(self, now: float) -> None:
        """A frame was taken. A late one does not slow the rate, and a gap is not made up for."""
        self.due = (self.due if now - self.due < self.interval else now) + self.interval

    def take(self, now: float) -> bool:
        if due := self.is_due(now):
            self.advance(now)
        return due
