"""The fields that clients send to an agent, in every protocol, translated to `RunOptions`."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Annotated, Any

import orjson
from pydantic import AfterValidator, Field, TypeAdapter
from typing_extensions import TypedDict

from shared.agents.requests import RunOptions
from shared.agents.sources import BY_MARKER
from shared.config.diagnosis import read_section
from shared.config.tools import ToolDefinition
from shared.config.webhooks import WebhookConfig
from shared.core.errors import InvalidRequest, TooLarge
from shared.core.json_input import read_json
from shared.core.principal import Principal, not_a_key
from shared.core.validation import validate
from shared.llm.conversation import Json
from shared.tools.caller_servers import MCP_CONFIG, OFFERS

MAX_CLIENT_TOOLS = 100
"""Limit: Tools in a request's `clientSideTools`. More are refused."""
MAX_CLIENT_TOOLS_BYTES = 512 * 1024
"""Limit: Bytes of a request's `clientSideTools`. More get a 413."""
MAX_LABELS = 16
"""Limit: Labels in a run's `metadata`. More are refused."""
MAX_LABEL_KEY_LENGTH = 64
"""Limit: Characters of a label's key in a run's `metadata`. More are refused."""
MAX_LABEL_LENGTH = 512
"""Limit: Characters of a label's value in a run's `metadata`. More are refused."""
SPOKEN = "Your answer will be read aloud. Keep it short, with no lists, links or formatting."
Name = Annotated[str, Field(max_length=200)] | None


def _fits_a_path(name: str) -> str:
    if "/" in name or name in (".", ".."):
        raise ValueError("should have no slash, as it becomes part of a URL")
    return name


def _is_empty(value: Any) -> Any:
    if value not in (None, "", [], "[]"):
        raise ValueError("cannot be kept to. A run reaches its user's data, so name a user instead")
    return value


def _is_label(value: Any) -> Any:
    if isinstance(value, dict | list) or len(str(value)) > MAX_LABEL_LENGTH:
        raise ValueError(f"should be a number, a boolean or up to {MAX_LABEL_LENGTH} characters")
    return value


Label = Annotated[Any, AfterValidator(_is_label)]
LabelKey = Annotated[str, Field(max_length=MAX_LABEL_KEY_LENGTH)]
Metadata = Annotated[dict[LabelKey, Label], Field(max_length=MAX_LABELS)]
# Clients send these to narrow what a run may reach. Passing over one would widen it.
Refused = Annotated[Any, AfterValidator(_is_empty)]


class AgentFields(TypedDict, total=False):
    """What any request may say besides its messages. The last four may be JSON in a string."""

    thread: Annotated[str, Field(max_length=200), AfterValidator(_fits_a_path)] | None
    """The conversation that the server keeps, under any name without a slash. Send only what is
    new. Earlier messages that the thread holds are not added again.
    """
    files: list[Annotated[str, Field(max_length=500)]] | None
    """The ids or hashes of stored files to attach."""
    title: Name
    """The thread's title."""
    metadata: Metadata | None
    """Labels that the run can be found by. No model sees them."""
    chatId: Name
    """The client's own name for its chat, which GraphQL's events of a client's tool repeat."""
    contextId: Annotated[str, Field(max_length=200), AfterValidator(not_a_key)] | None
    """Stands for a user in memory and workspaces, if the request names none."""
    contextKey: Refused
    """It is refused unless it is empty. Name a user instead."""
    agentContext: Refused
    """It is refused unless it is empty. Name a user instead."""
    fileAccessPlan: Refused
    """It is refused unless it is empty. Name a user instead."""
    reasoningEffort: Name
    """How hard the model reasons, in place of the agent's setting."""
    language: Name
    """The language to answer in, unless the user writes in another."""
    aiName: Name
    """What the agent is called in this conversation."""
    userInfo: str | None
    """What the system prompt says about the user."""
    citationFormat: Name
    """Any value but `markdown` leaves the model's markers, `:cd_source[id]`, in the text."""
    voiceResponse: bool | None
    """Whether to ask for an answer that suits reading aloud."""
    aiMemorySelfModify: bool | None
    """With false, the run stores no memories."""
    privateData: bool | None
    """Withholds the web tools and stores no memories. The run has no title, keeps no prompts, and
    cannot be replayed.
    """
    webhook: Json | str | None
    """`{url, secret, events}`, which is told of this run as the config's `webhooks` are. The URL
    must be public.
    """
    clientSideTools: list[Any] | str | None
    """Tool definitions in OpenAI's shape. A call of one becomes a pending `client_tool`."""
    mcpConfig: Json | str | None
    """MCP servers for this run, as `{name: {url, headers, expiresAt}}`. They speak streamable HTTP
    at public addresses. All their tools count as writes, their instructions are left out, and they
    are not told who the user is.
    """
    mcpAvailableServers: list[Any] | str | None
    """Servers that the user could connect, each `{id, name, description, url}`. The model asks for
    one with the client's tool `ConnectMcpServer`, or `ReauthenticateMcpServer` if one has expired.
    Answer with `{"newMcpConfig": {name: {url, headers}}}`.
    """


