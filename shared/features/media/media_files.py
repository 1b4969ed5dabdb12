"""Between the file store and a model: what it starts from, and what it has made."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from shared.core.errors import ModelError, TooLarge
from shared.core.principal import Principal
from shared.files.files import PIECE_BYTES, pieces_of
from shared.files.formats import ENDINGS, MAX_INPUT_BYTES, TEXT, picture_type, sniffed, video_type
from shared.files.links import Links
from shared.files.records import MADE, StoredFile
from shared.llm.media.shapes import Piece
from shared.storage.blobs import regrouped

MAX_INPUTS = 16
"""Limit: Images or videos that one media request starts from. More are refused."""


@dataclass(frozen=True)
class MediaFiles:
    links: Links

    async def inputs(
        self, caller: Principal, given: Sequence[StoredFile | str], field: str, video: bool = False
    ) -> list[Piece]:
        """Images or videos, each typed by its bytes and not by its name."""
        if len(given) > MAX_INPUTS:
            raise TooLarge(f"{field}: is limited to {MAX_INPUTS} files", field=field)
        pieces = []
        size = 0
        for each in given:
            async with AsyncExitStack() as stack:
                if isinstance(each, str):
                    each = await stack.enter_async_context(self.links.named(caller, each, field))
                if (size := size + each.size) > MAX_INPUT_BYTES:
                    limit = f"{MAX_INPUT_BYTES // 2**20} MB in all"
                    raise TooLarge(f"{field}: is limited to {limit}", field=field)
                content = await self.links.files.whole(each)
            kind = await asyncio.to_thread(
                video_type if video else picture_type, each.name, content
            )
            pieces.append(Piece(kind, content, name=f"input.{ENDINGS[kind]}"))
        return pieces

    async def keep(self, caller: Principal, piece: Piece, stem: str, **about: Any) -> StoredFile:
        """A `ModelError` says whether another try could help."""
        async with self._content(piece) as content:
            rest = regrouped(content, PIECE_BYTES)
            first = await anext(rest, b"")
            if not first or (kind := sniffed(first)) == TEXT:
                raise ModelError("The provider's result is no media file.")

            async def whole() -> AsyncIterator[bytes]:
                yield first
                async for more in rest:
                    yield more

            name = f"{stem}.{ENDINGS.get(kind or piece.mime_type, 'bin')}"
            return await self.links.files.put(caller, name, whole(), purpose=MADE, **about)

    @asynccontextmanager
    async def _content(self, piece: Piece) -> AsyncIterator[AsyncIterator[bytes]]:
        """A link comes from a model, so it goes through the guard, and gets no key."""
        if not piece.url:
            yield pieces_of(piece.data)
            return
        async with self.links.download(piece.url, _unfetched) as response:
            if (status := response.status_code) != 200:
                message = f"The provider's link to the result answered with status {status}."
                raise ModelError(message, transient=status >= 500 or status == 429)
            yield response.aiter_bytes()


def _unfetched(why: str) -> ModelError:
    return ModelError(f"The result could not be fetched ({why}).", transient=True)
