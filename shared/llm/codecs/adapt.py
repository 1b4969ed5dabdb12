"""Adapts a request to a model's profile, before a codec writes or relays it.

Each change is named in `dropped`. What cannot be changed without changing the request's meaning
is refused as `unsupported`, so that a group tries its next member.

- An option that the model refuses is left out, and a temperature or token limit that is too high
  becomes its highest.
- A reasoning effort or a type of thinking that it lacks becomes the nearest that it has.
- If it cannot be forced to call a tool, a user's turn asks for the call. If it can be forced, or
  take tools at all, only while it does not reason, its reasoning is switched off.
- If it cannot go on from the assistant's last turn, a user's turn asks it to continue.
- More stop sequences or tools than it takes are refused, as is a caller's JSON schema that it
  cannot be held to.
"""

from dataclasses import replace

import orjson

from shared.config.profile import ModelProfile
from shared.llm.codecs.adapt_tools import adapt_tools
from shared.llm.codecs.chat.shapes import PROTOCOL as CHAT
from shared.llm.codecs.edits import (
    option,
    with_body,
    with_free_choice,
    with_option,
    with_user_turn,
)
from shared.llm.codecs.efforts import asked_effort, nearest_effort, reasons
from shared.llm.codecs.parts import JSON_ONLY, is_forced, unsupported
from shared.llm.codecs.responses.shapes import PROTOCOL as RESPONSES
from shared.llm.codecs.strict_schema import TYPED_BY, can_be_closed
from shared.llm.codecs.target import Target
from shared.llm.codecs.tool_aliases import Aliases
from shared.llm.conversation import Json, JsonOutput, Message, ModelRequest, Text

GO_ON = "Continue your last message from exactly where it stops. Do not repeat any of it."
CALL_A_TOOL = "Answer by calling one of your tools, not with text."
CALL_THE_TOOL = "Answer by calling the tool `{}`, not with text."
TOOL_FIELDS = {"tools", "tool_choice", "parallel_tool_calls"}
FIT_THE_SCHEMA = "Give your final answer as JSON alone, which must fit this JSON Schema: {}"


def adapt(
    request: ModelRequest, target: Target, protocol: str, dropped: list[str]
) -> tuple[ModelRequest, Aliases]:
    """The request for a codec of `protocol`, and the names to restore in the answer."""
    profile = target.profile
    wire = request.wire
    aliases = Aliases()
    is_relayed = request.written_in(protocol) is not None
    request = _with_effort(request, target, protocol, dropped)
    if wire and not is_relayed:
        request = replace(request, wire=None)  # No use in editing a body that is not sent.
    request = _with_options(request, target, dropped)
    request = _within_limits(request, target, dropped)
    if request.options.output:
        request = _with_output(request, profile, protocol, wire is None, dropped)
    if not profile.prefill and _ends_with_prefill(request):
        dropped.append("prefill")
        request = with_user_turn(request, GO_ON)
    if profile.max_tools and len(request.tools) > profile.max_tools and protocol != RESPONSES:
        raise unsupported(f"more than {profile.max_tools} tools", "tools")
    if request.tools:
        request, aliases = adapt_tools(request, profile, dropped)
    else:
        request = _without_idle_tool_fields(request)
    if aliases and wire and wire.essential:  # Its answer could not be relayed.
        raise unsupported(f"'{wire.essential[0]}' beside tools that must be renamed", "tools")
    if _is_any_tool_forced(request) and not _can_be_forced(request, target):
        dropped.append("tool_choice")
        name = request.tool_choice and request.tool_choice.name
        instruction = CALL_THE_TOOL.format(name) if name else CALL_A_TOOL
        request = with_user_turn(with_free_choice(request), instruction)
    return request if is_relayed or not wire else replace(request, wire=wire), aliases


def needs_responses(request: ModelRequest, target: Target) -> bool:
    """OpenAI's later models reason about tools only on Responses, and refuse to on Chat."""
    return bool(request.tools) and target.profile.tools_need_responses and reasons(request, target)


def _is_any_tool_forced(request: ModelRequest) -> bool:
    """Also one that the provider hosts, such as its search, which only a relayed body has."""
    choice = request.tool_choice
    wire = request.wire
    has_tools = bool(request.tools or (wire and wire.body.get("tools")))
    return has_tools and choice is not None and choice.mode == "required"


def _without_idle_tool_fields(request: ModelRequest) -> ModelRequest:
    """With no tools these mean nothing, and some providers refuse them."""
    body = request.wire.body if request.wire else {}
    if not body.keys() & TOOL_FIELDS or body.get("tool_choice") not in (None, "auto", "none"):
        return request
    if body.get("tools") or _may_bring_tools(body):
        return request
    return with_body(request, {name: body[name] for name in body if name not in TOOL_FIELDS})


def _may_bring_tools(body: Json) -> bool:
    """On Responses, a stored prompt or an item of the input can."""
    items = body["input"] if isinstance(body.get("input"), list) else []
    return "prompt" in body or any(isinstance(item, dict) and "tools" in item for item in items)


def _can_be_forced(request: ModelRequest, target: Target) -> bool:
    if target.profile.forced_tools == "unless_reasoning":
        return not reasons(request, target)
    return target.profile.forced_tools


