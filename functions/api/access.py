"""Who is calling."""

from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.requests import Request

from shared.config import Config
from shared.errors import Forbidden, Unauthorized
from shared.principal import DEFAULT_TENANT, Principal

KEY_HINT = "Send the key in the Authorization, x-api-key or cortex-api-key header."
OPERATOR = Principal(DEFAULT_TENANT, "operator")


def authenticate(request: Request, config: Config) -> Principal:
    if config.api_keys:
        _check_key(request, config.api_keys)
    elif config.keyless:
        _check_local(request)
    else:
        raise _unauthorized("This server has no key yet. Its operator must set CORTEX_API_KEY.")
    user = request.headers.get("x-cortex-user", "").encode("latin-1").decode(errors="replace")
    return OPERATOR.acting_for(user)


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _check_key(request: Request, keys: list[str]) -> None:
    headers = request.headers
    scheme, _, token = headers.get("authorization", "").partition(" ")
    given = (
        headers.get("cortex-api-key")
        or (request.scope["query_string"] and request.query_params.get("cortex-api-key"))
        or (token.strip() if scheme.lower() == "bearer" else scheme)
        or headers.get("x-api-key")
    )
    if not given:
        raise _unauthorized(f"A key is required. {KEY_HINT}")
    if not any(compare_digest(given.encode(), key.encode()) for key in keys):
        raise _unauthorized("The key is not valid.")


def _check_local(request: Request) -> None:
    """A web page can make a browser call localhost, directly or by rebinding its own name."""
    for header, prefix in (("host", "//"), ("x-forwarded-host", "//"), ("origin", "")):
        for value in request.headers.getlist(header):
            try:
                host = urlsplit(prefix + value).hostname or ""
            except ValueError:
                host = ""
            if not is_loopback(host):
                raise Forbidden(
                    f"Without a key Cortex serves only this machine, and the {header} header "
                    "names another. Set CORTEX_API_KEY to serve others."
                )


def _unauthorized(message: str) -> Unauthorized:
    error = Unauthorized(message)
    error.headers = {"www-authenticate": "Cortex-Api-Key", "x-cortex-api-key-info": KEY_HINT}
    return error
