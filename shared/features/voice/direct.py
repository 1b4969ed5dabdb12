"""For a client that connects to the provider itself: its secret, and the entity's tools."""

import asyncio
import re
import time
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from typing import Annotated
from uuid import uuid4

from pydantic import Field, TypeAdapter
from typing_extensions import TypedDict

from shared.core.errors import Forbidden, InvalidRequest, NotFound
from shared.core.principal import Principal, user_of
from shared.core.validation import validate
from shared.features.voice import calls
from shared.features.voice.connector import OPENING_SECONDS
from shared.features.voice.feature import VoiceFeature
from shared.features.voice.persona import entity_for
from shared.features.voice.requests import SETTINGS, Opening, merged
from shared.llm.codecs.provider_ids import ids_in
from shared.llm.conversation import Json, ToolCall
from shared.llm.providers.realtime import RealtimeProvider

SESSION_ID = re.compile(r"voice_[0-9a-f]{32}")
SESSION_SECONDS = 3600  # The longest that a provider keeps one open.
WAIT_SECONDS = 60
Name = Annotated[str, Field(min_length=1, max_length=200)]


class _Call(TypedDict):
    call_id: Name
    name: Name
    arguments: str


CALL = TypeAdapter(_Call)


async def client_secret(
    voice: VoiceFeature, caller: Principal, body: Json, query: dict[str, str], base_url: str
) -> Json:
    if unknown := body.keys() - {"session", "expires_after"}:
        name = min(unknown)
        raise InvalidRequest(f"{name[:50]}: is not a field", field=name)
    given = body.get("session") or {}
    validate(SETTINGS, given, ("session",))
    opening = Opening.of(caller, given.get("model"), query)
    if caller.role == "user" and not voice.services.config.voice.direct_for_users:
        raise Forbidden(
            "A direct connection shows the agent's instructions, so a user's key cannot ask for "
            "one. Ask with a service's key, or set CORTEX_VOICE_DIRECT_FOR_USERS.",
            code="direct_not_allowed",
        )
    if await voice.services.accounts.ledger.check_budgets(opening.caller):
        raise Forbidden(
            "A direct connection cannot be metered, so it cannot be used under a budget. Connect "
            "to /v1/realtime on `cortex serve`.",
            code="direct_not_allowed",
        )
    persona, chooser, model = await voice.prepared(opening)
    if persona and persona.entity.settings.max_cost:
        raise Forbidden(
            "A direct connection cannot be metered, so it cannot keep this agent's max_cost. "
            "Connect to /v1/realtime on `cortex serve`.",
            code="direct_not_allowed",
        )
    if persona:
        session = merged(persona.session(), persona.added_to(given, "session"))
    else:
        session = merged(opening.session(), given)
    await voice.services.router.issued_ids.check(opening.caller, ids_in(given))
    asked = body | {"session": session | {"type": "realtime"}}
    mint = partial(RealtimeProvider.client_secret, body=asked, seconds=OPENING_SECONDS)
    connection = await voice.connector.open(chooser, model, mint)
    await connection.slot.aclose()
    assert isinstance(connection.endpoint.provider, RealtimeProvider)
    secret = connection.opened
    ours = connection.endpoint.provider.addresses()
    if persona:
        name = f"voice_{uuid4().hex}"
        grant = {"entity": persona.entity.id, "owner": opening.caller.owner}
        seconds = max(0, secret["expires_at"] - time.time()) + SESSION_SECONDS
        await voice.grants(caller.tenant).create(name, grant, ttl=seconds)
        secret["session"] = persona.hidden_from(secret["session"])
        ours |= {
            "tools_url": f"{base_url}/v1/realtime/sessions/{name}/tool_calls",
            "tools": [tool["name"] for tool in persona.tools],
            "warnings": persona.warnings,
        }
    return secret | {"cortex": ours}


async def call_tool(
    voice: VoiceFeature, caller: Principal, session: str, body: Json, deadline: float | None
) -> Json:
    """Its view once it has ended or waits for a person, or the request may wait no longer."""
    given = validate(CALL, body)
    grant = (
        await voice.grants(caller.tenant).get(session) if SESSION_ID.fullmatch(session) else None
    )
    if not (grant and caller.may_see_work(grant["owner"], grant["entity"])):
        raise NotFound(f"There is no session '{session[:100]}'.", code="session_not_found")
    caller = replace(caller, user=user_of(grant["owner"]))
    entity = await entity_for(voice.services.agents, caller, grant["entity"])
    await voice.services.accounts.ledger.check_budgets(caller)
    call = ToolCall(given["call_id"], given["name"], given["arguments"] or "{}")
    log = await calls.start(voice.services.runs, caller, entity.id, session, call)
    latest = asyncio.get_running_loop().time() + WAIT_SECONDS
    with suppress(TimeoutError):
        async with (
            asyncio.timeout_at(min(deadline or latest, latest)),
            aclosing(calls.progress(log, call)) as views,
        ):
            return await anext(views)
    return calls.view_of(log, call)
