"""HTTP triggers, which hand each request to the ASGI app."""

from azure.functions import AuthLevel, Blueprint
from azurefunctions.extensions.http.fastapi import Request, Response
from starlette.types import Receive, Scope, Send

from functions.api.app import FUNCTION_ROUTES, build_app
from functions.triggers.instance import instance

blueprint = Blueprint()
_app = build_app(instance.services)


class _Delegated(Response):
    """The worker calls a response as an ASGI app, so this streams both bodies."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        own = ("app", "router", "route", "endpoint", "path_params")  # The worker's own routing.
        await _app({k: v for k, v in scope.items() if k not in own and "." not in k}, receive, send)


def _register(name: str, template: str) -> None:
    @blueprint.function_name(name)
    @blueprint.route(template, auth_level=AuthLevel.ANONYMOUS)  # The app checks keys.
    @blueprint.generic_input_binding(arg_name="client", type="durableClient")
    async def forward(req: Request, client: str) -> Response:
        instance.bind(client)
        return _Delegated()


for _name, _template in FUNCTION_ROUTES.items():
    _register(_name, _template)
