"""Checking a batch's input, and cutting it into chunks, without ever holding it whole."""

import codecs
from collections.abc import AsyncGenerator, AsyncIterable
from hashlib import sha256
from typing import Any

import orjson

from shared.core.errors import CortexError, InvalidRequest
from shared.core.json_input import read_json
from shared.llm.conversation import Json

MAX_REQUESTS = 50_000
"""Limit: Requests in one batch. With more, the batch fails before any is sent."""
MAX_ERRORS = 100
MAX_CUSTOM_ID = 512
"""Limit: Characters of a request's `custom_id`. With more, the batch fails before any is sent."""
CHUNK_LINES, CHUNK_BYTES = 500, 2 * 2**20
FIELDS = {"custom_id", "method", "url", "body"}


async def in_utf8(pieces: AsyncIterable[bytes], named: str | None) -> AsyncGenerator[bytes, None]:
    """Windows PowerShell writes UTF-16, with a mark. Raises `UnicodeError`."""
    decoder: codecs.IncrementalDecoder | None = None
    is_first = True
    async for piece in pieces:
        if is_first and piece.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            decoder = codecs.getincrementaldecoder("utf-16")()
        elif is_first and named:
            decoder = codecs.getincrementaldecoder(named)()
        is_first = False
        yield decoder.decode(piece).encode() if decoder else piece
    if decoder:
        yield decoder.decode(b"", final=True).encode()


class InputReader:
    """It checks what makes a line a request. What is wrong in a body fails only that line."""

    def __init__(self, endpoint: str, max_line_bytes: int) -> None:
        self.errors: list[Json] = []
        self.has_given_up = False
        self._endpoint = endpoint
        self._max_line_bytes = max_line_bytes
        self._partial = bytearray()
        self._number = 0  # Of the latest line. Blank ones count, as they do in an editor.
        self._lines_by_id: dict[bytes, int] = {}
        self._models: set[str] = set()
        self._chunks: list[list[bytes]] = [[]]
        self._chunk_bytes = 0

    @property
    def model(self) -> str | None:
        return next(iter(self._models)) or None if len(self._models) == 1 else None

    def feed(self, piece: bytes) -> list[list[bytes]]:
        """The chunks that are now full."""
        *lines, rest = piece.split(b"\n")
        for line in lines:
            if self.has_given_up:
                break
            self._take(bytes(self._partial) + line)
            self._partial.clear()
        self._partial += rest
        if len(self._partial) > self._max_line_bytes and not self.has_given_up:
            self._take(bytes(self._partial))
            self.has_given_up = True
        *full, last = self._chunks
        self._chunks = [last]
        return full

    def end(self) -> list[list[bytes]]:
        chunks = self.feed(b"\n") + self._chunks
        if not (self._lines_by_id or self.errors):
            self.refuse(InvalidRequest("The file has no requests.", code="empty_file"), None)
        return [chunk for chunk in chunks if chunk]

    def refuse(self, error: CortexError, line: int | None) -> None:
        found = {"code": error.code, "message": error.message, "param": error.field, "line": line}
        self.errors.append(found)
        if len(self.errors) == MAX_ERRORS:
            self.has_given_up = True

    def _take(self, raw: bytes) -> None:
        self._number += 1
        # Files that were joined have a mark at the start of each.
        line = raw.removeprefix(codecs.BOM_UTF8).strip()
        try:
            if len(raw) > self._max_line_bytes:
                message = f"The line is over the limit of {self._max_line_bytes} bytes."
                raise InvalidRequest(message, code="line_too_long")
            if line:
                self._check(_parsed(line))
                self._add(line)
        except CortexError as error:
            self.refuse(error, self._number)

    def _check(self, request: Json) -> None:
        if len(self._lines_by_id) == MAX_REQUESTS:
            self.has_given_up = True
            message = f"A batch is limited to {MAX_REQUESTS} requests."
            raise InvalidRequest(message, code="too_many_requests")
        name = request.get("custom_id")
        if not (isinstance(name, str) and 0 < len(name) <= MAX_CUSTOM_ID):
            raise _wrong("custom_id", f"should be text of 1 to {MAX_CUSTOM_ID} characters")
        first = self._lines_by_id.setdefault(sha256(name.encode()).digest(), self._number)
        if first != self._number:
            raise _wrong("custom_id", f"is also that of line {first}", "duplicate_custom_id")
        if unknown := request.keys() - FIELDS:
            raise _wrong(min(unknown)[:100], "is not a field of a line. It may belong in `body`")
        if request.get("method", "POST") != "POST":
            raise _wrong("method", "should be POST")
        if request.get("url", self._endpoint) != self._endpoint:
            raise _wrong("url", f"should be the batch's, {self._endpoint}", "mismatched_endpoint")
        if not isinstance(request.get("body"), dict):
            raise _wrong("body", "should be an object")
        if len(self._models) < 2:
            self._models.add(str(request["body"].get("model") or "")[:200])

    def _add(self, line: bytes) -> None:
        if len(self._chunks[-1]) == CHUNK_LINES or self._chunk_bytes >= CHUNK_BYTES:
            self._chunks.append([])
            self._chunk_bytes = 0
        self._chunks[-1].append(line)
        self._chunk_bytes += len(line)


def _parsed(line: bytes) -> Json:
    try:
        request: Any = read_json(line, "The line")
    except orjson.JSONDecodeError as error:
        message = f"The line is not valid JSON: {error.msg}, at column {error.colno}."
        raise InvalidRequest(message, code="invalid_json_line") from None
    if not isinstance(request, dict):
        raise InvalidRequest("The line should be one JSON object.", code="invalid_json_line")
    return request


def _wrong(field: str, problem: str, code: str | None = None) -> InvalidRequest:
    return InvalidRequest(f"{field}: {problem}", field=field, code=code)
