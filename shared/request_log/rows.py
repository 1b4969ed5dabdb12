"""What is kept of one call to the gateway."""

from dataclasses import dataclass, field
from functools import reduce
from operator import add

import orjson

from shared.accounts.ledger import MeteredCall
from shared.core.principal import Principal, user_of
from shared.llm.conversation import Json, ModelRequest, Usage
from shared.llm.events import Finished, StreamEvent, collect
from shared.runs.views import usage_view

MAX_BODY_BYTES = 64 * 1024
"""Limit: Bytes of a request or a response in the request log. A larger one is kept as
`{truncated}`, with the start of its JSON.
"""


@dataclass(slots=True)
class GatewayCall:
    """It is filled in while the request is served, and becomes a row once its calls are priced."""

    id: str
    route: str
    began_at: float
    caller: Principal
    model: str | None = None  # As it was asked for.
    model_calls: list[MeteredCall] = field(default_factory=list)
    status: int = 0
    error: str | None = None
    cache: str | None = None
    seconds: float = 0
    answer: list[StreamEvent] | None = None  # A list only if the bodies are to be kept.

    @property
    def is_priced(self) -> bool:
        return all(each.cost is not None for each in self.model_calls)


def row_of(call: GatewayCall) -> Json:
    caller = call.caller
    # A guardrail's check is paid for too, but is made as another principal, and is no attempt.
    attempts = [each for each in call.model_calls if each.caller is caller]
    charged = [each for each in call.model_calls if each.usage]
    usages = [each.usage for each in charged if each.usage]
    costs = [each.cost for each in charged if each.cost is not None]
    last = next((each for each in attempts if each.is_whole), attempts[-1] if attempts else None)
    row = {
        "id": call.id,
        "created_at": call.began_at,
        "route": call.route,
        "key": caller.key,
        "user": user_of(caller.user),
        "model": call.model or (last and last.request.model),
        "served_by": last and last.endpoint.model,
        "endpoint": last and last.endpoint.name,
        "attempts": len(attempts),
        "status": call.status,
        "error": call.error,
        "cache": call.cache,
        "seconds": round(call.seconds, 3),
        "usage": usage_view(reduce(add, usages) if usages else Usage()),
        "cost": round(sum(costs), 9) if costs or not charged else None,
        "unpriced": any(each.is_unpriced for each in charged),
    }
    if call.answer is not None:
        row["request"] = last and _bounded(_request_body(last.request))
        row["response"] = _bounded(_response_body(call.answer))
    return row


def _request_body(request: ModelRequest) -> Json:
    """As it left the guardrails. The caller's own body is not used, as it may hold credentials."""
    if request.wire and not request.messages:
        return {"input": request.wire.body.get("input")}
    return {"messages": request.messages, "tools": [tool.name for tool in request.tools]}


def _response_body(events: list[StreamEvent]) -> Json:
    """As much as the caller was given."""
    is_whole = bool(events) and isinstance(events[-1], Finished)
    reply = collect([*events, Finished("length", Usage())])
    return {
        "text": reply.message.text or reply.message.refusal,
        "tool_calls": [
            {"tool": c.name, "arguments": c.arguments} for c in reply.message.tool_calls
        ],
        "finish_reason": reply.finish if is_whole else None,
    }


def _bounded(body: Json) -> Json:
    written = orjson.dumps(body)
    if len(written) > MAX_BODY_BYTES:
        return {"truncated": written[:MAX_BODY_BYTES].decode(errors="ignore")}
    whole: Json = orjson.loads(written)
    return whole
