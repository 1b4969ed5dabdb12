"""What the model is sent in one round of the agent loop.

An agent's tools and system text stay the same through a run and a thread, and each request begins
with the one before. So the provider's cache holds, and the model keeps its earlier reasoning.
Whatever varies, such as recalled memories and tools that were found, is added to the conversation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from shared.agents.compaction import FULL, cut_before, fitted, tokens_in, without_images
from shared.agents.entities import Entity
from shared.agents.output import correction_after, output_type
from shared.agents.results import INSPECT
from shared.agents.rounds import answer_of, task_of
from shared.agents.selection import ToolSelection
from shared.agents.transcript import Transcript, system_messages
from shared.config import Config
from shared.llm.codecs.adapt import format_in_words
from shared.llm.conversation import CacheMark, ModelRequest, ToolChoice
from shared.llm.routing.directory import Model
from shared.runs.entries import Compaction, Rendering
from shared.runs.log import RunLog

ASSUMED_WINDOW = 128_000  # Until the provider says otherwise.
SPENT = "[You have used up your tool budget for this request. Answer now, with what you have.]"


@dataclass(frozen=True)
class RoundRequest:
    """One round's request, with what is recorded so that later ones begin with it."""

    request: ModelRequest
    cut: Compaction
    rendering: Rendering
    notice: str
    messages_seen: int
    system_count: int  # How many of its messages come before the conversation.


def round_request(
    config: Config,
    log: RunLog,
    entity: Entity,
    transcript: Transcript,
    selection: ToolSelection,
    briefing: str,
    model: str,
    members: Sequence[Model],
    round_number: int,
    messages_seen: int,
    cut: Compaction,
) -> RoundRequest:
    """Its tools and system text are the same in every round, and in every turn of a thread."""
    task = task_of(log)
    settings = entity.settings
    window = min(filter(None, [cut.window, *map(_room_in, members)]))
    sees_images = all(member.config.supports_vision for member in members)
    rendering = Rendering(window, sees_images, transcript.results_before)
    transcript.catch_up(log, round_number - 1, rendering)
    is_last = bool(task.bounds and round_number > task.bounds.allowed_rounds)
    is_spent = is_last or log.state.points >= settings.points
    spent = SPENT if is_spent and (selection.shown or transcript.rounds) else ""
    correction = correction_after(answer_of(log, round_number - 1))
    notice = "\n".join(filter(None, [correction, spent]))
    hints = [selection.search_hint, briefing]
    effort = task.options.reasoning_effort or settings.reasoning_effort
    options = replace(task.options, reasoning_effort=effort)
    output = output_type(log, entity)
    if output and cut.without_format:
        options.output = None
        hints.append(format_in_words(output.format.schema))
    elif output:
        options.output = output.for_provider()
    request = ModelRequest(
        model, system_messages(log, settings, hints), options=options, stream=True
    )
    request.tools = [tool.spec for tool in selection.shown]
    reader = selection.tools[INSPECT.lower()].spec
    if selection.shown and reader not in request.tools:
        request.tools.append(reader)
    blocks = transcript.with_unseen(log, messages_seen, notice)
    if task.bounds and (characters := task.bounds.context_characters):
        fixed = tokens_in(request) + sum(block.tokens for block in blocks if block.is_pinned)
        cut = fitted(
            blocks, cut, tokens_in(request), min(window, round((fixed + characters / 4) / FULL))
        )
    elif config.tool_result_compaction:
        if task.turn and round_number == 1 and cut == Compaction():
            cut = cut_before(blocks, tokens_in(request), window)
        cut = fitted(blocks, cut, tokens_in(request), window)
    # An agent with no tools stays a plain chat, for any model, until something is left out.
    if not selection.shown and (transcript.has_references or cut.shrunk):
        request.tools.append(reader)
    choice = task.tool_choice
    if spent and request.tools:
        request.tool_choice = ToolChoice("none")
    elif selection.shown and choice and (round_number == 1 or choice.mode == "none"):
        request.tool_choice = choice  # Forced in every round, a call would never end.
    system_count = len(request.messages)
    request.messages += transcript.messages(blocks, cut)
    if cut.without_images:
        request.messages = [without_images(message) for message in request.messages]
    if any(member.takes_cache_marks for member in members):
        mark_for_caching(request)
    return RoundRequest(request, cut, rendering, notice, messages_seen, system_count)


def _room_in(model: Model) -> int:
    window = model.window or ASSUMED_WINDOW
    return window - min(model.config.max_return_tokens or 0, window // 4)


def mark_for_caching(request: ModelRequest) -> None:
    """Claude caches only where it is asked to. A caller who marks its own places knows best."""
    has_marked_part = any(isinstance(part, CacheMark) for part in request.parts())
    if request.tools and not (has_marked_part or any(tool.cache for tool in request.tools)):
        last = request.messages[-1]
        request.messages[-1] = replace(last, parts=[*last.parts, CacheMark()])
