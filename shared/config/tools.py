"""A tool as its author describes it, and the `web_search` section."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, model_validator

from shared.config.section import HeaderValue, HttpUrl, Mistake, Section
from shared.core.schemas import flaw
from shared.core.validation import nearest

# From the laxest to the strictest. `operator` is `always`, by an operator's key.
APPROVALS = ("never", "always", "operator")
Approval = Annotated[
    Literal["never", "always", "operator"],
    BeforeValidator(lambda rule: APPROVALS[rule] if isinstance(rule, bool) else rule),
]
DEFAULT_TOOL_COST = 10


def strictest(*rules: Approval) -> Approval:
    return max(rules, key=APPROVALS.index, default="never")


class Guarded(Section):
    """A section with an `approval`. Were that misspelt, tools would run unasked."""

    @model_validator(mode="before")
    @classmethod
    def _approval_is_spelt_right(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            is_similar = "approv" in str(key).lower() or nearest("approval", [str(key)])
            if is_similar and key != "approval":
                raise Mistake(
                    (key,), "is not a setting, so no one would be asked. Write `approval`"
                )
        return data


class FunctionDefinition(Section):
    """The tool as the model sees it."""

    name: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")
    """The name that the model calls it by."""
    description: str | None = None
    """What it does, and when to use it."""
    parameters: dict[str, Any] = {"type": "object"}
    """The JSON Schema of its arguments."""
    strict: bool | None = None
    """Whether a provider that can is to hold the model to that schema."""

    @model_validator(mode="after")
    def _has_a_schema(self) -> Self:
        if "parameters" in self.model_fields_set and (mistake := flaw(self.parameters)):
            raise Mistake(("parameters",), mistake)
        return self


class ToolDefinition(Guarded):
    """A tool in OpenAI's shape, with some settings beside it."""

    type: Literal["function"] = "function"
    """It is always `function`."""
    function: FunctionDefinition
    enabled: bool = True
    """Whether the tool is offered."""
    timeout: PositiveFloat | None = None
    """How long a call may take, in milliseconds."""
    pathway_params: dict[str, Any] = {}
    """Fixed arguments for the pathway, which the model does not see."""
    approval: Approval = "never"
    """Who must approve a call."""
    tool_cost: NonNegativeInt = DEFAULT_TOOL_COST
    """The points that a call takes from the agent's `tool_budget`."""
    icon: str | None = None
    """Its icon in GraphQL's progress events."""
    default_user_message: str | None = None
    """What those events say of a call, unless it has the argument `userMessage`."""
    silent: bool = False
    """Whether its calls are left out of those events."""
    allow_result_compaction: bool = True
    """Whether its older results may be shortened when the model's window fills."""

    @model_validator(mode="after")
    def _fixes_nothing_that_it_asks_for(self) -> Self:
        # Whoever approves a call must see the value that the tool gets.
        parameters = self.function.parameters.get("properties") or {}
        if both := self.pathway_params.keys() & parameters.keys():
            raise Mistake(("pathway_params", min(both)), "is also one of the function's parameters")
        return self


class CustomTool(Section):
    """A pathway as a tool. A JSON result with `error` is a failure, and its `imageUrl` or
    `imageUrls` are shown to the model.
    """

    definition: ToolDefinition
    pathway_name: str
    """The pathway that a call runs."""


class WebSearchConfig(Section):
    """The provider of the tool `SearchInternet`. The first that is set is used, or else
    DuckDuckGo's HTML page, which may turn a server away.
    """

    brave_api_key: HeaderValue | None = None
    """A key of the Brave Search API."""
    tavily_api_key: HeaderValue | None = None
    """A key of Tavily."""
    google_api_key: HeaderValue | None = None
    """A key of Google's Custom Search."""
    google_engine_id: str | None = None
    """The id of the search engine that goes with that key."""
    searxng_url: HttpUrl | None = None
    """The address of a SearXNG server."""
    url: HttpUrl | None = None
    """An address to use in place of the provider's own."""

    @model_validator(mode="after")
    def _google_has_both(self) -> Self:
        if bool(self.google_api_key) != bool(self.google_engine_id):
            raise Mistake((), "`google_api_key` and `google_engine_id` go together")
        return self
