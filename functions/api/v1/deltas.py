"""What a planned agent has learned, for its operator to review."""

from dataclasses import asdict
from typing import Annotated

from fastapi import Depends
from starlette.responses import Response

from functions.api.http.call import Call
from functions.api.http.parameters import (
    TenantName,
)
from functions.api.http.policy import policy
from functions.api.http.responses import (
    JsonResponse,
    ReplyShape,
)
from functions.api.http.routing import CurrentCall, GuardedRouter
from shared.core.errors import Conflict, NotFound
from shared.features.planning.feature import PlanningFeature
from shared.features.planning.learned_types import (
    MAX_LEARNED,
    BlueprintSection,
    Learned,
    LearnedChange,
)
from shared.features.planning.learning import Learning

router = GuardedRouter("Learning")


class StagedTaskType(ReplyShape):
    name: str
    """A task type, or an addition to a blueprint such as `summary:3fa1c09e`."""
    description: str
    principals: int
    """How many users or keys have had a run propose it."""
    confidence: str
    """`low` from one of them, `medium` from three, and `high` from five. It only informs the
    operator.
    """
    owner: str | None
    """Whose request the text came from. It goes when that user is erased."""
    blueprint: BlueprintSection | None
    """For an addition to a blueprint, its task type and section."""


class PromotedTaskType(ReplyShape):
    name: str
    description: str


class LearnedView(ReplyShape):
    agent: str | None
    staged: list[StagedTaskType]
    promoted: list[PromotedTaskType]
    history: list[LearnedChange]


async def _managed_tenant(call: CurrentCall, tenant: TenantName = None) -> str:
    return call.principal.managing(tenant)


ManagedTenant = Annotated[str, Depends(_managed_tenant)]


@router.get("/v1/deltas", response_model=LearnedView)
async def list_deltas(call: CurrentCall, tenant: ManagedTenant) -> Response:
    """Show an operator what a planned agent has proposed, and what has been approved."""
    return await _learned(call, tenant)


@router.post("/v1/deltas/{name}/apply", response_model=LearnedView)
async def apply_delta(call: CurrentCall, tenant: ManagedTenant, name: str) -> Response:
    """Approve a proposal. Every user's later runs then read it."""
    if not await _learning(call).approve(tenant, [name]):
        raise Conflict(f"{MAX_LEARNED} task types are promoted already, which is the limit.")
    return await _learned(call, tenant)


@router.post("/v1/deltas/{name}/reject", response_model=LearnedView)
@policy(only_stops=True)
async def reject_delta(call: CurrentCall, tenant: ManagedTenant, name: str) -> Response:
    """Reject a proposal, so that it is not made again."""
    await _learning(call).deltas.reject(tenant, [name])
    return await _learned(call, tenant)


@router.post("/v1/deltas/rollback", response_model=LearnedView)
@policy(only_stops=True)
async def roll_back_delta(
    call: CurrentCall, tenant: ManagedTenant, at: float | None = None
) -> Response:
    """Undo the latest approval or rejection of task types. With `at`, from `history`, it is a 409
    unless that is the change to be undone.
    """
    await _learning(call).deltas.roll_back(tenant, at)
    return await _learned(call, tenant)


async def _learned(call: Call, tenant: str) -> Response:
    """With no planned agent nothing has been learned, which is no error."""
    config = call.services.config
    learned = await _learning(call).review(tenant) if config.agent else Learned()
    staged = [
        {
            "name": name,
            "description": delta.description,
            "principals": len(delta.principals),
            "confidence": delta.confidence,
            "owner": delta.owner,
            "blueprint": delta.blueprint and asdict(delta.blueprint),
        }
        for name, delta in learned.staged.items()
    ]
    return JsonResponse(
        {
            "agent": config.agent and config.agent.name,
            "staged": staged,
            "promoted": [{"name": n, "description": text} for n, text in learned.tasks.items()],
            "history": [asdict(change) for change in learned.history],
        }
    )


def _learning(call: Call) -> Learning:
    if not call.services.config.agent:
        raise NotFound("The config has no `agent`.", code="no_route")
    return call.services.feature(PlanningFeature).learning
