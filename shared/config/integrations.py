"""The `google` and `supabase_auth` sections."""

from typing import Annotated, Self

from pydantic import AfterValidator, PositiveFloat, model_validator

from shared.config.identity import SecureUrl
from shared.config.section import CommaList, HeaderValue, HttpUrl, Mistake, Section


def _domains(names: list[str]) -> list[str]:
    try:
        return [name.removeprefix("@").lower().encode("idna").decode() for name in names]
    except UnicodeError:
        raise ValueError("should be domains, such as example.com") from None


class GoogleConfig(Section):
    """The OAuth client for [Google's tools](../build/google.md). It asks for the scopes `openid`,
    `email`, `profile`, `calendar.events`, `drive.metadata.readonly`, `gmail.readonly` and
    `gmail.compose`. Each user's tokens are stored encrypted.
    """

    client_id: str | None = None
    """The id of an OAuth client for a web application."""
    client_secret: str | None = None
    """That client's secret."""
    redirect_uri: str | None = None
    """Where Google sends the browser. If this is not set, it is Cortex's own callback under
    `public_url`.
    """
    timeout_seconds: PositiveFloat = 8
    """For each call to Google."""
    allowed_recipient_domains: Annotated[CommaList, AfterValidator(_domains)] = []
    """The exact domains that mail may go to, checked when a draft is made and when it is sent. An
    empty list allows any.
    """
    base_url: SecureUrl | None = None
    """An address in place of all of Google's hosts."""

    @property
    def is_on(self) -> bool:
        return bool(self.client_id and self.client_secret)

    @model_validator(mode="after")
    def _has_its_client(self) -> Self:
        if self.client_secret and not self.client_id:
            raise Mistake(("client_secret",), "needs GOOGLE_CLIENT_ID")
        return self


class SupabaseConfig(Section):
    """Lets every user of a Supabase project sign in with their access token. Cortex asks Supabase
    whose token it is, and trusts the answer for five seconds. They are users of the tenant
    `default`, and reach only thread chat's agent, their own runs and threads, and their Google
    account. Thread chat then needs a credential even from this machine.
    """

    url: HttpUrl | None = None
    """The project's address."""
    anon_key: HeaderValue | None = None
    """The project's public key."""
