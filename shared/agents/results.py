"""Tool results of any size: how they are kept, how the model sees them, and how it reads on."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import islice

import orjson

from shared.agents.rounds import all_results, results_before
from shared.llm.conversation import Json
from shared.runs.entries import ToolAnswered
from shared.runs.log import RunLog
from shared.tools.tool import Tool, ToolContext, ToolFailed, ToolOutput, spec

INSPECT = "InspectToolResult"
CONVERSATION = "conversation"  # As a resultRef: all that was said, with nothing left out.
READ_EARLIER = f"{INSPECT} reads it all, as the resultRef `{CONVERSATION}`."
PLAIN_CHARACTERS = 4000  # A longer result is wrapped, with its reference.
INLINE_CHARACTERS = 48_000  # A longer one is kept as a blob.
"""Limit: Characters of a tool result that a model, a thread or an event is given whole. The model
reads a longer one with `InspectToolResult`, as it does one of over an eighth of its window.
"""
MAX_CHARACTERS = 20_000_000
"""Limit: Characters of a tool result that are kept. The rest is left out."""
PREVIEW_CHARACTERS, SHRUNK_CHARACTERS = 1200, 320
DEFAULT_LIMIT, MAX_LIMIT, MAX_HITS = 4000, 12_000, 5
RESULT_REF = re.compile(r"tr_([1-9]\d{0,8})")

FindText = Callable[[RunLog, str], Awaitable[str | None]]  # By a resultRef from outside the run.


async def kept(log: RunLog, text: str) -> tuple[str, str | None]:
    """What goes into the log, and the name of the blob that holds the whole."""
    if len(text) <= INLINE_CHARACTERS:
        return text, None
    return text[:PLAIN_CHARACTERS], await log.stored.put_blob(text.encode())


async def whole_text(log: RunLog, result: ToolAnswered) -> str:
    return (await log.stored.get_blob(result.blob)).decode() if result.blob else result.text


def as_seen(result: ToolAnswered, number: int, room: int) -> str:
    """All of it if it fits `room` characters, or else its start."""
    is_whole = not result.blob and result.length <= room
    # What was read by reference is not put behind a reference again.
    is_plain = result.length <= PLAIN_CHARACTERS or result.tool == INSPECT
    if is_whole and (is_plain or result.sources):
        return result.text
    preview = result.text if is_whole else result.text[: min(room, PREVIEW_CHARACTERS)]
    envelope = {
        "_toolResultEnvelope": True,
        "tool": result.tool,
        "resultRef": f"tr_{number}",
        "kind": _kind(result.text),
        "summary": "This is all of it." if is_whole else f"This is its start. {INSPECT} reads on.",
        "contentPreview": preview,
        "contentTotalChars": result.length,
        "compacted": not is_whole,
    }
    return orjson.dumps(envelope).decode()


def inspection(log: RunLog, find: FindText) -> Tool:
    number = {"type": "integer", "minimum": 0}
    described = spec(
        INSPECT,
        "Read more of an earlier tool result, a file or the conversation, by its resultRef.",
        {"resultRef": {"type": "string"}},
        {
            "mode": {"type": "string", "enum": ["summary", "head", "tail", "chunk", "search"]},
            "query": {"type": "string", "description": "The text to search for."},
            "offset": number | {"description": "Where a chunk or a search starts, in characters."},
            "limit": number
            | {"description": f"Characters. Default {DEFAULT_LIMIT}, at most {MAX_LIMIT}."},
        },
    )
    return Tool(described, "read", partial(_inspect, log, find), cost=1, icon=None)


async def _text_named(log: RunLog, find: FindText, reference: str) -> tuple[str, str]:
    """With where it came from."""
    named = RESULT_REF.fullmatch(reference)
    if named and (number := int(named[1]) - results_before(log)) > 0:
        result = next(islice(all_results(log), number - 1, None), None)
        if result:
            return await whole_text(log, result), result.tool
    elif (text := await find(log, reference)) is not None:
        return text, reference
    raise ToolFailed("There is no such resultRef in this run. Call the tool again.")


async def _inspect(log: RunLog, find: FindText, arguments: Json, _: ToolContext) -> ToolOutput:
    text, source = await _text_named(log, find, arguments["resultRef"].strip())
    query = arguments.get("query")
    offset = int(arguments.get("offset") or 0)
    limit = min(int(arguments.get("limit") or DEFAULT_LIMIT), MAX_LIMIT)
    mode = arguments.get("mode") or ("search" if query else "chunk")

    def part(start: int, length: int) -> str:
        end = min(len(text), start + length)
        return f"[Characters {min(start, end)} to {end} of {len(text)}]\n{text[start:end]}"

    if mode == "summary":
        lines = text.count("\n") + 1
        ends = f"{part(0, limit // 8)}\n{part(max(0, len(text) - limit // 8), limit)}"
        return ToolOutput(f"{_kind(text)} from {source}, in {lines} lines.\n{ends}")
    if mode != "search":
        return ToolOutput(
            part({"head": 0, "tail": max(0, len(text) - limit)}.get(mode, offset), limit)
        )
    if not query:
        raise ToolFailed("A search needs a query.")
    hits: list[str] = []
    pattern = re.compile(re.escape(query), re.IGNORECASE)
    width = max(limit // MAX_HITS, 2 * len(query))
    while len(hits) < MAX_HITS and (hit := pattern.search(text, offset)):
        start = max(offset, hit.start() - width // 2)
        hits.append(part(start, width))
        offset = start + width
    return ToolOutput("\n\n".join(hits) or "The result does not contain that text.")


def _kind(text: str) -> str:
    return "json" if text[:100].lstrip().startswith(("{", "[")) else "text"
