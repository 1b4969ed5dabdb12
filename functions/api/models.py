"""`GET /v1/models`."""

from starlette.responses import Response

from functions.api.call import Call, Routes
from functions.api.responses import JsonResponse
from shared.config.models import AGENT_MODEL, ModelConfig
from shared.llm.conversation import Json

route = Routes()


@route("GET", "/v1/models")
async def list_models(call: Call) -> Response:
    config = call.services.config
    models = {AGENT_MODEL: _view(AGENT_MODEL, None)}
    for key, model in config.served_models.items():
        name = model.public_name or key
        name = name if config.model_names[name] == key else key
        models[name] = _view(name, model)
    return JsonResponse({"object": "list", "data": [models[name] for name in sorted(models)]})


@route("GET", "/v1/models/{name:path}")
async def get_model(call: Call) -> Response:
    name, services = call.request.path_params["name"], call.services
    if name == AGENT_MODEL:
        return JsonResponse(_view(name, None))
    return JsonResponse(_view(name, services.config.served_models[services.router.resolve(name)]))


def _view(name: str, model: ModelConfig | None) -> Json:
    view: Json = {"id": name, "object": "model", "created": 0, "owned_by": "cortex"}
    if model:
        view["owned_by"] = model.metadata.get("provider", "cortex")
        view |= {"context_length": model.max_token_length, "metadata": model.metadata}
    return view
