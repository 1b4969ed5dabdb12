"""A small model on this machine, held to well-formed JSON and tool calls by a grammar.

It answers one request at a time, reads only text, and makes one tool call a turn. After a tool's
result it answers in words, unless `tool_choice` demands a call.
"""

from contextlib import aclosing
from secrets import token_hex

import orjson

from shared.config.models import DEFAULT_LOCAL_WEIGHTS, ModelConfig
from shared.core.errors import InvalidRequest
from shared.core.text.words import keywords, stemmed
from shared.llm.codecs.parts import leave_out
from shared.llm.codecs.target import Target
from shared.llm.conversation import (
    CacheMark,
    Citation,
    FinishReason,
    Json,
    Message,
    ModelRequest,
    Part,
    Reasoning,
    Refusal,
    Text,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
)
from shared.llm.events import Finished, TextDelta, ToolCallDelta, ToolCallStarted
from shared.llm.providers.local_process import LocalProcess
from shared.llm.providers.provider import Batches, Notes, Provider, note_translation

DEFAULT_MAX_TOKENS = 1024
"""Limit: Tokens in an answer of the local model, unless the request says otherwise. The answer is
then cut short.
"""
# Without one, the default weights refuse some plain questions.
DEFAULT_SYSTEM = "You are a helpful assistant. Answer the question directly."
NO_TOOL = "no tool"  # Has a space, so no tool can be called that.
MOST_WORDS = 100  # Of a message, that are looked for in the tools' descriptions.
SAMPLING = ("temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty")
UNSUPPORTED = ("seed", "reasoning_effort")


class LocalProvider(Provider):
    queues_calls = True

    def __init__(self, model: ModelConfig) -> None:
        weights = model.params.get("model") or DEFAULT_LOCAL_WEIGHTS
        self.target = Target(weights, "local", "local", model.params, model.max_return_tokens)
        self._timeout = model.timeout
        self.process = LocalProcess(weights)

    async def answer(self, request: ModelRequest, notes: Notes) -> Batches:
        options = request.options
        note_translation(request, notes.dropped)
        leave_out(options, UNSUPPORTED, notes.dropped)
        job = {name: getattr(options, name) for name in SAMPLING}
        job = {k: self.target.params.get(k) if v is None else v for k, v in job.items()}
        job["max_tokens"] = self.target.capped(options.max_tokens) or DEFAULT_MAX_TOKENS
        turns = _turns(request.messages)

        tool, usage = await self._choose_tool(request, turns)
        if tool:
            ask = f"Write the arguments for {tool.name} as JSON: {_json(tool.parameters)}"
            schema = {"type": "object", "additionalProperties": False} | tool.parameters
            job |= {"messages": _asking(turns, ask), **_grammar(schema)}
            arguments, finish, spent = await self._whole(job)
            if finish == "stop":  # Half a call is no call.
                yield [
                    ToolCallStarted(0, f"call_{token_hex(12)}", tool.name),
                    ToolCallDelta(0, arguments),
                ]
            yield [Finished("tool_calls" if finish == "stop" else finish, usage + spent)]
            return

        if options.output:
            job |= _grammar(options.output.schema or {"type": "object"})
        if not any(turn["role"] == "system" and turn["content"].strip() for turn in turns):
            spoken = [turn for turn in turns if turn["role"] != "system"]
            turns = [{"role": "system", "content": DEFAULT_SYSTEM}, *spoken]
        job |= {"messages": turns, "stop_seqs": options.stop or None}
        async with aclosing(self.process.generate(job, self._timeout)) as replies:
            async for reply in replies:
                if "text" in reply:
                    yield [TextDelta(reply["text"])]
                else:
                    yield [Finished(_finish(reply), usage + Usage(*reply["usage"]))]

    async def _choose_tool(
        self, request: ModelRequest, turns: list[Json]
    ) -> tuple[ToolSpec | None, Usage]:
        """Choosing first lets each tool's own schema constrain its arguments, and text stream."""
        choice = request.tool_choice
        tools = {tool.name: tool for tool in request.tools}
        mode = choice.mode if choice else "auto"
        if choice and choice.name:
            if choice.name not in tools:
                message = f"tool_choice: '{choice.name}' is not among the tools"
                raise InvalidRequest(message, field="tool_choice")
            return tools[choice.name], Usage()
        if mode == "auto" and self.target.model == DEFAULT_LOCAL_WEIGHTS:
            tools = _mentioned(tools, request.messages[-1])
        # Left to choose after a result, a model this small calls the tool again for ever.
        if not tools or mode == "none" or (mode == "auto" and request.messages[-1].role == "tool"):
            return None, Usage()
        names = [*tools, NO_TOOL] if mode == "auto" else [*tools]
        menu = "\n".join(f"- {tool.name}: {tool.description or ''}" for tool in tools.values())
        ask = f"Tools:\n{menu}\nWhich one does my request need? Reply with one of {_json(names)}."
        job = {"messages": _asking(turns, ask), "temperature": 0, **_grammar({"enum": names})}
        name, _, usage = await self._whole(job)
        return tools.get(orjson.loads(name)), usage

    async def _whole(self, job: Json) -> tuple[str, FinishReason, Usage]:
        async with aclosing(self.process.generate(job, self._timeout)) as generated:
            *pieces, last = [reply async for reply in generated]
        return "".join(piece["text"] for piece in pieces), _finish(last), Usage(*last["usage"])


def _mentioned(tools: dict[str, ToolSpec], message: Message) -> dict[str, ToolSpec]:
    """Those that share a word with it. Among the rest, the default weights pick at random."""
    # Only its last paragraph, as recalled memories open a message.
    said = message.own_words.rstrip().rpartition("\n\n")[2]
    stems = [stem for stem in stemmed(keywords(said, MOST_WORDS)) if len(stem) > 2]
    return {
        name: tool
        for name, tool in tools.items()
        if any(stem in f"{name} {tool.description or ''}".lower() for stem in stems)
    }


def _finish(reply: Json) -> FinishReason:
    return "length" if reply["finish"] == "length" else "stop"


def _grammar(schema: Json) -> Json:
    # With free whitespace a small model can pad until it runs out of tokens.
    guidance = {"x-guidance": {"whitespace_flexible": False, "lenient": True}}
    return {"grammar": _json(schema | guidance), "grammar_type": "json_schema"}


def _turns(messages: list[Message]) -> list[Json]:
    """Plain text in alternating roles, which every chat template accepts."""
    turns: list[Json] = []
    for message in messages:
        role = "user" if message.role == "tool" else message.role
        text = "\n".join(filter(None, map(_as_text, message.parts)))
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += f"\n\n{text}"
        else:
            turns.append({"role": role, "content": text})
    return turns


def _asking(turns: list[Json], question: str) -> list[Json]:
    if turns[-1]["role"] != "user":
        return [*turns, {"role": "user", "content": question}]
    return [*turns[:-1], {"role": "user", "content": f"{turns[-1]['content']}\n\n{question}"}]


def _as_text(part: Part) -> str:
    match part:
        case Text() | Refusal():
            return part.text
        case ToolCall():
            return f"I called {part.name} with {part.arguments}."
        case ToolResult():
            return "The tool returned: " + "\n".join(map(_as_text, part.content))
        case Reasoning() | CacheMark() | Citation():
            return ""
        case _:
            message = f"messages: the local model reads only text, not a part of type '{part.type}'"
            raise InvalidRequest(message, field="messages")


def _json(value: object) -> str:
    return orjson.dumps(value).decode()
