"""A stream can outlast its caller's key, so the key is checked again as the stream goes on."""

import time
from contextlib import suppress

from starlette.requests import Request

from functions.api.http.access import authenticate, given_key, users_token
from functions.api.http.cookies import cookie_of
from shared.accounts.cookies import SIGN_IN
from shared.core.errors import Forbidden, Unavailable
from shared.core.principal import Principal
from shared.services import Services

# Cortex's own keys are checked in memory. Another service's token may take a request.
OWN_SECONDS = 0.05
ISSUED_SECONDS = 30


class Recheck:
    def __init__(self, request: Request, services: Services, principal: Principal) -> None:
        self._request = request
        self._services = services
        self._principal = principal
        self._checked_at = time.monotonic()
        self._key_as_checked: Principal | None = None

    async def __call__(self) -> None:
        """Raises if the caller may no longer see what the stream is about to send."""
        age = time.monotonic() - self._checked_at
        if age < OWN_SECONDS or not self._can_end():
            return
        if age < ISSUED_SECONDS and users_token(self._request):
            return
        self._checked_at = time.monotonic()
        with suppress(Unavailable):  # An outage has revoked nothing.
            await self._check()

    async def _check(self) -> None:
        """A stored key that has not changed needs no second look at the request."""
        key = await self._stored_key()
        if key and key == self._key_as_checked:
            return
        current = await authenticate(self._request, self._services, counts=False)
        if not current.has_rights_of(self._principal):
            raise Forbidden("The key has been changed. Connect again.", code="key_changed")
        self._key_as_checked = key

    async def _stored_key(self) -> Principal | None:
        """Raises if it has been revoked or has expired."""
        key_id = self._principal.key
        if key_id and (self._key_as_checked or given_key(self._request).startswith("cx-")):
            return await self._services.accounts.keys.principal(key_id, counts=False)
        return None

    def _can_end(self) -> bool:
        """The config's keys, and its visitors, last as long as the process."""
        principal = self._principal
        is_token = principal.entities is not None and not principal.models
        cookie = cookie_of(self._request, self._services.config, SIGN_IN)
        return bool(principal.key or is_token or cookie)
