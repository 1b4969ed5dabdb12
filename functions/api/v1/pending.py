"""The one list of what waits for a person."""

from typing import Annotated

from fastapi import Query
from starlette.responses import Response

from functions.api.http.policy import policy
from functions.api.http.responses import JsonResponse, ListShape
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.v1.replies import PendingView
from shared.runs.awaiting_people import PersonKind, awaiting_people

router = GuardedRouter("Runs")


class ListedPending(PendingView):
    """An approval or a question, with the run on which it is answered."""

    run: str
    title: str | None
    entity: str | None
    pathway: str | None
    thread: str | None
    user: str | None
    key: str | None
    """The id of the stored key that began the run, if it named no user."""


class PendingList(ListShape):
    data: list[ListedPending]
    total: int
    """How many wait, whatever the `limit`."""
    tenant: str
    """The caller's. No key lists another tenant's."""


@router.get("/v1/pending", response_model=PendingList)
@policy(allows_approvers=True)
async def list_pending(
    call: CurrentCall,
    entity: str | None = None,
    kind: PersonKind | None = None,
    limit: Annotated[int | None, Query(ge=0)] = None,
) -> Response:
    """The approvals and questions that wait for a person, oldest first.

    Without a `limit` it gives them all. A child run's are listed once: under the child while its
    other calls run, and then under its parent, with the child in `via`. An approver's key gets only
    approvals.
    """
    found = await awaiting_people(call.services.runs, call.principal, entity or None, kind)
    about = {"total": len(found), "tenant": call.principal.tenant}
    return JsonResponse({"object": "list", "data": found[:limit], **about})
