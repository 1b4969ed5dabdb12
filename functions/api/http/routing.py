"""FastAPI's router, with the checks that every route gets without asking."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any

from fastapi import APIRouter, Depends
from fastapi.dependencies.models import Dependant
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from functions.api.http.call import Call
from functions.api.http.cookies import with_cookies
from functions.api.http.errors import error_response
from functions.api.http.indexed_request import IndexedRequest
from functions.api.http.logged import begin_logging
from functions.api.http.named_user import FIELDS as USER_FIELDS
from functions.api.http.policy import USUAL, Policy
from shared.core.errors import MISSING_IN_TENANT, CortexError, InvalidRequest, searched
from shared.core.offload import is_large
from shared.core.validation import did_you_mean, failing_fast, invalid_request
from shared.llm.conversation import Json

ANY_ROUTES_QUERY = ("cortex-api-key", *USER_FIELDS)


async def _current_call(request: Request) -> Call:
    call: Call = request.scope["call"]
    return call


CurrentCall = Annotated[Call, Depends(_current_call)]


class GuardedRouter(APIRouter):
    def __init__(self, tag: str, policy: Policy = USUAL, **options: Any) -> None:
        super().__init__(
            tags=[tag],
            route_class=GuardedRoute,
            generate_unique_id_function=lambda route: route.name,
            **options,
        )
        self.policy = policy
        # For OpenAPI paths that depend on the deployment.
        self.more_paths: Callable[[Call], Json] | None = None

    def add_api_route(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        super().add_api_route(path, endpoint, **options)
        route = self.routes[-1]
        assert isinstance(route, GuardedRoute)
        route.policy = replace(self.policy, **getattr(endpoint, "policy_changes", {}))
        if "GET" in route.methods:
            route.methods.add("HEAD")


class GuardedRoute(APIRoute):
    """FastAPI reads a body before it runs any dependency, so these checks cannot be one."""

    policy: Policy
    methods: set[str]

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        super().__init__(path, endpoint, **options)
        if self.takes_only_call():
            self.app = _as_asgi(self.get_route_handler())

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = self.endpoint if self.takes_only_call() else self._through_fastapi()

        async def guarded(request: Request) -> Response:
            if self.policy.is_public:
                call = await Call.anonymous(request)
            else:
                is_work = request.method == "POST" and not self.policy.only_stops
                counts = is_work or self.policy.always_counts
                call = await Call.authenticated(request, counts, self.policy.may_stop)
                if self.policy.is_gateway and request.method == "POST" and not call.rate_refusal:
                    begin_logging(call)
                if self.policy.body_names_user and "GET" not in self.methods:
                    await call.find_user_in_body()
            if request.scope["query_string"] and not self.policy.allows_any_query:
                check_query(request, *_query_names(self.dependant))
            try:
                response = await handle(call)
            except CortexError as error:
                if error.code in MISSING_IN_TENANT and not self.policy.is_public:
                    error.add_sentence(searched(call.principal.tenant))
                raise
            call.add_reply_headers(response)
            return with_cookies(response, request, call.services.config)

        return guarded

    def takes_only_call(self) -> bool:
        """Then FastAPI has nothing to do, and skipping it keeps the model routes fast."""
        signature = inspect.signature(self.endpoint)
        annotations = [parameter.annotation for parameter in signature.parameters.values()]
        returns_response = signature.return_annotation is Response
        return annotations == [CurrentCall] and returns_response and not self.dependencies

    def _through_fastapi(self) -> Callable[[Call], Awaitable[Response]]:
        validate_and_call = super().get_route_handler()

        async def handle(call: Call) -> Response:
            fields = await self._fields(call) if self.body_field else None
            request = _CheckedRequest(call, fields)
            try:
                if is_large(fields):
                    self._check_quickly(fields)
                return await validate_and_call(request)
            except RequestValidationError as error:
                raise self._refusal(error) from None

        return handle

    def _check_quickly(self, fields: Json | None) -> None:
        """FastAPI's own check would describe every wrong item."""
        try:
            failing_fast(self._body_shape).validate_python(fields)
        except ValidationError as error:
            problems = [found | {"loc": ("body", *found["loc"])} for found in error.errors()]
            raise RequestValidationError(problems, body=fields) from None

    @cached_property
    def _body_shape(self) -> TypeAdapter[Any]:
        assert self.body_field
        assert self.body_field.field_info.annotation
        return TypeAdapter(self.body_field.field_info.annotation)

    async def _fields(self, call: Call) -> Json | None:
        """None if the body is empty."""
        if not (await call.body()).strip():
            return None
        try:
            return await (call.json() if self.policy.body_names_user else call.whole_json())
        except InvalidRequest as error:
            error.status = self.policy.dialect.invalid_body_status
            raise

    def _refusal(self, error: RequestValidationError) -> InvalidRequest:
        source, *location = error.errors()[0]["loc"]
        if source != "body":
            problem = error.errors()[0] | {"loc": location}
            return invalid_request([problem], {location[0]: None})
        problems = [problem | {"loc": problem["loc"][1:]} for problem in error.errors()]
        refusal = invalid_request(problems, error.body)
        refusal.status = self.policy.dialect.invalid_body_status
        if error.body is None:
            refusal.code = "invalid_json"
        return refusal


def _as_asgi(handle: Callable[[Request], Awaitable[Response]]) -> ASGIApp:
    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        request = IndexedRequest(scope, receive, send)
        try:
            response = await handle(request)
        except (CortexError, HTTPException) as error:
            response = await error_response(request, error)
            error.__traceback__ = None  # Its frames hold the body, and may hold the error in turn.
        await response(scope, receive, send)

    return app


class _CheckedRequest(Request):
    """Gives FastAPI the call, and a body that is parsed already, whatever its `Content-Type`."""

    def __init__(self, call: Call, fields: Json | None) -> None:
        scope = {**call.request.scope, "call": call}
        if fields is not None:
            scope["headers"] = [(b"content-type", b"application/json"), *scope["headers"]]
        super().__init__(scope, call.request.receive)
        self._call = call
        self._fields = fields

    async def body(self) -> bytes:
        return b"" if self._fields is None else await self._call.body()

    async def json(self) -> Json | None:
        return self._fields


def check_query(request: Request, *known: str) -> None:
    """A misspelt filter would otherwise widen the answer."""
    unknown = request.query_params.keys() - {*known, *ANY_ROUTES_QUERY}
    if unknown:
        name = min(unknown)
        fix = did_you_mean(name, (*known, "user"))
        raise InvalidRequest(f"{name[:50]}: is not a filter.{fix}", field=name)


def _query_names(dependant: Dependant) -> Iterator[str]:
    for parameter in dependant.query_params:
        yield parameter.alias
    for dependency in dependant.dependencies:
        yield from _query_names(dependency)
