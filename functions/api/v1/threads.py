"""A user's conversations."""

import re
from dataclasses import replace
from functools import partial
from typing import Annotated

from fastapi import Depends, Query
from pydantic import Field, with_config
from starlette.responses import Response
from typing_extensions import TypedDict

from functions.api.http.parameters import (
    USUAL_PAGE,
    Order,
    PageSize,
)
from functions.api.http.responses import (
    Deleted,
    JsonResponse,
    deleted,
    page_of,
    searched_page,
)
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.v1.replies import ThreadList, ThreadMessageList, ThreadView
from shared.agents.thread_lists import ThreadLists
from shared.agents.thread_records import Thread
from shared.core.errors import InvalidRequest
from shared.core.principal import user_of
from shared.core.validation import CLOSED
from shared.llm.codecs.chat.write_request import in_chat_shape
from shared.llm.conversation import Json
from shared.runs.citations import citations_field

router = GuardedRouter("Threads")
MESSAGE_ID = re.compile(r"msg_(\d{1,9})_(\d{1,9})")


@with_config(CLOSED)
class ThreadChanges(TypedDict):
    title: Annotated[str, Field(max_length=200)]


async def _visible_thread(call: CurrentCall, id: str) -> Thread:
    return await call.services.agents.threads.get(call.principal, id)


NamedThread = Annotated[Thread, Depends(_visible_thread)]


@router.get("/v1/threads", response_model=ThreadList)
async def list_threads(
    call: CurrentCall,
    limit: PageSize = USUAL_PAGE,
    after: str | None = None,
    q: Annotated[str, Query(max_length=200, description="Words to search for.")] = "",
    own: bool = False,
) -> Response:
    """List threads, the most recently used first.

    `q` finds those that have each of its words in the title or in what was said. `own=true` leaves
    out other users' threads. Give `next` as `after` until `has_more` is false.
    """
    page = await ThreadLists(call.services.agents.threads).page(
        call.principal, after, limit, q, own
    )
    return searched_page([_view(thread) for thread in page.items], page.cursor)


@router.get("/v1/threads/{id}", response_model=ThreadView)
async def get_thread(thread: NamedThread) -> Response:
    """Get a thread. It outlives the retention of its runs."""
    return JsonResponse(_view(thread))


@router.patch("/v1/threads/{id}", response_model=ThreadView)
async def rename_thread(call: CurrentCall, thread: NamedThread, body: ThreadChanges) -> Response:
    """Give a thread another title. It keeps its place in the list."""
    caller = call.principal
    if user_of(thread.owner) and not caller.user:
        raise InvalidRequest("user: is required to rename a user's thread", field="user")
    title = " ".join(body["title"].split())
    if not title:
        raise InvalidRequest("title: should not be blank", field="title")
    agents = call.services.agents
    if entity := await agents.entities.find(caller.tenant, thread.entity):
        title = agents.starter.guarding.intake(caller, entity).label(title)
    await agents.threads.records.edit(caller.tenant, thread, partial(replace, title=title))
    return JsonResponse(_view(replace(thread, title=title)))


@router.delete("/v1/threads/{id}", response_model=Deleted)
async def delete_thread(call: CurrentCall, thread: NamedThread) -> Response:
    """Delete a thread, with its runs and the memories and files that came of it.

    To delete a user's thread, name that user.
    """
    if user_of(thread.owner) and not call.principal.user:
        raise InvalidRequest("user: is required to delete a user's thread", field="user")
    await call.services.deletion.of_thread(call.principal.tenant, thread)
    return deleted("thread", thread.id)


@router.get("/v1/threads/{id}/messages", response_model=ThreadMessageList)
async def list_messages(
    call: CurrentCall,
    thread: NamedThread,
    limit: PageSize = USUAL_PAGE,
    after: str | None = None,
    order: Order = "asc",
) -> Response:
    """List a thread's messages. System messages and rejected answers are not among them."""
    step = 1 if order == "asc" else -1
    cursor = _turn_and_index(after) if after else None
    first_turn = 1 if order == "asc" else thread.turn
    number = cursor[0] if cursor else first_turn
    views: list[Json] = []
    while 1 <= number <= thread.turn and len(views) <= limit:
        turn, messages = await call.services.agents.threads.turn(
            call.principal.tenant, thread, number
        )
        views += [
            {
                "id": f"msg_{number}_{index}",
                "run": turn["run"],
                "created_at": turn["at"],
                **in_chat_shape(message),
                **citations_field(message.citations),
                **({"outcome": turn.get("outcome")} if index == len(messages) - 1 else {}),
            }
            for index, message in list(enumerate(messages))[::step]
            if not cursor or number != cursor[0] or (index - cursor[1]) * step > 0
        ]
        number += step
    return page_of(views, limit)


def _turn_and_index(message_id: str) -> tuple[int, int]:
    named = MESSAGE_ID.fullmatch(message_id)
    if not named:
        raise InvalidRequest("after: should be a message's id", field="after")
    return int(named[1]), int(named[2])


def _view(thread: Thread) -> Json:
    names = ("id", "owner", "title", "entity", "model", "created_at", "updated_at")
    return {
        "object": "thread",
        **{name: getattr(thread, name) for name in names},
        "user": user_of(thread.owner),
        "latest_run": thread.run or None,
    }
