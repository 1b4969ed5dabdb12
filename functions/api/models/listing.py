"""`GET /v1/models`, in a shape that both OpenAI's and Anthropic's clients read."""

import asyncio
from typing import Literal

from starlette.responses import Response

from functions.api.http.call import Call
from functions.api.http.policy import Policy
from functions.api.http.responses import (
    JsonResponse,
    PageShape,
    ReplyShape,
)
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.models.agent_model import entity_named_by, is_agent, is_routed
from shared.agents.entities import BUILT_IN
from shared.core.errors import Unavailable
from shared.core.principal import AGENT_MODEL
from shared.llm.conversation import Json
from shared.llm.routing.directory import ANY_NAME

router = GuardedRouter("Models", Policy(allows_any_query=True))
STORE_SECONDS = 5


class ModelView(ReplyShape):
    id: str
    object: Literal["model"]
    type: Literal["model"]
    created: int
    created_at: str
    owned_by: str
    display_name: str
    context_length: int | None
    metadata: Json


class ModelList(PageShape):
    data: list[ModelView]
    first_id: str | None = None
    last_id: str | None = None


@router.get("/v1/models", response_model=ModelList)
async def list_models(call: CurrentCall, kind: str | None = None) -> Response:
    """List the models that the key may use, for either SDK.

    With the kind `chat`, it lists only those that a run can name as its `model`.
    """
    config = call.services.config
    allowed = call.principal.may_use
    of_features = [name for feature in call.services.features for name in feature.model_names()]
    pulled = await call.services.router.directory.pulled_by_ollama()
    names = [AGENT_MODEL, *config.model_groups, *of_features, *pulled]
    names = [name for name in names if allowed(name)]
    entities = []
    try:  # Many clients list the models before they call one.
        entities = await asyncio.wait_for(
            call.services.agents.entities.all(call.principal), STORE_SECONDS
        )
    except (TimeoutError, Unavailable):
        call.warn(["Agents are left out, as the store does not answer."])
    names += [
        f"{AGENT_MODEL}/{e.id}"
        for e in entities
        if not (e.missing or e.settings.is_system or e.id == BUILT_IN)
    ]
    names += [str(e.settings.name) for e in entities if e.is_planned]
    for key, model in config.current_models().items():
        name = model.public_name or model.completion_name or key
        name = name if config.model_names[name] == key and name != ANY_NAME else key
        if allowed(name, key):
            names.append(name)
    if kind == "chat":
        names = [name for name in names if _can_chat(call, name)]
    data = [_view(call, name) for name in sorted(set(names))]
    ends = {"first_id": data[0]["id"], "last_id": data[-1]["id"]} if data else {}
    return JsonResponse({"object": "list", "data": data, "has_more": False, **ends})


@router.get("/v1/models/{name:path}", response_model=ModelView)
async def get_model(call: CurrentCall, name: str) -> Response:
    """Get one model."""
    if is_routed(call.services, name):
        call.services.router.members_for(call.principal, name)
    elif is_agent(call.services.config, name) and (entity := entity_named_by(name)):
        await call.services.agents.entities.get(call.principal, entity, "model")
    return JsonResponse(_view(call, name))


def _can_chat(call: Call, name: str) -> bool:
    """Whether a run can name it as its `model`."""
    if not is_routed(call.services, name):
        return False
    model = call.services.router.directory.members(name)[0].config
    return model.can_chat and not model.embeds


def _view(call: Call, name: str) -> Json:
    config = call.services.config
    metadata = {}
    context_length = None
    if group := config.model_groups.get(config.redirected(name)):
        metadata = group.metadata
    elif is_routed(call.services, name):
        model = call.services.router.directory.members(name)[0]
        metadata = model.config.metadata
        context_length = model.config.max_token_length
        if model.config.protocol.startswith("ollama"):
            context_length = model.window
    return {
        "id": name,
        "object": "model",
        "created": 0,
        "owned_by": metadata.get("provider", "cortex"),
        "type": "model",
        "display_name": metadata.get("displayName", name),
        "created_at": "1970-01-01T00:00:00Z",
        "context_length": context_length,
        "metadata": metadata,
    }
