"""A tenant's data as one zip file: `manifest.json`, `documents.jsonl` and `blobs/`.

The manifest is `{v, id, tenant, documents, blobs, key_id}`. Each line of the documents is
`{partition, id, body, expires}`.
"""

import os
import zlib
from collections.abc import AsyncIterable, AsyncIterator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

import orjson

from shared.core.errors import InvalidRequest
from shared.storage.documents import Body
from shared.storage.formats import Format

FORMAT = Format("export")
MANIFEST = "manifest.json"
DOCUMENTS = "documents.jsonl"
BLOBS = "blobs/"
PIECE_BYTES = 2**20


class Record(NamedTuple):
    partition: str
    id: str
    body: Body
    expires: float | None


class ArchiveWriter:
    def __init__(self, file: ZipFile) -> None:
        self._zip = file

    async def add_records(self, records: AsyncIterable[Record]) -> int:
        count = 0
        with self._zip.open(DOCUMENTS, "w", force_zip64=True) as stream:
            async for record in records:
                stream.write(orjson.dumps(record._asdict(), option=orjson.OPT_APPEND_NEWLINE))
                count += 1
        return count

    async def add_blob(self, path: str, pieces: AsyncIterator[bytes]) -> None:
        """Not compressed: the large ones are so already."""
        first = await anext(pieces, b"")  # A blob that has gone leaves no empty member.
        with self._zip.open(ZipInfo(BLOBS + path), "w", force_zip64=True) as stream:
            stream.write(first)
            async for piece in pieces:
                stream.write(piece)

    def add_manifest(self, manifest: Body) -> None:
        self._zip.writestr(MANIFEST, orjson.dumps(FORMAT.stamp(manifest)))


class ArchiveReader:
    def __init__(self, file: ZipFile) -> None:
        self._zip = file
        self.manifest = FORMAT.read(orjson.loads(file.read(MANIFEST)))
        members = (member for member in file.infolist() if not member.is_dir())
        self.blob_sizes = {
            member.filename.removeprefix(BLOBS): member.file_size
            for member in members
            if member.filename.startswith(BLOBS)
        }

    def records(self) -> Iterator[Record]:
        with self._zip.open(DOCUMENTS) as stream:
            for line in stream:
                yield Record(**orjson.loads(line))

    async def blob(self, path: str) -> AsyncIterator[bytes]:
        with self._zip.open(BLOBS + path) as stream:
            while piece := stream.read(PIECE_BYTES):
                yield piece


@contextmanager
def writing(path: Path) -> Iterator[ArchiveWriter]:
    with new_zip(path) as file:
        yield ArchiveWriter(file)


@contextmanager
def new_zip(path: Path) -> Iterator[ZipFile]:
    """The file takes its name only when it is whole. Only its owner can read it."""
    draft = path.with_name(f"{path.name}.partial")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
            with ZipFile(stream, "w", ZIP_DEFLATED, strict_timestamps=False) as file:
                yield file
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    except OSError as error:
        raise InvalidRequest(f"{path}: cannot be written: {error.strerror}.") from None
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def reading(path: Path) -> Iterator[ArchiveReader]:
    """Every byte is checked first, so that a damaged file changes nothing."""
    with ExitStack() as stack:
        try:
            file = stack.enter_context(ZipFile(path))
            if damaged := file.testzip():
                raise BadZipFile(damaged)
            archive = ArchiveReader(file)
            if sum(1 for _ in archive.records()) != archive.manifest["documents"]:
                raise BadZipFile(DOCUMENTS)
        except (BadZipFile, EOFError, KeyError, TypeError, ValueError, zlib.error):
            message = f"{path}: is damaged or cut short, or was not made by `cortex export`."
            raise InvalidRequest(message) from None
        except OSError as error:
            raise InvalidRequest(f"{path}: cannot be read: {error.strerror}.") from None
        yield archive
