"""The history of events and visits, as pages of JSON, as CSV, and as pictures."""

import csv
import io
import re
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from datetime import datetime
from urllib.parse import quote

from anyio import to_thread
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from edgeinfer.daemon.api.limits import Claim
from edgeinfer.daemon.api.replies import json_reply, whole_number
from edgeinfer.daemon.history import History
from edgeinfer.daemon.history.entries import WHOLE_PICTURE, milliseconds
from edgeinfer.daemon.history.queries import Fields, Filter, Page, Position
from edgeinfer.errors import suggestion
from edgeinfer.sinks.files.csv_table import cell

PAGE, LARGEST_PAGE = 100, 1000
FILTERS = "camera", "region", "whole", "label", "after", "before"

_CURSOR = re.compile(r"(-?[0-9]{1,15})_([0-9]{1,18})")
_COLUMNS = (
    *("time", "camera", "region", "label", "score", "previous", "changed_from", "first"),
    *("duration", "box", "source", "id"),
)
_UNCHANGING = {"Cache-Control": "private, max-age=86400, immutable"}


class HistoryRoutes:
    def __init__(self, history: History) -> None:
        self._history = history

    def routes(self) -> list[Route]:
        return [
            Route("/v1/history", self.page),
            Route("/v1/history.csv", self.table),
            Route("/v1/history/{id:path}/picture", self.picture),
            Route("/v1/history/{id:path}/thumbnail", self.thumbnail),
        ]

    async def page(self, request: Request) -> Response:
        filter = filter_of(request, "limit")
        limit = whole_number(_given(request), "limit") or PAGE
        if limit > LARGEST_PAGE:
            raise HTTPException(400, f"limit must be at most {LARGEST_PAGE}, not {limit}")
        records, older = await self._history.page(filter, limit)
        for record in records:
            if "picture" in record:
                path = f"/v1/history/{quote(str(record['id']), safe='')}"
                record["picture"] |= {"url": f"{path}/picture", "thumbnail": f"{path}/thumbnail"}
        cursor = f"{older.time}_{older.number}" if older else None
        reply = json_reply({"events": records, "next": cursor})
        Claim.of(request).add(len(reply.body))
        return reply

    async def table(self, request: Request) -> Response:
        filter = filter_of(request)
        first = await self._history.page(filter, LARGEST_PAGE)  # while a failure can still be told
        headers = {"Content-Disposition": 'attachment; filename="history.csv"'}
        return StreamingResponse(self._csv(filter, first), headers=headers, media_type="text/csv")

    async def picture(self, request: Request) -> Response:
        return _jpeg_reply(request, await self._history.picture(request.path_params["id"]))

    async def thumbnail(self, request: Request) -> Response:
        return _jpeg_reply(request, await self._history.thumbnail(request.path_params["id"]))

    async def _csv(self, filter: Filter, page: Page) -> AsyncIterator[bytes]:
        yield ",".join(_COLUMNS).encode() + b"\n"
        while True:
            yield await to_thread.run_sync(_csv_rows, page.records)
            if page.next is None:
                return
            page = await self._history.page(replace(filter, before=page.next), LARGEST_PAGE)


def filter_of(request: Request, *other_names: str) -> Filter:
    """The filter in the query. A misspelt name is refused, since it would let all through."""
    names = [*FILTERS, *other_names]
    for name in request.query_params:
        if name not in names:
            raise HTTPException(400, f"no parameter {name[:50]!r}; {suggestion(name[:50], names)}")
    given = _given(request)
    filter = Filter(given.get("camera"), given.get("region"), given.get("label"))
    if "whole" in given:
        if given["whole"] != "true" or filter.region:
            raise HTTPException(400, "whole can only be true, and stands in place of a region")
        filter = replace(filter, region=WHOLE_PICTURE)
    if "after" in given:
        filter = replace(filter, after=_time("after", given["after"]))
    if "before" in given:
        filter = replace(filter, before=_position(given["before"]))
    return filter


def _given(request: Request) -> dict[str, str]:
    return {name: text for name, text in request.query_params.items() if text}


def _position(text: str) -> Position:
    cursor = _CURSOR.fullmatch(text)
    return Position(*map(int, cursor.groups())) if cursor else Position(_time("before", text))


def _time(name: str, text: str) -> int:
    with_plus = re.sub(r"([T ][\d:.]+) ", r"\1+", text[:50])  # a query reads a bare + as a space
    try:
        return milliseconds(datetime.fromisoformat(with_plus))
    except ValueError:
        wanted = "a time such as 2026-05-01T06:00:00Z"
        if name == "before":
            wanted += ", or the `next` of a page"
        raise HTTPException(400, f"{name} must be {wanted}, not {text[:50]!r}") from None


def _csv_rows(records: Iterable[Fields]) -> bytes:
    text = io.StringIO()
    rows = ([cell(record.get(column)) for column in _COLUMNS] for record in records)
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")


def _jpeg_reply(request: Request, jpeg: bytes | None) -> Response:
    if jpeg is None:
        raise HTTPException(404, "the history has no picture of that event")
    Claim.of(request).add(len(jpeg))
    return Response(jpeg, headers=_UNCHANGING, media_type="image/jpeg")
