"""Keeps glibc from hoarding freed memory, which would look like a leak. Elsewhere it is idle."""

import ctypes
import platform

import anyio

_ARENA_MAX = -8  # from malloc.h
_ARENAS = 2
_TRIM_EVERY = 30.0  # seconds

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def share_arenas() -> None:
    """Call it before threads start.

    By default there are eight arenas for each core. A camera that reconnects gets a new thread
    and so the next arena, until each has grown to hold a decoder.
    """
    if _glibc:
        _glibc.mallopt(_ARENA_MAX, _ARENAS)


async def keep_trimming() -> None:
    """Gives back what a replaced model or a burst of requests has left."""
    while _glibc:
        await anyio.sleep(_TRIM_EVERY)
        _glibc.malloc_trim(0)
