"""The pages on pathways, planned agents, media and special tools, and those for people who move."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import httpx

from tests.support.brain import Brain, plan, score, task, text_of
from tests.support.loopback import serving
from tests.support.processes import eventually
from tests.support.provider import Say
from tests.support.studio import Studio, picture, spoken

DIRECT = json.dumps({"mode": "direct_response", "reason": "A greeting.", "confidence": 0.9})


def test_pathways(read):
    page = read("build/pathways", "Just a nudge.", "Two jobs.", "1. Ann rings\n2. Bo books", "Fog")

    page.follow(until="curl")
    assert page.next() == "Just a nudge."
    assert "in a friendly way:\n\nPayment is overdue." in text_of(page.model.requests[0])
    assert json.loads(page.next()) == ["Ann rings", "Bo books"]
    assert text_of(page.model.requests[2]) == "List who has to do what.\n\nTwo jobs."

    page.follow()
    eventually(lambda: page.cortex.rest("subject", text="Fog.").is_success)
    assert text_of(page.model.requests[-1]) == "Name the subject of this: Fog."


def test_graphql(read):
    page = read("connect/graphql", "Fog delayed the ferry.", "Bore da", "The fog is grey.")

    page.follow(until="curl")
    summary = json.loads(page.next())["data"]["summary"]
    events = [json.loads(line) for line in re.findall(r"^data: (\{.*)", page.next(), re.M)]

    assert summary == {"result": "Fog delayed the ferry.", "warnings": []}
    assert events[-1]["data"]["requestProgress"] == {
        "progress": 1,
        "data": '"Bore da"',
        "error": "",
    }
    assert page.follow() == "The fog is grey.\n"
    assert text_of(page.model.requests[-1]) == "Write a couplet about fog."


def test_planned_agents(read, provider):
    brain = Brain(provider, plan=plan(task("order")), order="item,packs\ntea,28", other="Hello.")

    def reply(body):
        return DIRECT if "tool_pipeline" in text_of(body) else brain.answer(body, 0)

    page = read("build/planned-agents", reply)

    assert "The answer.\n" in page.follow(until="cortex delta")
    assert '"sold_a_day":4' in brain.said_to("order")
    assert (page.folder / "out/order.csv").read_text().split() == ["item,packs", "tea,28"]
    page.follow(until="curl")
    chat = json.loads(page.follow())
    assert (chat["response"], chat["tool_pipeline"]) == ("Hello.", [])


def test_delegation(read):
    asks = Say(calls=[("checker", {"task": "Check: We are closd."})])
    page = read("build/delegation", asks, "Write 'closed'.", "We are closed.")

    assert page.next() == "We are closed.\n"
    assert "closed shop" not in text_of(page.model.requests[1])
    assert "Write 'closed'." in text_of(page.model.requests[2])
    assert page.follow() == "scout is running. Agents know it as the tool ants__scout.\n"


def test_computer_use(read):
    opens = Say(calls=[("browser__navigate", {"url": "https://example.com"})])
    page = read("build/computer-use", opens)

    assert page.follow() == "browser__navigate {'url': 'https://example.com'}\n"


def test_google(read, google):
    soon = datetime.now(ZoneInfo("UTC")) + timedelta(days=2)
    google.account().add_event("Dentist", soon, soon + timedelta(hours=1))
    looks = Say(calls=[("google_calendar", {"operation": "read"})])
    page = read("build/google", looks, "The dentist.", **google.settings)

    page.follow(until="curl")
    consent = httpx.get(json.loads(page.next())["url"], follow_redirects=True)

    assert "is connected for ann" in consent.text
    assert page.follow() == "The dentist.\n"
    assert "Dentist" in text_of(page.model.requests[-1])


def test_schedules(read):
    page = read("build/schedules")

    page.follow(until="curl")
    schedule = json.loads(page.follow())

    next_at = datetime.fromtimestamp(schedule["next_at"], ZoneInfo("Europe/Oslo"))
    assert (next_at.hour, next_at.minute, next_at.weekday() < 5) == (8, 30, True)
    assert schedule["last_error"] is None


def test_media(read):
    studio = Studio()

    def answer_the_voice():
        session = eventually(lambda: studio.realtime.sessions[1:], 180)[0].answering()
        session.emit(
            "response.output_audio_transcript.delta",
            delta="Good morning, Ann.",
            response_id=session.response["id"],
            item_id="item_1",
            output_index=0,
            content_index=0,
        )
        session.finish()

    with serving(studio.handle) as studio.url, ThreadPoolExecutor() as pool:
        page = read("build/media", OPENAI_BASE_URL=f"{studio.url}/v1")
        page.save("talk.wav", spoken())
        page.next()
        link, transcript = page.next().splitlines()
        answered = pool.submit(answer_the_voice)
        said = page.follow()
        answered.result()

    assert httpx.get(link).content == picture()
    assert transcript == "Hello, world."
    assert (page.folder / "hello.mp3").read_bytes().startswith(b"ID3")
    assert said == "Good morning, Ann."


def test_moving_from_cortex_for_node(read):
    page = read("move/cortex-for-node", "The moon makes tides.", "The moon pulls the sea.")

    page.follow(until="curl")

    assert json.loads(page.follow()) == {"data": {"brief": {"result": "The moon pulls the sea."}}}
    assert text_of(page.model.requests[1]) == "Explain this to a child: The moon makes tides."


def test_moving_from_the_agent_framework(read):
    page = read("move/cortex-agent-framework", "It has two words.", json.dumps(score(0.9)))

    assert page.follow() == 'The words are ["one","two"]\nIt has two words.\n'


def test_moving_from_cortex_engine(read):
    page = read("move/cortex-engine")

    page.follow(until="search")
    found = page.follow()

    assert "The office cat is Biscuit." in found
    assert "2025-01-10" in found
    assert page.cortex.http.get("/api/memories?namespace=notes").json()["count"] == 1


def test_moving_from_cortexagent(read):
    page = read("move/cortexagent", DIRECT, "Good morning.")

    page.follow(until="curl")
    reply = json.loads(page.follow())

    assert (reply["response"], reply["decision"]["action"]) == ("Good morning.", "chat")
    assert (reply["tool_pipeline"], reply["sources"]) == ([], [])
