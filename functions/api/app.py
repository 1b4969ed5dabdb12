"""The ASGI app that both hosts serve."""

from collections.abc import Awaitable, Callable
from importlib import import_module

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.types import Lifespan

from functions.api import console, health, login, metrics, openapi
from functions.api.compat import (
    conversion,
    templates,
)
from functions.api.http.cors import Cors
from functions.api.http.deadline import Deadline
from functions.api.http.dispatch import Dispatch
from functions.api.http.errors import error_response
from functions.api.http.observed import Observed
from functions.api.http.routing import GuardedRouter
from functions.api.models import anthropic, openai
from functions.api.models import listing as models
from functions.api.models.responses import conversations
from functions.api.models.responses import routes as responses
from functions.api.protocols import sign_in
from functions.api.protocols.front_ends import routes as front_ends
from functions.api.v1 import (
    accounts,
    endpoints,
    entities,
    files,
    pending,
    prompts,
    requests,
    runs,
    threads,
    turns,
    users,
    versions,
    workspaces,
)
from functions.features import FEATURES
from shared.core.errors import CortexError
from shared.services import Services

# A new first segment also needs its place in `functions/triggers/http.py`.
CORE_ROUTERS = [
    openai.router,
    responses.router,
    conversations.router,
    anthropic.router,
    models.router,
    runs.router,
    pending.router,
    prompts.router,
    threads.router,
    turns.router,
    front_ends.router,
    entities.router,
    versions.router,
    workspaces.router,
    accounts.router,
    requests.router,
    users.router,
    endpoints.router,
    files.router,
    templates.router,
    conversion.router,
    sign_in.router,
    login.router,
    openapi.router,
    health.router,
    metrics.router,
    console.router,
]


def build_app(
    services: Callable[[], Awaitable[Services]], lifespan: Lifespan[FastAPI] | None = None
) -> FastAPI:
    """`services` is awaited by each request, because Azure Functions runs no lifespan."""
    app = FastAPI(
        title="Cortex",
        lifespan=lifespan,
        openapi_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # `Observed` does that.
    )
    app.state.services = services
    app.state.routers = all_routers()
    for router in app.state.routers:
        # `include_router` would build each route a second time.
        app.router.routes += router.routes
    # From the inside out.
    model_routers = (openai.router, responses.router, anthropic.router)
    app.add_middleware(Dispatch, [route for each in model_routers for route in each.routes])
    app.add_middleware(Deadline, services)
    app.add_middleware(Cors, services)
    app.add_middleware(Observed, services, app.router.routes)
    app.add_exception_handler(CortexError, error_response)
    app.add_exception_handler(HTTPException, error_response)
    return app


def all_routers() -> list[GuardedRouter]:
    names = [name for modules in FEATURES.values() for name in modules]
    return CORE_ROUTERS + [import_module(f".{name}", __package__).router for name in names]
