"""A workspace's files in `Blobs`: the helper's archive, encrypted as it streams through.

Each checkpoint has its own key, which is sealed for its owner and never enters the sandbox. Frames
are numbered and the last is marked, so none can be moved, dropped or added.

A workspace whose checkpoint is refused cannot wake until the blob is put back from a backup, or the
workspace is destroyed.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from secrets import token_bytes, token_hex

from shared.core.errors import CortexError, NotFound
from shared.storage.blobs import Blobs, regrouped
from shared.storage.sealing import Sealer, aes_gcm
from shared.workspaces.client import Helper, WorkspaceError
from shared.workspaces.records import Checkpoint, Overtaken, Owner, Records, Workspace, partition

FRAME_BYTES = 2**20
TAG_BYTES = 16


class Damaged(WorkspaceError):
    status = 409
    code = "checkpoint_damaged"


@dataclass(frozen=True)
class Checkpoints:
    records: Records
    blobs: Blobs
    sealer: Sealer
    max_bytes: int
    _discarding: set[asyncio.Task[None]] = field(default_factory=set)

    async def take(self, workspace: Workspace, helper: Helper) -> Workspace:
        """Of checkpoints that overlap, the first to be whole stands. The rest are `Overtaken`."""
        if workspace.owner.is_scratch:
            return workspace
        owner = workspace.owner
        machine = workspace.machine
        name = token_hex(8)
        # Named first, so that no crash leaves a blob that nothing knows of.
        begun = await self.records.change(owner, lambda stored: stored.drafts.append(name))

        def finish(stored: Workspace) -> None:
            is_same = machine and stored.machine and stored.machine.name == machine.name
            if not is_same or stored.checkpoint != begun.checkpoint:
                raise Overtaken
            stored.drafts.remove(name)
            stored.drafts += [stored.checkpoint.name] if stored.checkpoint else []
            stored.checkpoint = checkpoint
            stored.error = None

        checkpoint = None
        try:
            checkpoint = await self._write(owner, name, helper)
            workspace = await self.records.change(owner, finish)
        except CortexError as error:
            if not checkpoint or isinstance(error, Overtaken):  # Else it may have been stored.
                await self._discard(owner, [name])
            stored = await self.records.of(owner)
            if not stored or stored.checkpoint != begun.checkpoint:  # The winner deleted its draft.
                raise Overtaken from None
            raise
        # A large file takes a while to delete, and nobody need wait for that.
        task = asyncio.create_task(self._discard(owner, [*workspace.drafts]))
        self._discarding.add(task)
        task.add_done_callback(self._discarding.discard)
        return workspace

    async def restore(self, owner: Owner, checkpoint: Checkpoint, helper: Helper) -> None:
        async with aclosing(self.read(owner, checkpoint)) as pieces:
            await helper.send("PUT", "/archive", pieces)

    async def verify(self, owner: Owner, checkpoint: Checkpoint) -> None:
        async for _ in self.read(owner, checkpoint):
            pass

    async def delete(self, owner: Owner, names: list[str]) -> None:
        for name in names:
            await self.blobs.delete_under(_folder(owner, name))

    async def close(self) -> None:
        await asyncio.gather(*self._discarding)

    async def _write(self, owner: Owner, name: str, helper: Helper) -> Checkpoint:
        key = token_bytes(32)
        folder = _folder(owner, name)
        sealed = self.sealer.seal({"key": key.hex()}, folder)
        async with helper.fetch("/archive") as (archive, version):
            size = await self.blobs.put_stream(f"{folder}/archive", self._encrypted(archive, key))
        return Checkpoint(name, sealed, size, version[:100], time.time())

    async def _encrypted(
        self, archive: AsyncIterable[bytes], key: bytes
    ) -> AsyncGenerator[bytes, None]:
        cipher = aes_gcm(key)
        number = 0
        async for frame in regrouped(archive, FRAME_BYTES):
            number += 1
            if number * FRAME_BYTES > self.max_bytes:
                raise WorkspaceError("The workspace holds far more than WORKSPACE_DISK_SIZE.")
            yield cipher.encrypt(_nonce(number, len(frame) < FRAME_BYTES), frame, None)

    async def read(self, owner: Owner, checkpoint: Checkpoint) -> AsyncGenerator[bytes, None]:
        from cryptography.exceptions import InvalidTag

        folder = _folder(owner, checkpoint.name)
        size = FRAME_BYTES + TAG_BYTES
        number = 0
        try:
            cipher = aes_gcm(bytes.fromhex(self.sealer.open(checkpoint.key, folder)["key"]))
            async with aclosing(self.blobs.get_stream(f"{folder}/archive")) as stored:
                async for frame in regrouped(stored, size):
                    number += 1
                    yield cipher.decrypt(_nonce(number, len(frame) < size), frame, None)
        except NotFound:
            raise Damaged("The checkpoint is missing from the store.") from None
        except InvalidTag:
            message = "The checkpoint was refused: it is altered, cut short or another workspace's."
            raise Damaged(message) from None

    async def _discard(self, owner: Owner, names: list[str]) -> None:
        """What cannot be deleted now goes with the next checkpoint."""

        def forget(stored: Workspace) -> None:
            stored.drafts = [draft for draft in stored.drafts if draft not in names]

        with suppress(CortexError):
            await self.delete(owner, names)
            if names:
                await self.records.change(owner, forget)


def _folder(owner: Owner, name: str) -> str:
    return f"{partition(owner.tenant)}/{owner.id}/{name}"


def _nonce(number: int, is_last: bool) -> bytes:
    return number.to_bytes(11) + bytes([is_last])
