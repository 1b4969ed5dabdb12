"""What each field of the schema does."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from graphql import (
    FieldNode,
    FragmentSpreadNode,
    GraphQLObjectType,
    GraphQLResolveInfo,
    GraphQLSchema,
    assert_object_type,
    get_named_type,
)

from functions.api.compat.pathways import is_async, start_job
from functions.api.graphql.mutations import MUTATIONS
from functions.api.graphql.progress import progress_events
from functions.api.http.call import Call
from shared.config import Config
from shared.core.errors import CortexError, InvalidRequest, NotFound
from shared.features.pathways.envelope import Envelope
from shared.features.pathways.feature import PathwaysFeature
from shared.features.pathways.pathway import Pathway, PathwayError
from shared.features.pathways.sdl import schema_of
from shared.features.pathways.templates import as_json
from shared.llm.conversation import Json
from shared.runs.log import RunLog

Info = GraphQLResolveInfo[Call]
MAX_FOLLOWED = 100
"""Limit: Requests that one subscription follows. More are refused."""


def executable_schema(pathways: list[Pathway]) -> GraphQLSchema:
    schema = schema_of(pathways)
    query, mutation, subscription = (
        assert_object_type(schema.type_map[name]) for name in ("Query", "Mutation", "Subscription")
    )
    for root in (query, mutation):
        for pathway in (pathway for pathway in pathways if pathway.name in root.fields):
            field = root.fields[pathway.name]
            field.resolve = partial(_run_pathway, pathway)
            kind = get_named_type(field.type)
            if not pathway.root_resolver and isinstance(kind, GraphQLObjectType):
                for name, part in kind.fields.items():
                    part.resolve = ENVELOPE.get(name, _from_result_data)
    for name, resolver in MUTATIONS.items():
        mutation.fields[name].resolve = resolver
    progress = subscription.fields["requestProgress"]
    progress.subscribe = _request_progress
    progress.resolve = lambda event, *_, **__: event
    return schema


async def _run_pathway(pathway: Pathway, parent: Any, info: Info, /, **given: Any) -> Any:
    call = info.context
    pathways = call.services.feature(PathwaysFeature)
    task = await pathways.engine.admit(call.principal, pathway, given, call.may_use_cache)
    if pathway.root_resolver:
        return (
            await pathways.engine.run(call.principal, pathway, task, parent=parent, info=info)
        ).result
    if is_async(task, pathway.input_parameters):
        envelope = await start_job(call, pathway, task, given, f"/{info.path.key}")
        if pathway.is_list:  # The id must have the shape of the result.
            fields = pathway.result_fields
            envelope.result = [
                dict.fromkeys(fields, envelope.result) if fields else envelope.result
            ]
        return envelope
    context_id = task.arguments["contextId"]
    place = pathways.results.place(call.principal, pathway, given) if call.may_use_cache else None
    if place and (kept := await pathways.results.get(place)):
        return replace(kept, context_id=context_id)
    try:
        envelope = await pathways.engine.run(
            call.principal, pathway, task, parent=parent, info=info
        )
    except CortexError as error:
        # A client that did not ask for the envelope's errors would see only a null.
        if (
            isinstance(error, InvalidRequest)
            or (isinstance(error, PathwayError) and error.field)
            or not _selects(info, "errors")
        ):
            raise
        return Envelope(errors=[error.message], context_id=context_id)
    if envelope.errors and not _selects(info, "errors"):
        raise CortexError(", ".join(envelope.errors), code="pathway_failed", status=502)
    if place:
        await pathways.results.put(place, envelope)
    return envelope


def _selects(info: Info, name: str) -> bool:
    nodes: list[Any] = list(info.field_nodes)
    for node in nodes:  # Grows with the fragments that it meets.
        owner = info.fragments[node.name.value] if isinstance(node, FragmentSpreadNode) else node
        for selection in owner.selection_set.selections if owner.selection_set else ():
            if selection.directives:  # It may be skipped.
                continue
            if not isinstance(selection, FieldNode):
                nodes.append(selection)
            elif selection.name.value == name:
                return True
    return False


def _result(envelope: Envelope, info: Info) -> Any:
    is_text = str(info.return_type) in ("String", "String!")
    return envelope.text if is_text and envelope.result is not None else envelope.result


def _debug(envelope: Envelope, info: Info) -> str:
    """The prompts are the operator's own."""
    requests = [{"model": r.model, "messages": r.messages} for r in envelope.requests]
    return as_json(requests) if info.context.principal.is_root and requests else ""


def _from_result_data(envelope: Envelope, info: Info, **_: Any) -> Any:
    return envelope.result_data.get(info.field_name)


ENVELOPE: dict[str, Callable[..., Any]] = {
    "result": _result,
    "debug": _debug,
    "resultData": lambda envelope, _: as_json(envelope.result_data),
    "tool": lambda envelope, _: as_json(envelope.tool),
    "previousResult": lambda envelope, _: envelope.previous_result,
    "contextId": lambda envelope, _: envelope.context_id,
    "warnings": lambda envelope, _: envelope.warnings,
    "errors": lambda envelope, _: envelope.errors,
}


async def _request_progress(
    _: None, info: Info, **given: list[str] | None
) -> AsyncGenerator[Json, None]:
    call = info.context
    ids = list(dict.fromkeys(given.get("requestIds") or ()))
    if not 0 < len(ids) <= MAX_FOLLOWED:
        raise InvalidRequest(
            f"requestIds: should name 1 to {MAX_FOLLOWED} requests", field="requestIds"
        )
    logs = []
    missing = {}
    for request in ids:
        try:
            logs.append(await call.services.runs.get(call.principal, request))
        except NotFound as error:
            missing[request] = error
    if not logs:
        raise missing[ids[0]]
    return _merged(
        call.services.config,
        logs,
        [{"requestId": r, "progress": 1, "error": e.message} for r, e in missing.items()],
    )


async def _merged(
    config: Config, logs: list[RunLog], endings: list[Json]
) -> AsyncGenerator[Json, None]:
    for ending in endings:
        yield ending
    streams = [progress_events(config, log) for log in logs]
    reading = {asyncio.ensure_future(anext(stream, None)): stream for stream in streams}
    try:
        while reading:
            for read in (await asyncio.wait(reading, return_when="FIRST_COMPLETED"))[0]:
                stream = reading.pop(read)
                if event := read.result():
                    yield event
                    reading[asyncio.ensure_future(anext(stream, None))] = stream
    finally:
        for read in reading:
            read.cancel()
        await asyncio.gather(*reading, return_exceptions=True)
        for stream in streams:
            await stream.aclose()
