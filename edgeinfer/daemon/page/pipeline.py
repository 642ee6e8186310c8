"""A camera's steps as its user knows them, without those that the daemon adds for itself."""

import time
from collections.abc import Sequence
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from edgeinfer.daemon.api.replies import json_reply
from edgeinfer.daemon.page.requests import runner_of
from edgeinfer.daemon.site import Site
from edgeinfer.stream.stats import StageStats

_PLUMBING = {
    "announce",
    "by_region",
    "catch",
    "deliver",
    "fork",
    "found",
    "observe",
    "set aside",
    "unbatch",
}
_TITLES = {"look": "shrink for gate", "reduce": "shrink for motion"}


def routes(site: Site) -> list[Route]:
    async def pipeline(request: Request) -> Response:
        runner = runner_of(site, request.query_params.get("camera", ""))
        return json_reply({"clock": time.monotonic(), "chains": _chains(runner.stats)})

    return [Route("/page/pipeline", pipeline)]


def _chains(stages: Sequence[StageStats]) -> list[list[dict[str, Any]]]:
    """Each branch of a fork is a chain. The source is left out, as waiting for it is no load."""
    chains: list[list[dict[str, Any]]] = [[]]
    for stage in stages[1:]:
        if stage.name.startswith("fork "):
            chains.append([])
        elif stage.name not in _PLUMBING:
            name = _TITLES.get(stage.name, stage.name)
            chains[-1].append({"name": name, "p50": stage.p50, "busy": stage.busy / stage.workers})
    return [chain for chain in chains if chain]
