"""The routes under `/v1/conversations`."""

from functools import partial
from secrets import token_hex
from typing import Annotated, Any, Required

from fastapi import Depends
from pydantic import Field, TypeAdapter
from starlette.responses import Response
from typing_extensions import TypedDict

from functions.api.http.call import Call
from functions.api.http.openapi import RawBody
from functions.api.http.parameters import USUAL_PAGE, Order, PageSize
from functions.api.http.policy import Policy
from functions.api.http.responses import Deleted, JsonResponse, deleted
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.models.file_parts import insert_files
from functions.api.models.responses.item_ids import TURN_ITEM_ID
from functions.api.models.responses.items import item_list, with_references_resolved
from functions.api.models.responses.threads import (
    add_items,
    conversation_named,
    items_in_turn,
    own_conversation,
    turn_with,
)
from functions.api.models.responses.turn_items import messages_for, without_item
from shared.agents.thread_records import Thread
from shared.core.errors import Conflict, InvalidRequest, NotFound
from shared.core.principal import AGENT_MODEL
from shared.core.validation import validate
from shared.llm.codecs.responses.shapes import Item
from shared.llm.conversation import Json, Message
from shared.llm.guardrails.guard import Guard
from shared.llm.guardrails.requests import guarded_messages

Metadata = Annotated[
    dict[Annotated[str, Field(max_length=64)], Annotated[str, Field(max_length=512)]],
    Field(max_length=16),
]
Items = Annotated[list[Item], Field(max_length=1000)]


class NewConversation(TypedDict, total=False):
    items: Items | None
    metadata: Metadata | None


class ConversationChange(TypedDict):
    metadata: Metadata | None


class NewItems(TypedDict, total=False):
    items: Required[Items]


NEW_CONVERSATION = TypeAdapter(NewConversation)
CHANGE = TypeAdapter(ConversationChange)
NEW_ITEMS = TypeAdapter(NewItems)


async def _readable(call: CurrentCall, id: str) -> Thread:
    call.check_rest()
    return await conversation_named(call, id)


async def _own(call: CurrentCall, id: str) -> Thread:
    call.check_rest()
    return await own_conversation(call, id)


Readable = Annotated[Thread, Depends(_readable)]
Own = Annotated[Thread, Depends(_own)]
router = GuardedRouter("OpenAI", Policy(allows_any_query=True))  # SDKs send `include[]`.


@router.post("/v1/conversations", openapi_extra=RawBody(NewConversation))
async def create_conversation(call: CurrentCall) -> Response:
    """Make a conversation, which is a thread with the same id.

    It belongs to its user, whom each request that changes it must name. It takes one change at a
    time, so another gets a 409 while a response is at work or waits for approval.
    """
    call.check_rest()
    body = await _body(call, "items", "metadata")
    validate(NEW_CONVERSATION, body)
    messages = await _messages(call, body.get("items") or [])
    threads = call.services.agents.threads
    thread = await threads.records.create(
        call.principal, f"conv_{token_hex(16)}", await _metadata(call, body.get("metadata"))
    )
    if messages:
        await threads.add_turn(call.principal, thread.id, messages)
    return JsonResponse(_view(thread))


@router.get("/v1/conversations/{id}")
async def get_conversation(thread: Readable) -> Response:
    """Get a conversation."""
    return JsonResponse(_view(thread))


@router.post("/v1/conversations/{id}", openapi_extra=RawBody(ConversationChange))
async def update_conversation(call: CurrentCall, thread: Own) -> Response:
    """Change a conversation's metadata."""
    given = validate(CHANGE, await _body(call, "metadata"))["metadata"]
    metadata = await _metadata(call, given, thread)
    await call.services.agents.threads.records.set_metadata(call.principal.tenant, thread, metadata)
    return JsonResponse(_view(thread) | {"metadata": metadata})


@router.delete("/v1/conversations/{id}", response_model=Deleted)
async def delete_conversation(call: CurrentCall, thread: Own) -> Response:
    """Delete a conversation, with its runs and its stored responses."""
    await call.services.deletion.of_thread(call.principal.tenant, thread)
    return deleted("conversation.deleted", thread.id)


