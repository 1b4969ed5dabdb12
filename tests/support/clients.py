"""One conversation through each official SDK, so that a test can be run on all three."""

import json
from dataclasses import dataclass

import anthropic
import openai
from anthropic.types import Message
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletion

ERRORS = (openai.APIError, anthropic.APIError)
TOOLS = ("weather", "now")
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}


@dataclass
class Heard:
    text: str
    calls: list  # (name, arguments)
    finish: str
    tokens: tuple


class Client:
    """With `forgetful`, it replays only text, calls and results, as many clients do."""

    def __init__(self, cortex, model, prompt, *, stream, forgetful=False, tools=TOOLS):
        self.cortex, self.model, self.stream, self.forgetful = cortex, model, stream, forgetful
        self.history = [{"role": "user", "content": prompt}]
        self.tools = tools
        self.call_ids = []
        self.reply = None


class Chat(Client):
    THINK = {"reasoning_effort": "low"}

    def ask(self, **options):
        tools = [
            {"type": "function", "function": {"name": n, "parameters": SCHEMA}} for n in self.tools
        ]
        options |= {"model": self.model, "messages": self.history} | (
            {"tools": tools} if tools else {}
        )
        create = self.cortex.openai.chat.completions.create
        if self.stream:
            state = ChatCompletionStreamState()
            for chunk in create(**options, stream=True, stream_options={"include_usage": True}):
                state.handle_chunk(chunk)
            self.reply = state.current_completion_snapshot
        else:
            self.reply = create(**options)
            ChatCompletion.model_validate(self.reply.to_dict())
        message, usage = self.reply.choices[0].message, self.reply.usage
        calls = [(c.id, c.function.name, c.function.arguments) for c in message.tool_calls or []]
        said = {"role": "assistant", "content": message.content or None}
        if calls:
            said["tool_calls"] = [
                {"id": i, "type": "function", "function": {"name": n, "arguments": a}}
                for i, n, a in calls
            ]
        self.history.append(said)
        self.call_ids = [call[0] for call in calls]
        tokens = usage and (usage.prompt_tokens, usage.completion_tokens)
        named = [(name, json.loads(arguments)) for _, name, arguments in calls]
        return Heard(message.content or "", named, self.reply.choices[0].finish_reason, tokens)

    def give_results(self, result="Sunny"):
        self.history += [
            {"role": "tool", "tool_call_id": i, "content": result} for i in self.call_ids
        ]


class Responses(Client):
    THINK = {"reasoning": {"effort": "low"}}
    FINISHES = {"max_output_tokens": "length", "content_filter": "content_filter"}

    def ask(self, **options):
        tools = [
            {"type": "function", "name": n, "parameters": SCHEMA, "strict": False}
            for n in self.tools
        ]
        options |= {"model": self.model, "input": self.history, "tools": tools, "store": False}
        if self.stream:
            with self.cortex.openai.responses.stream(**options) as stream:
                self.events = list(stream)
            self.reply = self.events[-1].response
            said = "".join(e.delta for e in self.events if e.type == "response.output_text.delta")
            assert said == self.reply.output_text
        else:
            self.reply = self.cortex.openai.responses.create(**options)
        items = [item.to_dict(warnings=False, exclude_none=True) for item in self.reply.output]
        for item in items:
            for holder in (item, *item.get("content", [])):  # The SDK's own additions.
                holder.pop("parsed", None), holder.pop("parsed_arguments", None)
        self.history += [
            item for item in items if not (self.forgetful and item["type"] == "reasoning")
        ]
        calls = [item for item in items if item["type"] == "function_call"]
        self.call_ids = [call["call_id"] for call in calls]
        details, usage = self.reply.incomplete_details, self.reply.usage
        finish = self.FINISHES[details.reason] if details else "tool_calls" if calls else "stop"
        named = [(call["name"], json.loads(call["arguments"])) for call in calls]
        return Heard(
            self.reply.output_text, named, finish, (usage.input_tokens, usage.output_tokens)
        )

    def give_results(self, result="Sunny"):
        self.history += [
            {"type": "function_call_output", "call_id": i, "output": result} for i in self.call_ids
        ]


class Messages(Client):
    THINK = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
    FINISHES = {
        "end_turn": "stop",
        "tool_use": "tool_calls",
        "max_tokens": "length",
        "refusal": "content_filter",
    }

    def ask(self, **options):
        options = {"model": self.model, "messages": self.history, "max_tokens": 4000} | options
        if self.tools:
            options["tools"] = [{"name": name, "input_schema": SCHEMA} for name in self.tools]
        if self.stream:
            with self.cortex.anthropic.messages.stream(**options) as stream:
                self.events = list(stream)
                self.reply = stream.get_final_message()
        else:
            self.reply = self.cortex.anthropic.messages.create(**options)
            Message.model_validate(self.reply.to_dict())
        blocks = [block.to_dict(exclude_none=True) for block in self.reply.content]
        kept = [block for block in blocks if not (self.forgetful and "thinking" in block["type"])]
        self.history.append({"role": "assistant", "content": kept})
        calls = [block for block in blocks if block["type"] == "tool_use"]
        self.call_ids, usage = [call["id"] for call in calls], self.reply.usage
        cached = (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0)
        return Heard(
            "".join(block.get("text", "") for block in blocks),
            [(call["name"], call["input"]) for call in calls],
            self.FINISHES[self.reply.stop_reason],
            (usage.input_tokens + cached, usage.output_tokens),
        )

    def give_results(self, result="Sunny"):
        results = [
            {"type": "tool_result", "tool_use_id": i, "content": result} for i in self.call_ids
        ]
        self.history.append({"role": "user", "content": results})


CLIENTS = [Chat, Responses, Messages]
