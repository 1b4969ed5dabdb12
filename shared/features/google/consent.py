"""A consent that Cortex starts. Its `state` names who asked, and works once."""

from dataclasses import asdict, dataclass
from hashlib import sha256
from secrets import token_urlsafe

from shared.core.errors import InvalidRequest
from shared.core.principal import SYSTEM_TENANT, Principal, Role
from shared.features.google.accounts import Account, GoogleAccounts
from shared.llm.conversation import Json
from shared.storage.collection import Collection, Stored
from shared.storage.documents import Stale
from shared.storage.formats import Format

FORMAT = Format("Google consent")
CONSENT_SECONDS = 600
"""Limit: Seconds for which a link to Google's consent page works."""


@dataclass(frozen=True)
class Consent:
    tenant: str
    role: Role
    user: str | None
    verifier: str
    redirect_uri: str
    browser: str  # A secret for the browser that began it.
    key: str | None = None  # Its owner, if it has no user.

    @property
    def caller(self) -> Principal:
        return Principal(self.tenant, self.role, self.user, first_key=self.key)


@dataclass(frozen=True)
class Consents:
    accounts: GoogleAccounts

    async def begin(self, caller: Principal, redirect_uri: str) -> tuple[str, str, Consent]:
        """With the address to send the user to, and its state."""
        state, verifier, browser = (token_urlsafe(32) for _ in range(3))
        consent = Consent(
            caller.tenant,
            caller.role,
            caller.user,
            verifier,
            redirect_uri,
            browser,
            caller.key_owner,
        )
        sealed = self.accounts.sealer.seal(asdict(consent), _key(state))
        await self._records.create(_key(state), {"sealed": sealed}, CONSENT_SECONDS)
        return self.accounts.oauth.consent_url(redirect_uri, state, verifier), state, consent

    async def find(self, state: str) -> Consent:
        """Without using it up."""
        consent, _ = await self._read(state)
        return consent

    async def take(self, state: str, caller: Principal | None = None) -> Consent:
        """With `caller`, only if that is who began it."""
        consent, etag = await self._read(state)
        if caller and (caller.tenant, caller.owner) != (consent.tenant, consent.caller.owner):
            raise _unknown()
        try:
            await self._records.replace(_key(state), {}, etag, ttl=1)
        except Stale:
            raise _unknown() from None
        return consent

    async def finish(self, consent: Consent, code: str) -> Account:
        return await self.accounts.connect(
            consent.caller, code, consent.verifier, consent.redirect_uri
        )

    async def delete_for(self, tenant: str, user: str) -> None:
        async for stored in self._records.scan():
            consent = self._opened(stored)
            if consent and (consent.tenant, consent.user) == (tenant, user):
                await self._records.delete(stored.key)

    async def _read(self, state: str) -> tuple[Consent, str]:
        stored = await self._records.read(_key(state))
        consent = self._opened(stored) if stored else None
        if not (stored and consent):
            raise _unknown()
        return consent, stored.etag

    def _opened(self, stored: Stored[Json]) -> Consent | None:
        """One that has been used is empty."""
        sealed = stored.value.get("sealed")
        return Consent(**self.accounts.sealer.open(sealed, stored.key)) if sealed else None

    @property
    def _records(self) -> Collection[Json]:
        return Collection(self.accounts.documents, f"{SYSTEM_TENANT}/google-consents", FORMAT, Json)


def _unknown() -> InvalidRequest:
    message = "state: is unknown, used, or over ten minutes old. Begin the consent again."
    return InvalidRequest(message, field="state", code="invalid_state")


def _key(state: str) -> str:
    return sha256(state.encode()).hexdigest()
