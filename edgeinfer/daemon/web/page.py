"""The page's routes."""

from starlette.routing import BaseRoute

from edgeinfer.daemon.site import Site


def routes(site: Site) -> list[BaseRoute]:
    return []
