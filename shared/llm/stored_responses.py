"""Responses that a later request can continue from, whichever provider wrote them."""

import asyncio
import re
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import sha256

from shared.core.errors import NotFound
from shared.core.offload import off_loop_if_large
from shared.core.principal import AGENT_MODEL, Principal
from shared.llm.codecs.responses.shapes import OURS, response_named_by
from shared.llm.conversation import Json
from shared.llm.guardrails.guard import Guard
from shared.storage.collection import Collection
from shared.storage.documents import Documents
from shared.storage.expiring import ExpiringValues
from shared.storage.formats import Format, user_to_owner

FORMAT = Format("stored response", [lambda kept: user_to_owner(kept) | {"key": None}])
RUN_FORMAT = Format("response of a run")
ECHOED = ("instructions", "metadata", "tools", "text", "prompt_cache_key")  # From the request.
TTL_SECONDS = 30 * 86_400
"""Limit: Seconds that a stored response is kept. It is then deleted."""
RESPONSE_ID = re.compile(r"resp_[0-9a-f]{32}")


@dataclass(frozen=True)
class StoredResponse:
    input: list[Json]
    response: Json
    run: Json | None = None  # Of a background one, whose `response` is only its opening.

    async def masked(self, guard: Guard | None) -> "StoredResponse":
        """Its output has been through the guardrails already."""
        if not guard:
            return self
        echoed = {name: value for name, value in self.response.items() if name in ECHOED}
        items, echoed = await off_loop_if_large(guard.masked, [self.input, echoed])
        return StoredResponse(items, self.response | echoed, self.run)


class StoredResponses:
    """Each holds its whole conversation, so deleting one leaves the later ones usable."""

    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        self._values = ExpiringValues(documents, FORMAT, TTL_SECONDS)

    async def put(self, caller: Principal, stored: StoredResponse) -> None:
        response = stored.response
        value = {
            "owner": caller.owner,
            "key": caller.key_owner,
            "input": stored.input,
            "response": response,
            "run": stored.run,
        }
        # A provider's own item ids do not name the response, as Cortex's do.
        theirs = {item["id"] for item in response["output"] if OURS not in item.get("id", OURS)}
        pointer = {"owner": caller.owner, "response_id": response["id"]}
        await asyncio.gather(
            self._values.put(*_place(caller.tenant, response["id"]), value),
            *(self._values.put(*_item_place(caller, name), pointer) for name in theirs),
        )

    async def response_with(self, caller: Principal, item: str) -> str | None:
        """The id of the response that has this item. `get` says whether it is the caller's."""
        if OURS in item:
            return response_named_by(item)
        pointer = await self._values.get(*_item_place(caller, item))
        return pointer["response_id"] if pointer else None

    async def note_run(self, caller: Principal, run: str, response_id: str) -> None:
        """Before an agent's answer is stored, so that it can be deleted with its run."""
        await self._of_run(caller.tenant, run).put(response_id, {}, TTL_SECONDS)

    async def delete_for(self, tenant: str, runs: Iterable[str]) -> None:
        for run in runs:
            responses = self._of_run(tenant, run)
            async for row in responses.scan():
                await self._values.delete(*_place(tenant, row.key))
                await responses.delete(row.key)

    async def get(
        self, caller: Principal, response_id: str, field: str | None = None
    ) -> StoredResponse:
        if RESPONSE_ID.fullmatch(response_id):
            kept = await self._values.get(*_place(caller.tenant, response_id))
            if kept and _is_visible(caller, kept):
                return StoredResponse(kept["input"], kept["response"], kept.get("run"))
        raise missing_response(response_id, field)

    async def delete(self, caller: Principal, response_id: str) -> None:
        await self.get(caller, response_id)
        await self._values.delete(*_place(caller.tenant, response_id))

    def _of_run(self, tenant: str, run: str) -> Collection[Json]:
        return Collection(self._documents, f"{tenant}/run-responses/{run}", RUN_FORMAT, Json)


def missing_response(response_id: str, field: str | None) -> NotFound:
    message = f"There is no stored response '{response_id[:100]}'."
    return NotFound(message, field=field, code="previous_response_not_found" if field else None)


def _is_visible(caller: Principal, kept: Json) -> bool:
    """A key that is narrowed to some models reads no other model's answers, but its own."""
    model = str(kept["response"].get("model"))
    family, _, entity = model.partition("/")
    if family == AGENT_MODEL and entity:
        is_allowed = caller.may_run(entity)
    else:  # Format 1 did not note the key.
        is_allowed = caller.may_use(model) or kept["key"] in (None, caller.key_owner)
    return is_allowed and caller.may_see(kept["owner"])


def _place(tenant: str, response_id: str) -> tuple[str, str]:
    return f"{tenant}/responses/{response_id[-2:]}", response_id


def _item_place(caller: Principal, item: str) -> tuple[str, str]:
    digest = sha256(f"{caller.owner}\n{item}".encode()).hexdigest()
    return _place(caller.tenant, f"item_{digest}")
