"""A thread's messages that failed before any answer.

The model is given them, so that "go on" means something. But one of them may be why its run
failed, and must not fail every later turn: if the model refuses, it is asked again without them.
"""

from itertools import pairwise

from shared.agents.transcript import MESSAGES
from shared.llm.conversation import Json, Message

REFUSALS = (400, 413, 422)
ASKED_WITHOUT = (
    "The model refused this conversation, so it was asked again without the earlier messages "
    "that had failed."
)


def without_unanswered(messages: list[Message], turns: list[Json]) -> list[Message]:
    """The same words stay wherever they did get an answer."""
    failed = (turn["messages"] for turn in turns if turn.get("is_unanswered"))
    unanswered = [message for kept in failed for message in MESSAGES.validate_python(kept)]
    earlier = [
        message
        for message, following in pairwise(messages)
        if not (following.role == "user" and message in unanswered)
    ]
    return earlier + messages[-1:]


def with_refused_hidden(turns: list[Json]) -> list[Json]:
    """Once leaving them out has helped, they stay out."""
    helped = max((n for n, turn in enumerate(turns) if _did_without(turn)), default=0)
    hidden = {"is_replayed": False, "is_unanswered": False}
    earlier = [turn | hidden if turn.get("is_unanswered") else turn for turn in turns[:helped]]
    return earlier + turns[helped:]


def _did_without(turn: Json) -> bool:
    outcome = turn.get("outcome") or {}
    return outcome.get("status") == "completed" and ASKED_WITHOUT in outcome.get("warnings", ())
