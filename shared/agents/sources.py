"""The passages that a run's tools have returned, and the ids by which its model cites them."""

import json
from collections.abc import Iterable
from dataclasses import replace
from hashlib import sha256

from shared.agents.clearance import PlannedCall
from shared.agents.markers import MARKER, SOURCE_ID, MarkerReader
from shared.agents.output import output_type
from shared.agents.rounds import answer_of, call_key, calls_of, task_of
from shared.agents.task import AgentTask
from shared.agents.threads import Threads
from shared.core.offload import off_loop_if_large
from shared.llm.conversation import Json, Source, ToolResult
from shared.runs.branch import BranchLog
from shared.runs.citations import cited_sources
from shared.runs.entries import ToolAnswered
from shared.runs.log import RunLog
from shared.tools import web_page
from shared.tools.sources import OWN_ID, SearchResults, as_hit, results_in
from shared.tools.tool import ToolOutput

BY_MARKER = "Cite a search result as :cd_source[its searchResultId], right after what it supports."
MAX_SOURCES = 200
"""Limit: Sources of one tool result that can be cited. The model reads any further ones, and cannot
cite them.
"""
MAX_PASSAGE_CHARACTERS = 8000
"""Limit: Characters of a passage that a citation shows. The model reads all of it."""
ID_LENGTH = 8


async def with_source_ids(threads: Threads, call: PlannedCall, output: ToolOutput) -> ToolOutput:
    """With its sources in `sources`, each with an id, and in `text` as the model reads them."""
    log = call.log
    if output.is_error or output.is_unknown:
        return replace(output, sources=[])
    if call.name == web_page.NAME:  # A page must not pass itself off as results from other sites.
        return output
    if output.sources:
        sources = output.sources[:MAX_SOURCES]
        note = {"note": output.text} if output.text else {}
        results = SearchResults([as_hit(source) for source in output.sources], note)
    elif listed := await off_loop_if_large(results_in, output.text):
        results = listed
        sources = SearchResults(listed.hits[:MAX_SOURCES]).sources
    else:
        return output
    sources = [_fit_to_keep(source) for source in sources]
    is_after_open_call = not all(result for _, result in calls_of(log, call.round)[: call.index])
    if is_after_open_call:  # That call may yet return the same ids.
        sources = [replace(source, id="") for source in sources]
    taken = await _taken_ids(threads, log, sources) if any(s.id for s in sources) else {}
    sources = [_identified(log, source, taken) for source in sources]
    asker = answer_of(log, call.round)
    is_for_model = bool(asker and asker.model)  # Otherwise code has made the call, and reads it.
    if not (output.sources or is_for_model):
        return replace(output, sources=sources)
    asks_to_cite = is_for_model and output_type(log, call.entity) is None
    text = await off_loop_if_large(_for_model, results.hits, results.rest, sources, asks_to_cite)
    return replace(output, text=text, sources=sources)


def marker_reader(log: RunLog, is_typed: bool) -> MarkerReader:
    run = log.run if isinstance(log, BranchLog) else log
    asked = run.created.task
    keeps_markers = isinstance(asked, AgentTask) and BY_MARKER in asked.briefing
    return MarkerReader(retrieved(run), keeps_markers, is_typed)


def retrieved(log: RunLog) -> dict[str, Source]:
    """By id. One that two branches have given to different passages names neither."""
    found: dict[str, Source] = {}
    ambiguous = set()
    for result in log.state.results.values():
        for source in result.sources if isinstance(result, ToolAnswered) else ():
            if _passage(found.setdefault(source.id, source)) != _passage(source):
                ambiguous.add(source.id)
    return {name: source for name, source in found.items() if name not in ambiguous}


def cited_results(log: RunLog) -> list[Json]:
    """As a `SearchResponse` lists them."""
    return [{OWN_ID: each.id} | each.attributes | as_hit(each) for each in cited_sources(log)]


def _identified(log: RunLog, source: Source, taken: dict[str, str]) -> Source:
    """A tool's own id stands if it is free. Ours cannot be guessed, and is new in each run."""
    passage = _passage(source)
    if SOURCE_ID.fullmatch(source.id) and taken.setdefault(source.id, passage) == passage:
        return source
    digest = sha256(call_key(log, passage).encode()).hexdigest()
    return replace(source, id=digest[:ID_LENGTH])


async def _taken_ids(threads: Threads, log: RunLog, new: list[Source]) -> dict[str, str]:
    """Each with its passage. One that a user or a document has put in a marker has none."""
    task = task_of(log)
    earlier = await threads.history(log.ref.tenant, task.turn) if task.turn else []
    messages = [*earlier, *task.input]
    results = [part.text for m in messages for part in m.parts if isinstance(part, ToolResult)]
    known = await off_loop_if_large(_sources_in, results)
    known += retrieved(log.run if isinstance(log, BranchLog) else log).values()
    written = [message.text for message in messages if message.role == "user"]
    written += [*log.state.inbox, *(source.text for source in (*known, *new))]
    forged = dict.fromkeys(_ids_in_markers(written), "")
    return forged | {source.id: _passage(source) for source in known}


def _sources_in(texts: list[str]) -> list[Source]:
    listed = filter(None, map(results_in, texts))
    return [_fit_to_keep(source) for results in listed for source in results.sources]


def _ids_in_markers(texts: Iterable[str]) -> list[str]:
    insides = (inside for text in texts for inside in MARKER.findall(text))
    return [name for inside in insides for name in SOURCE_ID.findall(inside)]


def _passage(source: Source) -> str:
    return json.dumps(as_hit(source))


def _fit_to_keep(source: Source) -> Source:
    return source.with_texts(_storable)


def _storable(text: str) -> str:
    if len(text) > MAX_PASSAGE_CHARACTERS:
        text = f"{text[:MAX_PASSAGE_CHARACTERS]}…"
    return text.encode(errors="replace").decode()


def _for_model(hits: list[Json], rest: Json, sources: list[Source], asks_to_cite: bool) -> str:
    value = [{k: v for k, v in hit.items() if k != OWN_ID} for hit in hits]
    for number, source in enumerate(sources):
        value[number] = {OWN_ID: source.id} | value[number]
    hint = {"howToCite": BY_MARKER} if asks_to_cite else {}
    whole = {"_type": "SearchResponse"} | hint | rest | hint | {"value": value}
    return json.dumps(whole, ensure_ascii=False, separators=(",", ":"))
