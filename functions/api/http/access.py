"""Who is calling."""

from collections.abc import Iterable
from dataclasses import replace

from starlette.requests import Request
from starlette.websockets import WebSocket

from functions.api.http.cookies import basic_credential, cookie_of, is_same, visitor
from functions.api.http.named_user import for_named_user
from functions.api.http.origins import address_of, check_local, check_origin, public_url
from functions.api.http.policy import policy_of
from shared.accounts.accounts import Accounts
from shared.accounts.cookies import SIGN_IN
from shared.accounts.tokens import PREFIX as TOKEN_PREFIX
from shared.config import Config
from shared.core.errors import Forbidden, Unauthorized
from shared.core.principal import LOCAL_OPERATOR, OPERATOR, Principal, user_of
from shared.core.telemetry.context import current_work
from shared.llm.conversation import Json
from shared.services import Services

METADATA = "/.well-known/oauth-protected-resource"
ONE_PERSON = "x-cortex-person"  # A client says that its key is one person's own.
JWT_DOTS = 2
KEY_HINT = "Send the key in the Authorization, x-api-key or cortex-api-key header."
REQUIRED = {
    "token": "A token is required. Send it as `Authorization: Bearer`, or in X-Cortex-Token.",
    "basic": "A username and a password are required.",
}


async def authenticate(request: Request, services: Services, counts: bool) -> Principal:
    """`counts` says whether the request counts against its key's rate."""
    try:
        principal = await _caller(request, services, counts)
    except Unauthorized as refusal:
        if challenge := _challenge(request, services.config):
            refusal.headers["www-authenticate"] = challenge
        raise
    if principal.role == "approver" and not policy_of(request).allows_approvers:
        raise Forbidden("An approver's key may only read runs and answer their approvals.")
    current_work().tenant = principal.tenant
    if principal.user and not user_of(principal.user):
        raise Unauthorized("A user's name cannot have the form of a key's id.")
    if request.headers.get(ONE_PERSON) == "true":
        principal = replace(principal, is_person=True)
    return for_named_user(principal, request)


def _challenge(request: Request, config: Config) -> str | None:
    # Not to the console's own requests, or the browser would cover its form with a dialog.
    is_console = request.headers.get("sec-fetch-dest") == "empty"
    if config.ui.mode == "basic" and not (is_console or cookie_of(request, config, SIGN_IN)):
        return 'Basic realm="Cortex", charset="UTF-8"'
    if config.oidc:
        path = request.scope["route"].path if policy_of(request).is_oauth_resource else ""
        return f'Bearer resource_metadata="{public_url(request, config)}{METADATA}{path}"'
    return None


def auth_mode(config: Config) -> str:
    return config.ui.mode or ("open" if config.keyless and not config.api_keys else "key")


async def _caller(request: Request, services: Services, counts: bool) -> Principal:
    """By a key, then by what `cortex publish ui` takes, then by a cookie, then by nothing."""
    config = services.config
    given = given_key(request)
    if not given and config.ui.mode == "token":
        given = request.headers.get("x-cortex-token", "")
    if given and (owner := await _owner_of_key(given, request, services, counts)):
        return owner
    mode = auth_mode(config)
    if mode == "basic" and (credential := basic_credential(request)):
        check_origin(request, config)
        with services.accounts.guesses.one_by(address_of(request)):
            return await owner_of(credential, request, services, counts)
    if mode == "token" and given:
        with services.accounts.guesses.one_by(address_of(request)):
            return _holder_of_token(given, request, services)
    if not given and config.ui.enabled and (cookie := cookie_of(request, config, SIGN_IN)):
        check_origin(request, config)
        try:
            credential = await services.accounts.cookies.credential_in(cookie)
            return replace(await owner_of(credential, request, services, counts), is_person=True)
        except Unauthorized:
            if mode not in ("open", "none"):  # There, no form would let the browser start afresh.
                raise
    if given and config.api_keys:
        raise Unauthorized("The key is not valid.")
    return _without_credential(request, services, mode)


