"""A model that answers from a script."""

from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import dataclass
from enum import Enum
from typing import Any
from uuid import uuid4
from weakref import WeakValueDictionary

from pydantic_core import to_json

from cortex.testing.store import InMemoryStore
from shared.core.telemetry.context import current_work
from shared.llm.conversation import Json

_models: WeakValueDictionary[str, "ScriptedModel"] = WeakValueDictionary()


class ScriptEnded(AssertionError):
    """The agent asked its model more often than the script has answers."""


class ToolCall:
    """An answer in which the model calls a tool: `ToolCall("refund", order_id=7)`."""

    def __init__(self, tool: str, /, **arguments: Any) -> None:
        self.tool = tool
        self.arguments = arguments

    def __repr__(self) -> str:
        arguments = (f"{name}={value!r}" for name, value in self.arguments.items())
        return f"ToolCall({', '.join([repr(self.tool), *arguments])})"


@dataclass(frozen=True)
class ModelInput:
    """What a `ScriptedModel` was sent in one call."""

    instructions: str
    """The system prompt."""
    messages: list[dict[str, Any]]
    """The conversation, as Chat Completions has it, without the instructions."""
    tools: dict[str, dict[str, Any]]
    """Each tool's `description` and `parameters`, by its name."""
    output: dict[str, Any] | None
    """The JSON schema that the answer is to fit."""

    @property
    def tool_results(self) -> list[str]:
        """The text of each tool result in the conversation."""
        return [message["content"] for message in self.messages if message["role"] == "tool"]


# Text, a typed result of any kind, a call, or a list of calls and text for one round.
Answer = object


class ScriptedModel:
    """A model that gives its answers in order, to the agent and to the agents among its tools.

    Each item of `script` is a text, a typed result, a `ToolCall`, or a list of calls for one round.
    It may also be a function that is given the `ModelInput` and returns one of those. If the script
    runs out, the test fails with `ScriptEnded`.

    Runs that have the same model share a store in memory, unless they are given another. Memory
    then matches texts by their words, since no embedder is loaded.

    Attributes:
        requests: A `ModelInput` for each answer that it has given.
    """

    def __init__(self, script: Iterable[Callable[[ModelInput], Answer] | Answer]) -> None:
        if isinstance(script, str):
            raise TypeError('A script is a list of answers: ScriptedModel(["Hello."]).')
        self.requests: list[ModelInput] = []
        """One for each answer that it has given."""
        self._script = list(script)
        self._given: list[tuple[str | None, ModelInput, list[Json]]] = []
        self._failure: Exception | None = None
        self._store: InMemoryStore | None = None
        self._id = uuid4().hex
        _models[self._id] = self

    @property
    def store(self) -> InMemoryStore:
        """The store of the runs that are given this model and no other store."""
        self._store = self._store or InMemoryStore()
        return self._store

    @property
    def settings(self) -> Json:
        """This model as an entry of the config's `models`."""
        function = f"{__name__}:{scripted_answer.__name__}"
        return {"type": "CUSTOM", "function": function, "params": {"script": self._id}}

    def raise_failure(self) -> None:
        """Raise the script's own error, so that no test takes it for the failure of a run.

        Cortex calls this itself.
        """
        if failure := self._failure:
            self._failure = None
            raise failure

    def _deltas(self, call: ModelInput) -> list[Json]:
        run = current_work().run_id
        for earlier_run, earlier, deltas in self._given:
            if (earlier_run, earlier) == (run, call):  # A kill lost the answer.
                return deltas
        number = len(self.requests)
        self.requests.append(call)
        try:
            if number >= len(self._script):
                raise ScriptEnded(
                    f"The script has {len(self._script)} answers, and the model was asked for one "
                    f"more. It was last told: {call.messages[-1].get('content')!r}"
                )
            item = self._script[number]
            answer = item(call) if callable(item) else item
            if call.output is not None and _is_value(answer):
                answer = to_json(answer).decode()
            deltas = _as_deltas(answer, number)
        except Exception as error:
            self._failure = error
            raise
        self._given.append((run, call, deltas))
        return deltas


async def scripted_answer(messages: list[Json], system: str, config: Json) -> AsyncIterator[Json]:
    functions = [tool["function"] for tool in config.get("tools", [])]
    output = config.get("response_format", {}).get("json_schema", {}).get("schema")
    call = ModelInput(system, messages, {each["name"]: each for each in functions}, output)
    for delta in _models[config["script"]]._deltas(call):
        yield delta


def _is_value(answer: Answer) -> bool:
    """Whether it is a typed result that could be taken for the model's own text."""
    if isinstance(answer, list | tuple):
        return not any(isinstance(part, ToolCall) for part in answer)
    return isinstance(answer, Enum)


def _as_deltas(answer: Answer, number: int) -> list[Json]:
    parts = answer if isinstance(answer, list | tuple) else [answer]
    if not (parts and all(isinstance(part, str | ToolCall) for part in parts)):
        return [{"content": to_json(answer).decode()}]
    deltas: list[Json] = [{"content": part} for part in parts if isinstance(part, str)]
    for index, call in enumerate(part for part in parts if isinstance(part, ToolCall)):
        function = {"name": call.tool, "arguments": to_json(call.arguments).decode()}
        made = {"index": index, "id": f"call_{number}_{index}", "function": function}
        deltas.append({"tool_calls": [made], "finish_reason": "tool_calls"})
    return deltas
