"""The `oidc` section: issuers whose bearer tokens name a user."""

from itertools import combinations
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from shared.config.section import CommaList, HttpUrl, Mistake, Section
from shared.core.addresses import is_loopback
from shared.core.principal import DEFAULT_TENANT, TENANT_PATTERN

ENTRA_HOSTS = ("login.microsoftonline.com", "sts.windows.net")


def checked_secure(url: str) -> str:
    address = urlsplit(url)
    if address.scheme != "https" and not is_loopback(address.hostname or ""):
        raise ValueError("should start with https://, as whoever answers there can sign anyone in")
    return url


SecureUrl = Annotated[HttpUrl, AfterValidator(checked_secure)]
TenantName = Annotated[str, Field(pattern=TENANT_PATTERN)]


class IssuerConfig(Section):
    """A token is one user of one tenant, with the rights of a browser token. One issuer may be
    listed several times, with different audiences. List each Entra directory as an issuer of its
    own. A token that is expired, wrongly signed or meant for another audience gets 401. One that
    lacks a scope or names no tenant gets 403.
    """

    issuer: SecureUrl
    """The token's `iss`. Its keys are found through `/.well-known/openid-configuration`."""
    audience: Annotated[CommaList, Field(min_length=1)]
    """The token's `aud` must hold one of these. An MCP client asks for a token for
    `<public_url>/mcp`, so add that if the issuer writes it as the audience.
    """
    jwks_url: SecureUrl | None = None
    """The address of the issuer's keys, if it has no such document."""
    scopes: CommaList = []
    """Each must be in the token's `scope`, `scp` or `roles`, whole or as its part after the last
    slash.
    """
    user_claim: str | None = None
    """The claim that names the user. If this is not set, it is `oid` for Entra and otherwise `sub`.
    """
    user_prefix: str = ""
    """Goes before the user's name. Two issuers that share a tenant need different prefixes, unless
    both are Entra directories. If a name means the same person at each, state the same prefix for
    both, even an empty one.
    """
    tenant: TenantName = DEFAULT_TENANT
    """The tenant of these users."""
    tenant_claim: str | None = None
    """A claim that names the tenant, in place of `tenant`."""
    tenants: dict[str, TenantName] = {}
    """From that claim's values to tenants. Without it the value is the tenant, and `default` is
    refused.
    """
    entities: CommaList | None = None
    """The agents that these users may reach, or `*` for all. The first is their default. If this is
    not set, it is the config's default agent.
    """
    memory: bool = True
    """Whether these users may reach their own memory at `/mcp` and `/api`."""

    @property
    def known_tenants(self) -> set[str]:
        """Empty if a claim names the tenant freely."""
        return set(self.tenants.values()) if self.tenant_claim else {self.tenant}

    @property
    def has_global_ids(self) -> bool:
        """Entra's `oid` is unique across directories."""
        return urlsplit(self.issuer).hostname in ENTRA_HOSTS and self.user_claim in (None, "oid")

    @model_validator(mode="after")
    def _has_one_way_to_a_tenant(self) -> Self:
        if self.tenants and not self.tenant_claim:
            raise Mistake(("tenants",), "needs `tenant_claim`, whose values it maps")
        if self.tenant_claim and "tenant" in self.model_fields_set:
            raise Mistake(("tenant",), "and `tenant_claim` are both set. Choose one")
        return self


def _one_or_more(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


def _keeps_users_apart(issuers: list[IssuerConfig]) -> list[IssuerConfig]:
    """A name is unique only at its issuer, so two issuers' users could be taken for one."""
    for first, second in combinations(issuers, 2):
        is_stated = all("user_prefix" in each.model_fields_set for each in (first, second))
        if first.issuer == second.issuer or first.user_prefix != second.user_prefix or is_stated:
            continue
        if _share_a_tenant(first, second) and not (first.has_global_ids and second.has_global_ids):
            raise ValueError(
                f"{first.issuer} and {second.issuer} may give two people the same name in one "
                "tenant. Give one a `user_prefix`, or give both the same one if a name means the "
                "same person at each"
            )
    return issuers


def _share_a_tenant(first: IssuerConfig, second: IssuerConfig) -> bool:
    ours = first.known_tenants
    theirs = second.known_tenants
    if ours and theirs:
        return bool(ours & theirs)
    return (ours or theirs) != {DEFAULT_TENANT}  # A claim may name any tenant but that.


Issuers = Annotated[
    list[IssuerConfig], BeforeValidator(_one_or_more), AfterValidator(_keeps_users_apart)
]
