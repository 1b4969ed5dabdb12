"""`POST /rest/{name}`, and the OpenAPI document that describes it."""

from starlette.responses import Response

from functions.api.compat.dialects import RestDialect
from functions.api.compat.pathways import is_async, start_job
from functions.api.http.call import Call
from functions.api.http.dialect import ErrorReply
from functions.api.http.openapi import (
    SECURITY,
    SECURITY_SCHEMES,
    reference,
    schemas_of,
)
from functions.api.http.policy import Policy
from functions.api.http.responses import (
    JsonResponse,
    WhileConnected,
)
from functions.api.http.routing import CurrentCall, GuardedRouter
from shared.agents.fields import check_spelling
from shared.core.errors import CortexError, NotFound
from shared.features.pathways.feature import PathwaysFeature
from shared.features.pathways.pathway import Pathway
from shared.llm.conversation import Json

POLICY = Policy(
    RestDialect(),
    overdue_advice="The work was stopped. Ask with `async: true`, which has no such limit.",
    allows_any_query=True,
    body_names_user=False,  # Only those fields do that are not the pathway's own parameters.
)
router = GuardedRouter("Pathways", POLICY)
TEXT = {"type": "string"}
ANY_OBJECT = {"application/json": {"schema": {"type": "object"}}}
MESSAGE = {
    "type": "object",
    "description": "A Chat Completions message.",
    "required": ["role"],
    "properties": {
        "role": {"enum": ["system", "developer", "user", "assistant", "tool"]},
        "content": {"type": ["string", "array", "null"], "items": {"type": ["string", "object"]}},
    },
}


@router.post("/rest/{name}", openapi_extra={"requestBody": {"content": ANY_OBJECT}})
async def run_pathway(call: CurrentCall, name: str) -> Response:
    """Run a pathway. The body's keys are its arguments.

    The reply is the bare result, as text or, for lists and `json` pathways, as JSON. With `async`,
    it is the request's id, which `/v1/runs/{run}` takes in place of the run's own. The header
    `x-cortex-warnings` has any warnings, and `x-cortex-dropped` names keys that are not arguments.
    If you sent no `contextId`, `x-cortex-context-id` has a new one.
    """
    call.check_rest()
    pathways = call.services.feature(PathwaysFeature)
    pathway = pathways.catalog.find(name)
    if pathway.is_emulation:
        model = pathway.chat_model_name or pathway.completion_model_name
        raise NotFound(f"'{pathway.name}' is called as the model '{model}'.", code="no_route")
    body = await call.json(may_be_empty=True, own_fields=pathway.parameters)
    dropped = [key for key in body if key not in pathway.parameters]
    if "privateData" in pathway.parameters:
        check_spelling(dropped)
    call.name_in_header("x-cortex-dropped", dropped)
    task = await pathways.engine.admit(call.principal, pathway, body, call.may_use_cache)
    is_job = is_async(task, pathway.input_parameters)
    if is_job:
        envelope = await start_job(call, pathway, task, body)
    else:
        async with WhileConnected(call.request.receive):
            envelope = await pathways.engine.run(call.principal, pathway, task)
    call.warn(envelope.warnings)
    if envelope.errors:
        raise CortexError(", ".join(envelope.errors), code="pathway_failed", status=502)
    if not body.get("contextId"):
        call.name_in_header("x-cortex-context-id", [envelope.context_id])
    is_json = not isinstance(envelope.result, str) or (pathway.is_json and not is_job)
    kind = "application/json" if is_json else "text/plain"
    headers = {"x-content-type-options": "nosniff"}
    return Response(envelope.text, headers=headers, media_type=kind)


@router.get("/rest/openapi.json")
async def get_pathways_openapi(call: CurrentCall) -> Response:
    """The pathways alone, with each one's name as its operation's id."""
    call.check_rest()
    return JsonResponse(
        {
            "openapi": "3.1.0",
            "info": {"title": "Cortex pathways", "version": "1"},
            "paths": _paths(call, id_prefix=""),
            "components": {
                "schemas": schemas_of([ErrorReply]),
                "securitySchemes": SECURITY_SCHEMES,
            },
            "security": SECURITY,
        }
    )


def _paths(call: Call, id_prefix: str = "pathway_") -> Json:
    """The prefix keeps a pathway's id apart from those of Cortex's own operations."""
    if not call.services.config.enable_rest:
        return {}
    pathways = call.services.feature(PathwaysFeature).catalog.pathways.values()
    return {
        f"/rest/{pathway.name}": {"post": _operation(pathway, id_prefix)}
        for pathway in pathways
        if not pathway.is_emulation
    }


router.more_paths = _paths


def _operation(pathway: Pathway, id_prefix: str) -> Json:
    properties = {}
    for name, declared in pathway.parameters.items():
        schema = dict(declared.schema)
        if "Message]" in declared.graphql_type:
            schema["items"] = MESSAGE
        elif schema.get("type") == "array":
            schema.setdefault("items", {})  # Generators refuse a list without it.
        properties[name] = schema
    required = [name for name, declared in pathway.parameters.items() if declared.is_required]
    body = {
        "type": "object",
        "properties": properties,
        **({"required": required} if required else {}),
    }
    result: Json = {"text/plain": {"schema": TEXT}}
    if fields := pathway.result_fields:
        record = {"type": "object", "properties": dict.fromkeys(fields, TEXT)}
        result |= _json({"type": "array", "items": record})
    elif pathway.is_list:
        result |= _json({"type": "array", "items": TEXT})
    elif pathway.is_json or pathway.parser:
        result |= _json({})
    return {
        "operationId": id_prefix + pathway.name,
        "tags": router.tags,
        "summary": pathway.description or pathway.name,
        "requestBody": {"content": _json(body)},
        "responses": {
            "200": {
                "description": "The result. With `async` or `stream`, the request's id as text.",
                "content": dict(reversed(result.items())),
            },
            "default": {"description": "A failure.", "content": _json(reference("ErrorReply"))},
        },
    }


def _json(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}
