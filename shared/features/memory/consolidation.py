"""A dream's phases. Each reads the graph and commits what still holds, so any can be repeated.

What a dream writes names its sources' versions, and is hidden as soon as one of them changes. The
phases `create`, `abstract` and `hindsight` run only if `memory.model` is set. Their calls count
against the budgets of the key that last wrote to the namespace.
"""

import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from statistics import mean

from shared.features.memory import records, strength
from shared.features.memory.client import COMPARED, MemoryClient, flag
from shared.features.memory.graph import Graph
from shared.features.memory.models import numbered
from shared.features.memory.records import Edge, Memory, Op, new_id
from shared.llm.conversation import Json

BATCH = 100
CLUSTER_ABOVE, CONNECT_ABOVE, RESTATES_ABOVE = 0.7, 0.5, 0.88
MAX_CREATED, MAX_EVIDENCE, MAX_ABSTRACTED, MAX_REVIEWED = 10, 10, 8, 5
DENSITY_SALIENCE, GOAL_SALIENCE, DENSE_EDGES = 0.02, 0.3, 5
NOTHING = "NONE"
SUMMARISING = (
    "These are notes on one subject, oldest first. Write one short statement of what they "
    "establish. Keep names, numbers and dates; where they disagree, the later holds. Add nothing."
)
ABSTRACTING = (
    "If these notes share a pattern that none of them states, write it in one sentence. "
    f"Otherwise answer {NOTHING}."
)


def material(graph: Graph, limit: int) -> list[str]:
    """What a dream works on: of the memories that none has yet, those nearest a goal first."""
    waiting = list(graph.unconsolidated)
    nearness = dict(zip(waiting, graph.goal_alignment(waiting).tolist(), strict=True))
    return sorted(waiting, key=lambda memory_id: -nearness[memory_id])[:limit]


async def cluster(client: MemoryClient, ids: list[str]) -> Json:
    def join(
        memory: Memory, nearest: list[tuple[Memory, float]], joined: dict[str, str]
    ) -> list[Op]:
        alike = [
            (m, s)
            for m, s in nearest
            if _is_evidence(m) and not client.graph.are_linked(memory.id, m.id, "contradicts")
        ]
        # Where memories crowd together, it takes more to count as the same subject.
        if (
            not (alike and _is_evidence(memory))
            or memory.cluster
            or memory.id in joined
            or alike[0][1] < CLUSTER_ABOVE + 0.15 * (mean(s for _, s in nearest) - 0.5)
        ):
            return []
        closest = alike[0][0]
        joined[memory.id] = joined[closest.id] = name = (
            joined.get(closest.id) or closest.cluster or closest.id
        )
        return [records.change(each.id, cluster=name) for each in (memory, closest)]

    await _with_nearest(client, ids, join)
    clustered = sum(bool(memory.cluster) for memory in client.graph.live(ids))
    return {"clustered": clustered, "unclustered": len(client.graph.live(ids)) - clustered}


async def refine(client: MemoryClient, ids: list[str]) -> Json:
    """A cluster's most salient member stands for it."""

    def elect(member_ids: list[str], graph: Graph) -> list[Op]:
        if not (members := graph.live(member_ids)):
            return []
        chosen = max(members, key=lambda memory: (memory.salience, len(memory.text)))
        ops = [records.change(m.id, cluster=chosen.id) for m in members if m.cluster != chosen.id]
        unlinked = (
            m for m in members if m.id != chosen.id and not graph.are_linked(m.id, chosen.id)
        )
        return ops + [_edge(member.id, chosen.id, "exemplifies", 0.7) for member in unlinked]

    clusters = _clusters(client.graph, ids)
    for members in clusters:
        await client.commit(partial(elect, [member.id for member in members]))
    return {"refined": len(clusters)}


async def create(client: MemoryClient, ids: list[str]) -> Json:
    created = 0
    for members in _clusters(client.graph, ids)[:MAX_CREATED]:
        evidence = sorted(members, key=lambda memory: memory.observed_at)[-MAX_EVIDENCE:]
        if len(evidence) > 1 and not _is_derived(client.graph, evidence, "pattern"):
            notes = numbered([memory.text for memory in evidence])
            text = await client.models.ask(SUMMARISING, notes)
            if await derive(client, text, evidence, category="pattern", origin="dream"):
                created += 1
    return {"created": created}


