"""The `guardrails` section, which the server, a key and an entity can each have."""

from collections.abc import Callable, Container
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    field_serializer,
    field_validator,
    model_validator,
)

from shared.config.section import CommaList, Mistake, Section, comma_list
from shared.core.errors import InvalidRequest
from shared.core.principal import Principal

PiiKind = Literal["card", "email", "phone", "iban", "api_key"]
PiiAction = Literal["mask", "block"]
Stage = Literal["input", "tool_arguments", "tool_result", "output"]
Names = Annotated[
    list[Annotated[str, Field(max_length=200)]], BeforeValidator(comma_list), Field(max_length=200)
]
MAX_CHECKS = 20
"""Limit: Checks in one `guardrails` section. More are refused."""


class CheckConfig(Section):
    """A function, or a statement for a model to judge. A check that raises or takes too long
    blocks.
    """

    model_config = ConfigDict(extra="forbid")  # A misspelt guardrail would guard nothing.

    name: Annotated[str, Field(max_length=100)] | None = None
    """Its name in errors."""
    function: str | Callable[..., Any] | None = None
    """A function, as `module:name`. A key, or an agent made through the API, can only use a name
    from `guardrail_functions`. The function sees one text at a time, after `pii` has masked it, and
    may see a text again that it has rewritten.
    """
    model: str | None = None
    """The model that judges, in place of the default one. The caller pays for it."""
    block_if: Annotated[str, Field(min_length=1, max_length=4000)] | None = None
    """A statement about the text. If the model finds it true, the text is blocked."""
    ask_if: Annotated[str, Field(min_length=1, max_length=4000)] | None = None
    """A statement about the text. If the model finds it true, an operator must approve it."""
    stages: Annotated[list[Stage], BeforeValidator(comma_list), Field(min_length=1)] = list(
        get_args(Stage)
    )
    """Which texts it checks. With `output`, an answer is sent only when it is whole."""
    timeout_seconds: PositiveFloat = Field(10, le=120)
    """How long it may take."""

    @property
    def label(self) -> str:
        if self.name or not self.function:
            return self.name or "model check"
        return _name_of(self.function)

    @model_validator(mode="before")
    @classmethod
    def _from_function(cls, data: Any) -> Any:
        return {"function": data} if isinstance(data, str) or callable(data) else data

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if sum(map(bool, (self.function, self.block_if, self.ask_if))) != 1:
            raise Mistake((), "needs exactly one of `function`, `block_if` and `ask_if`")
        if self.function and self.model:
            raise Mistake(("model",), "does not apply to a function")
        return self

    @field_serializer("function", when_used="json-unless-none")
    def _as_name(self, function: str | Callable[..., Any]) -> str:
        return _name_of(function)


class GuardrailsConfig(Section):
    """Checks of text on its way to a provider, a tool, a run's log, memory or a trace."""

    model_config = ConfigDict(extra="forbid")

    pii: dict[PiiKind, PiiAction] = {}
    """`mask` or `block`, for all kinds of value or for each that you name: `card`, `email`,
    `phone`, `iban` and `api_key`. A value has the same placeholder each time that the same user
    sends it. Placeholders are made with the server's encryption key.
    """
    allow: Names = []
    """Patterns of values that this `pii` leaves alone, such as `*@shop.example`. Addresses and
    phone numbers in the instructions of an agent of the config or of Python stay too.
    """
    media: Literal["refuse", "allow"] = "refuse"
    """What to do with pictures, sound and PDFs that would go to a model as they are, since no
    guardrail can read them.
    """
    checks: Annotated[list[CheckConfig], Field(max_length=MAX_CHECKS)] = []
    """Your own functions, and statements for a model to judge."""
    reveal: CommaList = []
    """On an agent only: the tools that get real values in place of placeholders. A placeholder
    works only in the run or thread that was given its value.
    """

    @property
    def is_set(self) -> bool:
        return bool(self.pii or self.checks)

    def covers(self, other: "GuardrailsConfig") -> bool:
        """Whether these are at least as strict."""
        return (
            all(self.pii.get(kind) in (action, "block") for kind, action in other.pii.items())
            and all(check in self.checks for check in other.checks)
            and (not other.pii or set(self.allow) <= set(other.allow))
            and self.media in (other.media, "refuse")
        )

    def check_from_api(self, maker: Principal, functions: Container[str]) -> None:
        """Only the server's operator may say what code runs in the server."""
        for index, check in enumerate(self.checks):
            if check.model:
                maker.check_model(check.model)
            if check.function and check.function not in functions:
                field = f"guardrails.checks[{index}].function"
                message = f"{field}: should be a name from the server's guardrail_functions"
                raise InvalidRequest(message, field=field)

    @model_validator(mode="after")
    def _has_what_it_qualifies(self) -> Self:
        if self.allow and not self.pii:
            raise Mistake(
                ("allow",), "needs `pii` beside it. It cannot loosen another's guardrails"
            )
        if self.media == "allow" and not self.is_set:
            raise Mistake(("media",), "needs `pii` or `checks` beside it")
        return self

    @field_validator("pii", mode="before")
    @classmethod
    def _one_action_for_all(cls, pii: Any) -> Any:
        if isinstance(pii, dict):
            return pii
        if pii not in get_args(PiiAction):
            raise ValueError("should be mask or block, or one of those for each kind of value")
        return dict.fromkeys(get_args(PiiKind), pii)


class CallerGuardrails(GuardrailsConfig):
    """The guardrails of the server or of a key. They add to an agent's own.

    A block is a 400 with the code `guardrail_blocked`, or that error in a stream that has begun. A
    guarded request is translated even for a provider of its own protocol, so that nothing unread is
    sent. What cannot be checked is a 400 with `guardrail_unsupported`: a provider's own tools and
    files, fields such as `logit_bias`, realtime voice, `n` above 1, and tokens in place of text.

    Metadata and feedback are stored masked. The ids of users and threads are never masked.
    """

    @model_validator(mode="after")
    def _reveals_nothing(self) -> Self:
        if self.reveal:
            raise Mistake(("reveal",), "can only be set on an agent, whose tools it names")
        return self


def _name_of(function: str | Callable[..., Any]) -> str:
    if isinstance(function, str):
        return function
    return str(getattr(function, "__name__", type(function).__name__))
