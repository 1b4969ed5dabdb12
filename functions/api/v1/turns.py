"""A thread's turns, each with its events."""

import asyncio
from typing import Annotated

from fastapi import Query
from starlette.responses import Response

from functions.api.http.call import Call
from functions.api.http.parameters import USUAL_PAGE, PageSize
from functions.api.http.responses import JsonResponse, PageShape, ReplyShape
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.v1.threads import NamedThread
from shared.agents.turn_events import turn_events
from shared.llm.conversation import Json, Message

router = GuardedRouter("Threads")
KeptTurn = tuple[int, Json, list[Message]]


class TurnView(ReplyShape):
    number: int
    """To retry the turn or edit its message, start a run that `replaces` this."""
    run: str | None
    """Null if the run is no longer kept, or the turn never had one."""
    replaced: bool
    """A later request has taken its place. It is still listed, as its tools changed something."""
    events: list[Json]
    """As in a run's history. Without a run, they are made from the thread's messages."""


class TurnList(PageShape):
    data: list[TurnView]


@router.get("/v1/threads/{id}/turns", response_model=TurnList)
async def list_turns(
    call: CurrentCall,
    thread: NamedThread,
    limit: PageSize = USUAL_PAGE,
    after: Annotated[int | None, Query(ge=1, description="A turn's `number`.")] = None,
) -> Response:
    """Each request in the thread with all that answered it, as events. The newest is first."""
    threads = call.services.agents.threads
    number = min(after - 1, thread.turn) if after else thread.turn
    found: list[KeptTurn] = []
    while number and len(found) <= limit:
        numbers = range(number, 0, -1)[: limit + 1 - len(found)]
        read = (threads.turn(call.principal.tenant, thread, each) for each in numbers)
        for each, (turn, messages) in zip(numbers, await asyncio.gather(*read), strict=True):
            if turn and not turn["is_replaced"]:
                found.append((each, turn, messages))
        number -= len(numbers)
    views = await asyncio.gather(*(_view(call, *each) for each in found[:limit]))
    return JsonResponse({"object": "list", "data": views, "has_more": len(found) > limit})


async def _view(call: Call, number: int, turn: Json, messages: list[Message]) -> Json:
    services = call.services
    run, events = await turn_events(services.config, services.runs, call.principal, turn, messages)
    return {
        "number": number,
        "run": run,
        "replaced": "replaced_by" in turn,
        "events": events,
    }
