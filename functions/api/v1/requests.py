"""The log of the gateway's calls."""

from dataclasses import dataclass
from math import inf
from typing import Annotated, Literal

from fastapi import Depends, Query
from starlette.responses import Response

from functions.api.http.parameters import OPERATORS_ONLY, USUAL_PAGE, PageSize, TenantName
from functions.api.http.responses import ReplyShape, searched_page
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.v1.replies import SearchedPageShape, UsageView
from shared.config import Config
from shared.core.moments import read_moment
from shared.core.validation import read_names
from shared.llm.conversation import Json
from shared.request_log.search import RequestFilter, page_of_requests

router = GuardedRouter("Requests")
Amount = Annotated[float | None, Query(ge=0)]
EXACT = ("id", "key", "model", "served_by", "endpoint", "route", "attempts", "status", "error")
RANGED = ("attempts", "status", "seconds", "tokens", "cost")


class RequestView(ReplyShape):
    """`id` is the call's `x-request-id`. The bodies are there only with `request_log.bodies`."""

    object: Literal["request"]
    id: str
    created_at: float
    route: str
    key: str | None
    """The key's id. It is null for the config's keys."""
    user: str | None
    model: str | None
    """The name that was asked for."""
    served_by: str | None
    """The model that answered, or was tried last."""
    endpoint: str | None
    attempts: int
    """Calls to providers, with retries and hedged copies. A cached answer has none."""
    status: int
    """A stream that broke off has the status 200, and an `error`."""
    error: str | None
    """The error's code."""
    cache: Literal["hit", "miss"] | None
    seconds: float
    """Until the last byte."""
    usage: UsageView
    cost: float | None
    """What the ledger charged for it. It is null if none of its model calls has a price."""
    unpriced: bool
    """Whether the cost leaves out a model, a hosted tool or a service tier that has no price."""
    request: Json | None = None
    response: Json | None = None


class RequestList(SearchedPageShape):
    data: list[RequestView]


@dataclass
class Filters:
    id: str | None = None
    key: str | None = None
    model: str | None = None
    served_by: str | None = None
    endpoint: str | None = None
    route: str | None = None
    attempts: int | None = None
    status: int | None = None
    error: str | None = None
    without: str | None = None
    """`key`, `user` or both, with a comma. It leaves the requests that have none."""
    created_after: str | None = None
    created_before: str | None = None
    min_attempts: Amount = None
    max_attempts: Amount = None
    min_status: Amount = None
    max_status: Amount = None
    min_seconds: Amount = None
    max_seconds: Amount = None
    min_tokens: Amount = None
    max_tokens: Amount = None
    min_cost: Amount = None
    max_cost: Amount = None


@router.get("/v1/requests", response_model=RequestList, dependencies=[OPERATORS_ONLY])
async def list_requests(
    call: CurrentCall,
    filters: Annotated[Filters, Depends()],
    tenant: TenantName = None,
    limit: PageSize = USUAL_PAGE,
    after: str | None = None,
) -> Response:
    """Newest first. A request that began a run is listed at `/v1/runs` instead.

    A page reads a bounded stretch of the log, so with a filter it can be empty and still have more.
    A request that was refused for its key, or for that key's rate, has no row.
    """
    config = call.services.config
    if filters.served_by:
        filters.served_by = config.model_key(filters.served_by)
    wanted = _read_filters(filters, call.principal.user)
    managed = call.principal.managing(tenant)
    page = await page_of_requests(call.services.request_log, managed, wanted, after, limit)
    return searched_page([_view(config, row) for row in page.items], page.cursor)


def _view(config: Config, row: Json) -> Json:
    served_by = row["served_by"] and config.shown_name(row["served_by"])
    return {"object": "request", "unpriced": row["cost"] is None} | row | {"served_by": served_by}


def _read_filters(filters: Filters, user: str | None) -> RequestFilter:
    given = {name: value for name, value in vars(filters).items() if value not in (None, "")}
    equal = {name: given[name] for name in EXACT if name in given}
    if user:
        equal["user"] = user
    ranges = {
        name: (given.get(f"min_{name}", 0), given.get(f"max_{name}", inf))
        for name in RANGED
        if f"min_{name}" in given or f"max_{name}" in given
    }
    times = {
        name: read_moment(given[name], name)
        for name in ("created_after", "created_before")
        if name in given
    }
    without = read_names(given.get("without", ""), ("key", "user"), "without")
    return RequestFilter(equal, ranges, without, **times)
