"""Consolidation, and a namespace's health."""

import time
from typing import Annotated, Literal

from pydantic import Field

from shared.core.fairness import computing
from shared.features.memory import health, records
from shared.features.memory.client import MemoryClient
from shared.features.memory.consolidation import derive
from shared.features.memory.models import numbered
from shared.features.memory.tools.tool import (
    NAME_CHARACTERS,
    Label,
    Note,
    Share,
    Text,
    brief,
    dated,
    iso,
    tool,
)
from shared.llm.conversation import Json
from shared.runs.waiting import completed

Dimension = Literal["curiosity", "connection", "confidence", "creative_energy", "frustration"]
AT_REST = {
    "curiosity": 0.5,
    "connection": 0.5,
    "confidence": 0.5,
    "creative_energy": 0.5,
    "frustration": 0,
}
REFLECTING = (
    "Reflect on the topic in a short paragraph: what the notes show, and what they leave open."
)
UNIFYING = "Write, in one sentence, the idea that all of these notes are cases of."


@tool(is_core=True)
async def dream(
    client: MemoryClient, limit: Annotated[int, Field(ge=1, le=5000)] | None = None
) -> Json:
    """Consolidate what is new: cluster, connect and score it, and sum it up."""
    log = await client.begin_dream(client, limit)
    ended = await completed(log)
    await client.namespace.refresh()
    return dict((ended.details or {})["result"])


@tool()
async def reflect(client: MemoryClient, topic: Text) -> Json:
    """Think over what is remembered about a topic, and remember the thought."""
    evidence = [hit.memory for hit in await client.search(topic, 8) if not hit.memory.sources]
    text = await client.models.on_request.ask(
        REFLECTING, f"Topic: {topic}\n\n{numbered([memory.text for memory in evidence])}"
    )
    made = await derive(
        client,
        text,
        evidence,
        category="insight",
        content_type="reflective",
        origin="reflect",
        salience=0.6,
    )
    return {
        "reflection": text,
        "observation_id": made,
        "related_memories": [brief(memory) for memory in evidence],
    }


@tool(only_reads=True)
async def abstract(
    client: MemoryClient, memory_ids: Annotated[list[Label], Field(min_length=2, max_length=10)]
) -> Json:
    """Propose the idea that some memories have in common. Nothing is stored."""
    text = await client.models.on_request.ask(
        UNIFYING, numbered([client.graph.get(i, "memory_ids").text for i in memory_ids])
    )
    return {"proposed_name": text[:NAME_CHARACTERS], "proposed_definition": text}


@tool(only_reads=True)
async def sleep_pressure(client: MemoryClient) -> Json:
    """Say how much has not been consolidated, and when the last dream was."""
    last = max(
        (report["created_at"] for report in client.graph.records["dream"].values()), default=None
    )
    hours = last and round((time.time() - last) / 3600, 2)
    return {
        "unconsolidated_count": len(client.graph.unconsolidated),
        "last_dream_at_iso": last and iso(last),
        "hours_since_dream": hours,
    }


@tool(only_reads=True)
async def consolidation_status(client: MemoryClient) -> Json:
    """Show the last dream's report, and how much of the last five's material was clustered."""
    reports = list(client.graph.records["dream"].values())[-5:]
    trend = [report["integration_rate"] for report in reports]
    return {
        "last_dream": dated(reports[-1]) if reports else None,
        "quality_trend": trend,
        "sleep_pressure": await sleep_pressure.function(client),
    }


@tool(only_reads=True, is_core=True)
async def stats(client: MemoryClient) -> Json:
    """Count this namespace's memories, and name your other namespaces."""
    graph = client.graph
    return {
        "is_shared": client.namespace.address.owner is None,
        "namespaces": await client.namespaces.names(client.models.caller),
        "embedder": graph.embedder,
        "memory_count": sum(graph.visible),
        "unprocessed_observations": len(graph.unconsolidated),
    }


@tool(only_reads=True, is_core=True)
async def vitals_get(client: MemoryClient) -> Json:
    """Show the vitals, how well the graph is connected, and whether it is still surprised."""
    graph = client.graph
    memories = list(graph.memories())
    vitals = AT_REST | {name: record["value"] for name, record in graph.records["vital"].items()}
    connected = await computing.run(
        health.connectivity, [m.id for m in memories], list(graph.all_edges())
    )
    saturation = health.saturation(memories, time.time())
    triggers = []
    if len(graph.unconsolidated) > len(memories) / 2:
        triggers.append("dream: much is not yet consolidated")
    if saturation["saturated"] or vitals["curiosity"] < 0.3:
        triggers.append("wander: little that was observed lately was new")
    if vitals["frustration"] > 0.7 or vitals["confidence"] < 0.3:
        triggers.append("surface: look for what is unsettled")
    return {"vitals": vitals, "triggers": triggers, "pe_saturation": saturation, **connected}


@tool()
async def vitals_set(
    client: MemoryClient, dimension: Dimension, value: Share, note: Note = ""
) -> Json:
    """Set one of the vitals."""
    vital = {"id": dimension, "value": value, "note": note, "updated_at": time.time()}
    await client.commit(lambda _: [records.put("vital", vital)])
    return {"action": "updated", "dimension": dimension, "value": value}