async def connect(client: MemoryClient, ids: list[str]) -> Json:
    def join(
        memory: Memory, nearest: list[tuple[Memory, float]], joined: dict[str, str]
    ) -> list[Op]:
        for other, similarity in nearest[:2]:
            if (
                similarity >= CONNECT_ABOVE
                and joined.get(other.id) != memory.id
                and not client.graph.are_linked(memory.id, other.id)
            ):
                joined[memory.id] = other.id
                return [_edge(memory.id, other.id, "related", similarity)]
        return []

    made = [derived for memory_id in ids for derived in client.graph.derived.get(memory_id, ())]
    return {"edges_discovered": await _with_nearest(client, list(dict.fromkeys(ids + made)), join)}


async def score(client: MemoryClient, ids: list[str]) -> Json:
    def scored(batch: list[str], graph: Graph) -> list[Op]:
        waiting = [memory for memory in graph.live(batch) if not memory.consolidated]
        alignment = graph.goal_alignment([memory.id for memory in waiting]).tolist()
        ops = []
        for memory, nearness in zip(waiting, alignment, strict=True):
            density = min(1, len(graph.edges.get(memory.id, ())) / DENSE_EDGES)
            raised = memory.salience + DENSITY_SALIENCE * density + GOAL_SALIENCE * nearness
            salience = round(min(1, raised), 4)
            stability = strength.stability(memory) * strength.CONSOLIDATION
            ops.append(
                records.change(memory.id, consolidated=True, stability=stability, salience=salience)
            )
        return ops

    for start in range(0, len(ids), BATCH):
        await client.commit(partial(scored, ids[start : start + BATCH]))
    return {"scored": len(client.graph.live(ids))}


async def abstract(client: MemoryClient, ids: list[str]) -> Json:
    subjects = {m.cluster or m.id: m for m in client.graph.live(ids) if _is_evidence(m)}
    evidence = sorted(subjects.values(), key=lambda memory: -memory.salience)[:MAX_ABSTRACTED]
    if len(evidence) < 3 or _is_derived(client.graph, evidence, "insight"):
        return {"abstractions": 0}
    text = await client.models.ask(ABSTRACTING, numbered([memory.text for memory in evidence]))
    if text.strip(".") == NOTHING:
        return {"abstractions": 0}
    (vector,) = await client.embed([text])
    if (await client.similarities(vector)).max() >= RESTATES_ABOVE:
        return {"abstractions": 0}
    made = await derive(client, text, evidence, category="insight", origin="dream", salience=0.8)
    return {"abstractions": int(bool(made))}


async def hindsight(client: MemoryClient, ids: list[str]) -> Json:
    """Beliefs, against the new memories that are nearest to them."""
    graph = client.graph
    pairs = []
    new = [m for m in graph.live(ids) if _is_evidence(m)]
    vectors = graph.vectors_of(memory.id for memory in new)
    for belief in (memory for memory in graph.memories() if memory.category == "belief" and new):
        likenesses = graph.likeness(vectors @ graph.vector(belief.id))
        near = sorted(zip(likenesses.tolist(), new, strict=True), reverse=True)[:COMPARED]
        if evidence := [m for s, m in near if s >= CONNECT_ABOVE and m.id != belief.id]:
            pairs.append((near[0][0], belief, evidence))
    revised = 0
    for _, belief, evidence in sorted(pairs, reverse=True)[:MAX_REVIEWED]:
        verdicts, _ = await client.models.judge(belief.text, [memory.text for memory in evidence])
        if "contradicts" in verdicts:
            await client.commit(partial(_doubt, evidence[verdicts.index("contradicts")], belief))
            revised += 1
    return {"reviewed": min(len(pairs), MAX_REVIEWED), "revised": revised}


