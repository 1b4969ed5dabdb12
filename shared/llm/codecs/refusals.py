"""An optional parameter that a provider refuses by name, and the request without it.

This works on the body that was sent, so it is the same for relayed and translated requests.

Messages, tools, `tool_choice`, `response_format`, `n` and token limits are never left out. A value
that is out of range is its caller's error, and changes nothing for others.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

from shared.config.profile import Effort
from shared.core.errors import ModelError
from shared.llm.codecs.edits import value_at, with_value
from shared.llm.conversation import Json, ModelRequest

Path = tuple[str, ...]

# Where protocols keep their options, beside the top level. Names are in snake case, as below.
SECTIONS = {"generation_config", "inference_config", "additional_model_request_fields", "options"}
SECTIONS |= {"output_config", "text", "reasoning", "thinking", "thinking_config"}
# What a request can do without: each name on the wire, with the one that its caller is told.
OPTIONAL = {
    "stop_sequences": "stop",
    "effort": "reasoning_effort",
    "think": "reasoning_effort",
    "thinking_config": "reasoning_effort",
    "thinking_level": "reasoning_effort",
    "thinking_budget": "reasoning_effort",
    "summary": "reasoning.summary",
    "display": "thinking.display",
} | {
    name: name
    for name in (
        *("temperature", "top_p", "top_k", "seed", "random_seed", "stop", "logit_bias"),
        *("presence_penalty", "frequency_penalty", "parallel_tool_calls", "verbosity"),
        *("reasoning_effort", "reasoning", "thinking", "include_thoughts", "include"),
        *("stream_options", "service_tier", "store", "metadata", "user", "safety_identifier"),
        *("prompt_cache_key", "prompt_cache_retention"),
    )
}
# A field that Cortex does not know is optional too, unless it may bound, shape or place the answer.
MAY_MATTER = re.compile(r"token|format|schema|guided|grammar|tool|geo|region|provider")
# A token limit is never left out, but Chat has two names for it.
RENAMED = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
# What messages call a field, when they do not use its name.
ALSO_CALLED = {
    "presence_penalty": "penalty",
    "frequency_penalty": "penalty",
    "think": "thinking",
    "thinking_config": "thinking",
}
# Values that some model takes. To ask for one of these is no mistake of the caller's.
KNOWN_VALUES = {*get_args(Effort), "enabled", "adaptive", "disabled", "between_tools"}

REFUSES = re.compile(
    r"unsupported|(not|n't) (support|allowed|permitted|enabled|available|accept)|deprecated"
    r"|unknown|unrecognized|unexpected|extraneous|only (supported|allowed)|cannot both"
    r"|may only be|must be verified"
)
TAKES_ONE_VALUE = re.compile(r"only (the default|[\d.]+ is)")
FAULTS_VALUE = re.compile(
    r"(unsupported|invalid|unknown) (value|variant|type)|supported values|range|between \d"
    r"|(less|greater|more) than|at (most|least)|maximum|minimum|should be|support -?\d"
)
# It would take the parameter in another request.
DEPENDS = re.compile(r"\b(when|unless|both|together|combination|tools|tool_choice)\b")


@dataclass(frozen=True, slots=True)
class RefusedParameter:
    path: Path
    value: str | None = None  # The one value that is refused, or None for them all.
    is_lasting: bool = True  # Whether other requests would be refused too.


def refusal_in(error: ModelError, request: ModelRequest, body: Json) -> RefusedParameter | None:
    """None if the error is about anything else, such as a value that is out of range."""
    if error.status not in (400, 422):
        return None
    paths = [path for path in _paths(body) if _is_optional(path, request)]
    places = {path: place for path in paths if (place := place_of(path, error)) is not None}
    if not places:
        return None
    words = error.message.lower()
    # Of two that exclude each other, the second goes.
    path = (max if "both" in words else min)(places, key=places.__getitem__)
    value = _word_at(body, path)
    is_lasting = not DEPENDS.search(words)
    if TAKES_ONE_VALUE.search(words):
        return RefusedParameter(path, None, is_lasting)
    names_value = value and re.search(rf"(?<!not )(?<!is )\b{re.escape(value.lower())}\b", words)
    if FAULTS_VALUE.search(words) or (names_value and REFUSES.search(words)):
        return RefusedParameter(path, value, is_lasting) if value in KNOWN_VALUES else None
    return RefusedParameter(path, None, is_lasting) if REFUSES.search(words) else None


def place_of(path: Path, error: ModelError) -> int | None:
    """Where the error names this field, if it does."""
    name = _snake(path[-1])
    spellings = [re.escape(name).replace("_", "[_ ]?")]
    if name in ALSO_CALLED:
        spellings.append(f"{ALSO_CALLED[name]}(?! (level|budget))")
    # In `reasoning.summary` it is the summary that is named.
    pattern = rf"\b({'|'.join(spellings)})\b(?!\.(?!type)[a-z])"
    found = re.search(pattern, error.field or error.message, re.IGNORECASE)
    return found.start() if found else None


def without_refused(body: Json, refusals: list[RefusedParameter], dropped: list[str]) -> Json:
    for refusal in refusals:
        path = refusal.path
        if value_at(body, path) is None or refusal.value not in (None, _word_at(body, path)):
            continue
        if other_name := RENAMED.get(path[0]):
            body = with_value(body, path, None) | {other_name: body[path[0]]}
        else:
            body = with_value(body, path, None)
            dropped.append(OPTIONAL.get(_snake(path[-1]), path[-1]))
    return body


def _paths(section: Json, above: Path = ()) -> Iterator[Path]:
    for name, value in section.items():
        if value is not None:
            yield (*above, name)
        if isinstance(value, dict) and _snake(name) in SECTIONS:
            yield from _paths(value, (*above, name))


def _is_optional(path: Path, request: ModelRequest) -> bool:
    if _snake(path[-1]) in OPTIONAL:
        return True
    name = ".".join(path)
    wire = request.wire
    if name in RENAMED:
        return True
    if not wire or name in wire.essential or MAY_MATTER.search(name):
        return False
    return name in wire.untranslated


def _word_at(body: Json, path: Path) -> str | None:
    """A value that is a word, or an object's type."""
    value = value_at(body, path)
    if isinstance(value, dict):
        value = value.get("type")
    return value.lower() if isinstance(value, str) else None


def _snake(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
