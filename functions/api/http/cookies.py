"""Cookies on their way out, and the people whom `cortex publish ui` lets in."""

import re
from base64 import b64decode
from hashlib import sha256
from hmac import compare_digest

from starlette.requests import Request
from starlette.responses import Response

from functions.api.http.origins import is_https, public_url
from shared.accounts.cookies import BROWSER, SECONDS
from shared.agents.entities import configured_entities
from shared.config import Config
from shared.core.errors import Unauthorized
from shared.core.principal import DEFAULT_TENANT, Principal
from shared.llm.conversation import Json
from shared.services import Services

BEFORE_PORT = re.compile(r"^\w+://(\[.*?\]|[^:/]*)")


def visitor(request: Request, services: Services, user: str | None = None) -> Principal:
    """Without a name, each browser is a user of its own."""
    config = services.config
    if not user:
        user, cookie = services.accounts.cookies.browser(cookie_of(request, config, BROWSER))
        if cookie:
            give_cookie(request, BROWSER, cookie)
    entity = config.agent.id if config.agent else configured_entities(config)[1]
    return Principal(DEFAULT_TENANT, "user", user, models=("memory",), entities=(entity,))


def is_same(given: str, secret: str) -> bool:
    return compare_digest(given.encode(), secret.encode())


def basic_credential(request: Request) -> Json | None:
    scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return None
    try:
        username, _, password = b64decode(encoded).decode().partition(":")
    except ValueError:
        raise Unauthorized("The Basic credentials are not UTF-8 in base64.") from None
    return {"username": username, "password": password}


def cookie_of(request: Request, config: Config, name: str) -> str:
    if not request.cookies:
        return ""
    # A browser's conversations are found by this one, which once had the same name on any port.
    earlier = request.cookies.get(BROWSER, "") if name == BROWSER else ""
    return request.cookies.get(_own_name(request, config, name), earlier)


def _own_name(request: Request, config: Config, name: str) -> str:
    """A browser keeps one set of cookies for all the servers under a host name."""
    place = BEFORE_PORT.sub("", public_url(request, config)).rstrip("/")
    return f"{name}_{sha256(place.encode()).hexdigest()[:8]}" if place else name


def give_cookie(request: Request, name: str, value: str) -> None:
    """An empty value takes it away."""
    request.scope.setdefault("new_cookies", {})[name] = value


def with_cookies(response: Response, request: Request, config: Config) -> Response:
    for name, value in request.scope.get("new_cookies", {}).items():
        seconds = SECONDS[name] if value else 0
        secure = is_https(request, config)
        own = _own_name(request, config, name)
        response.set_cookie(own, value, seconds, secure=secure, httponly=True, samesite="strict")
    return response
