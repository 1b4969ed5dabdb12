"""`Blobs` in Azure Blob Storage."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from azure.core.exceptions import AzureError, ResourceExistsError, ResourceNotFoundError
from azure.identity.aio import DefaultAzureCredential
from azure.storage.blob.aio import ContainerClient

from shared.config.schema import BlobStorageConfig
from shared.errors import ConfigError, Unavailable
from shared.storage.blobs import checked_path

# The SDK's own first wait is 15 s, longer than a caller should be kept.
RETRIES: dict[str, Any] = {
    "retry_total": 4,
    "initial_backoff": 0,
    "increment_base": 2,
    "random_jitter_range": 1,
}


class BlobStorage:
    def __init__(self, config: BlobStorageConfig) -> None:
        self._credential = None
        if config.connection_string:
            try:
                self._container = ContainerClient.from_connection_string(
                    config.connection_string, config.container, None, **RETRIES
                )
            except ValueError:
                raise ConfigError("blob_storage.connection_string: is malformed.") from None
        else:
            self._credential = DefaultAzureCredential()
            self._container = ContainerClient(
                str(config.endpoint), config.container, self._credential, **RETRIES
            )

    async def put(self, path: str, data: bytes) -> None:
        with _translated():
            try:
                await self._container.upload_blob(checked_path(path), data, overwrite=True)
            except ResourceNotFoundError:
                with suppress(ResourceExistsError):
                    await self._container.create_container()
                await self._container.upload_blob(path, data, overwrite=True)

    async def get(self, path: str) -> bytes | None:
        with _translated(), suppress(ResourceNotFoundError):
            download = await self._container.download_blob(checked_path(path))
            return await download.readall()
        return None

    async def delete(self, path: str) -> None:
        with _translated(), suppress(ResourceNotFoundError):
            await self._container.delete_blob(checked_path(path))

    async def delete_under(self, folder: str) -> None:
        with _translated(), suppress(ResourceNotFoundError):
            async for name in self._container.list_blob_names(
                name_starts_with=f"{checked_path(folder)}/"
            ):
                await self.delete(name)

    async def close(self) -> None:
        await self._container.close()
        if self._credential:
            await self._credential.close()


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except AzureError as error:
        cause = getattr(error, "error_code", None) or type(error).__name__
        raise Unavailable(f"Blob Storage failed: {cause}.") from error
