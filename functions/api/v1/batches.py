"""`/v1/batches`, as OpenAI's clients expect it."""

import time
from contextlib import aclosing
from typing import Annotated, Literal, NotRequired

from fastapi import Depends
from pydantic import Field, with_config
from starlette.responses import Response
from typing_extensions import TypedDict

from functions.api.http.call import Call
from functions.api.http.parameters import NO_TOKENS, USUAL_PAGE, PageSize
from functions.api.http.policy import policy
from functions.api.http.responses import JsonResponse, PageShape, ReplyShape
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.v1.files import LONGEST_SECONDS
from shared.core.errors import InvalidRequest, NotFound
from shared.core.validation import CLOSED
from shared.features.batches.feature import BatchesFeature
from shared.features.batches.records import (
    BATCH,
    WINDOW_SECONDS,
    BatchEndpoint,
    BatchTask,
)
from shared.features.batches.views import batch_view
from shared.llm.conversation import Json
from shared.runs.cancelling import ask_to_cancel
from shared.runs.log import RunLog

router = GuardedRouter("Batches", dependencies=[NO_TOKENS])
BatchMetadata = Annotated[
    dict[Annotated[str, Field(max_length=64)], Annotated[str, Field(max_length=512)]],
    Field(max_length=16),
]


@with_config(CLOSED)
class OutputExpiry(TypedDict):
    anchor: Literal["created_at"]
    seconds: Annotated[int, Field(ge=3600, le=LONGEST_SECONDS)]


@with_config(CLOSED)
class NewBatch(TypedDict):
    input_file_id: str
    """A file of JSON Lines, in UTF-8, or UTF-16 with a byte order mark. Lines may name different
    models. A line cannot use an agent, a stored file, `stream`, `background`,
    `previous_response_id` or `conversation`.
    """
    endpoint: BatchEndpoint
    completion_window: Literal["24h"]
    metadata: NotRequired[BatchMetadata | None]
    output_expires_after: NotRequired[OutputExpiry | None]
    """By default the results are kept for `files.temporary_days`."""


class BatchView(ReplyShape):
    id: str
    object: Literal["batch"]
    status: str
    endpoint: BatchEndpoint
    model: str | None
    completion_window: str
    input_file_id: str
    output_file_id: str | None
    error_file_id: str | None
    errors: Json | None
    created_at: int
    expires_at: int
    in_progress_at: int | None
    finalizing_at: int | None
    cancelling_at: int | None
    completed_at: int | None
    failed_at: int | None
    expired_at: int | None
    cancelled_at: int | None
    request_counts: dict[str, int]
    usage: Json
    metadata: dict[str, str] | None
    run_id: str


class BatchList(PageShape):
    data: list[BatchView]
    first_id: str | None
    last_id: str | None


async def _visible_batch(call: CurrentCall, id: str) -> RunLog:
    missing = NotFound(f"There is no batch '{id[:100]}'.", code="batch_not_found")
    try:
        log = await call.services.runs.get(call.principal, id.removeprefix(f"{BATCH}_"))
    except NotFound:
        raise missing from None
    if log.created.workflow != BATCH:
        raise missing
    return log


NamedBatch = Annotated[RunLog, Depends(_visible_batch)]


@router.post("/v1/batches", response_model=BatchView)
async def create_batch(call: CurrentCall, body: NewBatch) -> Response:
    """Answer a file of model calls in the background.

    A line that is not JSON, repeats a `custom_id` or has another `url` fails the batch before any
    model is called. A request that is refused goes to the error file, and the batch goes on. Fields
    that a model could not take are named in the line's `response.dropped`.

    Lines count against the key's budgets, but not its `requests_per_minute`. A batch is a run,
    whose id is its `run_id`, so webhooks report its end.
    """
    call.check_rest()
    services = call.services
    caller = call.principal
    file = await services.files.get(caller, body["input_file_id"])
    if file.purpose != BATCH:
        message = "input_file_id: should be a file that was uploaded with the purpose 'batch'"
        raise InvalidRequest(message, field="input_file_id")
    if not caller.may_use_in_run(file.owner):  # Its answers would outlast that user's erasure.
        message = "input_file_id: is another owner's. Name its user in this request too."
        raise InvalidRequest(message, field="input_file_id")
    expiry = body.get("output_expires_after")
    guard = services.router.guardrails.of(caller)
    metadata = body.get("metadata")
    task = BatchTask(
        input_file=file.id,
        endpoint=body["endpoint"],
        expires_at=time.time() + WINDOW_SECONDS,
        metadata=guard.metadata(metadata) if guard else metadata,
        output_seconds=expiry["seconds"] if expiry else None,
    )
    async with call.new_run(dict(body)) as (log, fingerprint):
        if not await services.runs.rejoin(log, fingerprint):
            await services.accounts.ledger.check_budgets(caller)
            await _batches(call).listing.add(log.ref, task)
            await services.runs.start(log, BATCH, caller, task, fingerprint=fingerprint)
        services.runs.check_visible(caller, log)
    return JsonResponse(await _view(call, log))


@router.get("/v1/batches", response_model=BatchList)
async def list_batches(
    call: CurrentCall, limit: PageSize = USUAL_PAGE, after: str | None = None
) -> Response:
    """List batches, newest first."""
    last = await _visible_batch(call, after) if after else None
    logs = []
    async with aclosing(_batches(call).listing.visible(call.principal, last)) as visible:
        async for log in visible:
            logs.append(log)
            if len(logs) > limit:
                break
    data = [await _view(call, log) for log in logs[:limit]]
    return JsonResponse(
        {
            "object": "list",
            "data": data,
            "first_id": data[0]["id"] if data else None,
            "last_id": data[-1]["id"] if data else None,
            "has_more": len(logs) > limit,
        }
    )


@router.get("/v1/batches/{id}", response_model=BatchView)
async def get_batch(call: CurrentCall, log: NamedBatch) -> Response:
    """Get a batch's status and counts."""
    return JsonResponse(await _view(call, log))


@router.post("/v1/batches/{id}/cancel", response_model=BatchView)
@policy(only_stops=True)
async def cancel_batch(call: CurrentCall, log: NamedBatch) -> Response:
    """Cancel a batch. It is `cancelling` until the answers so far are in its files.

    The other requests become errors with the code `batch_cancelled`. A batch that has ended stays
    as it is.
    """
    await ask_to_cancel(call.services.runs, log)
    return JsonResponse(await _view(call, log))


async def _view(call: Call, log: RunLog) -> Json:
    return await batch_view(log, _batches(call).folder(log))


def _batches(call: Call) -> BatchesFeature:
    return call.services.feature(BatchesFeature)
