"""Reads a source on a thread of its own, so that silence shows and each arrival is timed."""

import contextvars
import queue
import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any, TypeVar

from edgeinfer.sources.sockets import LONGEST_CALL
from edgeinfer.stream import stopping

T = TypeVar("T")

_GLANCE = 0.1
_BACKLOG = 64
_END = object()


def read_ahead(
    read: Callable[[], Generator[T | None, None, None]], timeout: float
) -> Generator[tuple[T, float] | None, None, None]:
    """Each value of `read()` with the time it came, and None after every `timeout` of silence.

    `read` yields None while it has nothing, which lets its thread be ended.
    """
    arrivals: queue.SimpleQueue[tuple[Any, float]] = queue.SimpleQueue()
    done, stop = threading.Event(), stopping()

    def work() -> None:
        try:
            with closing(read()) as values:
                for value in values:
                    if value is not None:
                        arrivals.put((value, time.monotonic()))
                    while arrivals.qsize() >= _BACKLOG and not done.wait(_GLANCE):
                        pass
                    if done.is_set():
                        return
            arrivals.put((_END, 0))
        except BaseException as error:
            arrivals.put((error, 0))

    run = contextvars.copy_context().run
    thread = threading.Thread(target=run, args=[work], name="edgeinfer reader", daemon=True)
    thread.start()
    try:
        heard = time.monotonic()
        while not stop.is_set():
            try:
                value, heard = arrivals.get(timeout=_GLANCE)
            except queue.Empty:
                if time.monotonic() - heard >= timeout:
                    yield None
                    heard = time.monotonic()
                continue
            if value is _END:
                return
            if isinstance(value, BaseException):
                raise value
            yield value, heard
    finally:
        done.set()
        thread.join(LONGEST_CALL + 2 * _GLANCE)
