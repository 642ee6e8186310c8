"""Why a change to the site is refused, where the request itself is well formed."""

from edgeinfer.errors import EdgeInferError


class GoneError(EdgeInferError):
    """What was to be changed is no longer there."""


class ConflictError(EdgeInferError):
    """It was changed elsewhere in the meantime, or its name is taken."""


class LockedError(EdgeInferError):
    """The config file has set it, or has locked the page."""
