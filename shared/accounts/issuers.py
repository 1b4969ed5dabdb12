"""Bearer tokens from Entra ID or any OpenID Connect issuer. Each names one user of one tenant."""

import logging
import re
import time
from typing import Any

import httpx
import jwt

from shared.config.identity import IssuerConfig, checked_secure
from shared.core.bounded_http import BoundedClient
from shared.core.cached import Cached
from shared.core.errors import Forbidden, Unauthorized, Unavailable
from shared.core.principal import (
    AGENT_MODEL,
    DEFAULT_TENANT,
    MAX_USER_LENGTH,
    TENANT_PATTERN,
    Principal,
)
from shared.llm.conversation import Json

logger = logging.getLogger("cortex.accounts")
# None with a shared secret: a public key could be passed off as one.
ALGORITHMS = [
    *(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    "EdDSA",
]
KEYS_SECONDS = 300
"""Limit: Seconds until a signing key that its issuer has withdrawn stops working. While the issuer
cannot be reached, known keys go on working, and any other token gets 503.
"""
ASK_AGAIN_SECONDS = 10
"""Limit: Seconds until an issuer's new signing key is picked up. The wait keeps made-up key ids
from flooding the issuer.
"""
SKEW_SECONDS = 60
TIMEOUT_SECONDS = 10
REFUSALS = {
    jwt.ExpiredSignatureError: "has expired",
    jwt.ImmatureSignatureError: "is not valid yet",
    jwt.InvalidAudienceError: "is meant for another audience",
    jwt.InvalidSignatureError: "has a wrong signature",
}


class Issuers:
    def __init__(self, issuers: list[IssuerConfig], default_entity: str) -> None:
        self._issuers = issuers
        self._default_entity = default_entity
        self._keys = Cached[int, list[Json]](self._fetch, KEYS_SECONDS / 2, KEYS_SECONDS)
        self._keys_now = Cached[int, list[Json]](self._fetch, ASK_AGAIN_SECONDS, ASK_AGAIN_SECONDS)

    async def authenticate(self, token: str) -> Principal:
        try:
            header = jwt.get_unverified_header(token)
            unchecked = jwt.decode(token, options={"verify_signature": False})
            number = self._issuer_of(unchecked)
            if header.get("alg") not in ALGORITHMS:
                raise _refused("is not signed with a public key")
            issuer = self._issuers[number]
            claims = jwt.decode(
                token,
                await self._key(number, header),
                [header["alg"]],
                {"require": ["exp", "iss", "aud"]},
                audience=issuer.audience,
                leeway=SKEW_SECONDS,
            )
            if float(claims["exp"]) <= time.time():  # Skew is forgiven only at its start.
                raise jwt.ExpiredSignatureError
        except jwt.MissingRequiredClaimError as error:
            raise _refused(f"has no `{error.claim}`") from None
        except (jwt.PyJWTError, ValueError, TypeError, OverflowError, RecursionError) as error:
            raise _refused(REFUSALS.get(type(error), "is not valid")) from None  # type: ignore[arg-type]
        _check_scopes(issuer, claims)
        return self._principal(issuer, claims)

    def _issuer_of(self, claims: Json) -> int:
        """One issuer may be listed several times, for different audiences."""
        named = str(claims.get("iss")).rstrip("/")
        found = [n for n, own in enumerate(self._issuers) if own.issuer.rstrip("/") == named]
        if not found:
            message = "The token comes from an issuer that this server does not trust."
            raise Unauthorized(message, code="unknown_issuer")
        audiences = set(_words(claims.get("aud")))
        return next((n for n in found if audiences & {*self._issuers[n].audience}), found[0])

    async def _key(self, number: int, header: Json) -> jwt.PyJWK:
        for cache in (self._keys, self._keys_now):
            keys = await cache.get_anyway(number)
            for key in keys:
                if header.get("kid") == key.get("kid") or (len(keys) == 1 and "kid" not in header):
                    if cache is self._keys_now:
                        self._keys.put(number, keys)
                    return jwt.PyJWK(key, key.get("alg") or header["alg"])
        raise _refused("is signed with a key that its issuer does not publish")

    async def _fetch(self, number: int) -> list[Json]:
        issuer = self._issuers[number]
        try:
            async with BoundedClient(TIMEOUT_SECONDS) as client:
                if not (url := issuer.jwks_url):
                    about = f"{issuer.issuer.rstrip('/')}/.well-known/openid-configuration"
                    url = (await client.get(about)).raise_for_status().json()["jwks_uri"]
                keys = (await client.get(checked_secure(url))).raise_for_status().json()["keys"]
            return [key for key in keys if key.get("use", "sig") == "sig"]
        except (httpx.HTTPError, ValueError, LookupError, TypeError, AttributeError) as error:
            logger.warning("The keys of %s cannot be read: %r", issuer.issuer, error)
            raise Unavailable("The token's issuer does not give out its keys.") from None

    def _principal(self, issuer: IssuerConfig, claims: Json) -> Principal:
        # Entra's `sub` differs from one application to the next.
        claim = issuer.user_claim or ("oid" if {"oid", "tid"} <= claims.keys() else "sub")
        user = claims.get(claim)
        if not (
            isinstance(user, str) and 0 < len(user) <= MAX_USER_LENGTH - len(issuer.user_prefix)
        ):
            raise _refused(f"names no user in `{claim}`")
        entities = [self._default_entity] if issuer.entities is None else issuer.entities
        has_all = "*" in entities
        models = ["memory"] if issuer.memory else []
        if has_all:
            models.append(AGENT_MODEL)
        return Principal(
            _tenant(issuer, claims),
            "user",
            issuer.user_prefix + user,
            models=tuple(models),
            entities=None if has_all else tuple(entities),
        )


def _tenant(issuer: IssuerConfig, claims: Json) -> str:
    if not issuer.tenant_claim:
        return issuer.tenant
    value = claims.get(issuer.tenant_claim)
    if isinstance(value, str):
        if value in issuer.tenants:
            return issuer.tenants[value]
        if not issuer.tenants and re.fullmatch(TENANT_PATTERN, value) and value != DEFAULT_TENANT:
            return value
    raise Forbidden(f"The token's `{issuer.tenant_claim}` names no tenant of this server.")


def _check_scopes(issuer: IssuerConfig, claims: Json) -> None:
    granted = {word for name in ("scope", "scp", "roles") for word in _words(claims.get(name))}
    for scope in issuer.scopes:
        # Entra is asked for `api://app/read`, and writes `read`.
        if not {scope, scope.rpartition("/")[2]} & granted:
            error = Forbidden(f"The token lacks the scope {scope}.", code="insufficient_scope")
            wanted = " ".join(issuer.scopes)
            error.headers["www-authenticate"] = f'Bearer error="{error.code}", scope="{wanted}"'
            raise error


def _words(claim: Any) -> list[str]:
    words = claim.split() if isinstance(claim, str) else claim if isinstance(claim, list) else []
    return [word for word in words if isinstance(word, str)]


def _refused(why: str) -> Unauthorized:
    code = "token_expired" if why == "has expired" else "invalid_token"
    return Unauthorized(f"The token {why}.", code=code)
