"""Signing a browser in to the console, and telling it who it is."""

from contextlib import suppress
from typing import Annotated

from fastapi import Depends
from pydantic import Field, with_config
from starlette.responses import Response
from typing_extensions import TypedDict

from functions.api.http.access import auth_mode, authenticate, owner_of
from functions.api.http.cookies import cookie_of, give_cookie
from functions.api.http.origins import address_of, check_origin
from functions.api.http.parameters import NEEDS_CONSOLE
from functions.api.http.policy import Policy
from functions.api.http.responses import (
    JsonResponse,
)
from functions.api.http.routing import CurrentCall, GuardedRouter
from shared.accounts.cookies import BROWSER, SIGN_IN
from shared.agents.entities import PLAIN
from shared.config import Config
from shared.core.errors import InvalidRequest, Unauthorized
from shared.core.principal import Principal
from shared.core.validation import CLOSED
from shared.llm.conversation import Json

MAX_LOGIN_BYTES = 2**16  # Anyone may send one.
POLICY = Policy(
    is_public=True,
    allows_approvers=True,
    allows_any_query=True,
    body_names_user=False,
    max_body_bytes=MAX_LOGIN_BYTES,
)
router = GuardedRouter("Console", POLICY, dependencies=[NEEDS_CONSOLE])
FORMS = {"key": "key", "token": "token", "basic": "password"}
Secret = Annotated[str, Field(min_length=1)]


@with_config(CLOSED)
class Login(TypedDict, total=False):
    key: Secret
    token: Secret
    username: Secret
    password: Secret


async def _check_origin(call: CurrentCall) -> None:
    check_origin(call.request, call.services.config)


@router.get("/api/config")
async def describe_console(call: CurrentCall) -> Response:
    """Who the browser is, if anyone, and how it can sign in.

    `auth_mode` is `ui.auth.mode` under `cortex publish ui`, `open` on a server with no key, and
    otherwise `key`. `sign_in` is the form to show: `key`, `token`, `password` or null.
    `plain_models` says whether the caller may run the agent `_plain`.
    """
    caller = None
    with suppress(Unauthorized):
        caller = await authenticate(call.request, call.services, counts=False)
    return _reply(call.services.config, caller)


@router.post("/api/login", dependencies=[Depends(_check_origin)])
async def log_in(call: CurrentCall, body: Login) -> Response:
    """Sign a browser in with `key`, with `token`, or with `username` and `password`. The reply is
    that of `/api/config`, and a 401 names what was wrong.

    It sets a cookie for seven days, which works on every route when the request has no key. The
    cookie is HttpOnly and SameSite=Strict, and Secure on https. It holds the credential encrypted,
    so instances must share `CORTEX_ENCRYPTION_KEY`. The credential is checked at each use, so the
    cookie ends when its key is revoked, or its token or password changes.

    A page of another origin gets 403 `foreign_origin` if it relies on that cookie or on HTTP Basic,
    even if it is in `cors_origins`. Behind a proxy, set `public_url`.
    """
    if set(body) not in ({"key"}, {"token"}, {"username", "password"}):
        raise InvalidRequest("body: should have `key`, `token`, or `username` and `password`")
    credential = dict(body)
    accounts = call.services.accounts
    with accounts.guesses.one_by(address_of(call.request)):
        caller = await owner_of(credential, call.request, call.services, counts=False)
    give_cookie(call.request, SIGN_IN, accounts.cookies.sign_in(credential))
    return _reply(call.services.config, caller)


@router.post("/api/logout", dependencies=[Depends(_check_origin)])
async def log_out(call: CurrentCall) -> Response:
    """End the sign-in's cookie and its copies. Other instances follow within 30 seconds.

    An access token names nobody, so the browser also becomes a new user: whoever signs in there
    next does not find the last person's chats.
    """
    config = call.services.config
    cookies = call.services.accounts.cookies
    await cookies.sign_out(cookie_of(call.request, config, SIGN_IN))
    give_cookie(call.request, SIGN_IN, "")
    if auth_mode(config) not in FORMS:  # Nobody has to sign in there.
        return await describe_console(call)
    if auth_mode(config) == "token":
        give_cookie(call.request, BROWSER, cookies.browser("")[1] or "")
    return _reply(config, None)


def _reply(config: Config, caller: Principal | None) -> Response:
    return JsonResponse(_view(config, caller), headers={"cache-control": "no-store"})


def _view(config: Config, caller: Principal | None) -> Json:
    mode = auth_mode(config)
    agent = config.agent
    limits = config.file_input
    return {
        "title": config.ui.title,
        "auth_mode": mode,
        "sign_in": FORMS.get(mode),
        "signed_in": bool(caller),
        "user_id": caller and caller.user,
        "owners": caller and caller.owners,
        "role": caller and caller.role,
        "tenant": caller and caller.tenant,
        "agent": agent.id if caller and agent and caller.may_run(agent.id) else None,
        "plain_models": caller and caller.may_run(PLAIN),
        "file_input": caller and limits.model_dump(include={"max_size_mb", "allowed_mime_types"}),
    }