FIELDS = TypeAdapter(AgentFields)
FIELD_NAMES = frozenset(AgentFields.__annotations__)
GUARDS = (
    "privateData",
    "aiMemorySelfModify",
    "contextId",
    "contextKey",
    "agentContext",
    "fileAccessPlan",
)


def check_spelling(dropped: Iterable[str]) -> None:
    """A misspelt field is dropped like any unknown one, unless it was meant as a safeguard."""
    guards = {name.lower(): name for name in GUARDS}
    for name in dropped:
        plain = name[:100].lower().replace("_", "").replace("-", "")
        if plain == "maxcost":
            message = f"{name[:100]}: is not a field of a request. Set `maxCost` on the agent."
            raise InvalidRequest(message, field=name[:100])
        meant = get_close_matches(plain, guards, n=1, cutoff=0.9)
        if meant:
            message = f"{name[:100]}: is not a field. Did you mean '{guards[meant[0]]}'?"
            raise InvalidRequest(message, field=name[:100])


def check_no_guards(fields: Json) -> None:
    """For a route that takes only text, and would pass over a field that keeps data in."""
    for name in GUARDS:
        default = name == "aiMemorySelfModify"
        if fields.get(name) not in (None, "", [], default):
            raise InvalidRequest(f"{name}: is not taken here. Use POST /v1/runs.", field=name)
    check_spelling(fields.keys() - GUARDS)


def read_fields(caller: Principal, given: Json) -> RunOptions:
    fields = validate(FIELDS, given)
    servers = _backend_field(caller, fields, "mcpConfig")
    offers = _backend_field(caller, fields, "mcpAvailableServers")
    webhook = _backend_field(caller, fields, "webhook")
    offered = validate(OFFERS, offers or [], ("mcpAvailableServers",))
    return RunOptions(
        thread=fields.get("thread") or None,
        title=fields.get("title") or "",
        metadata=fields.get("metadata") or {},
        files=fields.get("files") or [],
        briefing=_briefing(fields),
        reasoning_effort=fields.get("reasoningEffort") or None,
        is_private=bool(fields.get("privateData")),
        may_remember=fields.get("aiMemorySelfModify") is not False,
        context_id=fields.get("contextId") or "",
        chat_id=fields.get("chatId") or "",
        client_tools=_client_tools(_parsed(fields, "clientSideTools") or []),
        servers=validate(MCP_CONFIG, servers or {}, ("mcpConfig",)),
        offered_servers=[dict(offer) for offer in offered],
        webhook=read_section(WebhookConfig, webhook, ("webhook",)) if webhook else None,
    )


def _backend_field(caller: Principal, fields: AgentFields, name: str) -> Any:
    """One that makes Cortex call an address, which only a back end's key may ask for."""
    value = _parsed(fields, name)
    if value:
        caller.check_backend(name)
    return value


def _parsed(fields: AgentFields, name: str) -> Any:
    value = fields.get(name)
    try:
        return read_json(value.strip() or "null", name) if isinstance(value, str) else value
    except orjson.JSONDecodeError as error:
        raise InvalidRequest(f"{name}: is not valid JSON: {error}", field=name) from None


def _client_tools(given: Any) -> list[Json]:
    if not isinstance(given, list) or len(given) > MAX_CLIENT_TOOLS:
        message = (
            f"clientSideTools: should be a list of at most {MAX_CLIENT_TOOLS} tool definitions"
        )
        raise InvalidRequest(message, field="clientSideTools")
    if len(orjson.dumps(given)) > MAX_CLIENT_TOOLS_BYTES:
        message = f"clientSideTools: is over the limit of {MAX_CLIENT_TOOLS_BYTES} bytes"
        raise TooLarge(message, field="clientSideTools")
    # Clients keep keys of their own in these, so unknown ones pass.
    tools = [
        read_section(ToolDefinition, tool, ("clientSideTools", n), is_closed=False)
        for n, tool in enumerate(given)
    ]
    if any(tool.approval != "never" for tool in tools):
        message = (
            "clientSideTools: take no `approval`, since the client decides whether to run them"
        )
        raise InvalidRequest(message, field="clientSideTools")
    return [tool.model_dump(exclude_unset=True) for tool in tools if tool.enabled]


def _briefing(fields: AgentFields) -> str:
    sentences = []
    if name := fields.get("aiName"):
        sentences.append(f"In this conversation you are called {name}.")
    if language := fields.get("language"):
        sentences.append(f"Answer in {language}, unless the user writes in another language.")
    if about := fields.get("userInfo"):
        sentences.append(f"About the user: {about}")
    if fields.get("voiceResponse"):
        sentences.append(SPOKEN)
    if fields.get("citationFormat") not in (None, "", "markdown"):
        sentences.append(BY_MARKER)
    return "\n".join(sentences)
