"""One pass over the log of a planned agent's session, or of a thread chat's message."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeVar
from uuid import uuid4

import orjson
from pydantic import TypeAdapter, ValidationError

from shared.agents.branches import call_branch
from shared.agents.rounds import task_of
from shared.agents.task import AgentTask, Bounds
from shared.agents.transcript import MESSAGES
from shared.config import Config
from shared.config.llm_access import DEFAULT
from shared.config.pipeline import AgentConfig, TaskType
from shared.core.json_text import json_in
from shared.core.text.sections import bullets, joined, section
from shared.llm.aliases import is_constrained, model_for
from shared.llm.conversation import Json, JsonOutput, Message, Options, Part, Text, ToolCall
from shared.llm.frames import file_in
from shared.runs.entries import BranchOpened, Ended
from shared.runs.log import RunLog
from shared.runs.passes import Pass
from shared.runs.scrubbing import scrubbed

T = TypeVar("T")
ASK_USER = "AskUser"
YES_WORDS = ("yes", "y", "allow", "approve", "ok", "true", "1")
STOP_WORDS = ("stop", "cancel", "abort")


def is_yes(answer: str | None) -> bool:
    return (answer or "").strip().lower() in YES_WORDS


def is_stop(message: str) -> bool:
    return message.strip(" .!\n").lower() in STOP_WORDS


class Session(Pass):
    def __init__(self, config: Config, log: RunLog, tools: Sequence[str] = ()) -> None:
        super().__init__(log)
        self.config = config
        self.tools = list(tools)  # Those that a task has unless it says otherwise.

    @property
    def agent(self) -> AgentConfig:
        assert self.config.agent
        return self.config.agent

    @cached_property
    def task(self) -> AgentTask:
        return task_of(self.log)

    @cached_property
    def latest(self) -> Message:
        return next(message for message in reversed(self.task.input) if message.role == "user")

    @property
    def request(self) -> str:
        """With what the user has added since, and without its `documents`."""
        added = section("The user has added", bullets(self.log.state.inbox))
        return joined(self.latest.own_words, added)

    @property
    def attachments(self) -> list[Any]:
        return [part for part in self.latest.parts if part.type in ("image", "file")]

    @property
    def documents(self) -> list[Part]:
        """Each stays a part of its own, so that a long one can be shortened and read on."""
        return [part for part in self.latest.parts if file_in(part)]

    def with_files(self, text: str) -> Message:
        return Message("user", [Text(text), *self.documents, *self.attachments])

    @property
    def is_interactive(self) -> bool:
        return self.agent.interaction_mode == "interactive" and not self.task.is_rpc

    @property
    def is_stopped(self) -> bool:
        return any(map(is_stop, self.log.state.inbox))

    @cached_property
    def types(self) -> dict[str, TaskType]:
        """The config's, over those that were learned and the request's own."""
        extra = [*self.noted("context")["learned"], *self.task.task_types]
        kinds = [*map(TaskType.model_validate, extra), *self.config.task_types]
        return {kind.name: kind for kind in kinds}

    def result_of(self, task_id: str) -> Json:
        """Empty until the task has finished."""
        return self.noted(f"finished {task_id}")

    def status_of(self, task_id: str) -> str | None:
        return self.result_of(task_id).get("status")

    def conversation(self, *more: str) -> list[Message]:
        """The thread's turns and the request's, with the latest one as it now stands."""
        thread = MESSAGES.validate_python(self.noted("context")["thread"])
        given = [message for message in self.task.input if message.role != "system"]
        latest = self.with_files(joined(self.request, *more))
        return [*thread, *given[: given.index(self.latest)], latest]

    def system_prompt(self, *parts: str | bool | None) -> str:
        agent = self.agent
        identity = f"You are {agent.name}. {agent.description}".strip()
        given = (message.text for message in self.task.input if message.role == "system")
        extra = agent.system_prompt_extra.strip()
        return joined(identity, *parts, extra, self.task.briefing, *given)

    def model_branch(
        self,
        system: str,
        messages: Sequence[Message],
        alias: str = DEFAULT,
        *,
        seconds: float | None = None,
        bounds: Bounds | None = None,
        max_tokens: int | None = None,
        schema: Json | None = None,
        is_answer: bool = False,
    ) -> BranchOpened:
        """A branch of the agent loop. With no `bounds` it has no tools."""
        model, options = self.model_for(alias)
        options = replace(options, max_tokens=max_tokens or options.max_tokens)
        if schema and is_constrained(self.config, model):
            options.output = JsonOutput(schema)
        task = AgentTask(
            entity=self.task.entity,
            input=list(messages),
            briefing=system,
            options=options,
            model=model,
            bounds=bounds or Bounds(),
            client_tools=self.task.client_tools if bounds and bounds.tools else [],
            keeps_own_tools=self.task.keeps_own_tools,
            is_private=self.task.is_private,
            may_remember=False,
            context_id=self.task.context_id,
            folder=self.task.folder,
        )
        # Text that is streamed cannot be scrubbed first.
        is_streamed = is_answer and not self.config.security.secret_scrub_patterns
        return BranchOpened(task=task, seconds=seconds, is_answer=is_streamed)

    def tool_branch(self, tool: str, arguments: Json, bounds: Bounds) -> BranchOpened:
        call = ToolCall(f"call_{uuid4().hex[:24]}", tool, orjson.dumps(arguments).decode())
        return call_branch(self.task, call, bounds)

    async def ask_user(self, branch: str, question: str, options: Sequence[str] = ()) -> str | None:
        arguments = {"question": question, "options": list(options)}
        opening = partial(self.tool_branch, ASK_USER, arguments, Bounds([ASK_USER]))
        ended = await self.branch(branch, opening)
        return ended.output

    def model_for(self, alias: str) -> tuple[str, Options]:
        """A request's own stands for `default`."""
        if alias == DEFAULT and self.task.model:
            return self.task.model, Options()
        return model_for(self.config, alias)

    def scrubbed(self, text: str) -> str:
        return scrubbed(self.config, text)


def parsed_output(ended: Ended, shape: TypeAdapter[T]) -> T | None:
    """None unless the branch's model answered in that shape."""
    try:
        return shape.validate_python(json_in(ended.output or ""))
    except ValidationError:
        return None
