"""Saved context: the variables that requests with one `contextId` share."""

from contextlib import suppress
from hashlib import sha256

import orjson

from shared.core.errors import TooLarge
from shared.core.principal import Principal
from shared.core.telemetry.context import note_user
from shared.features.pathways.templates import as_json
from shared.llm.conversation import Json
from shared.storage.collection import Collection
from shared.storage.documents import Documents, Stale, lifetime
from shared.storage.formats import Format

FORMAT = Format("context variable", [lambda variable: variable | {"user": None}])
TTL_SECONDS = 365 * 86_400
"""Limit: Seconds that a pathway's saved variable lasts after its last change."""


class Contexts:
    """A variable is a document of its own, so requests that save different ones lose nothing."""

    def __init__(self, documents: Documents) -> None:
        self._documents = documents

    async def load(self, caller: Principal, arguments: Json) -> Json:
        user = _user(caller, arguments)
        variables = await self._variables(caller, arguments)
        note_user(user)
        values = {}
        async for stored in variables.scan():
            values[stored.value["name"]] = stored.value["value"]
            if not stored.value["user"]:  # Format 1 named none, and an erasure needs to know.
                named = stored.value | {"user": user}
                with suppress(Stale, TooLarge):
                    await variables.replace(
                        stored.key, named, stored.etag, lifetime(stored.expires)
                    )
        return values

    async def save(
        self, caller: Principal, arguments: Json, before: Json, after: Json
    ) -> list[str]:
        """Return warnings: a result that has been paid for is not failed over this."""
        if before == after:
            return []
        warnings = []
        variables = await self._variables(caller, arguments)
        for name in before.keys() | after.keys():
            key = sha256(name.encode()).hexdigest()
            if name not in after:
                await variables.delete(key)
                continue
            value = orjson.loads(as_json(after[name]))
            variable = {"name": name, "value": value, "user": _user(caller, arguments)}
            try:
                if name not in before or before[name] != after[name]:
                    await variables.put(key, variable, TTL_SECONDS)
            except TooLarge as error:
                warnings.append(f"'{name}' was not saved in the context. {error}")
        return warnings

    async def _variables(self, caller: Principal, arguments: Json) -> Collection[Json]:
        contexts = all_contexts(self._documents, caller.tenant)
        own, *unowned = (contexts.part(context_name(owner, arguments)) for owner in caller.owners)
        for variables in unowned:
            if not await variables.is_empty():
                return variables
        return own


def _user(caller: Principal, arguments: Json) -> str | None:
    return caller.user or arguments.get("contextId")


def all_contexts(documents: Documents, tenant: str) -> Collection[Json]:
    """Each context is one of its parts."""
    return Collection(documents, f"{tenant}/contexts", FORMAT, Json)


def context_name(owner: str | None, arguments: Json) -> str:
    identity = [owner, arguments.get("contextId"), arguments.get("contextKey") or None]
    return sha256(orjson.dumps(identity)).hexdigest()