@router.get("/v1/conversations/{id}/items")
async def list_conversation_items(
    call: CurrentCall,
    thread: Readable,
    limit: PageSize = USUAL_PAGE,
    order: Order = "desc",
    after: str | None = None,
) -> Response:
    """List a conversation's items."""
    step = 1 if order == "asc" else -1
    number = 1 if order == "asc" else thread.turn
    items: list[Json] = []
    if after:
        number = turn_with(thread, after)
        beside = (await items_in_turn(call, thread, number))[::step]
        items = _following(beside, after, step)
        number += step
    while 1 <= number <= thread.turn and len(items) <= limit:
        items += (await items_in_turn(call, thread, number))[::step]
        number += step
    return JsonResponse(item_list(items[:limit], len(items) > limit))


@router.post("/v1/conversations/{id}/items", openapi_extra=RawBody(NewItems))
async def add_conversation_items(call: CurrentCall, thread: Own) -> Response:
    """Add items, which a response with no `input` then answers.

    A system or developer message that is added here lasts. One in a response's `input` holds for
    that response alone.
    """
    body = await _body(call, "items")
    validate(NEW_ITEMS, body)
    added = await add_items(call, thread, await _messages(call, body["items"], thread))
    return JsonResponse(item_list(added, has_more=False))


@router.get("/v1/conversations/{id}/items/{item_id}")
async def get_conversation_item(call: CurrentCall, thread: Readable, item_id: str) -> Response:
    """Get one item of a conversation."""
    return JsonResponse(await _item(call, thread, item_id))


@router.delete("/v1/conversations/{id}/items/{item_id}")
async def delete_conversation_item(call: CurrentCall, thread: Own, item_id: str) -> Response:
    """Take an item out of a conversation. It stays in its run and its stored response."""
    await _item(call, thread, item_id)
    change = partial(without_item, place=_place(item_id))
    is_kept = await call.services.agents.threads.rewrite_turn(
        call.principal.tenant, thread, turn_with(thread, item_id), change
    )
    if not is_kept:
        message = f"That item's run, {thread.run}, has not ended. Wait for that, or cancel it."
        raise Conflict(message, code="thread_busy")
    return JsonResponse(_view(thread))


async def _body(call: Call, *fields: str) -> Json:
    """Its `metadata` may name the user, and is kept all the same."""
    whole = await call.whole_json(may_be_empty=True)
    if unknown := call.take_user(whole).keys() - set(fields):
        name = min(unknown)[:100]
        raise InvalidRequest(f"{name}: is not a field of this request", field=name)
    return {name: whole[name] for name in fields if name in whole}


async def _messages(call: Call, items: list[Json], thread: Thread | None = None) -> list[Message]:
    await insert_files(call, {"input": items})
    whole = await with_references_resolved(call, AGENT_MODEL, items)
    messages = await call.off_loop_if_large(messages_for, whole)
    guard = await _guard(call, thread)
    return await guarded_messages(guard, messages) if guard else messages


async def _metadata(call: Call, given: Any, thread: Thread | None = None) -> dict[str, str]:
    guard = await _guard(call, thread)
    return (guard.metadata(given) if guard else given) or {}


async def _guard(call: Call, thread: Thread | None) -> Guard | None:
    """With the guardrails of the conversation's agent, once it has one."""
    guardrails = call.services.router.guardrails
    caller = call.principal
    if thread and (
        entity := await call.services.agents.entities.find(caller.tenant, thread.entity)
    ):
        caller = guardrails.with_entity(caller, entity.id, entity.settings)
    return guardrails.of(caller)


async def _item(call: Call, thread: Thread, item_id: str) -> Json:
    for item in await items_in_turn(call, thread, turn_with(thread, item_id)):
        if item["id"] == item_id:
            return item
    raise NotFound(f"The conversation has no item '{item_id[:100]}'.", code="item_not_found")


def _following(items: list[Json], after: str, step: int) -> list[Json]:
    """By number, since a client may delete each item as it pages through them."""
    ids = [item["id"] for item in items]
    if after in ids:
        return items[ids.index(after) + 1 :]
    if not TURN_ITEM_ID.fullmatch(after):
        raise InvalidRequest("after: should be the id of one of these items", field="after")
    return [item for item in items if (_place(item["id"]) - _place(after)) * step > 0]


def _place(item_id: str) -> int:
    return int(item_id.rpartition("_")[2])


def _view(thread: Thread) -> Json:
    about = {"created_at": int(thread.created_at), "metadata": thread.metadata}
    return {"id": thread.id, "object": "conversation", **about}
