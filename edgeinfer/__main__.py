"""The `edgeinfer` program."""

import gc
from typing import NoReturn


def run() -> NoReturn:
    # Imports make many objects and no garbage, so the collector is kept off them, even at exit.
    gc.disable()
    from edgeinfer.cli import main, options, report  # noqa: F401

    gc.freeze()
    gc.enable()
    main()


if __name__ == "__main__":
    run()
