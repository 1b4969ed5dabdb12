"""An agent's conversation, read from its run's log."""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from shared.config.agents import EntityConfig
from shared.llm.conversation import Message, Text, ToolResult
from shared.runs.entries import AgentTask, ModelAnswered, ToolAnswered
from shared.runs.log import RunLog

TASK = "main"


def task_of(log: RunLog) -> AgentTask:
    task = log.created.task
    assert isinstance(task, AgentTask)
    return task


def model_step(round_number: int) -> str:
    return f"{TASK}/{round_number}"


def tool_step(round_number: int, call: int) -> str:
    return f"{TASK}/{round_number}/{call}"


def answer_of(log: RunLog, round_number: int) -> ModelAnswered | None:
    answer = log.state.results.get(model_step(round_number))
    return answer if isinstance(answer, ModelAnswered) else None


def latest_round(log: RunLog) -> int:
    """The last round that the model answered, or the first."""
    round_number = max(1, _pasts[log].rounds) if log in _pasts else 1
    while answer_of(log, round_number + 1):
        round_number += 1
    return round_number


@dataclass
class _Past:
    """The finished rounds as messages, kept so that a late round costs what an early one does."""

    messages: list[Message] = field(default_factory=list)
    rounds: int = 0
    heard: int = 0


_pasts: WeakKeyDictionary[RunLog, _Past] = WeakKeyDictionary()


def transcript(log: RunLog, entity: EntityConfig, round_number: int) -> list[Message]:
    """What the model is shown in a round. It only grows at its end, which suits prompt caches."""
    past = _pasts.setdefault(log, _Past())
    while past.rounds < round_number - 1:
        _add_round(past, log)
    identity = filter(None, [entity.name and f"You are {entity.name}.", entity.description])
    system = entity.instructions or " ".join(identity)
    opening = [Message("system", [Text(system)])] if system else []
    return opening + task_of(log).input + past.messages + _received(log.state.inbox[past.heard :])


def _add_round(past: _Past, log: RunLog) -> None:
    past.rounds += 1
    answer = answer_of(log, past.rounds)
    assert answer, "rounds are answered in order"
    past.messages += [*_received(log.state.inbox[past.heard : answer.heard]), answer.reply.message]
    past.heard = answer.heard
    for index, call in enumerate(answer.reply.message.tool_calls):
        result = log.state.results[tool_step(past.rounds, index)]
        assert isinstance(result, ToolAnswered)
        part = ToolResult(call.id, [Text(result.text)], is_error=result.outcome == "error")
        past.messages.append(Message("tool", [part]))


def _received(texts: list[str]) -> list[Message]:
    return [Message("user", [Text(text)]) for text in texts]
