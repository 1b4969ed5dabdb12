"""Memory on each host and store, with the faults that other memories have had."""

import threading
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from tests.support.memory import FACTS, Memory, ToolError, over_http, with_the_official_client
from tests.support.processes import eventually
from tests.support.provider import Say


def test_the_official_client_stores_and_finds(cortex):
    where = {"namespace": uuid4().hex}

    tools, (_, found, refused) = with_the_official_client(
        over_http(cortex),
        ("observe", {"text": FACTS[3], "observed_at": "2023-05-08T13:56:00+02:00", **where}),
        ("query", {"text": "What is our pet's name?", **where}),
        ("observe", {"text": " ", **where}),
    )

    assert {"observe", "query", "believe", "dream", "erase"} <= tools
    assert [(hit["definition"], hit["observed_at"]) for hit in found["results"]] == [
        (FACTS[3], "2023-05-08T11:56:00Z")
    ]
    assert refused == {"error": "text: should not be empty"}


def test_a_contradiction_keeps_both_facts_and_is_flagged(cortex):
    memory = Memory(cortex)

    ids = memory.tell("I love jazz", "I hate jazz")

    assert memory.found("How do I feel about jazz?") == ["I hate jazz", "I love jazz"]
    assert [(s["type"], s["concept_ids"]) for s in memory.surface()["signals"]] == [
        ("CONTRADICTION", ids[::-1])
    ]


def test_erasing_a_namespace_leaves_every_other(cortex):
    owners = [{"x-cortex-user": "one"}, {"x-cortex-user": "two"}, cortex.key(tenant="other")]
    erased, *others = (Memory(cortex, "shared-name", headers) for headers in owners)
    others.append(Memory(cortex, "shared-name-2", owners[0]))
    for number, memory in enumerate([erased, *others]):
        memory.tell(f"The door code is {number}.")

    erased.erase(everything=True)

    assert [memory.found("door code") for memory in [erased, *others]] == [
        [],
        *([f"The door code is {number}."] for number in (1, 2, 3)),
    ]


def test_a_higher_score_is_a_closer_match(cortex):
    (memory := Memory(cortex)).tell(*FACTS[1:])

    (hit,) = memory.query(text=FACTS[2], min_score=0.5)["results"]

    assert (hit["definition"], hit["score"] > 0.95) == (FACTS[2], True)


def test_punctuation_is_never_syntax_and_any_script_is_found(cortex):
    memory = Memory(cortex, "team-a")
    texts = {
        'team-a: "x" OR (y*) -z \\ % _ @id {$gt} \x00 \'; --': 'team-a "x" OR (y*',
        "我的护照放在蓝色抽屉里": "护照",
        "موعد الطبيب يوم الخميس": "الطبيب",
        "मेरी चाबी मेज़ पर है": "चाबी",
        "Ключ лежит под ковриком": "ковриком",
    }

    memory.tell(*texts)

    assert [memory.found(query)[0] for query in texts.values()] == list(texts)


@pytest.mark.slow
def test_what_is_made_from_a_replaced_document_is_never_found(cortex, provider):
    hold, memory = threading.Event(), Memory(cortex)
    script = provider.script(Say("The limit is five.", hold=hold))
    tag = script.prompt  # Which has the stand-in use the script.

    def digest(text):
        return memory.digest(content=text, source_file="limits.md", pipeline=["observe"])

    digest(f"The upload limit is five megabytes. {tag}")
    memory.tell(f"The upload limit is five megabytes for all. {tag}")
    with ThreadPoolExecutor() as pool:
        dream = pool.submit(memory.dream)
        eventually(lambda: script.requests)
        digest("The upload limit is nine megabytes.")
        hold.set()

    assert dream.result()["create"] == {"created": 0}
    assert len(memory.found("upload limit", min_score=0)) == 2
    memory.tell(f"The upload limit is five megabytes for everyone. {tag}")
    assert memory.dream()["create"] == {"created": 1}
    (summary,) = memory.query(text="limit", category="pattern", min_score=0)["results"]
    memory.believe(concept_id=summary["provenance"]["sources"][0], new_definition="No limit.")
    assert memory.found("limit", category="pattern", min_score=0) == []


def test_a_language_model_judges_reflects_and_looks_back(cortex, provider):
    def by_instruction(_):
        instruction = script.requests[-1]["messages"][0]["content"]
        return Say('["contradicts"]' if "contradicts" in instruction else "Ships are slow.")

    script, memory = provider.script(by_instruction), Memory(cortex)
    held = memory.believe(new_definition=f"Shipping is quick. {script.prompt}")["concept_id"]
    (seen,) = memory.tell(f"The parcel took a month. {script.prompt}")

    assert memory.dream()["hindsight"] == {"reviewed": 1, "revised": 1}
    assert [each["id"] for each in memory.belief(concept_id=held)["contradictions"]] == [seen]
    assert memory.contradict(observation_id=seen, memory_id=held)["adjudication"] == "model"
    assert memory.query(text=script.prompt, hyde=True)["hyde_used"]
    assert memory.abstract(memory_ids=[held, seen])["proposed_definition"] == "Ships are slow."
    thought = memory.reflect(topic=script.prompt)["observation_id"]
    assert memory.erase(id=seen)["erased"] == [seen, thought]


def test_an_entity_remembers_across_threads_for_that_user_only(cortex, provider):
    entity, fact = f"e{uuid4().hex}", "I am allergic to peanuts."
    cortex.http.post("/v1/entities", json={"id": entity, "useMemory": True, "tools": []})

    def told(user, text):
        script = provider.script("Noted.")
        messages = [{"role": "system", "content": script.prompt}, {"role": "user", "content": text}]
        cortex.openai.chat.completions.create(
            model=f"cortex-agent/{entity}",
            messages=messages,
            user=user,
            extra_body={"thread": uuid4().hex},
        )
        assert "memory__query" in [t["function"]["name"] for t in script.requests[0]["tools"]]
        return script.requests[0]["messages"][-1]["content"].removesuffix(text)

    assert fact not in told("one", fact)
    assert fact in told("one", "What foods am I allergic to?")
    assert fact not in told("two", "What foods am I allergic to?")


def test_unknown_ids_and_oversized_text_are_named(cortex):
    with pytest.raises(ToolError, match="concept_id: there is no memory 'mem_0'"):
        Memory(cortex).belief(concept_id="mem_0")
    with pytest.raises(ToolError, match=r"text: .*100000"):
        Memory(cortex).observe(text="x" * 100_001)
