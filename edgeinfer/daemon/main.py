"""The daemon's life: start, signals, reloads, the watchdog, and the stop."""

import asyncio

import anyio
from anyio import to_thread

from edgeinfer import log, process
from edgeinfer.daemon import systemd
from edgeinfer.daemon.config.files import ConfigFiles
from edgeinfer.daemon.history import History
from edgeinfer.daemon.server import serve_http
from edgeinfer.daemon.site import Site
from edgeinfer.errors import DeliveryError
from edgeinfer.stream.station import unwrap_group

POLL_SECONDS = 1.0
TRIM_SECONDS = 30.0


def run_daemon(files: ConfigFiles) -> None:
    process.share_arenas()
    try:
        anyio.run(_serve, files)
    except BaseExceptionGroup as group:
        raise unwrap_group(group) from None


async def _serve(files: ConfigFiles) -> None:
    reload_wanted = asyncio.Event()
    process.on_signal(["SIGHUP"], reload_wanted.set)
    site = Site(files)
    process.on_signal(["SIGTERM", "SIGINT"], site.stopping.set)
    async with History(site).running() as history, site.running(), anyio.create_task_group() as web:
        await web.start(serve_http, site, history)  # first, to answer health checks meanwhile
        async with anyio.create_task_group() as background:
            background.start_soon(_load_and_reload, site, reload_wanted)
            background.start_soon(_feed_watchdog, site)
            background.start_soon(_trim_heap)
            await site.stopping.wait()
            background.cancel_scope.cancel()
        systemd.notify("STOPPING=1")
        log.info("stopping")
    if site.losses:
        raise DeliveryError("; ".join(map(str, site.losses)))


async def _load_and_reload(site: Site, wanted: asyncio.Event) -> None:
    await site.load()
    systemd.notify("READY=1")
    log.info("ready", models=list(site.models), cameras=list(site.cameras.runners))
    last_seen = None
    while True:
        with anyio.move_on_after(POLL_SECONDS):
            await wanted.wait()
        seen = await to_thread.run_sync(site.files.stamps, abandon_on_cancel=True)
        is_new = seen != site.files.as_read
        has_settled = seen == last_seen  # a file that is being written is left alone
        last_seen = seen
        if wanted.is_set() or (is_new and has_settled):
            wanted.clear()
            await site.reload()
            one_line = " ".join((site.problem or "running").split())
            systemd.notify(f"STATUS={one_line}")


async def _feed_watchdog(site: Site) -> None:
    period = systemd.watchdog_period()
    while period:
        stuck = site.stuck
        if stuck:
            log.warning("stuck; letting the watchdog restart the daemon", stages=stuck)
        else:
            systemd.notify("WATCHDOG=1")
        await anyio.sleep(period / 3)


async def _trim_heap() -> None:
    """Give back what a replaced model or a burst of requests has left."""
    while True:
        await anyio.sleep(TRIM_SECONDS)
        process.trim()
