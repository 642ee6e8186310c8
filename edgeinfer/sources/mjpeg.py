"""Cuts an MJPEG stream into its pictures."""

import re
from http.client import HTTPResponse

from edgeinfer.sources.live import OfflineError

MAX_PICTURE_BYTES = 64 << 20
_MAX_HEAD_BYTES = 64 << 10
_MAX_SKIPPED_BYTES = 4 << 20  # an ESP32-CAM sends a whole picture before its first boundary
# The boundary is taken from the body, since cameras often declare another.
_PART_HEAD = re.compile(
    rb"(?:^|\n)(?P<boundary>--[\t -~]+)\r?\n(?P<headers>(?:[^\r\n]+\r?\n)*)\r?\n"
)
_LENGTH = re.compile(rb"^content-length:\s*(\d{1,18})", re.IGNORECASE | re.MULTILINE)


def check_picture_size(size: int) -> None:
    """Raise `OfflineError` for a picture of more bytes than any camera should send."""
    if size > MAX_PICTURE_BYTES:
        raise OfflineError(f"a picture is over {MAX_PICTURE_BYTES >> 20} MiB")


class MultipartReader:
    """Reads the parts of `body`, whose first bytes, `start`, have been read already."""

    def __init__(self, body: HTTPResponse, start: bytes) -> None:
        self._body = body
        self._unread = start
        self._buffer = memoryview(bytearray())

    def next_part(self) -> memoryview:
        """It is valid until the next call: new memory for each costs more than the reading."""
        head = self._read_head()
        length = _LENGTH.search(head["headers"])
        if length:
            return self._read_exactly(int(length[1]))
        return self._read_until(head["boundary"])

    def _read_head(self) -> re.Match[bytes]:
        skipped = 0
        while True:
            head = _PART_HEAD.search(self._unread)
            if head:
                self._unread = self._unread[head.end() :]
                return head
            skipped += max(0, len(self._unread) - _MAX_HEAD_BYTES)
            self._unread = self._unread[-_MAX_HEAD_BYTES:]
            data = self._body.read1(max(512, len(self._unread)))
            if skipped > _MAX_SKIPPED_BYTES or (skipped and not data):
                raise OfflineError("the stream is not MJPEG")
            if not data:
                raise OfflineError.closed()
            self._unread += data

    def _read_exactly(self, size: int) -> memoryview:
        check_picture_size(size)
        if size > len(self._buffer):
            self._buffer = memoryview(bytearray(size + size // 4))
        part = self._buffer[:size]
        start = self._unread[:size]
        self._unread = self._unread[size:]
        part[: len(start)] = start
        rest = part[len(start) :]
        if rest and self._body.readinto(rest) < len(rest):
            raise OfflineError.closed()
        return part

    def _read_until(self, boundary: bytes) -> memoryview:
        data = bytearray(self._unread)
        end = data.find(boundary)
        while end < 0:
            check_picture_size(len(data))
            searched = max(0, len(data) - len(boundary))
            data += self._read_some(64 << 10)
            end = data.find(boundary, searched)
        self._unread = bytes(data[end:])
        return memoryview(data)[:end]

    def _read_some(self, most: int) -> bytes:
        data = self._body.read1(most)
        if not data:
            raise OfflineError.closed()
        return data
