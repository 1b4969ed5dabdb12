"""Where documents and large values are kept."""

from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from shared.config.section import Folder, HttpUrl, Mistake, Section


class CosmosConfig(Section):
    """Keeps documents in Cosmos DB, in place of SQLite. Several instances also need `blob_storage`.
    With a key, Cortex creates the database and its container. Entra's data roles may not, so create
    them first: the container `documents`, with the partition key `/pk` (version 2), a default TTL
    of -1, and only `/pk/?` and `/key/?` indexed.
    """

    endpoint: HttpUrl
    """The account's address. The account must use Strong consistency."""
    key: str | None = None
    """The account's key. Without it, the machine's Entra identity is used."""
    database: str = "cortex"
    """The database's name, which keeps deployments apart."""


class BlobStorageConfig(Section):
    """Keeps large values in Azure Blob Storage, in place of the data folder."""

    connection_string: str | None = None
    """The account's connection string. Give either this or `endpoint`."""
    endpoint: HttpUrl | None = None
    """The account's address, which is reached with the machine's Entra identity."""
    container: str = "cortex"
    """The container's name. It is created if it is missing."""

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if bool(self.connection_string) == bool(self.endpoint):
            raise Mistake((), "needs either `connection_string` or `endpoint`")
        return self


class StorageConfig(Section):
    """The data folder, and what planned agents keep in the store."""

    base_path: Folder | None = None
    """The same as `data_dir`, but taken from the config file's folder."""
    result_ttl_seconds: PositiveFloat | None = None
    """How long a planned agent's run is kept after it ends, in place of `run_retention_days`. Its
    history stays.
    """
    session_quota_mb: PositiveFloat = 500
    """Limit: Megabytes of all the results in a planned agent's run. A task that would pass it
    fails.
    """


class SqliteConfig(Section):
    """The store that is used unless `redis` or `cosmos` is set."""

    enabled: bool = True
    """False has no effect but a warning, unless another store is set."""
    path: Folder | None = None
    """The database's file, from the config file's folder. If this is not set, it is `cortex.db` in
    `data_dir`.
    """
    wal_mode: bool = True
    """Whether SQLite uses its write-ahead log."""


def _redis_url(url: str) -> str:
    url = url.strip()
    if urlsplit(url).scheme not in ("redis", "rediss", "unix"):
        raise ValueError("should start with redis://, rediss:// or unix://")
    return url


class RedisConfig(Section):
    """Keeps documents in Redis, so that [several servers](../deploy/self-hosting.md) can run at
    once. It must be a single server, not a cluster, and must not evict keys.
    """

    enabled: bool = True
    """False leaves the section unused. Without the section, Redis is not used."""
    url: Annotated[str, AfterValidator(_redis_url)] | None = None
    """The whole address, in place of `host`, `port`, `db` and `tls_enabled`."""
    host: str = "localhost"
    """The server's name or address."""
    port: PositiveInt = 6379
    """The server's port."""
    db: NonNegativeInt = 1
    """The database's number."""
    password: str | None = None
    """The server's password. `password_env_var` names a variable that holds it."""
    tls_enabled: bool = False
    """Whether to connect with TLS."""
    key_prefix: str = "cortex:"
    """Begins every key, which keeps deployments apart."""

    @property
    def address(self) -> str:
        scheme = "rediss" if self.tls_enabled else "redis"
        return self.url or f"{scheme}://{self.host}:{self.port}/{self.db}"
