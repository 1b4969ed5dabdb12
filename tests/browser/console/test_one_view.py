"""A run looks the same live, in a second tab, after a reload and on its own page."""

import random
import threading
from dataclasses import dataclass, field
from uuid import uuid4

from playwright.sync_api import expect

from tests.browser.console.conftest import serious_findings
from tests.browser.console.test_chat import answers, button, send
from tests.support.cortex import calls_in
from tests.support.processes import eventually
from tests.support.provider import Say, fail

SEED = 26
CALLS = ("works", "fails", "approved", "edited", "denied", "steered", "asks")
ENDINGS = ("stopped", "failure", "stopped_write", "stopped_wait", "retried", "steered")
# What the user answers to each thing that such a call asks.
ANSWERS = {
    "works": [{"approved": True}],
    "fails": [{"approved": True}],
    "approved": [{"approved": True}],
    "edited": [{"approved": True, "arguments": {"key": "other"}}],
    "denied": [{"approved": False, "reason": "Not that."}],
    "steered": [{"approved": True}],
    "asks": [{"answer": {"cents": 12}}, {"answer": {"sure": False}}],
    "stopped_write": [{"approved": True}],
    "stopped_wait": [None],
}
STATUSES = {"fails": "failed", "denied": "denied", "stopped_write": "unknown"}
STATUSES |= {"stopped_wait": "cancelled"}
TOOLS = {"works": "shop__lookup", "fails": "shop__refuse", "asks": "desk__close"}
STATUS_OF_STEPS = "(steps) => steps.map((step) => step.dataset.status)"
STATUS_OF_LINES = "(lines) => lines.map((line) => line.classList[1])"
AS_MONEY = "async (cost) => (await import('/console/lib/format.js')).money(cost)"
# With every line open. Only a screen reader hears the status, and only as it changes.
SHOWN = """async (selector) => {
  const root = document.querySelector(selector);
  const open = (line) => new Promise((resolve) => {
    line.addEventListener("toggle", resolve);
    line.open = true;
  });
  await Promise.all([...root.querySelectorAll("details:not([open])")].map(open));
  const copy = root.cloneNode(true);
  for (const passing of copy.querySelectorAll(".status, time")) passing.remove();
  return copy.innerHTML.replaceAll("><", ">\\n<");
}"""


class SameIds(Say):
    def call_texts(self):
        return [("call_1", name, arguments) for _, name, arguments in super().call_texts()]


@dataclass
class Story:
    """What a run's model says, what its user does, and what must then be shown."""

    says: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    texts: list = field(default_factory=list)
    ending: str = ""


def story_of(dice, calls, ending, gate):
    story = Story(calls=[*calls, ending] if ending.startswith("stopped_") else calls, ending=ending)
    for kind in story.calls:
        arguments = {} if kind == "fails" else {"key": f"k{dice.randrange(10**6)}"}
        arguments |= {"until": str(gate)} if kind == "stopped_write" else {}
        text = dice.choice(["", f"About to try {dice.randrange(100)}."])
        story.says.append(SameIds(text, [(TOOLS.get(kind, "shop__charge"), arguments)]))
        story.texts += filter(None, [text])
    held = Say("Half way there.", hold=threading.Event())
    says, texts = {
        "answer": ([Say("All **done**.", thinking="That is all.")], ["All done."]),
        "stopped": ([held], ["Half"]),
        "failure": ([fail(400, "Not today.")], []),
        "retried": ([Say("Lost words.", cut_off=True), Say("Whole.")], ["Whole."]),
        "steered": ([held, Say("Noted.")], ["Half way there.", "Noted."]),
    }.get(ending, ([], []))
    story.says += says
    story.texts += texts
    return story


def play(cortex, shop, run, story):
    """Does what the story's user does, each thing when the run has come to it."""
    events = cortex.events(run)

    def until(**fields):
        found = next((event for event in events if fields.items() <= event.items()), None)
        assert found, cortex.run(run)["error"]
        return found

    def post(action, **body):
        cortex.http.post(f"/v1/runs/{run}/{action}", json=body or None).raise_for_status()

    for kind in story.calls:
        for answer in ANSWERS[kind]:
            pending = until(type="pending.created")["pending"]
            if kind == "steered":
                post("messages", text="Mind the cents.")
            if answer:
                post(f"pending/{pending['id']}", **answer)
    if story.ending == "stopped_write":
        eventually(lambda: calls_in(shop.ledger, pending["arguments"]["key"]))
    if story.ending in ("stopped", "steered"):
        until(type="text.delta", text="Half")
    if story.ending == "steered":
        post("messages", text="Be brief.")
        story.says[-2].hold.set()
    if story.ending.startswith("stopped"):
        post("cancel")
    list(events)