def _with_effort(
    request: ModelRequest, target: Target, protocol: str, dropped: list[str]
) -> ModelRequest:
    profile = target.profile
    asked = asked_effort(request, target)
    effort = nearest_effort(asked, profile, request.written_in(protocol) is not None)
    can_stop_reasoning = "none" in (profile.efforts or ())
    if protocol == CHAT and needs_responses(request, target):
        if not can_stop_reasoning:
            raise unsupported("tools on Chat Completions; give it a `responses_url`", "tools")
        effort = "none"
    if is_forced(request) and profile.forced_tools == "unless_reasoning" and can_stop_reasoning:
        effort = "none" if reasons(request, target) else effort
    if effort != asked:
        dropped.append("reasoning_effort")
    elif asked != request.options.reasoning_effort and "thinking" in dropped:
        dropped.remove("thinking")  # It was translated after all.
    if effort == request.options.reasoning_effort:
        return request
    if effort in (None, "none"):
        request = replace(request, options=replace(request.options, reasoning_budget=None))
    return with_option(request, "reasoning_effort", effort)


def _with_options(request: ModelRequest, target: Target, dropped: list[str]) -> ModelRequest:
    for name, taken in sorted(target.profile.options.items()):
        if taken is True or (value := option(request, name)) is None:
            continue
        if taken == "unless_reasoning" and not reasons(request, target):
            continue
        if name == "n" and value != 1:
            raise unsupported("a request for several answers", "n")
        dropped.append(name)
        request = with_option(request, name, None)
    return request


def _within_limits(request: ModelRequest, target: Target, dropped: list[str]) -> ModelRequest:
    profile = target.profile
    options = request.options
    if profile.max_stops and len(options.stop or ()) > profile.max_stops:
        raise unsupported(f"more than {profile.max_stops} stop sequences", "stop")
    stops = [stop for stop in options.stop or () if profile.blank_stops or stop.strip()]
    if len(stops) < len(options.stop or ()):
        dropped.append("stop")
        request = with_option(request, "stop", stops or None)
    if profile.max_temperature and (options.temperature or 0) > profile.max_temperature:
        dropped.append("temperature")
        request = with_option(request, "temperature", profile.max_temperature)
    if profile.max_output and (options.max_tokens or 0) > profile.max_output:
        dropped.append("max_tokens")
        # Every codec takes the limit from the options, even for a body that it relays.
        request = replace(request, options=replace(request.options, max_tokens=profile.max_output))
    elif options.max_tokens and target.capped(options.max_tokens) != options.max_tokens:
        dropped.append("max_tokens")  # Each codec applies the config's own ceiling.
    return request


def _with_output(
    request: ModelRequest, profile: ModelProfile, protocol: str, is_own: bool, dropped: list[str]
) -> ModelRequest:
    """Cortex checks what it asks for itself, so words will do. A caller is owed the format."""
    schema = request.options.output.schema if request.options.output else None
    clashes = bool(request.tools) and not _takes_both(profile, is_own)
    if not clashes and (not schema or _takes_schema(schema, profile, is_own)):
        # OpenAI refuses JSON mode unless the prompt has the word.
        needs_word = is_own and not schema and protocol in (CHAT, RESPONSES)
        if needs_word and not any("json" in m.text.lower() for m in request.messages):
            return _with_instruction(request, JSON_ONLY)
        return request
    if not is_own:
        what = "a JSON format beside tools" if clashes else "this JSON schema"
        raise unsupported(what, "response_format")
    dropped.append("response_format")
    has_json_mode = not clashes and _means_an_object(schema or {})
    request = with_option(request, "output", JsonOutput() if has_json_mode else None)
    return _with_instruction(request, format_in_words(schema))


def format_in_words(schema: Json | None) -> str:
    return FIT_THE_SCHEMA.format(orjson.dumps(schema).decode()) if schema else JSON_ONLY


def _means_an_object(schema: Json) -> bool:
    """JSON mode gives nothing else."""
    return schema.get("type") == "object" or not schema.keys() & TYPED_BY


def _takes_both(profile: ModelProfile, is_own: bool) -> bool:
    if profile.output_with_tools == "without_calls":
        return not is_own
    return profile.output_with_tools


def _takes_schema(schema: Json, profile: ModelProfile, is_own: bool) -> bool:
    if not profile.json_schema:
        return False
    if profile.strict_schemas == "all_required":
        return schema.get("type") == "object" or not (is_own or "type" in schema)
    return profile.strict_schemas != "closed" or can_be_closed(schema)


def _with_instruction(request: ModelRequest, text: str) -> ModelRequest:
    first, *rest = request.messages
    if first.role != "system":
        return replace(request, messages=[Message("system", [Text(text)]), first, *rest])
    return replace(request, messages=[replace(first, parts=[*first.parts, Text(text)]), *rest])


def _ends_with_prefill(request: ModelRequest) -> bool:
    last = request.messages[-1] if request.messages else None
    if not last or last.role != "assistant" or last.tool_calls or not last.text.strip():
        return False
    if not request.wire or "messages" not in request.wire.body:
        return True
    written = request.wire.body["messages"][-1]
    if written.get("prefix") or written.get("partial"):  # The vendor's own way to ask for it.
        return False
    # A turn that a hosted tool paused is sent back as it is, to be taken up again.
    return isinstance(written["content"], str) or written["content"][-1]["type"] == "text"
