"""Listens for HTTP until the site stops."""

from anyio.abc import TaskStatus

from edgeinfer.daemon.site import Site


async def serve_http(site: Site, *, task_status: TaskStatus[None]) -> None:
    task_status.started()
    await site.stopping.wait()
