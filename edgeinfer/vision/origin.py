"""Where a frame came from, and which part of it is meant."""

from dataclasses import astuple, dataclass
from numbers import Real

from edgeinfer.errors import ConfigError


@dataclass(frozen=True, slots=True)
class Box:
    """A part of the upright frame, in fractions of its width and height."""

    left: float
    top: float
    right: float
    bottom: float

    def __post_init__(self) -> None:
        if not all(isinstance(edge, Real) and 0 <= float(edge) <= 1 for edge in astuple(self)):
            raise ConfigError(f"{self}: edges are fractions of the frame, from 0 to 1")
        if self.left >= self.right or self.top >= self.bottom:
            raise ConfigError(f"{self}: needs left < right and top < bottom")


WHOLE = Box(0, 0, 1, 1)


@dataclass(frozen=True, slots=True)
class Origin:
    """What identifies a frame, and later its prediction."""

    source: str
    number: int | None = None
    captured_at: float | None = None  # wall clock, for records
    timestamp: float | None = None  # monotonic or media seconds, for intervals
    region: str | None = None
    folder: str | None = None  # or its given name, for a file that is one of a series
    live: bool = False  # more will come, so a frame that cannot be decoded is only skipped

    @property
    def feed(self) -> str:
        """The camera, video or folder that it is one frame of."""
        return self.folder or self.source

    @property
    def key(self) -> tuple[str, str | None]:
        """The same for all the frames that show one place over time."""
        return self.feed, self.region


class HasOrigin:
    """Shorthands for the fields of `origin`."""

    __slots__ = ()
    origin: Origin

    @property
    def source(self) -> str:
        return self.origin.source

    @property
    def number(self) -> int | None:
        return self.origin.number

    @property
    def captured_at(self) -> float | None:
        return self.origin.captured_at

    @property
    def region(self) -> str | None:
        return self.origin.region
