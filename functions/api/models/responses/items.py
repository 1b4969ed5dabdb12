"""The items of stored responses: those that a request refers to, and a response's input."""

import orjson

from functions.api.http.call import Call
from functions.api.models.agent_model import is_routed
from functions.api.models.responses.approvals import approval_named
from functions.api.models.responses.background import current
from functions.api.models.responses.item_ids import TURN_ITEM_ID
from functions.api.models.responses.threads import conversation_named, items_in_turn
from shared.core.errors import NotFound, TooLarge
from shared.llm.codecs.responses.agent_items import APPROVAL_ID, approval_item
from shared.llm.codecs.responses.read_request import item_type
from shared.llm.codecs.responses.resource import whole_item
from shared.llm.codecs.responses.shapes import OURS, item_id
from shared.llm.conversation import Json

MAX_LOOKUPS = 200
"""Limit: Stored responses whose items one request refers to. More get a 413."""


async def with_references_resolved(call: Call, model: str, items: list[Json]) -> list[Json]:
    """`items` itself if it has no reference. An unknown one is left for the provider."""
    wanted = [item.get("id") or "" for item in items if item_type(item) == "item_reference"]
    if not wanted:
        return items
    known: dict[str, Json | None] = {}
    lookups = 0
    # From the last, as a response holds its whole conversation, and so the earlier items too.
    for name in reversed(wanted):
        if name in known:
            continue
        lookups += 1
        if lookups > MAX_LOOKUPS:
            message = f"input: refers to the items of more than {MAX_LOOKUPS} responses"
            raise TooLarge(message, field="input")
        known = await _items_beside(call, name) | known
        if name not in known and (OURS in name or not is_routed(call.services, model)):
            raise _missing(name)
        known.setdefault(name, None)
    _check_size(call, [known[name] for name in wanted])
    return [
        known[item.get("id") or ""] or item | {"type": "item_reference"}
        if item_type(item) == "item_reference"
        else item
        for item in items
    ]


def listed_input(response_id: str, items: list[Json]) -> list[Json]:
    """Each with a type, and an id that no other has."""
    listed: dict[str, Json] = {}
    for index, item in enumerate(items):
        name = item.get("id")
        if not name or name in listed:
            name = item_id("item", response_id, f"i{index}")
        listed[name] = whole_item(_spelt_out(item) | {"id": name})
    return list(listed.values())


def item_list(items: list[Json], has_more: bool) -> Json:
    return {
        "object": "list",
        "data": items,
        "first_id": items[0]["id"] if items else None,
        "last_id": items[-1]["id"] if items else None,
        "has_more": has_more,
    }


def _spelt_out(item: Json) -> Json:
    kind = item_type(item)
    if kind != "message" or not isinstance(item["content"], str):
        return item | {"type": kind}
    part = "output_text" if item["role"] == "assistant" else "input_text"
    return item | {"type": kind, "content": [{"type": part, "text": item["content"]}]}


async def _items_beside(call: Call, name: str) -> dict[str, Json | None]:
    """Those of the stored response, or the conversation's turn, that has this item. By id."""
    if APPROVAL_ID.fullmatch(name):
        _, asked = await approval_named(call, name)
        return {name: approval_item(name, asked.call)}
    if named := TURN_ITEM_ID.fullmatch(name):
        thread = await conversation_named(call, f"conv_{named[1]}", "input")
        return {item["id"]: item for item in await items_in_turn(call, thread, int(named[2]))}
    responses = call.services.responses
    response_id = await responses.response_with(call.principal, name)
    if not response_id:
        return {}
    try:
        stored = await responses.get(call.principal, response_id)
        response = await current(call, stored)
    except NotFound:
        raise _missing(name) from None
    return {
        item.get("id", ""): item
        for item in (*listed_input(response_id, stored.input), *response["output"])
    }


def _check_size(call: Call, items: list[Json | None]) -> None:
    """A short request could otherwise name one large item many times."""
    limit = call.services.config.max_body_bytes
    size = 0
    for item in items:
        size += len(orjson.dumps(item))
        if size > limit:
            message = f"input: its items are over the limit of {limit} bytes (max_body_bytes)"
            raise TooLarge(message, field="input")


def _missing(name: str) -> NotFound:
    message = (
        f"input: there is no stored item '{name[:100]}'. If its response had `store: false`, "
        "send the item itself."
    )
    return NotFound(message, field="input", code="item_not_found")
