"""The messages of RTSP. Their heads are those of HTTP."""

import io
import re
from dataclasses import dataclass
from http.client import HTTPException, HTTPMessage, parse_headers

_MAX_BYTES = 1 << 20
_END_OF_HEAD = re.compile(rb"\r?\n\r?\n")


@dataclass
class Message:
    """A request or an answer."""

    line: str
    headers: HTTPMessage
    body: bytes = b""

    @property
    def status(self) -> int | None:
        """None for a request."""
        match = re.match(r"RTSP/\S+ +(\d{3})", self.line)
        return int(match[1]) if match else None

    @property
    def challenges(self) -> list[str]:
        return self.headers.get_all("WWW-Authenticate", [])

    def __bytes__(self) -> bytes:
        lines = [self.line, *(f"{name}: {value}" for name, value in self.headers.items())]
        return "\r\n".join([*lines, "", ""]).encode("latin-1") + self.body


def take_message(data: bytearray) -> Message | None:
    """Remove the message at the start of `data`, once all of it is there."""
    end = _END_OF_HEAD.search(data)
    if end:
        head = io.BytesIO(data[: end.end()].lstrip())
        line = head.readline().decode("latin-1").strip()
        headers = parse_headers(head)
        size = end.end() + max(0, int(headers.get("Content-Length", 0)))
        if len(data) >= size:
            message = Message(line, headers, bytes(data[end.end() : size]))
            del data[:size]
            return message
    if len(data) > _MAX_BYTES:
        raise HTTPException("the message is too long")
    return None


def take_packets(data: bytearray) -> bytearray:
    """Remove the whole media packets at the start of `data`. They come between the messages."""
    end = 0
    while len(data) >= end + 4 and data[end] == ord("$"):
        next_end = end + 4 + (data[end + 2] << 8 | data[end + 3])
        if next_end > len(data):
            break
        end = next_end
    packets = data[:end]
    del data[:end]
    return packets
