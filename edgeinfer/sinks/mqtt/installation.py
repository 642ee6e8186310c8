"""What a daemon tells its MQTT sink about itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from edgeinfer.store import Store


@dataclass(frozen=True)
class Camera:
    """What the sink must know of a camera before any of its results has come."""

    regions: Mapping[str | None, str | None]  # each with its `on` label
    has_other_regions: bool  # it may, since its steps are the user's
    source: str  # a digest, the same for any installation that watches this very camera
    model: str  # the kind of device
    enabled: bool = True
    # The regions with visits in place of labels. A user's steps may give either, or both.
    visited: frozenset[str | None] = frozenset()


@dataclass(eq=False)
class Installation:
    """One daemon. It calls `set_cameras` after each change, and the sink follows."""

    id: str  # lasting, and different on every box
    store: Store  # for the names that it holds, and the changes that may have been missed
    cameras: Mapping[str, Camera] = field(default_factory=dict)
    removed: frozenset[str] = frozenset()  # the cameras that it had earlier in this run
    url: str | None = None  # of the page
    switch: Callable[[str, bool], None] | None = None  # obeys a command; any thread may call it

    def set_cameras(self, cameras: Mapping[str, Camera]) -> None:
        """Replace the cameras. The sink notices a new mapping, but not a change within one."""
        self.removed = self.removed.union(self.cameras).difference(cameras)
        self.cameras = cameras

    def has_label(self, feed: str, region: str | None) -> bool:
        """Whether that place is still watched for its label."""
        return self._has(feed, region, visits=False)

    def has_visits(self, feed: str, region: str | None) -> bool:
        """Whether that place is still watched for visits."""
        return self._has(feed, region, visits=True)

    def _has(self, feed: str, region: str | None, *, visits: bool) -> bool:
        camera = self.cameras.get(feed)
        if camera is None:  # a user's steps may have added the source
            return feed not in self.removed
        if camera.has_other_regions:
            return True
        return region in camera.regions and (region in camera.visited) == visits
