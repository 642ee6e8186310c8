"""The routes, and the gate that every request passes."""

from collections import Counter
from collections.abc import Callable, Sequence

from anyio.abc import TaskGroup
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route, Router
from starlette.types import Message, Receive, Scope, Send

from edgeinfer import errors, log
from edgeinfer.daemon.api import openapi
from edgeinfer.daemon.api.access import HEALTH_ROUTES, Access
from edgeinfer.daemon.api.cameras import CameraRoutes
from edgeinfer.daemon.api.history import HistoryRoutes
from edgeinfer.daemon.api.images import ImageRoutes
from edgeinfer.daemon.api.inference import InferenceRoutes
from edgeinfer.daemon.api.limits import MEMORY, Budget, Claim
from edgeinfer.daemon.api.metrics import Metrics
from edgeinfer.daemon.api.replies import json_reply
from edgeinfer.daemon.api.request_queue import RequestQueues
from edgeinfer.daemon.history import History
from edgeinfer.daemon.refusals import ConflictError, GoneError, LockedError
from edgeinfer.daemon.site import Site
from edgeinfer.daemon.status import status_of
from edgeinfer.store import StorageError
from edgeinfer.stream.station import unwrap_group

_POLICY = (
    b"default-src 'self'; img-src 'self' blob: data:; object-src 'none'; base-uri 'none'; "
    b"form-action 'self'; frame-ancestors 'none'"
)
_HEADERS = {
    b"content-security-policy": _POLICY,
    b"x-content-type-options": b"nosniff",
    b"cross-origin-resource-policy": b"same-origin",
    b"referrer-policy": b"same-origin",
    b"cache-control": b"no-store",
}
_PIECE = 256 << 10
_STATUSES: dict[type[Exception], int] = {
    LockedError: 403,
    GoneError: 404,
    ConflictError: 409,
    errors.DeviceError: 503,
    errors.ClosedError: 503,
    StorageError: 507,
    errors.EdgeInferError: 400,
}


class App:
    """An ASGI application. `tasks` holds the streams that serve its requests."""

    def __init__(
        self,
        site: Site,
        history: History,
        token: str,
        tasks: TaskGroup,
        page: Sequence[BaseRoute] = (),
    ) -> None:
        self._access = Access(token)
        self._memory = Budget(MEMORY)
        self._answers = Counter[int]()
        queues = RequestQueues(site, tasks)
        cameras = CameraRoutes(site)
        live, ready = HEALTH_ROUTES
        self.routes = [
            Route("/v1/classify", ImageRoutes(queues).classify, methods=["POST"]),
            _get("/v1/status", lambda: json_reply(status_of(site))),
            Route("/v1/events", cameras.events),
            Route("/v1/cameras/{name:path}/frame", cameras.frame),
            Route("/v1/cameras/{name:path}/enabled", cameras.switch, methods=["PUT"]),
            *HistoryRoutes(history).routes(),
            _get(live, lambda: _health("live", not site.stuck)),
            _get(ready, lambda: _health("ready", site.is_ready)),
            *InferenceRoutes(queues).routes(),
            _get("/metrics", Metrics(site, queues, self._answers).reply),
            _get("/openapi.json", lambda: json_reply(openapi.describe())),
        ]
        self._router = Router([*self.routes, *page], redirect_slashes=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"] = self  # which makes the router raise its 404 and 405
        request = Request(scope)
        has_started = False

        async def send_guarded(message: Message) -> None:
            nonlocal has_started
            body = message.get("body", b"")
            if message["type"] == "http.response.start":
                has_started = True
                self._answers[message["status"]] += 1
                message["headers"] = _with_safe_headers(message.get("headers", []))
            elif len(body) > _PIECE:
                # In pieces, so that what a slow client has not read stays under its claim.
                for start in range(0, len(body), _PIECE):
                    await send(dict(message, body=body[start : start + _PIECE], more_body=True))
                message["body"] = b""
            await send(message)

        try:
            response = self._access.intercept(request)
            if response:
                return await response(scope, receive, send_guarded)
            with Claim.made_for(request, self._memory) as claim:
                await self._router(scope, claim.metering(receive), send_guarded)
        except ClientDisconnect:
            pass
        except Exception as error:
            if has_started:
                raise
            await _failure(unwrap_group(error))(scope, receive, send_guarded)


def _with_safe_headers(headers: list[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    own = dict(headers)
    return [*headers, *((name, value) for name, value in _HEADERS.items() if name not in own)]


def _get(path: str, answer: Callable[[], Response]) -> Route:
    async def on_the_loop(_: Request) -> Response:
        return answer()

    return Route(path, on_the_loop)


def _health(name: str, is_well: bool) -> Response:
    return json_reply({name: is_well}, 200 if is_well else 503)


def _failure(error: BaseException) -> Response:
    if isinstance(error, HTTPException):
        return json_reply({"error": error.detail}, error.status_code, error.headers)
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return json_reply({"error": str(error)}, status)
    log.warning("request failed", exc_info=error)
    return json_reply({"error": "an internal error; the daemon's log has the details"}, 500)
