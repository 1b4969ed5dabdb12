"""An agent's conversation, read from its run's log."""

from shared.config.agents import EntityConfig
from shared.llm.conversation import Message, Text, ToolResult
from shared.runs.entries import ModelAnswered, ToolAnswered
from shared.runs.log import RunLog

TASK = "main"


def model_step(round_number: int) -> str:
    return f"{TASK}/{round_number}"


def tool_step(round_number: int, call: int) -> str:
    return f"{TASK}/{round_number}/{call}"


def answer_of(log: RunLog, round_number: int) -> ModelAnswered | None:
    answer = log.state.results.get(model_step(round_number))
    return answer if isinstance(answer, ModelAnswered) else None


def latest_round(log: RunLog) -> int:
    """The last round that the model answered, or the first."""
    round_number = 1
    while answer_of(log, round_number + 1):
        round_number += 1
    return round_number


def transcript(log: RunLog, entity: EntityConfig, round_number: int) -> list[Message]:
    """What the model is shown in a round. It only grows at its end, which suits prompt caches."""
    state = log.state
    identity = " ".join(
        filter(None, [entity.name and f"You are {entity.name}.", entity.description])
    )
    system = entity.instructions or identity
    messages = [Message("system", [Text(system)])] if system else []
    messages += log.created.input
    heard = 0
    for earlier in range(1, round_number):
        answer = answer_of(log, earlier)
        assert answer, "rounds are answered in order"
        if answer.heard > heard:
            messages += _received(state.inbox[heard : answer.heard])
            heard = answer.heard
        messages.append(answer.reply.message)
        for index, call in enumerate(answer.reply.message.tool_calls):
            result = state.results[tool_step(earlier, index)]
            assert isinstance(result, ToolAnswered)
            text = f"Error: {result.text}" if result.outcome == "error" else result.text
            part = ToolResult(call.id, [Text(text)], is_error=result.outcome != "ok")
            messages.append(Message("tool", [part]))
    return messages + _received(state.inbox[heard:])


def _received(texts: list[str]) -> list[Message]:
    return [Message("user", [Text(text)]) for text in texts]
