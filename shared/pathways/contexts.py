"""Saved context: the variables that requests with one `contextId` share."""

from hashlib import sha256

import orjson

from shared.llm.conversation import Json
from shared.pathways.templates import as_json
from shared.principal import Principal
from shared.storage.documents import Documents, scan_all
from shared.storage.formats import Format

FORMAT = Format("context variable")


class Contexts:
    """A variable is a document of its own, so requests that save different ones lose nothing."""

    def __init__(self, documents: Documents) -> None:
        self._documents = documents

    async def load(self, caller: Principal, arguments: Json) -> Json:
        documents = scan_all(self._documents, _partition(caller, arguments))
        variables = [FORMAT.read(document.body) async for document in documents]
        return {variable["name"]: variable["value"] for variable in variables}

    async def save(self, caller: Principal, arguments: Json, before: Json, after: Json) -> None:
        for name in before.keys() | after.keys():
            place = _partition(caller, arguments), sha256(name.encode()).hexdigest()
            if name not in after:
                await self._documents.delete(*place)
            elif name not in before or before[name] != after[name]:
                value = orjson.loads(as_json(after[name]))
                await self._documents.upsert(*place, FORMAT.stamp({"name": name, "value": value}))


def _partition(caller: Principal, arguments: Json) -> str:
    identity = [caller.user, arguments.get("contextId"), arguments.get("contextKey") or None]
    return f"{caller.tenant}/contexts/{sha256(orjson.dumps(identity)).hexdigest()}"
