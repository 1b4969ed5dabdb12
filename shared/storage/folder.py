"""`Blobs` in a folder."""

import asyncio
import os
import uuid
from collections.abc import Callable
from pathlib import Path
from shutil import rmtree
from typing import TypeVar

from shared.errors import Unavailable
from shared.storage.blobs import checked_path

T = TypeVar("T")
REMOVAL_TRIES = 10


class FolderBlobs:
    def __init__(self, root: Path) -> None:
        self._root = root

    async def put(self, path: str, data: bytes) -> None:
        await self._on(path, lambda file: _write(file, data))

    async def get(self, path: str) -> bytes | None:
        return await self._on(path, Path.read_bytes)

    async def delete(self, path: str) -> None:
        await self._on(path, Path.unlink)

    async def delete_under(self, folder: str) -> None:
        await self._on(folder, _remove)

    async def close(self) -> None:
        """Nothing is held open."""

    async def _on(self, path: str, action: Callable[[Path], T]) -> T | None:
        try:
            return await asyncio.to_thread(action, self._root / checked_path(path))
        except FileNotFoundError:
            return None
        except OSError as error:
            raise Unavailable(f"The blob folder failed: {error.strerror}.") from error


def _remove(folder: Path) -> None:
    """Another process may be writing there, or removing it too."""
    for _ in range(REMOVAL_TRIES):
        rmtree(folder, ignore_errors=True)
        if not folder.exists():
            return
    rmtree(folder)


def _write(file: Path, data: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())  # A document is about to point here.
        draft.replace(file)
    except FileNotFoundError as error:
        raise Unavailable("The blob folder was removed during a write.") from error
    finally:
        draft.unlink(missing_ok=True)
