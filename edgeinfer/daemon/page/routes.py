"""The page's files, and the routes under /page/ that only it uses."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from edgeinfer.daemon.history import History
from edgeinfer.daemon.page import history as history_page
from edgeinfer.daemon.page import overview, pipeline, regions, setup, teaching
from edgeinfer.daemon.site import Site

_STATIC = Path(__file__).with_name("static")
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def page_routes(site: Site, history: History) -> list[BaseRoute]:
    routes = [
        *overview.routes(site),
        *pipeline.routes(site),
        *setup.routes(site),
        *regions.routes(site),
        *teaching.routes(site, history),
        *history_page.routes(site, history),
    ]
    files = [file for file in _STATIC.rglob("*") if file.suffix in _MEDIA_TYPES]
    return [
        *(_with_lock(route, site) for route in routes),
        _file_route("/", _STATIC / "index.html"),
        *(_file_route(f"/static/{file.relative_to(_STATIC).as_posix()}", file) for file in files),
    ]


def _with_lock(route: Route, site: Site) -> Route:
    """A locked page can only be looked at."""
    methods = route.methods or set()
    if "GET" in methods:
        return route

    async def unless_locked(request: Request) -> Response:
        site.check_unlocked()
        response: Response = await route.endpoint(request)
        return response

    return Route(route.path, unless_locked, methods=methods)


def _file_route(path: str, file: Path) -> Route:
    def serve(_: Request) -> Response:
        return Response(file.read_bytes(), media_type=_MEDIA_TYPES[file.suffix])

    return Route(path, serve)
