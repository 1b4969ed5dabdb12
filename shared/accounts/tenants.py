"""Which tenants there are, for the reports that cover them all."""

from shared.core.principal import DEFAULT_TENANT, SYSTEM_TENANT
from shared.llm.conversation import Json
from shared.storage.collection import Collection
from shared.storage.documents import Documents
from shared.storage.formats import Format

FORMAT = Format("tenant")


async def note_tenant(documents: Documents, tenant: str) -> None:
    """For one that may have no key, as when its users sign in with an issuer's tokens."""
    if tenant != DEFAULT_TENANT:
        await _records(documents).put(tenant, {"tenant": tenant})


async def noted_tenants(documents: Documents) -> set[str]:
    return {record["tenant"] async for record in _records(documents).values()}


def _records(documents: Documents) -> Collection[Json]:
    return Collection(documents, f"{SYSTEM_TENANT}/tenants", FORMAT, Json)
