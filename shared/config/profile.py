"""A model's `profile` section: what that model takes."""

from datetime import date
from typing import Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from shared.config.section import Pattern, Section

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
ThinkingType = Literal["enabled", "adaptive", "between_tools", "disabled"]
ReasoningField = Literal["thinking", "reasoning_effort", "reasoning", "reasoningConfig"]


class ModelProfile(Section):
    """What one model takes. The defaults describe a model of which nothing is known."""

    like: str | None = None
    """The model that this one is, if its own name does not say."""

    window: PositiveInt | None = None
    """Its context window, in tokens."""
    max_output: PositiveInt | None = None
    """The highest token limit that it can be given."""
    batch_size: PositiveInt | None = None
    """The most texts that it embeds in one request. A larger input is split."""
    batch_tokens: PositiveInt | None = None
    """The most tokens in those texts together."""
    token_input: bool = True
    """It embeds lists of OpenAI's token numbers, as well as text."""
    ends: date | None = None
    """The day on which its provider stops serving it. From then on it is not listed, but calls are
    still sent.
    """
    successor: str | None = None
    """What to use after that."""

    cache_marks: bool | Literal["after_text"] = False
    """Where its prompt can be marked for caching."""
    long_cache: bool = True
    """Such a mark can ask for an hour."""

    budget_range: tuple[int, int] | None = None
    """On Gemini, the least and the most thinking tokens, if it takes a budget and not a level."""
    signed_calls: bool = True
    """On Gemini, each turn's first tool call needs a signature."""
    call_ids: bool = True
    """On Gemini, tool calls carry ids."""
    fee_per_search: bool = True
    """On Gemini, each search has a fee. If false, the fee is for a prompt, however often it
    searched.
    """

    reasoning_field: ReasoningField | None = None
    """On Bedrock, the field that asks it to reason."""
    rich_results: bool = False
    """On Bedrock, a tool's result can have images and a status."""
    text_beside_calls: bool = True
    """On Bedrock, a past turn may have both text and tool calls."""

    timestamps: bool = True
    """Its transcripts can say when each phrase is spoken."""
    language_list: bool = False
    """It takes `languages` in place of `language`."""
    style_field: bool = False
    """It reads all its text aloud, so a style has a field of its own."""

    options: dict[str, bool | Literal["unless_reasoning"]] = {}
    """By request field, whether it is sent. One that is not listed is sent."""
    renamed: dict[str, str] = {}
    """The provider's own name for a request field."""
    max_temperature: PositiveFloat | None = None
    """The highest temperature that it takes."""
    max_stops: PositiveInt | None = None
    """The most stop sequences that it takes."""
    blank_stops: bool = True
    """A stop sequence may be only white space."""
    prefill: bool = True
    """A conversation may end with the assistant's turn."""

    max_tools: PositiveInt | None = None
    """The most tools that it takes, on every protocol but Responses."""
    forced_tools: bool | Literal["unless_reasoning"] = True
    """It can be made to call a tool."""
    tools_need_responses: bool = False
    """On Chat, it takes tools only while it does not reason."""
    tool_name: Pattern = "[A-Za-z0-9_-]{1,64}"
    """The pattern that a tool's name must match."""
    property_name: Pattern | None = None
    """The pattern that the name of a tool's parameter must match."""
    schema_keywords: dict[str, bool] = {}
    """By JSON Schema keyword, whether it is taken. One that is not is inlined, or told in words."""
    plain_types: bool = False
    """It takes no list of types, and no `type` beside `anyOf` or `$ref`."""
    strict_schemas: Literal["any", "all_required", "closed", "none"] = "any"
    """Which schemas it can be held to strictly."""
    strict_limits: dict[Literal["tools", "optional", "unions"], NonNegativeInt] = {}
    """The most strict tools, optional parameters and unions in one request."""
    json_schema: bool = True
    """An answer can be held to a schema, and not only to JSON."""
    output_with_tools: bool | Literal["without_calls"] = True
    """A JSON format may be asked for beside tools. `without_calls` says that it takes both, but
    then never calls a tool.
    """

    token_limit_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    """On Chat, the field that limits the answer's tokens."""
    stream_options: bool = True
    """On Chat, it takes `stream_options`."""
    roles: dict[Literal["system", "developer"], Literal["system", "developer", "user"]] = {}
    """On Chat, the role that it is sent in place of `system` or `developer`."""
    message_fields: list[str] | None = None
    """On Chat, the only optional fields of a message that it takes."""
    reasoning_content: Literal["refused", "taken", "required"] = "taken"
    """On Chat, whether past turns may or must carry `reasoning_content`."""
    call_id_length: PositiveInt | None = None
    """On Chat, the ids of tool calls must be this many letters and digits."""
    user_after_tool: bool = True
    """On Chat and Bedrock, a user's message may follow a tool's result."""
    empty_answers: bool = True
    """On Chat, a past turn of the assistant's may be empty."""

    efforts: list[Effort] | None = None
    """The reasoning efforts that it takes. An empty list means none, and no list means that they
    are unknown.
    """
    reasons_by_default: bool = False
    """It reasons unless it is told not to."""
    thinking_types: list[ThinkingType] | None = None
    """What it takes as `thinking.type`."""
    effort_field: bool = True
    """It takes Claude's `output_config.effort`."""
    hides_thinking: bool = False
    """Its thinking comes empty unless a display is asked for."""
    binds_thinking: bool = False
    """Its thinking is valid only after an unchanged prompt."""