def test_generated_runs_look_the_same_live_in_a_second_tab_reloaded_and_on_their_pages(
    cortex, provider, shop, visit, tmp_path
):
    dice, gate, due = random.Random(SEED), tmp_path / "gate", []
    calls = dice.sample(CALLS * 2, len(CALLS) * 2)
    # The answer with reasoning is last, as the stand-in takes none back.
    endings = [*dice.sample(ENDINGS, len(ENDINGS)), "answer"]
    stories = [story_of(dice, calls[n * 2 : n * 2 + 2], e, gate) for n, e in enumerate(endings)]
    script = provider.script(lambda _: due.pop(0))
    agent = {"id": "storyteller", "tools": ["shop", "desk"], "approval": {"shop__*": "always"}}
    cortex.http.post("/v1/entities", json=agent).raise_for_status()
    due.append(Say("Hello."))
    thread = uuid4().hex
    cortex.finished(cortex.start_run(script, entity=agent["id"], thread=thread))
    page = visit(cortex, f"#/chat/{thread}")
    second, own = page.context.new_page(), page.context.new_page()
    second.goto(page.url)
    expect(answers(second)).to_have_text(["Hello."])

    for number, story in enumerate(stories, 2):
        due += story.says
        send(page, f"Story {number}")
        run = cortex.http.get(f"/v1/threads/{thread}").json()["latest_run"]
        own.goto(f"/#/runs/{run}")
        expect(own.get_by_role("group", name="Request")).to_have_text(f"Story {number}")
        expect(second.locator(".turn")).to_have_count(number)
        play(cortex, shop, run, story)
        if story.ending == "stopped":  # Its last call is charged after its end.
            eventually(lambda run=run: all(step["cost"] for step in model_steps(cortex, run)))

        statuses = [STATUSES.get(kind, "ok") for kind in story.calls]
        cost = page.evaluate(AS_MONEY, cortex.run(run)["cost"])
        for tab in (page, second):
            turn = tab.locator(".turn").last
            expect(turn.locator(".cost")).to_have_text(cost)
            expect(answers(turn)).to_have_text(story.texts)
            assert turn.locator(".step").evaluate_all(STATUS_OF_STEPS) == statuses
        expect(own.locator(".figures")).to_contain_text(cost)
        expect(button(own, "Cancel run")).to_be_hidden()
        assert own.locator(".timeline .tool").evaluate_all(STATUS_OF_LINES) == statuses
        live = own.evaluate(SHOWN, ".page.run")
        own.goto(f"/#/runs/{run}?again")
        expect(own.locator(".timeline details[open]")).to_have_count(0)
        expect(own.locator(".timeline details").first).to_be_visible()
        assert own.evaluate(SHOWN, ".page.run") == live

    gate.touch()
    live = page.evaluate(SHOWN, ".turns")
    assert second.evaluate(SHOWN, ".turns") == live
    page.reload()
    expect(page.locator(".turn")).to_have_count(len(stories) + 1)
    assert page.evaluate(SHOWN, ".turns") == live
    assert [live.count(text) for text in ("Mind the cents.", "Be brief.")] == [2, 1]
    assert serious_findings(page) == []


def model_steps(cortex, run):
    steps = cortex.http.get(f"/v1/runs/{run}/steps").json()["data"]
    return [step for step in steps if step["kind"] == "model"]


