"""A session in a process of its own. Unlike a thread stuck in a driver, it can be killed."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO, Any

from edgeinfer.errors import DeviceLostError, EdgeInferError
from edgeinfer.runtime.session import Facts, LocalSession, Plan
from edgeinfer.runtime.tensors import Array, write_into

_PROGRAM = "from edgeinfer.runtime.worker import serve; serve()"
_Requests = SimpleQueue["tuple[object, SimpleQueue[Any]] | None"]


class WorkerSession:
    """Takes one call at a time. Once it has raised `DeviceLostError`, it is dead."""

    def __init__(self, plan: Plan, *, deadline: float, compile_deadline: float) -> None:
        # Not multiprocessing, which would run the user's main script again.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        self._deadline = deadline
        self._turn = threading.Lock()
        self._requests: _Requests = SimpleQueue()
        self._kill = weakref.finalize(self, _kill, self.process, self._requests)
        # Writing to a hung process blocks just as reading does, so a courier does both.
        threading.Thread(target=_carry, args=(self.process, self._requests), daemon=True).start()
        try:
            self.facts: Facts = self._ask(plan, compile_deadline, "loading the model")
        except BaseException:
            self._kill()
            raise

    def run(
        self, names: Sequence[str], feeds: Mapping[str, Array], into: Mapping[str, Array]
    ) -> list[Array]:
        outputs = self._ask(("run", names, feeds, {}), self._deadline, "a call")
        return write_into(into, names, outputs)

    def end_profiling(self) -> list[dict[str, Any]]:
        return list(self._ask(("end_profiling",), self._deadline, "reading the profile"))

    def close(self) -> None:
        with self._turn:
            self._kill()

    def _ask(self, request: object, deadline: float, doing: str) -> Any:
        answers: SimpleQueue[Any] = SimpleQueue()
        with self._turn:
            if not self._kill.alive:
                raise DeviceLostError("the worker process is gone")
            self._requests.put((request, answers))
            try:
                answer = answers.get(timeout=min(deadline, threading.TIMEOUT_MAX))
            except Empty:
                answer = DeviceLostError(f"{doing} took over {deadline:g} s")
            if isinstance(answer, DeviceLostError):
                self._kill()
        if isinstance(answer, Exception):
            raise answer
        return answer


def _carry(process: "subprocess.Popen[bytes]", requests: _Requests) -> None:
    assert process.stdin
    assert process.stdout
    with suppress(OSError), process.stdin, process.stdout:
        for request, answers in iter(requests.get, None):
            try:
                _send(request, process.stdin)
                answers.put(pickle.load(process.stdout))
            except (OSError, EOFError, pickle.UnpicklingError):
                answers.put(DeviceLostError(f"the worker process ended with {process.wait()}"))


def _kill(process: "subprocess.Popen[bytes]", requests: _Requests) -> None:
    requests.put(None)
    process.kill()
    with suppress(subprocess.TimeoutExpired):  # a driver can hold even a killed process
        process.wait(timeout=2)


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def serve() -> None:
    """The worker's main function. It lives until its parent closes the pipe, or dies."""
    for stop in (signal.SIGINT, signal.SIGTERM):  # the parent may still be finishing its work
        signal.signal(stop, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # drivers print
    requests: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)  # even while the main thread is stuck

    threading.Thread(target=listen, daemon=True).start()
    session = None
    while True:
        request = requests.get()
        try:
            if isinstance(request, Plan):
                session = LocalSession(request)
                _send(session.facts, answers)
            else:
                _send(getattr(session, request[0])(*request[1:]), answers)
        except EdgeInferError as error:
            _send(error, answers)
