"""Telling MCP clients where their users sign in (RFC 9728)."""

from starlette.responses import Response

from functions.api.http.access import METADATA
from functions.api.http.origins import public_url
from functions.api.http.policy import Policy
from functions.api.http.responses import JsonResponse
from functions.api.http.routing import (
    CurrentCall,
    GuardedRoute,
    GuardedRouter,
)
from shared.core.errors import NotFound

router = GuardedRouter("MCP", Policy(is_public=True, allows_any_query=True))


@router.get(METADATA + "{path:path}")
async def describe_sign_in(call: CurrentCall, path: str) -> Response:
    """Names the issuers and scopes that an MCP client signs its user in with (RFC 9728).

    `path` is empty, or is that of an MCP endpoint. The client must be registered with the issuer.
    """
    config = call.services.config
    routes = (route for route in call.request.app.routes if isinstance(route, GuardedRoute))
    resources = [route.path for route in routes if route.policy.is_oauth_resource]
    if not config.oidc or path not in ("", *resources):
        raise NotFound("There is no sign-in here: send a key. See `oidc`.", code="no_route")
    scopes = [scope for issuer in config.oidc for scope in issuer.scopes]
    metadata = {
        "resource": public_url(call.request, config) + path,
        "resource_name": "Cortex",
        "authorization_servers": list(dict.fromkeys(issuer.issuer for issuer in config.oidc)),
        "bearer_methods_supported": ["header"],
    }
    return JsonResponse(metadata | ({"scopes_supported": scopes} if scopes else {}))
