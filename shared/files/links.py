"""Links that open one file for a while, and files that a caller or a model names."""

import asyncio
import re
from base64 import b64decode
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from email.message import Message
from functools import partial
from mimetypes import guess_extension
from secrets import token_hex
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote, unquote_to_bytes, urlsplit

from shared.core.addresses import AddressRules
from shared.core.errors import CortexError, InvalidRequest, NotFound
from shared.core.principal import Principal
from shared.files.files import Files
from shared.files.records import FILE_ID, StoredFile, type_of

if TYPE_CHECKING:
    from httpx2 import Response

SHARED = "/v1/files/shared"
LINK = re.compile(rf"{SHARED}/([0-9a-f]{{48}})(?:/|$)")
OWN_URL = re.compile(rf"/v1/files/({FILE_ID.pattern})/content$")
DATA_URL = re.compile(r"data:([^;,]*+)[^,]{0,200}?(;base64)?,", re.IGNORECASE)
USUAL_SECONDS = 3600
SILENT_SECONDS = 30
FETCH_SECONDS = 600
"""Limit: Seconds to fetch a file from a URL. The fetch then fails."""


@dataclass(frozen=True)
class Links:
    files: Files
    rules: AddressRules
    public_url: str | None

    async def link(self, file: StoredFile, seconds: float | None = USUAL_SECONDS) -> str:
        """It needs no key. Without `public_url` it is only a path. None: as long as the file."""
        token = file.facts.get("link") if seconds is None else None
        if not token:
            token = token_hex(24)
            links, key = self.files.tables.link_place(token)
            await links.create(key, {"tenant": file.tenant, "file": file.id}, seconds)
            if seconds is None:  # It is kept with the file, to be deleted with it.
                await self.files.update(file, facts=file.facts | {"link": token})
        return f"{self.public_url or ''}{SHARED}/{token}/{quote(file.name, safe='')}"

    async def opened(self, token: str) -> StoredFile:
        links, key = self.files.tables.link_place(token)
        link = await links.get(key)
        if link and (file := await self.files.find(link["tenant"], link["file"])):
            return file
        raise NotFound("This link has expired, or its file is gone.", code="file_not_found")

    @asynccontextmanager
    async def named(
        self, caller: Principal, reference: str, field: str
    ) -> AsyncIterator[StoredFile]:
        """By id, link, data: URL or address. What had to be fetched is deleted afterwards."""
        if own := await self.own(caller, reference):
            yield own
            return
        file = await self.fetch(caller, reference, field, lists=())
        try:
            yield file
        finally:
            await self.files.delete(file)

    async def own(self, caller: Principal, reference: str) -> StoredFile | None:
        """None if it is not a file of this Cortex."""
        if reference.startswith("file-"):
            return await self.files.get(caller, reference)
        path = "" if reference.startswith("data:") else reference.partition("?")[0]
        if found := OWN_URL.search(path):
            return await self.files.get(caller, found[1])
        found = LINK.search(path)
        return await self.opened(found[1]) if found else None

    async def fetch(self, caller: Principal, url: str, field: str, **about: Any) -> StoredFile:
        """`about` is as for `put`."""
        if found := DATA_URL.match(url):
            data = url[found.end() :]
            try:
                content = b64decode(data, validate=True) if found[2] else unquote_to_bytes(data)
            except ValueError:
                raise InvalidRequest(f"{field}: is not valid base64", field=field) from None
            name = f"file{guess_extension(found[1]) or ''}"
            kind = found[0][len("data:") : -1]  # With its charset.
            return await self.files.put(caller, name, content, mime_type=kind, **about)
        if not url.lower().startswith(("http://", "https://")):
            raise InvalidRequest(f"{field}: should be a file's id, or a URL", field=field)
        async with self.download(url, partial(_unfetched, field)) as response:
            if not response.is_success:
                raise _unfetched(field, f"it answered with status {response.status_code}")
            kind = response.headers.get("content-type", "")
            length = response.headers.get("content-length", "")
            name = _name_from(url, response.headers.get("content-disposition"), kind)
            self.files.check_size(int(length) if length.isdecimal() else 0, name)
            return await self.files.put(
                caller, name, response.aiter_bytes(), mime_type=kind, **about
            )

    @asynccontextmanager
    async def download(
        self, url: str, failure: Callable[[str], CortexError]
    ) -> AsyncIterator["Response"]:
        """Through the guard. `failure` is not told the URL, which may hold a secret."""
        import httpx2

        from shared.core.guarded_http import guarded_client

        room = 2 * self.files.config.max_size  # So that the store's own message comes first.
        options: Any = {"timeout": SILENT_SECONDS, "follow_redirects": True}
        try:
            async with (
                asyncio.timeout(FETCH_SECONDS),
                guarded_client(self.rules, room, **options) as client,
                client.stream("GET", url) as response,
            ):
                yield response
        except TimeoutError:
            raise failure(f"it took more than {FETCH_SECONDS} s") from None
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            raise failure(type(error).__name__) from None


def _name_from(url: str, disposition: str | None, kind: str) -> str:
    headers = Message()
    headers["content-disposition"] = disposition or ""
    name = headers.get_filename() or unquote(urlsplit(url).path.rpartition("/")[2]) or "file"
    return name if "." in name else name + (guess_extension(type_of("", kind)) or "")


def _unfetched(field: str, why: str) -> CortexError:
    return InvalidRequest(f"{field}: could not be fetched: {why}", field=field, code="fetch_failed")