Phase = Callable[[MemoryClient, list[str]], Awaitable[Json]]
# NREM, then REM. Beside each, the report of one that needs a language model and has none.
PHASES: list[tuple[Phase, Json | None]] = [
    (cluster, None),
    (refine, None),
    (create, {"created": 0}),
    (connect, None),
    (score, None),
    (abstract, {"abstractions": 0}),
    (hindsight, {"reviewed": 0, "revised": 0}),
]


async def derive(
    client: MemoryClient, text: str, evidence: list[Memory], **fields: object
) -> str | None:
    """Store what was made from `evidence`, unless any of that has changed since it was read."""
    now = time.time()
    sources = tuple((memory.id, memory.version) for memory in evidence)
    made = Memory(
        new_id("mem"),
        text,
        max([m.observed_at for m in evidence], default=now),
        now,
        confidence=0.6,
        sources=sources,
        consolidated=True,
    )
    made = made._replace(**fields)  # type: ignore[arg-type]
    vector = (await client.embed([text]))[0]

    def decide(graph: Graph) -> list[Op]:
        if {(m.id, m.version) for m in graph.live([i for i, _ in sources])} != set(sources):
            return []
        earlier = {i for source, _ in sources for i in graph.derived.get(source, ())}
        outdated = (m for m in graph.live(sorted(earlier)) if m.category == "pattern")
        retiring = [records.retire(m) for m in outdated] if made.category == "pattern" else []
        links = [_edge(i, made.id, "exemplifies", 0.8, is_ranked=True) for i, _ in sources]
        return [records.add(made, vector), *retiring, *links]

    return made.id if await client.commit(decide) else None


Joining = Callable[[Memory, list[tuple[Memory, float]], dict[str, str]], list[Op]]


async def _with_nearest(client: MemoryClient, ids: list[str], join: Joining) -> int:
    """Commit what `join` makes of each memory and those nearest to it. Return how many ops."""

    def decide(nearest: dict[str, list[tuple[Memory, float]]], graph: Graph) -> list[Op]:
        ops = []
        joined: dict[str, str] = {}  # What this entry has decided so far.
        for memory in graph.live(nearest):
            others = [(m.id, s) for m, s in nearest[memory.id] if m.id != memory.id]
            ops += join(memory, [(m, s) for i, s in others for m in graph.live([i])], joined)
        return ops

    count = 0
    for start in range(0, len(ids), BATCH):
        if batch := [memory.id for memory in client.graph.live(ids[start : start + BATCH])]:
            similarities = await client.similarities(client.graph.vectors_of(batch))
            found = (client.graph.nearest(column, COMPARED + 1) for column in similarities.T)
            count += len(await client.commit(partial(decide, dict(zip(batch, found, strict=True)))))
    return count


def _doubt(evidence: Memory, belief: Memory, graph: Graph) -> list[Op]:
    now = graph.live([evidence.id, belief.id])
    if [memory.text for memory in now] != [evidence.text, belief.text]:
        return []
    return flag(graph, now[0], now[1], "contradicts")


def _is_evidence(memory: Memory) -> bool:
    """Questions, guesses and goals establish nothing."""
    return (
        memory.content_type == "declarative"
        and memory.category != "goal"
        and not (memory.sources or memory.faded)
    )


def _clusters(graph: Graph, ids: list[str]) -> list[list[Memory]]:
    """Those that these memories are in, in their order."""
    members: defaultdict[str, list[Memory]] = defaultdict(list)
    for memory in graph.memories():
        if memory.cluster and not memory.faded:
            members[memory.cluster].append(memory)
    names = dict.fromkeys(memory.cluster for memory in graph.live(ids))
    return [members[name] for name in names if name and name in members]


def _is_derived(graph: Graph, evidence: list[Memory], category: str) -> bool:
    wanted = {(memory.id, memory.version) for memory in evidence}
    return any(
        m.category == category and set(m.sources) == wanted
        for m in graph.live(list(graph.derived.get(evidence[0].id, ())))
    )


def _edge(
    source: str, target: str, relation: records.Relation, weight: float, is_ranked: bool = False
) -> Op:
    """Search has counted likeness already, and recalls less if it follows more such links."""
    weight = round(min(1, weight), 3)
    return records.link(Edge(new_id("edge"), source, target, relation, weight, "", True, is_ranked))
