"""The `ui` section: the console, and how `cortex publish ui` offers it."""

from collections.abc import Iterator
from typing import Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from shared.config.section import HeaderValue, Mistake, Section, Text
from shared.core.principal import MAX_USER_LENGTH

AuthMode = Literal["none", "token", "basic"]
NEEDS: dict[AuthMode, tuple[str, ...]] = {
    "none": (),
    "token": ("token",),
    "basic": ("username", "password"),
}


class UiAuth(Section):
    """How people sign in under `cortex publish ui`. They are users of the tenant `default`.

    They reach the planned agent, or else the default agent, and their own runs, threads, files
    and memory. They have no rate limit, so give that tenant a budget. Keys work as they do on
    `cortex serve`, so `CORTEX_API_KEY` signs in as the operator. `keyless` does not apply.
    """

    mode: AuthMode = "none"
    """`none` asks for nothing, and so listens only on loopback. With `none` and `token`, each
    browser is a user, known by a cookie that lasts a year from its last use. A script must keep
    that cookie too, or each of its requests is a new user's. With `basic`, the user is `username`.
    """
    token: HeaderValue = ""
    """Required by the mode `token`. A script sends it as a bearer token, or in `X-Cortex-Token`."""
    username: Text = Field("", max_length=MAX_USER_LENGTH)
    """Required by the mode `basic`."""
    password: Text = ""
    """Required by the mode `basic`."""

    @model_validator(mode="after")
    def _has_what_its_mode_needs(self) -> Self:
        for key in NEEDS[self.mode]:
            if not getattr(self, key):
                raise Mistake((key,), f"is required when `mode` is {self.mode}")
        if ":" in self.username:
            raise Mistake(("username",), "should have no colon, which HTTP Basic cannot carry")
        return self

    def unread(self) -> Iterator[str]:
        keys = (key for mode, needed in NEEDS.items() if mode != self.mode for key in needed)
        return (key for key in keys if getattr(self, key))


class UiConfig(Section):
    """The [console](../operate/console.md), and how `cortex publish ui` offers it to an agent's
    users.

    That command is a whole server, so it cannot share a SQLite store with `cortex serve`. It
    speaks plain HTTP, so put a proxy with TLS in front of it.
    """

    enabled: bool = True
    """False removes the console and its routes, and cookies are then ignored."""
    title: Text = "Cortex"
    """The name that the console shows."""
    host: str = "0.0.0.0"
    """The address that `cortex publish ui` listens on, unless `auth.mode` is `none`. Its `--host`
    wins.
    """
    port: int = Field(8090, ge=0, le=65535)
    """The port that `cortex publish ui` listens on. Its `--port` wins."""
    auth: UiAuth = UiAuth()

    # No setting, as mode none is safe only where the command has chosen the address.
    _is_published: bool = PrivateAttr(False)

    @property
    def mode(self) -> AuthMode | None:
        """None, except under `cortex publish ui`."""
        return self.auth.mode if self._is_published else None

    def published(self) -> Self:
        copy = self.model_copy()
        copy._is_published = True
        return copy
