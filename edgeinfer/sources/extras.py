"""The check for the packages of the `camera` extra."""

from importlib import import_module

from edgeinfer.errors import MissingExtraError


def require(package: str, purpose: str) -> None:
    try:
        import_module(package)
    except ImportError:
        raise MissingExtraError(purpose, "camera") from None
