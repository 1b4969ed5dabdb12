"""One step of a pathway, and the messages that it renders to."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Self

import orjson
from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, model_validator

from shared.config.section import Mistake, Section
from shared.core.errors import InvalidRequest
from shared.core.json_input import read_json
from shared.features.pathways.templates import Renderer, compiled
from shared.llm.codecs.chat.read_request import read_messages
from shared.llm.codecs.chat.write_request import in_chat_shape
from shared.llm.conversation import Json, Message, Text, text_message

SPLICE = re.compile(r"\s*\{\{\{?\s*(\w+)\s*\}\}\}?\s*")
PART_TYPES = ("text", "image_url", "file", "input_audio", "refusal")


def _valid(source: str) -> str:
    compiled(source)
    return source


TemplateText = Annotated[str, AfterValidator(_valid)]


class Prompt(Section):
    """One step of a pathway: a template, or chat messages whose contents are templates.

    Templates are Handlebars, with `if`, `unless`, `each`, `with` and `lookup`. Nothing is escaped.
    Variables come from `entityConstants`, the pathway's own keys, the arguments and the saved
    context, and the later wins. `previousResult` is the last step's result. There are also these
    helpers:

    - `stripHTML x` gives the text without its tags.
    - `toJSON x` gives the value as JSON.
    - `now` gives the time at which the request began, in UTC.
    - `ctoW n` gives about how many words `n` characters make.
    - `renderTemplate x` fills in a template that you wrote. A caller's value stays text.
    """

    prompt: TemplateText | None = None
    """A template, which is sent as the user's message."""
    messages: list[str | Json] = []
    """Chat messages. One that is only `"{{name}}"` stands for that argument's messages."""
    context: TemplateText | None = None
    """A template, which is sent as a system message."""
    examples: list[Json] = []
    """Pairs of `input` and `output`, which are sent as earlier turns."""
    files: list[str] = Field(
        [], validation_alias=AliasChoices("files", "fileHashes", "file_hashes")
    )
    """Stored files that the model is given with this step."""
    name: str | None = None
    """For your own reference."""
    save_result_to: str | None = None
    """Keeps the result under this name, for later steps and for requests with the same
    `contextId`.
    """

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        if (self.prompt is None) == (not self.messages):
            raise Mistake((), "needs either `prompt` or `messages`")
        for index, message in enumerate(self.messages):
            try:
                if isinstance(message, dict):
                    read_messages([message], "")
                    for source in strings_in(message):
                        compiled(source)
                elif not SPLICE.fullmatch(message):
                    raise ValueError("should be {role, content}, or the name of a list in {{ }}")
            except (ValueError, InvalidRequest) as error:
                raise Mistake(("messages", index), str(error).removeprefix("[0].")) from None
        for index, example in enumerate(self.examples):
            if example.keys() != {"input", "output"}:
                raise Mistake(("examples", index), "should have an `input` and an `output`")
        return self

    def templates(self) -> Iterator[str]:
        """The source of each template in this step."""
        return strings_in([self.prompt, self.context, self.messages])

    def render(self, renderer: Renderer, variables: Mapping[str, Any]) -> "Rendered":
        """The messages that the engine sends for this step."""
        messages = []
        if self.context:
            messages.append(text_message(renderer.fill(self.context, variables), "system"))
        for example in self.examples:
            for role, key in (("user", "input"), ("assistant", "output")):
                given = example[key]
                content = given.get("content") if isinstance(given, dict) else given
                messages += read_messages([{"role": role, "content": str(content)}], "examples")
        if self.prompt is not None:
            messages.append(text_message(renderer.fill(self.prompt, variables)))
        history: list[Message] = []
        for written in self.messages:
            if isinstance(written, dict):
                messages += read_messages([_filled(written, renderer, variables)], "messages")
            else:
                name = written.strip("{} \n")
                spliced = read_history(variables.get(name), name)
                history += spliced
                messages += spliced
        return Rendered([m for m in messages if not _is_blank(m)], history)


@dataclass
class Rendered:
    messages: list[Message]
    history: list[Message]  # Those among them that the caller sent.


def _is_blank(message: Message) -> bool:
    return all(isinstance(part, Text) and not part.text.strip() for part in message.parts)


def _as_prompt(value: Any) -> Any:
    return {"prompt": value} if isinstance(value, str) else value


def _as_prompts(value: Any) -> Any:
    steps = list(value) if isinstance(value, list | tuple) else [value]
    if steps and isinstance(steps[0], dict) and "role" in steps[0]:
        return [{"messages": steps}]  # The obvious way to write one chat prompt.
    return [_as_prompt(step) for step in steps]


Prompts = Annotated[list[Prompt], BeforeValidator(_as_prompts)]


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def _filled(value: Any, renderer: Renderer, variables: Mapping[str, Any]) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, renderer, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, renderer, variables) for item in value]
    return renderer.fill(value, variables) if isinstance(value, str) else value


class PromptMessage(dict[str, Any]):
    """A model request's message in Chat's shape. Left unchanged, it keeps what Chat cannot hold."""

    def __init__(self, original: Message) -> None:
        super().__init__(in_chat_shape(original))
        self.original = original


def read_history(given: Any, name: str) -> list[Message]:
    """Chat's messages, or GraphQL's, whose parts and calls are JSON in strings."""
    if not isinstance(given or [], list):
        raise InvalidRequest(f"{name}: should be a list of messages", field=name)
    if not given:
        return []
    decoded = read_messages([_decoded(message) for message in given], name)
    return [
        item.original
        if isinstance(item, PromptMessage) and item == in_chat_shape(item.original)
        else message
        for item, message in zip(given, decoded, strict=True)
    ]


def _decoded(message: Any) -> Any:
    if not isinstance(message, dict):
        return message
    decoded = {key: value for key, value in message.items() if value is not None}
    content = decoded.get("content")
    if isinstance(content, list):
        decoded["content"] = [_part(part) for part in content if part is not None]
    calls = decoded.get("tool_calls")
    if isinstance(calls, list):
        decoded["tool_calls"] = [_object_in(call) or call for call in calls]
    return decoded


def _part(part: Any) -> Any:
    if not isinstance(part, str):
        return part
    found = _object_in(part)
    if found.get("type") == "image_url" and "url" in found:
        found.setdefault("image_url", {"url": found["url"]})
    is_part = found.get("type") in PART_TYPES and found["type"] in found
    return found if is_part else {"type": "text", "text": part}


def _object_in(text: Any) -> Json:
    with suppress(orjson.JSONDecodeError):
        if isinstance(text, str) and text.startswith("{"):
            return dict(read_json(text, "A part of a message"))
    return {}
