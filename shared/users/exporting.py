"""A user's data as a zip archive, made while it is sent."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from io import RawIOBase
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import orjson

from shared.users.personal_data import Exported, PersonalData

ABOUT = "user.json"


class _Output(RawIOBase):
    """What `ZipFile` has written since it was last taken. It cannot seek, so nothing is redone."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, data: Any) -> int:
        self._pieces.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


async def archive_of(
    features: Sequence[PersonalData], tenant: str, user: str
) -> AsyncGenerator[bytes, None]:
    """Its index comes last, so one that breaks off cannot be taken for whole."""
    output = _Output()
    with ZipFile(output, "w") as archive:
        async for file in _files(features, tenant, user):
            entry = ZipInfo(file.path, time.gmtime()[:6])
            entry.compress_type = ZIP_DEFLATED
            with archive.open(entry, "w", force_zip64=True) as stream:
                async for piece in _pieces(file):
                    await asyncio.to_thread(stream.write, piece)
                    if ready := output.take():
                        yield ready
    yield output.take()


async def _files(
    features: Sequence[PersonalData], tenant: str, user: str
) -> AsyncIterator[Exported]:
    yield Exported(ABOUT, {"tenant": tenant, "user": user, "exported_at": time.time()})
    for feature in features:
        async for file in feature.export(tenant, user):
            yield file


async def _pieces(file: Exported) -> AsyncIterator[bytes]:
    if isinstance(file.content, dict | list):
        yield orjson.dumps(file.content, option=orjson.OPT_INDENT_2)
    else:
        async for piece in file.content:
            yield piece
