"""Starts the next few generators on other cores while the values of one are taken."""

import contextvars
import itertools
import threading
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import TypeAlias, TypeVar

from edgeinfer.runtime.cores import usable_cores

T = TypeVar("T")
Part: TypeAlias = Generator[T, None, None]

_MOST_AHEAD = 4  # parts, each of which may hold a decoder
_HEAD = 4  # values that are made before their part's turn
_THREAD_NAME = "edgeinfer ahead"


def overlapped(parts: Iterable[Part[T]]) -> Part[T]:
    """The values of all `parts` in order. A part's error is raised in its turn."""
    ahead = min(usable_cores(), _MOST_AHEAD)
    started: deque[tuple[Part[T], list[T], Future[None]]] = deque()

    def finish_oldest() -> Part[T]:
        part, head, future = started[0]
        future.exception()  # waits, and what was made before an error comes first
        while head:
            yield head.pop(0)
        future.result()
        started.popleft()
        with closing(part):
            yield from part

    pool = ThreadPoolExecutor(ahead, thread_name_prefix=_THREAD_NAME)
    try:
        for part in parts:
            # A part that is itself ahead starts no others, or their memory would multiply.
            if not started and threading.current_thread().name.startswith(_THREAD_NAME):
                yield from part
                continue
            head: list[T] = []
            context = contextvars.copy_context()  # so that `stopping()` works in the part
            future = pool.submit(context.run, head.extend, itertools.islice(part, _HEAD))
            started.append((part, head, future))
            if len(started) > ahead:
                yield from finish_oldest()
        while started:
            yield from finish_oldest()
    finally:
        pool.shutdown(cancel_futures=True)
        for part, _, _ in started:
            part.close()
