"""Structured logs, through the application's structlog set-up or else the `logging` module."""

import logging
import sys
from functools import partial

_standard = logging.getLogger("edgeinfer")


def _log(level: int, event: str, /, **fields: object) -> None:
    # Importing structlog takes a third of a warm start, so a quiet run goes without.
    if "structlog" not in sys.modules and not _standard.isEnabledFor(level):
        return
    import structlog

    if structlog.is_configured():
        logger = structlog.get_logger("edgeinfer")
    else:  # structlog's own default would print among the results, on standard output
        logger = structlog.wrap_logger(_standard, [structlog.dev.ConsoleRenderer(colors=False)])
    logger.log(level, event, **fields)


debug = partial(_log, logging.DEBUG)
info = partial(_log, logging.INFO)
warning = partial(_log, logging.WARNING)
