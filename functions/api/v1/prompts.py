"""What a run's model was sent."""

from contextlib import aclosing
from typing import Annotated, Literal

from fastapi import Query
from starlette.responses import Response

from functions.api.http.parameters import PageSize
from functions.api.http.responses import PageShape, ReplyShape, page_of
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.v1.runs import NamedRun
from shared.features.pathways.sent_prompts import prompts_of_pathway
from shared.features.pathways.task import PathwayTask
from shared.llm.conversation import Json

router = GuardedRouter("Runs")


class PromptView(ReplyShape):
    """One model call. `request` is its body in the provider's `protocol`, unless none was kept.

    `exact` is false if that is not the very body that was sent, as after an erasure.
    """

    object: Literal["prompt"]
    step: str
    model: str
    endpoint: str | None
    protocol: str | None
    request: Json | None
    exact: bool
    answered: bool
    recalled: list[str]
    """The ids of the memories that it was shown."""
    changes: list[Literal["instructions", "tools", "model", "settings", "compaction"]]
    """What differs from the call before."""


class PromptList(PageShape):
    data: list[PromptView]


@router.get("/v1/runs/{run}/prompts", response_model=PromptList)
async def list_prompts(
    call: CurrentCall,
    log: NamedRun,
    limit: PageSize = 100,
    after: Annotated[str | None, Query(description="The last `step` of the page before.")] = None,
) -> Response:
    """List a run's model calls as they were sent, rebuilt from its log.

    It takes a key that may read the agent's instructions. For an agent of the config or of Python,
    or for a pathway, that is the server's operator. With guardrails, a request is masked as it was
    sent.
    """
    prompts = call.services.sent_prompts
    if isinstance(log.created.task, PathwayTask):
        found = prompts_of_pathway(prompts, call.principal, log, after)
    else:
        found = prompts.of_run(call.principal, log, after)
    views = []
    async with aclosing(found):
        async for view in found:
            views.append(view)
            if len(views) > limit:
                break
    return page_of(views, limit)
