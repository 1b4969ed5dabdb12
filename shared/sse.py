"""Server-sent events, read and written."""

from typing import Any

import orjson

HEARTBEAT = b": heartbeat\n\n"
MAX_EVENT_BYTES = 64 * 2**20
_BOM = b"\xef\xbb\xbf"


def sse_event(data: Any, *, name: str | None = None, number: int | None = None) -> bytes:
    head = b"" if number is None else b"id: %d\n" % number
    if name:
        head += b"event: %s\n" % name.encode()
    return head + b"data: " + orjson.dumps(data) + b"\n\n"


def typed_events(frames: list[dict[str, Any]]) -> bytes:
    """Each named by its `type`."""
    named = b"event: %s\ndata: %s\n\n"
    return b"".join([named % (frame["type"].encode(), orjson.dumps(frame)) for frame in frames])


class SseReader:
    """Yields each event's data. It works on bytes, so a read may end inside a character."""

    def __init__(self) -> None:
        self._partial_line = bytearray()
        self._data: list[bytes] = []
        self._size = 0
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        *lines, rest = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")
        if lines and self._partial_line:
            lines[0] = bytes(self._partial_line) + lines[0]
            self._partial_line.clear()
        self._partial_line += rest
        events = []
        for line in lines:
            if not line:
                if self._data:
                    events.append(b"\n".join(self._data))
                self._data, self._size = [], 0
            elif (line := line.removeprefix(_BOM)).startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
                self._size += len(line)
        if self._size + len(self._partial_line) > MAX_EVENT_BYTES:
            raise ValueError(f"an event is larger than {MAX_EVENT_BYTES} bytes")
        return events

    def end(self) -> list[bytes]:
        """Some servers omit the blank line after their last event."""
        self._after_cr = False
        return self.feed(b"\n\n")
