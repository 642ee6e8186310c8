"""Tells a change that was made on a stale page from one that was made on a fresh one."""

import hashlib
import hmac
import os

import msgspec

from edgeinfer.daemon.refusals import ConflictError
from edgeinfer.daemon.settings import Endpoint

_KEY = os.urandom(16)  # without it, a revision would let a password be guessed


def revision_of(settings: msgspec.Struct | None) -> str:
    key = _KEY if isinstance(settings, Endpoint) else b""
    return hmac.new(key, msgspec.json.encode(settings), hashlib.sha256).hexdigest()[:16]


def check_revision(name: str, settings: msgspec.Struct, revision: str) -> None:
    if revision != revision_of(settings):
        raise ConflictError(f"{name} may have been changed elsewhere; look at it again first")
