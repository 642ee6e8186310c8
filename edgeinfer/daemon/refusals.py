"""Why a change to the site is refused, where the request itself is well formed."""

from typing import Self

from edgeinfer.errors import EdgeInferError


class GoneError(EdgeInferError):
    """What was to be changed is no longer there."""

    @classmethod
    def camera(cls, name: str) -> Self:
        return cls(f"there is no camera {name[:200]!r}; it was renamed or removed")


class ConflictError(EdgeInferError):
    """It was changed elsewhere in the meantime, or its name is taken."""


class LockedError(EdgeInferError):
    """The config file has set it, or has locked the page."""
