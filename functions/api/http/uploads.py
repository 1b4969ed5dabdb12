"""Multipart bodies, read as they arrive. Each file goes straight to the store."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from email.utils import collapse_rfc2231_value
from typing import Annotated, Any

from pydantic import WithJsonSchema
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import ClientDisconnect

from functions.api.http.call import Call
from functions.api.http.named_user import FIELDS as USER_FIELDS
from functions.api.http.openapi import BINARY
from shared.core.errors import CortexError, InvalidRequest, TooLarge
from shared.files.files import PIECE_BYTES
from shared.files.records import StoredFile, in_encoding
from shared.storage.blobs import regrouped

MAX_PARTS = 200
"""Limit: Parts of a multipart form. More are refused."""
MAX_FIELD_BYTES = 2**20
"""Limit: Bytes of a multipart form's fields, without its files. More are refused."""
DRAIN_SECONDS = 5
Event = dict[bytes, bytes] | bytes | None  # A part's headers, a piece of it, or its end.
Upload = Annotated[bytes, WithJsonSchema(BINARY)]  # A file, in the description of a form.


@dataclass
class MultipartForm:
    """A name that ends in `[]` is kept without it."""

    fields: dict[str, list[str]] = field(default_factory=dict)
    files: dict[str, list[StoredFile]] = field(default_factory=dict)
    kept: set[str] = field(default_factory=set)  # The ids of those that outlast the request.

    def text(self, name: str) -> str | None:
        return self.fields.get(name, [""])[-1] or None

    def file(self, name: str) -> StoredFile:
        found = self.files.get(name, [])
        if len(found) != 1:
            raise InvalidRequest(f"{name}: should be one uploaded file", field=name)
        return found[0]


def is_multipart(call: Call) -> bool:
    return call.request.headers.get("content-type", "").lower().startswith("multipart/form-data")


@asynccontextmanager
async def uploaded(call: Call, most_files: int = 1) -> AsyncIterator[MultipartForm]:
    """Its files are in no list, and are deleted afterwards, unless their ids are put in `kept`."""
    form = MultipartForm()
    files = call.services.files
    reader = _Reader(call)
    length = call.request.headers.get("content-length", "")
    try:
        try:
            if length.isdecimal():
                files.check_size((int(length) - MAX_FIELD_BYTES) // most_files, "The upload")
            await _read_into(form, call, reader, most_files)
            await _take_user(form, call)
            await _apply_encoding(form, call)
        except CortexError:
            await reader.drain()
            raise
        yield form
    finally:
        for file in (file for found in form.files.values() for file in found):
            if file.id not in form.kept:
                with suppress(CortexError):  # It expires anyway.
                    await files.delete(file)


async def _take_user(form: MultipartForm, call: Call) -> None:
    """A form may name its user after its files, which are stored by then."""
    for name in USER_FIELDS:
        for user in form.fields.pop(name, ()):
            call.take_user({name: user})
    owner = call.principal.owner
    for files in form.files.values():
        for index, file in enumerate(files):
            if file.owner != owner:
                files[index] = await call.services.files.update(file, owner=owner)


async def _read_into(form: MultipartForm, call: Call, reader: "_Reader", most_files: int) -> None:
    room = MAX_FIELD_BYTES
    for _ in range(MAX_PARTS):
        headers = await reader.next_part()
        if headers is None:
            return
        name = (_parameter(headers, "name") or "").removesuffix("[]")
        filename = _parameter(headers, "filename")
        if filename is None:
            value = b""
            async for piece in reader.pieces():
                room -= len(piece)
                if room < 0:
                    limit = f"{MAX_FIELD_BYTES} bytes in all"
                    raise TooLarge(f"{name[:50]}: fields that are no files are limited to {limit}")
                value += piece
            form.fields.setdefault(name, []).append(value.decode(errors="replace"))
        elif sum(map(len, form.files.values())) == most_files:
            raise InvalidRequest(f"body: should have no more files than {most_files}")
        else:
            kind = headers.get(b"content-type", b"").decode("latin-1")
            pieces = regrouped(reader.pieces(), PIECE_BYTES)
            file = await call.services.files.put(
                call.principal, filename, pieces, mime_type=kind, lists=()
            )
            form.files.setdefault(name, []).append(file)
    raise InvalidRequest(f"body: has more than {MAX_PARTS} parts")


async def _apply_encoding(form: MultipartForm, call: Call) -> None:
    """The field may come after the files that it is about."""
    name = form.text("encoding") or call.request.query_params.get("encoding")
    if not name:
        return
    for files in form.files.values():
        for index, file in enumerate(files):
            facts = in_encoding(file, name).facts
            files[index] = await call.services.files.update(file, facts=facts)


def _parameter(headers: dict[bytes, bytes], name: str) -> str | None:
    message = Message()
    text = headers.get(b"content-disposition", b"").decode(errors="replace")
    message["content-disposition"] = " ".join(text.splitlines())
    value = message.get_param(name, header="content-disposition")
    return None if value is None else collapse_rfc2231_value(value).replace("%22", '"')


class _Reader:
    def __init__(self, call: Call) -> None:
        _, options = parse_options_header(call.request.headers.get("content-type"))
        boundary = options.get(b"boundary")
        if not (is_multipart(call) and boundary):
            raise InvalidRequest("Content-Type: should be multipart/form-data, with a boundary")
        self._stream = call.request.stream()
        self._events = deque[Event]()
        self._is_whole = False
        headers: list[list[bytes]] = []

        def add(side: int) -> Any:
            def to_header(data: bytes, start: int, end: int) -> None:
                headers[-1][side] += data[start:end]

            return to_header

        callbacks: Any = {
            "on_part_begin": headers.clear,
            "on_header_begin": lambda: headers.append([b"", b""]),
            "on_header_field": add(0),
            "on_header_value": add(1),
            "on_headers_finished": lambda: self._events.append({k.lower(): v for k, v in headers}),
            "on_part_data": lambda data, start, end: self._events.append(bytes(data[start:end])),
            "on_part_end": lambda: self._events.append(None),
            "on_end": lambda: setattr(self, "_is_whole", True),
        }
        try:
            self._parser = MultipartParser(boundary, callbacks)
        except FormParserError:
            raise InvalidRequest("Content-Type: its boundary is too long") from None

    async def next_part(self) -> dict[bytes, bytes] | None:
        event = await self._next()
        return event if isinstance(event, dict) else None

    async def pieces(self) -> AsyncIterator[bytes]:
        event = await self._next()
        while isinstance(event, bytes):
            yield event
            event = await self._next()

    async def drain(self) -> None:
        """Or a client that is still sending would see a reset in place of the error."""
        with suppress(ClientDisconnect, TimeoutError):
            async with asyncio.timeout(DRAIN_SECONDS):
                async for _ in self._stream:
                    pass

    async def _next(self) -> Event:
        try:
            while not (self._events or self._is_whole):
                self._parser.write(await anext(self._stream))
        except (StopAsyncIteration, ClientDisconnect):
            raise InvalidRequest("body: ended before its last part did") from None
        except FormParserError as error:
            raise InvalidRequest(f"body: is not valid multipart: {error}") from None
        return self._events.popleft() if self._events else None
