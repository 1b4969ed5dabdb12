"""A typed result: the format that a run's answer must have, and the check of each answer.

A model that has structured output beside tools is held to the schema, and any other is told it in
words. A refusal fails the run at once, with `output_refused`. A planned agent, a thread chat and a
voice session answer in prose, so they refuse a schema.
"""

from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

import orjson

from shared.agents.entities import Entity
from shared.agents.rounds import task_of
from shared.core.errors import InvalidRequest
from shared.core.fairness import computing
from shared.core.json_text import is_json, unfenced
from shared.core.schemas import output_flaw, violation
from shared.core.string_formats import FORMATS
from shared.core.validation import dotted
from shared.llm.codecs.json_schema import referred_to
from shared.llm.codecs.strict_schema import requires_everything
from shared.llm.conversation import Citation, Json, JsonOutput, Message, Part, Reply, Text
from shared.runs.citations import shifted
from shared.runs.entries import Ended, Failure, ModelAnswered
from shared.runs.log import RunLog

ANY_OBJECT = {"type": "object"}
MAX_REASON_CHARACTERS = 2000
MAX_DEPTH = 64  # The check of a much deeper value would run out of stack.
"""Limit: Levels of nesting in a typed result. A deeper answer is asked for again."""
CUT_SHORT = "It was cut short at the token limit."
REFUSED = "The model refused to answer."
TRY_AGAIN = (
    "[Your answer was not accepted. {reason} Give the whole answer again, as JSON alone. "
    "The tool calls that you have made still stand.]"
)
SCHEMA_CHANGED = "The output schema changed while this run was under way. The new one applies."


@dataclass(frozen=True)
class OutputType:
    format: JsonOutput
    is_entitys: bool  # If false, the request has brought another.

    @property
    def digest(self) -> str:
        written = orjson.dumps(self.format.schema, option=orjson.OPT_SORT_KEYS)
        return sha256(written).hexdigest()[:16]

    def for_provider(self) -> JsonOutput:
        """Providers want a type at the root, where pydantic puts a recursive model's reference."""
        schema = self.format.schema
        if schema is None:
            return self.format
        root = referred_to(schema, schema["$ref"]) if "$ref" in schema else None
        if isinstance(root, dict):
            schema = root | {key: value for key, value in schema.items() if key != "$ref"}
        strict = self.format.strict
        if strict is None and schema.get("type") == "object" and requires_everything(schema):
            strict = True
        return JsonOutput(schema, self.format.name, strict)

    async def problem_with(self, reply: Reply, has_type: bool) -> str | None:
        """A type is the judge of its own formats. It may want a time with no zone, for one."""
        if _is_refusal(reply):
            return REFUSED
        if reply.finish == "length":
            return CUT_SHORT
        schema = ANY_OBJECT if self.format.schema is None else self.format.schema
        formats = () if has_type else FORMATS
        return await computing.run(_mismatch, schema, reply.message.text, formats)


def output_type(log: RunLog, entity: Entity) -> OutputType | None:
    """The request's schema comes first. The entity's is read as it is now, like its tools."""
    task = task_of(log)
    if task.bounds:  # A branch's answer is read by the code that opened it.
        return None
    asked = task.options.output
    own = entity.settings.output
    if own is not None and (asked is None or asked.schema in (None, own)):
        return OutputType(JsonOutput(own), is_entitys=True)
    return OutputType(asked, is_entitys=False) if asked else None


async def check_requested(output: JsonOutput | None, field: str) -> None:
    """A schema with a mistake would let every answer through."""
    if not output or output.schema is None:
        return
    if why := await computing.run(output_flaw, output.schema):
        raise InvalidRequest(f"{field}: {why}", field=field)


def without_wrapping(message: Message) -> Message:
    """Models that are asked for JSON in words often put it in a code block. Nothing is mended."""
    text = message.text.strip()
    bare = text if is_json(text) else unfenced(text)
    if bare == message.text or not is_json(bare):
        return message
    others: list[Part] = [part for part in message.parts if not isinstance(part, Text | Citation)]
    cited = [shifted(each, -max(0, message.text.find(bare))) for each in message.citations]
    return replace(message, parts=[*others, Text(bare), *cited])


def correction_after(answer: ModelAnswered | None) -> str:
    """What the next prompt tells the model."""
    if not (answer and answer.rejected):
        return ""
    return TRY_AGAIN.format(reason=answer.rejected[:MAX_REASON_CHARACTERS])


def ending_after(log: RunLog, answer: ModelAnswered, retries: int) -> Ended | None:
    """For an answer that was rejected. None if the model is to be asked again."""
    reply = answer.reply
    if _is_refusal(reply):
        said = reply.message.refusal[:MAX_REASON_CHARACTERS]
        return _failed(f"{REFUSED} {said}".strip(), "output_refused")
    results = log.state.results.values()
    tries = sum(1 for each in results if isinstance(each, ModelAnswered) and each.rejected)
    # A model that spent all its tokens on reasoning has left nothing to correct.
    if tries <= retries and reply.message.text:
        return None
    code = "output_cut_short" if reply.finish == "length" else "invalid_output"
    message = f"The model gave no answer that fits the output schema. Answer {tries}:"
    return _failed(f"{message} {answer.rejected[:MAX_REASON_CHARACTERS]}", code)


def _failed(message: str, code: str) -> Ended:
    return Ended(status="failed", error=Failure(message, code, 502))


def _is_refusal(reply: Reply) -> bool:
    return bool(reply.message.refusal) or reply.finish == "content_filter"


def _mismatch(schema: Json, text: str, formats: tuple[str, ...]) -> str | None:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        return f"It is not valid JSON ({error})."
    if _is_too_deep(value, MAX_DEPTH):
        return f"It is nested more than {MAX_DEPTH} levels deep."
    if found := violation(schema, value, formats=formats):
        return f"{dotted(found[0]) or 'The value'}: {found[1]}."
    return None


def _is_too_deep(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_too_deep(item, levels - 1) for item in items)
