"""Arguments, costs and labels are what the server has, in Chromium."""

import re
import threading
from uuid import uuid4

from playwright.sync_api import expect

from tests.browser.console.conftest import NARROW, serious_findings
from tests.browser.console.test_chat import answers, button, send
from tests.support.provider import Say, fail

ARGUMENTS = (
    '{"key": "pay\\u202eann\\u200b", "account": 9007199254740993, "2": 1.0, "1": 1e2,'
    ' "code": "007", "id": "12", "more": {"b": [18446744073709551615], "1": {}}}'
)
# Whether laying out generated JSON changes nothing but the space between its tokens.
KEEPS_TOKENS = r"""async () => {
  const { escaped, membersOf, pretty } = await import("/console/lib/exact.js");
  let seed = 26;
  const pick = (list) => list[(seed = (seed * 48271) % 2147483647) % list.length];
  const texts = ['""', '"1"', '"a\\"}"', '"\\\\"', '"[,:"', '"\u202e"', '"\u{e0041}"', '"é👩‍💻"'];
  const leaves = [...texts, "1.0", "-0", "1E+2", "9007199254740993", "true", "null"];
  const some = (make) => Array.from({ length: pick([0, 1, 2, 3]) }, make);
  const object = (depth) => `{${some(() => `${pick(texts)}:${value(depth - 1)}`)}}`;
  const list = (depth) => `[${some(() => value(depth - 1))}]`;
  const value = (depth) => (depth ? pick([object, list, () => pick(leaves)])(depth) : pick(leaves));
  const meaning = (text) => JSON.stringify(JSON.parse(text));
  return Array.from({ length: 500 }, () => object(4)).filter((text) => {
    const members = membersOf(pretty(text)).map(([key, json]) => `${JSON.stringify(key)}:${json}`);
    const editable = escaped(pretty(text));
    const isHidden = /[\u202e\u{e0041}]/u.test(editable);
    return `{${members}}` !== text || meaning(editable) !== meaning(text) || isHidden;
  });
}"""
AS_PROMPTS_SHOW_IT = """async () =>
  JSON.stringify(await (await import("/console/lib/api.js")).exactJson("/written"))"""


def test_an_approval_shows_exactly_what_the_tool_gets_and_an_edit_rounds_nothing(
    cortex, provider, visit
):
    script = provider.script(Say(calls=[("shop__charge", ARGUMENTS)]), "Charged.")
    page = visit(cortex, viewport=NARROW, expected=["400"])
    card = page.get_by_role("group", name="Approval needed")
    field = page.get_by_label("Arguments", exact=True)

    send(page, script.prompt, to="cautious")
    expect(card).to_contain_text("9007199254740993")
    names = ["key", "account", "2", "1", "code", "id", "more"]
    expect(card.locator("dt")).to_have_text([*names, "seconds (default)", "until (default)"])
    more = '{ "b": [ 18446744073709551615 ], "1": {} }'
    values = ["payU+202EannU+200B", "9007199254740993", "1.0", "100.0", "007", '"12"', more]
    expect(card.locator("dd")).to_have_text([*values, "0", '""'])
    page.get_by_text("Edit the arguments").click()
    assert serious_findings(page) == []
    proposed = field.input_value()
    for rounded in ("9" * 25, "1.000000000000000001"):
        field.fill(proposed.replace("9007199254740993", rounded))
        with page.expect_response("**/pending/*") as reply:
            button(page, "Approve as edited").click()
        assert reply.value.status == 400
        expect(page.get_by_role("alert")).to_contain_text("too long")
    field.fill(proposed.replace("pay\\u202e", "to "))
    button(page, "Approve as edited").click()

    expect(answers(page)).to_have_text(["Charged."])
    sent = '"account":9007199254740993,"2":1.0,"1":100.0,"code":"007","id":"12"'
    assert f'{{"key":"to ann\u200b",{sent},' in script.results[0]
    page.locator(".step summary").click()
    expect(page.locator(".step pre")).to_contain_text(["9007199254740993"] * 2 + ["annU+200B done"])
    page.get_by_role("link", name="View run").click()
    page.locator(".timeline .tool summary").click()
    expect(page.locator(".timeline [open]")).to_contain_text(
        '"account": 9007199254740993, "2": 1.0'
    )
    assert page.evaluate(KEEPS_TOKENS) == []
    written = '{"b":[1.0,{"2":"a\\":","1":null}],"10":9007199254740993,"9":{},"__proto__":"x"}'
    page.route("**/written", lambda route: route.fulfill(body=written))
    assert page.evaluate(AS_PROMPTS_SHOW_IT) == written