def _without_credential(request: Request, services: Services, mode: str) -> Principal:
    config = services.config
    if mode in REQUIRED:
        raise Unauthorized(REQUIRED[mode])
    if mode == "none":
        check_local(request, config)
        check_origin(request, config)
        return visitor(request, services)
    if config.api_keys:
        raise Unauthorized(f"A key is required. {KEY_HINT}")
    if services.accounts.supabase and policy_of(request).is_for_supabase_users:
        raise Unauthorized("A bearer token is required.")
    if not config.keyless:
        raise Unauthorized(
            "A key is required. If there is none, the operator must set CORTEX_API_KEY."
        )
    check_local(request, config)
    return LOCAL_OPERATOR


async def owner_of(
    credential: Json, request: Request, services: Services, counts: bool
) -> Principal:
    """Of what a browser signs in with: a `key`, a `token`, or a `username` and `password`."""
    ui = services.config.ui
    if "password" in credential:
        if ui.mode != "basic":
            raise Unauthorized("This server takes no username and password.")
        matches = [is_same(credential[n], getattr(ui.auth, n)) for n in ("username", "password")]
        if not all(matches):
            raise Unauthorized("The username or the password is wrong.")
        return visitor(request, services, ui.auth.username)
    given = (credential.get("key") or credential["token"]).strip()
    if owner := await _owner_of_key(given, request, services, counts):
        return owner
    if ui.mode != "token":
        raise Unauthorized("The key is not valid.")
    return _holder_of_token(given, request, services)


def _holder_of_token(given: str, request: Request, services: Services) -> Principal:
    if not is_same(given, services.config.ui.auth.token):
        raise Unauthorized("The token is not valid.")
    return visitor(request, services)


async def _owner_of_key(
    given: str, request: Request, services: Services, counts: bool
) -> Principal | None:
    config = services.config
    if any(is_same(given, key) for key in config.api_keys):
        return OPERATOR
    if is_same(given, config.ui.auth.token):  # Whatever it looks like, it is no issuer's.
        return None
    if given.startswith(TOKEN_PREFIX):
        return await services.accounts.tokens.authenticate(given, counts)
    if given.startswith("cx-"):
        return await services.accounts.keys.authenticate(given, counts)
    if user := await _signed_in(request, services.accounts, given):
        request.state.users_token = given
    return user


async def _signed_in(request: Request, accounts: Accounts, token: str) -> Principal | None:
    is_jwt = token.count(".") == JWT_DOTS
    if is_jwt and accounts.issuers:
        try:
            return await accounts.issuers.authenticate(token)
        except Unauthorized as refusal:
            if not (accounts.supabase and refusal.code == "unknown_issuer"):
                raise
    if accounts.supabase and token and (is_jwt or policy_of(request).is_for_supabase_users):
        return await accounts.supabase.authenticate(token)
    return None


def users_token(request: Request) -> str | None:
    """What the caller signed in with, if another service issued it."""
    return getattr(request.state, "users_token", None)


def given_key(request: Request) -> str:
    headers = request.headers
    scheme, _, token = headers.get("authorization", "").partition(" ")
    scheme = "" if scheme.lower() == "basic" else scheme  # A password, perhaps a proxy's.
    own_header = policy_of(request).key_header
    return (
        headers.get("cortex-api-key")
        or (request.scope["query_string"] and request.query_params.get("cortex-api-key"))
        or (token.strip() if scheme.lower() == "bearer" else scheme)
        or headers.get("x-api-key")
        or (own_header and headers.get(own_header))
        or ""
    )


def request_for(socket: WebSocket, headers: Iterable[tuple[bytes, bytes]]) -> Request:
    """A socket's handshake, with `headers` in place of its own: a browser cannot set them."""
    return Request({**socket.scope, "type": "http", "method": "GET", "headers": list(headers)})
