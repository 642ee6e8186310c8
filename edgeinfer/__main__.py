"""The `edgeinfer` program."""

import atexit
import gc
import os
import sys
import threading
from typing import NoReturn


def run() -> NoReturn:
    status = 1

    @atexit.register  # the first to be registered is the last to run
    def leave() -> None:
        """Skips Python's teardown: it is slow, and aborts if a thread is left in ONNX Runtime."""
        may_hold_files = "serve" in sys.argv[1:2]  # of the user's own steps, which it would flush
        if threading.active_count() > 1 or not may_hold_files:
            sys.stdout.flush()
            os._exit(status)

    # Imports make many objects and no garbage, so the collector is kept off them.
    gc.disable()
    from edgeinfer.cli import main, options, report  # noqa: F401

    gc.freeze()
    gc.enable()
    try:
        main()
    except SystemExit as end:
        status = end.code if isinstance(end.code, int) else int(end.code is not None)
        raise


if __name__ == "__main__":
    run()