def test_the_cost_of_a_stopped_answer_comes_to_the_chat_and_the_runs_page(tenant, provider, visit):
    script = provider.script(Say("Well, then.", hold=threading.Event()))
    page = visit(tenant, "#/chat", tenant.secret)
    own = page.context.new_page()

    send(page, script.prompt, to="m")
    expect(answers(page)).to_have_text(["Well,"])
    own.goto(f"/#/runs/{tenant.http.get('/v1/runs').json()['data'][0]['id']}")
    expect(own.locator(".timeline summary")).to_contain_text("Well,")
    button(page, "Stop").click()

    expect(page.locator(".turn-foot")).to_contain_text("$")
    charged = tenant.http.get("/v1/usage").json()["total"]["cost"]
    expect(page.locator(".turn-foot")).to_contain_text(f"${charged:.2f}")
    expect(own.locator(".figures")).to_contain_text(f"Cost${charged:.2f}")


def test_a_run_with_no_price_or_only_part_of_one_says_so(tenant, provider, visit):
    tenant.http.post("/v1/ants", json={"name": "scout", "capability": "x"}).raise_for_status()
    child = provider.script("Found it.")
    partly = provider.script(Say(calls=[("ants__scout", {"task": child.prompt})]), "Done.")
    run = tenant.start_run(partly, entity="boss", model="shaky")
    page = visit(tenant, "#/chat", tenant.secret)

    send(page, provider.script("Free?").prompt, to="shaky")
    expect(page.locator(".turn-foot")).to_contain_text("No price")
    page.get_by_role("link", name="View run").click()
    expect(page.locator(".figures")).to_contain_text("CostNo price")
    expect(page.locator(".timeline summary")).to_contain_text("No price")
    page.goto(f"/#/runs/{run}")
    expect(page.locator(".figures")).to_contain_text("Cost$0.10 + no price")


def test_a_child_runs_approval_is_answered_on_its_own_page(tenant, provider, visit):
    ant = {"name": "payer", "capability": "x", "tools": ["shop__charge"]}
    tenant.http.post("/v1/ants", json=ant).raise_for_status()
    child = provider.script(Say(calls=[("shop__charge", {"key": uuid4().hex})]), "Paid.")
    script = provider.script(Say(calls=[("ants__payer", {"task": child.prompt})]), "Done.")
    tenant.waiting(run := tenant.start_run(script, entity="boss"))
    page = visit(tenant, "#/runs", tenant.secret)

    page.get_by_role("link", name=child.prompt).click()
    button(page, "Approve").click()

    expect(page.get_by_role("group", name="Answer")).to_have_text("Paid.")
    assert tenant.finished(run)["output"] == "Done."


def test_a_timeline_has_true_labels_and_leads_to_the_prompt_and_a_replay(tenant, provider, visit):
    charge = Say(calls=[("shop__charge", {"key": "k"})])
    script = provider.script([fail(503, "Busy.", retry_after="0"), charge], charge)
    request = f"{script.prompt} {'and so on, ' * 500}to the very end."
    agent = {"id": "own", "tools": ["shop"], "approval": "always"}
    tenant.http.post("/v1/entities", json=agent).raise_for_status()
    run = tenant.start_run(script, entity="own", input=request)
    tenant.answer(run, tenant.waiting(run)[0], approved=False, reason="Too dear.")
    page = visit(tenant, f"#/runs/{run}", tenant.secret, viewport=NARROW, color_scheme="dark")
    lines = page.locator(".timeline summary")

    expect(lines).to_have_count(5)
    tenant.http.post(f"/v1/runs/{run}/cancel").raise_for_status()
    labels = ["retried", "denied", "denied", "cancelled", "cancelled"]
    expect(lines.locator(".badge")).to_have_text(labels)
    expect(page.get_by_role("group", name="Request")).to_have_text(request)
    for number in (0, 2, 3):
        lines.nth(number).press("Enter")
    expect(page.locator(".timeline [open]")).to_contain_text(
        [re.compile("Attempt 1.*Busy"), re.compile("Denied by .*: Too dear"), "Prompt"]
    )
    assert page.locator("main").evaluate("main => main.scrollWidth") == NARROW["width"]
    assert serious_findings(page) == []

    page.get_by_role("link", name="See what the model was sent").last.click()
    expect(page.locator(".calls > [open]")).to_contain_text(
        re.compile("Call 2.*Too dear.*Called", re.DOTALL)
    )
    page.get_by_role("link", name="Replay from this call").click()
    expect(page.get_by_label("From call")).to_have_value("2")
