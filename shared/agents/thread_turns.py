"""A turn: what a thread keeps of one run, and for longer than the run lasts."""

import time
from secrets import token_hex

from shared.agents.held_input import is_held
from shared.agents.past_runs import PastRun
from shared.agents.rounds import answer_of, task_of
from shared.agents.sent_turns import kept_for_replay
from shared.agents.transcript import MESSAGES, turn_of
from shared.llm.conversation import Json, Message
from shared.runs.entries import Answered, Asked, ModelAnswered, ToolAnswered
from shared.runs.log import RunLog
from shared.runs.views import run_view, stored_files_of
from shared.storage.formats import Format

OUTCOME = ("status", "finish_reason", "error", "warnings", "files", "sources", "cost", "unpriced")


def _with_origin(turn: Json) -> Json:
    files = (turn.get("outcome") or {}).get("files", ())
    ids = [file["id"] for file in files if "task" not in file]
    origin = {"entity": None, "context_id": "", "files": ids, "as_sent": None, "results": None}
    return turn | origin | {"message_id": "", "has_written": True, "is_replaced": False}


TURN_FORMAT = Format("thread turn", [_with_origin])


def kept_turn(log: RunLog) -> Json:
    messages = MESSAGES.dump_python(turn_of(log), mode="json")
    view = run_view(log)
    has_answer = answer_of(log, 1) or view["output"]
    writers = _writers_of(log)
    return {
        "run": log.ref.id,
        "at": log.created.at,
        "entity": task_of(log).entity,
        "context_id": task_of(log).context_id,
        "files": stored_files_of(log),
        "messages": messages,
        **kept_for_replay(log, messages),
        "calls": _calls_of(log),
        "denied": _denied_calls(log),
        "is_replayed": not is_held(log),
        "is_unanswered": log.state.status == "failed" and not has_answer,
        "is_private": task_of(log).is_private,
        "may_remember": task_of(log).may_remember,
        "message_id": task_of(log).message_id,
        "has_written": log.state.is_writing or bool(writers),
        "writers": writers,
        "is_replaced": False,
        "outcome": {name: view[name] for name in OUTCOME},
    }


def _denied_calls(log: RunLog) -> list[str]:
    state = log.state
    refused = (state.asked[name] for name, answer in state.answers.items() if not answer.ok)
    return [asked.call.id for asked in refused if asked.kind == "approval" and not asked.via]


def _writers_of(log: RunLog) -> list[str]:
    """The tools that may have changed something here: not one that was denied, nor a client's."""
    state = log.state
    unsent = {
        state.asked[name].step
        for name, answer in state.answers.items()
        if _stands_for_call(state.asked[name], answer)
    }
    tools = {
        result.tool
        for step, result in state.results.items()
        if isinstance(result, ToolAnswered) and result.may_have_written and step not in unsent
    }
    return sorted(tools)


def _stands_for_call(asked: Asked, answer: Answered) -> bool:
    is_under_way = asked.via or asked.sent
    return not is_under_way and not (asked.kind == "approval" and answer.ok)


def given_turn(messages: list[Message]) -> Json:
    """One that no run made."""
    return {
        "run": f"items_{token_hex(16)}",  # What is kept for a turn is found by this.
        "at": time.time(),
        "entity": None,
        "context_id": "",
        "files": [],
        "messages": MESSAGES.dump_python(messages, mode="json"),
        "as_sent": {"messages": list(range(len(messages))), "request": None, "recalled": []},
        "results": None,
        "is_replayed": True,
        "message_id": "",
        "has_written": False,
        "is_replaced": False,
        "outcome": None,
    }


def _calls_of(log: RunLog) -> dict[str, str | None]:
    """The ids of its model's calls, each with the id that it had if it went to the caller."""
    state = log.state
    answers = (result for result in state.results.values() if isinstance(result, ModelAnswered))
    made = {call.id: None for answer in answers for call in answer.reply.message.tool_calls}
    return made | {a.call.id: a.id for a in state.asked.values() if a.kind == "tool_call"}


def messages_in(turns: list[Json]) -> list[Message]:
    """Those that a model is given."""
    replayed = (turn["messages"] for turn in turns if turn["is_replayed"])
    return [message for kept in replayed for message in MESSAGES.validate_python(kept)]


def run_of_turn(turn: Json, owner: str | None, usual_entity: str) -> PastRun:
    entity = turn["entity"] or usual_entity  # Format 1 did not note it.
    messages = MESSAGES.validate_python(turn["messages"])
    return PastRun(
        turn["run"], turn["at"], entity, owner, turn["context_id"], messages, turn["files"]
    )


def opening_of(turn: Json) -> str:
    messages = MESSAGES.validate_python(turn["messages"])
    return next((message.own_words for message in messages if message.role == "user"), "")
