"""Going back in a thread, to answer one of its messages again or to change it.

The new run's task names the first turn that it replaces. Until that run is stored nothing is
changed, and from then on it reads the thread as rewound, even if that has yet to be written.
"""

import re
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from itertools import takewhile

from shared.agents.task import ThreadTurn
from shared.agents.transcript import MESSAGES
from shared.core.errors import Conflict, InvalidRequest
from shared.llm.conversation import Json, Message, Part, Text
from shared.llm.frames import file_in
from shared.storage.collection import Collection
from shared.storage.formats import Format
from shared.storage.log import Log

MESSAGE_FORMAT = Format("thread message id")
UNNAMED = re.compile(r"turn_([1-9][0-9]{0,8})")


@dataclass(frozen=True)
class SentMessage:
    turn: int  # The latest that had its id.


@dataclass(frozen=True)
class Rewind:
    """What a request asks for that names the turn to replace."""

    turn: int
    confirms_writes: bool
    keeps_files: bool

    def check(self, turns: list[Json]) -> None:
        """`turns` are that one and all later ones."""
        if not turns:
            raise InvalidRequest("replaces: the thread has no such turn", field="replaces")
        if turns[0]["is_replaced"]:
            message = "replaces: that turn has been replaced already"
            raise Conflict(message, field="replaces", code="turn_replaced")
        if any(turn["has_written"] for turn in turns) and not self.confirms_writes:
            tools = dict.fromkeys(tool for turn in turns for tool in turn.get("writers", ()))
            raise Conflict(
                f"Since that message, {', '.join(tools) or 'a tool'} may have changed something. "
                "Going back does not undo that, and the agent may do it again. "
                "Send `confirm_writes: true` to go ahead.",
                code="has_written",
            )


def request_of(turn: Json) -> tuple[list[Message], list[Part]]:
    """The messages that began it, and apart from them their files."""
    messages = MESSAGES.validate_python(turn["messages"])
    given = (turn["as_sent"] or {}).get("request") or 0
    opening = messages[:given] + list(takewhile(lambda m: m.role == "user", messages[given:]))
    files = [part for message in opening[given:] for part in message.parts if _is_file(part)]
    for message in opening[given:]:
        message.parts = [part for part in message.parts if not _is_file(part)]
    return opening, files


def _is_file(part: Part) -> bool:
    return bool(file_in(part)) if isinstance(part, Text) else part.type in ("image", "file")


def request_id(message_id: str, turn: int) -> str:
    """One that its client did not name is known by its turn."""
    return message_id or f"turn_{turn}"


async def earlier_turn_of(
    turns: Log, sent: Collection[SentMessage], message_id: str, number: int
) -> int:
    """The turn that had this id, which turn `number` is to replace. 0 for a new message."""
    first = _first_turn(await sent.get(_key(message_id)), message_id)
    if 0 < first < number and await _is_current(turns, first, message_id):
        return first
    await sent.put(_key(message_id), SentMessage(number))
    return 0


async def rewind(
    turns: Log, sent: Collection[SentMessage], turn: ThreadTurn, message_id: str
) -> None:
    for number in range(turn.replaces, turn.number):
        await turns.rewrite(number, partial(_replaced, turn.number))
    if message_id:
        await sent.put(_key(message_id), SentMessage(turn.number))


def as_read_by(turn: ThreadTurn, number: int, kept: Json) -> Json:
    return _replaced(turn.number, kept) if 0 < turn.replaces <= number else kept


def ends_with_replaced_writes(turns: list[Json]) -> bool:
    """Whether any earlier try at the next turn may have changed something."""
    tries = takewhile(lambda turn: "replaced_by" in turn, reversed(turns))
    return any(turn["has_written"] for turn in tries)


def _key(message_id: str) -> str:
    return sha256(message_id.encode()).hexdigest()


def _first_turn(earlier: SentMessage | None, message_id: str) -> int:
    if earlier:
        return earlier.turn
    unnamed = UNNAMED.fullmatch(message_id)
    return int(unnamed[1]) if unnamed else 0


async def _is_current(turns: Log, number: int, message_id: str) -> bool:
    """A run that never began has left its number to another message."""
    return any(
        request_id(kept["message_id"], number) == message_id and "replaced_by" not in kept
        for kept in await turns.read(number - 1, 1)
    )


def _replaced(by: int, turn: Json) -> Json:
    """A model still sees one whose tools have changed something, or it would do that again."""
    if "replaced_by" in turn:
        return turn
    turn = turn | {"replaced_by": by}
    if turn["has_written"]:
        return turn
    # The turns in between have seen it, which their prompts and replays still need to know.
    seen_before = by if turn["is_replayed"] else 0
    return turn | {"is_replayed": False, "is_replaced": True, "seen_before": seen_before}


def was_set_aside(turn: Json, at: int) -> bool:
    """Whether it had left the model's view when turn `at` began."""
    return bool(turn["is_replaced"] and turn.get("replaced_by", 0) <= at)
