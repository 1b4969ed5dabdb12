"""A case that stands by itself: written by hand, or saved from a run."""

from functools import partial
from typing import Annotated, Any, Required

import orjson
from pydantic import Field, PositiveInt, with_config
from typing_extensions import TypedDict

from shared.agents.earlier import opening_transcript
from shared.agents.entities import entity_of
from shared.agents.recording import RecordedCall, RecordedMessage, Replay
from shared.agents.rounds import task_of
from shared.agents.service import Agents
from shared.agents.task import AgentTask
from shared.core.errors import InvalidRequest
from shared.core.json_text import valid_json
from shared.core.validation import CLOSED
from shared.features.evaluation.checks import Checks, Schema, Words, as_text
from shared.features.evaluation.replays import check_replayable, replay_task
from shared.llm.codecs.chat.read_request import read_messages
from shared.llm.codecs.chat.write_request import write_message
from shared.llm.codecs.target import Target
from shared.llm.conversation import Json, JsonOutput, Options, ToolSpec, text_message
from shared.runs.log import RunLog


@with_config(CLOSED)
class CaseToolResult(TypedDict, total=False):
    """Without `arguments`, it answers a call of the tool with any."""

    tool: Required[Words]
    arguments: Json
    result: Required[Any]
    is_error: bool


@with_config(CLOSED)
class CaseTool(TypedDict):
    """One that the caller brings, besides the agent's own."""

    name: Words
    description: str | None
    parameters: Json


@with_config(CLOSED)
class LaterMessage(TypedDict):
    """The user sends it while the run is at work, in time for this round."""

    round: PositiveInt
    text: str


@with_config(CLOSED)
class Case(TypedDict, total=False):
    name: Annotated[str, Field(max_length=200)]
    input: Required[Annotated[str, Field(min_length=1)] | list[Any]]
    """Text, or messages as Chat Completions has them."""
    user: str
    tool_results: list[CaseToolResult]
    """What answers the agent's tool calls, since no tool is called."""
    later_messages: list[LaterMessage]
    tools: list[CaseTool]
    output: Schema
    """The JSON Schema of the answer, if the request brought one."""
    checks: Checks


def task_for_case(entity: str, case: Case, field: str) -> AgentTask:
    given = case["input"]
    at = f"{field}.input"
    messages = [text_message(given)] if isinstance(given, str) else read_messages(given, at)
    if not any(message.role == "user" for message in messages):
        raise InvalidRequest(f"{at}: should have a message from the user", field=at)
    calls = [
        RecordedCall(
            tool=each["tool"],
            arguments=orjson.dumps(each["arguments"]).decode() if "arguments" in each else None,
            text=as_text(each["result"]),
            outcome="error" if each.get("is_error") else "ok",
        )
        for each in case.get("tool_results", ())
    ]
    later = [RecordedMessage(**each) for each in case.get("later_messages", ())]
    return AgentTask(
        entity=entity,
        input=messages,
        options=Options(output=JsonOutput(case["output"]) if "output" in case else None),
        caller_tools=[ToolSpec(**each) for each in case.get("tools", ())],
        replay=Replay(calls=calls, messages=later),
    )


async def case_from_run(agents: Agents, log: RunLog) -> Case:
    """Its input begins with the thread's earlier turns, and holds what was recalled."""
    check_replayable(log)
    task = await replay_task(agents, log)
    replay = task.replay
    assert replay
    entity = await entity_of(agents.entities, log)
    in_words = partial(agents.tools.recalled_text, log, entity, with_retired=True)
    opening = await opening_transcript(agents.threads, log, replay.recalled, in_words)
    messages = [text_message(task.briefing, "system")] if task.briefing else []
    messages += [message for message in task.input if message.role == "system"]
    messages += [message for block in opening.blocks for message in block.whole]
    written = [write_message(message, Target("", ""), []) for message in messages]
    is_plain = len(written) == 1 and isinstance(written[0]["content"], str)
    case: Case = {"input": written[0]["content"] if is_plain else written}
    case["tool_results"] = [_tool_result(call) for call in replay.calls]
    if replay.messages:
        case["later_messages"] = [{"round": m.round, "text": m.text} for m in replay.messages]
    if tools := _callers_tools(task):
        case["tools"] = tools
    if (output := task_of(log).options.output) and output.schema:
        case["output"] = output.schema
    if guard := agents.starter.guarding.of(log, entity):  # The run may be older than its mask.
        case = guard.masked(case)
    if user := log.created.user:
        case["user"] = user
    return case


def _tool_result(call: RecordedCall) -> CaseToolResult:
    result: CaseToolResult = {"tool": call.tool, "result": call.text}
    arguments = valid_json(call.arguments or "")
    if isinstance(arguments, dict):
        result["arguments"] = arguments
    if call.outcome == "error":
        result["is_error"] = True
    return result


def _callers_tools(task: AgentTask) -> list[CaseTool]:
    functions = [definition["function"] for definition in task.client_tools]
    specs = [
        ToolSpec(each["name"], each.get("description"), each.get("parameters") or {})
        for each in functions
    ]
    return [
        {"name": spec.name, "description": spec.description, "parameters": spec.parameters}
        for spec in (*specs, *task.caller_tools)
    ]