def test_a_reload_keeps_a_denial_a_stopped_answer_and_calls_that_share_an_id(
    cortex, provider, visit
):
    script = provider.script(
        SameIds(calls=[("shop__charge", {"key": "first"})]),
        SameIds(calls=[("shop__charge", {"key": "second"})]),
        Say("Half way.", hold=threading.Event()),
    )
    page = visit(cortex)
    send(page, script.prompt, to="cautious")
    button(page, "Deny").click()
    expect(page.get_by_role("group", name="Approval needed")).to_contain_text("second")
    expect(page.get_by_label("Message", exact=True)).to_be_focused()
    button(page, "Approve").click()
    expect(answers(page)).to_have_text(["Half"])
    button(page, "Stop").click()
    expect(page.get_by_text("Stopped")).to_be_visible()
    run = page.get_by_role("link", name="View run").get_attribute("href").rpartition("/")[2]

    for is_kept in (True, False):
        if not is_kept:  # As when its retention ends.
            cortex.http.delete(f"/v1/runs/{run}").raise_for_status()
        page.reload()
        expect(page.locator(".step:has([aria-label=Denied])")).to_contain_text("first")
        expect(page.locator(".step:has([aria-label=Done])")).to_contain_text("second")
        expect(answers(page)).to_have_text(["Half"])
        expect(page.get_by_role("link", name="View run")).to_have_count(int(is_kept))


def test_a_chat_follows_another_tab_and_another_client(cortex, provider, visit):
    script, thread = provider.script("One.", "Two.", "Three."), uuid4().hex
    cortex.finished(cortex.start_run(script, thread=thread))
    page = visit(cortex, f"#/chat/{thread}", expected=["404"])
    other = page.context.new_page()
    page.clock.install()
    other.goto(page.url)
    expect(answers(other)).to_have_text(["One."])

    send(page, "And?")
    expect(answers(other)).to_have_text(["One.", "Two."])
    button(page, "Good answer").last.click()
    expect(other.get_by_role("button", name="Good answer", pressed=True)).to_be_visible()
    button(other, "Good answer").last.click()
    expect(page.get_by_role("button", name="Good answer", pressed=True)).to_have_count(0)
    cortex.start_run(script, thread=thread)
    page.clock.fast_forward(3000)  # To its next look.

    expect(answers(other)).to_have_text(["One.", "Two.", "Three."])
    cortex.http.patch(f"/v1/threads/{thread}", json={"title": "Counting"}).raise_for_status()
    page.clock.fast_forward(3000)
    expect(other.get_by_role("heading", level=1)).to_have_text("Counting")
    cortex.http.delete(f"/v1/threads/{thread}").raise_for_status()
    page.clock.fast_forward(3000)
    expect(other.get_by_text("There is no such chat")).to_be_visible()


def test_a_message_is_taken_once_though_its_reply_is_lost(cortex, provider, visit):
    hold = threading.Event()
    script = provider.script("Hi.", Say("Well then.", hold=hold), "Briefly.")
    page = visit(cortex, expected=["net::ERR_"])
    page.clock.install()
    page.reload()

    def lose_reply(route):
        route.fetch()
        route.abort()

    def send_without_reply(text, path):
        page.route(f"**{path}", lose_reply, times=1)
        page.get_by_label("Message", exact=True).fill(text)
        button(page, "Send").click()
        expect(page.get_by_text("Not sent.")).to_be_visible()

    send(page, script.prompt)
    expect(page.get_by_role("link", name="View run")).to_be_visible()
    send_without_reply("Go on.", "/v1/runs")
    page.clock.fast_forward(3000)  # To its next look, which finds the run.
    expect(answers(page)).to_have_text(["Hi.", "Well"])
    send(page, "Go on.")
    send_without_reply("Be brief.", "/v1/runs/*/messages")
    hold.set()
    expect(page.get_by_role("link", name="View run")).to_have_count(2)
    send(page, "Be brief.")

    for _ in ("as it happened", "reloaded"):
        expect(page.locator(".request p")).to_have_text([script.prompt, "Go on.", "Be brief."])
        expect(answers(page)).to_have_text(["Hi.", "Well then.", "Briefly."])
        page.reload()
    expect(button(page, "Retry")).to_have_count(2)
    button(page, "Retry").last.click()
    expect(page.get_by_role("dialog")).to_contain_text("This removes your later message")


def test_reasoning_arrives_folded_before_the_answer(cortex, provider, visit):
    hold = threading.Event()
    page = visit(cortex)

    send(page, provider.script(Say("Yes.", thinking="Let me see.", hold=hold)).prompt)
    expect(page.get_by_text("Thinking…")).to_be_visible()
    expect(page.get_by_text("Let me see.")).to_be_hidden()
    page.locator(".reasoning summary").press("Enter")
    hold.set()

    expect(answers(page)).to_have_text(["Yes."])
    expect(page.get_by_text("Let me see.")).to_be_visible()
