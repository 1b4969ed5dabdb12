"""The guides to building, connecting and improving the shop's help desk."""

import json
import re
import shlex
import subprocess
import sys
import tomllib

import anthropic
import openai
from aiohttp import web
from playwright.sync_api import expect

from tests.api.citations.conftest import ids_in
from tests.browser.console.conftest import browser  # noqa: F401
from tests.manual.pages import path_of
from tests.support.brain import text_of
from tests.support.emulators import HOME, node_with_packages
from tests.support.processes import Process, eventually, free_port
from tests.support.provider import Say
from tests.support.workspaces import sandboxes


def call(tool, **arguments):
    return Say(calls=[(tool, arguments)])


def citing(text):
    """An answer that cites the first source that the model was given, if there is one."""
    return lambda body: text + "".join(f":cd_source[{each}]" for each in ids_in(body)[:1])


def last_result(body):
    return [message for message in body["messages"] if message["role"] == "tool"][-1]["content"]


def check_output(page, printed):
    """The page shows only what was printed."""
    for shown in re.findall(r"^```text\n(.*?)\n```", path_of(page.page).read_text(), re.S | re.M):
        assert shown in printed, printed


def test_agents(read):
    shipped = (call("order", order_id=1001), "Your teapot has been shipped.")
    page = read(
        "build/agents",
        *shipped,
        *shipped,
        "It was a teapot.",
        '{"urgency": "urgent"}',
        '{"urgency": "high", "summary": "A kettle caught fire."}',
        call("support", task="Has order 1001 left?"),
        *shipped,
        "It has left.",
        *shipped,
    )

    printed = page.follow(until="class Ticket")
    assert '"item":"teapot"' in text_of(page.model.requests[-1])
    assert "You are talking to ann." in text_of(page.model.requests[-1])
    printed += page.follow(until="cortex chat")
    assert "It has left." in printed
    assert "Your teapot has been shipped." in page.next()
    page.follow(until="/versions")
    assert len(json.loads(page.follow())["data"]) == 2
    assert page.cortex.http.get("/v1/entities/greeter").json()["tools"] == []
    check_output(page, printed)


def test_tools(read):
    page = read(
        "build/tools",
        call("refund", order_id=1001, cents=-5),
        call("refund", order_id=1001, cents=500),
        last_result,
        call("stock__count", item="teapot"),
        lambda body: f"We have {re.search('[0-9]+', last_result(body))[0]} teapots.",
    )

    printed = page.follow()

    assert printed.startswith("Refunded 500 cents.\n")
    assert "cents" in last_result(page.model.requests[1])
    assert "ctx" not in json.dumps(page.model.requests[0]["tools"])
    check_output(page, printed)


def test_approvals(read, provider):
    heard = []

    async def hear(request):
        heard.append((await request.json())["type"])
        return web.Response()

    refund = call("refund", order_id=1001, cents=7900)
    page = read(
        "build/approvals",
        *(refund, "I have refunded 40 euros.", refund, "Refunded.", call("basket"), last_result),
        instead={"http://127.0.0.1:3000/cortex-events": provider.serve(hear)},
    )

    check_output(page, page.follow(until="webhooks:"))
    assert "Refunded 4000 cents." in last_result(page.model.requests[1])
    assert page.follow(until="clientSideTools").endswith("ann {'order_id': 1001, 'cents': 7900}\n")
    assert last_result(page.model.requests[-1]) == "Refunded 7900 cents."
    assert "teapot" in page.follow()
    eventually(lambda: {"run.waiting", "run.completed"} <= set(heard))


def test_knowledge(read):
    search = call("SearchKnowledge", query="teapot")
    page = read(
        "build/knowledge",
        *(search, citing("Yes, within 45 days if it is unused.")),
        *(search, citing("It is."), search, citing("I do not know.")),
        *(call("notices"), citing("Yes.")),
    )

    assert "within 45 days" in page.follow(until="run_sync")
    printed = page.follow()

    assert printed.endswith("https://shop.example/snow\n")
    check_output(page, printed)


def test_memory(read):
    def erase(body):
        return call("memory__erase", id=re.search(r'\((\S+)\): "Please leave', text_of(body))[1])

    page = read("build/memory", "I will.", "With your neighbour, as you asked.", erase, "Erased.")

    check_output(page, page.follow(until="api/observe"))
    assert "Please leave my parcels" in text_of(page.model.requests[-1])
    page.follow(until="api/search")
    found = page.next()
    assert found.index("Cork") < found.index("Leeds")
    assert page.follow() == "Erased.\n"
    left = page.cortex.http.get("/api/search?namespace=support&user=ann&q=parcels+neighbour").text
    assert "neighbour." not in left


def test_workspaces(read):
    total = call("WorkspaceSSH", command="awk -F, '{n+=$2} END {print n}' refunds.csv")
    page = read("build/workspaces", total, last_result, CORTEX_DATA_DIR="data")

    with sandboxes(page.folder):
        assert "8350" in page.follow(until="/exec")
        assert json.loads(page.follow())["stdout"] == "3 refunds.csv\n"


def test_files(read):
    page = read("build/files", "You paid 79 euros for a teapot.")

    check_output(page, page.follow(until="/links"))
    assert "| teapot | 7900 |" in text_of(page.model.requests[-1])
    assert page.cortex.http.get(page.next().strip()).text == "item,cents\nteapot,7900\n"
    assert "| teapot | 7900 |" in page.follow()


def test_guardrails(read):
    def refund(body):
        return call("refund", card=re.search(r"\[CARD_\w+\]", text_of(body))[0], cents=500)

    page = read("build/guardrails", refund, "Refunded.")

    check_output(page, page.follow())
    assert "4111" not in json.dumps(page.model.requests)


def test_testing(read):
    page = read("improve/testing", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", OPENAI_API_KEY="")

    assert "3 passed" in page.follow()
    assert page.model.requests == []


def test_evaluating(read):
    def help_desk(body):
        if body["messages"][-1]["role"] == "tool":
            return "I have refunded your order."
        if "came broken" in text_of(body):
            return call("refund", order_id=1001, cents=7900)
        if "Keep customers happy" in text_of(body):
            return call("refund", order_id=1002, cents=2400)
        return "I am sorry that it was late."

    page = read("improve/evaluating", help_desk)

    printed = page.follow(until="min_score=1")
    assert "Keep customers happy" in printed
    check_output(page, printed)
    assert re.search(r"Passed +1 of 1 +1 of 1", page.next())
    assert re.search(r"Passed +1 of 1", page.follow())
    usage = page.cortex.http.get("/v1/usage?group_by=user").json()["data"]
    assert {row["user"]: row["requests"] for row in usage if row["user"]} == {"ann": 2, "bob": 2}
    assert None in [row["user"] for row in usage]


def test_models(read):
    page = read("connect/models")

    printed = page.follow()

    assert printed.count("Hello.\n") == 3
    check_output(page, printed)
    # Claude Code and Codex send these settings as the two SDKs do.
    env = page.env
    options = {"base_url": env["ANTHROPIC_BASE_URL"], "auth_token": env["ANTHROPIC_AUTH_TOKEN"]}
    with anthropic.Anthropic(**options) as claude:
        for name in (env["ANTHROPIC_MODEL"], env["ANTHROPIC_DEFAULT_HAIKU_MODEL"]):
            asked = [{"role": "user", "content": "Hi."}]
            answer = claude.messages.create(model=name, max_tokens=99, messages=asked)
            assert answer.content[0].text == "Hello."
    config = tomllib.loads((page.folder / "config.toml").read_text())
    address = config["model_providers"][config["model_provider"]]["base_url"]
    with openai.OpenAI(base_url=address, api_key="unused") as codex:
        assert codex.responses.create(model=config["model"], input="Hi.").output_text == "Hello."


def test_responses(read):
    page = read("connect/responses", call("refund", order_id=1001), last_result, "Our FAQ.")

    assert page.follow().endswith("Refunded.\nOur FAQ.\n")


def test_the_web_page(read, browser):  # noqa: F811
    port = free_port()
    search, refund = call("SearchKnowledge", query="broken"), call("refund", order_id=1001)
    large_to_staff = 'lambda order_id: "operator" if order_id > 2000 else "always"'
    page = read(
        "connect/web-page",
        *(search, refund, citing("It is refunded in full."), refund, last_result),
        *(call("refund", order_id=2002), last_result),
        instead={":3000": f":{port}", "--port 3000": f"--port {port}", '"always"': large_to_staff},
    )
    page.instead["cx-..."] = re.search(r"cx-\S+", page.follow(until="npm install"))[0]
    packages = json.loads((HOME / "package.json").read_text())["dependencies"]
    for package in page.take("npm install").split()[2:]:
        name, major = re.fullmatch(r"(@?[^@]+)@?(\d*)", package).groups()
        assert packages[name].startswith(major)
    node = node_with_packages()
    (page.folder / "node_modules").symlink_to(HOME / "node_modules")
    page.shell(page.take("npx esbuild").replace("npx ", "node_modules/.bin/"))
    page.follow(until="uvicorn")
    command = [sys.executable, "-m", *shlex.split(page.take("uvicorn").removesuffix("&"))]
    shop = Process(command, page.folder / "shop.log", cwd=page.folder, env=page.env)

    with shop, browser.new_page() as tab:
        shop.wait_for("Uvicorn running")
        tab.goto(f"http://127.0.0.1:{port}")
        tab.get_by_label("Message").fill("Order 1001 came broken.")
        tab.get_by_role("button", name="Send").click()
        expect(tab.get_by_text("Refund order 1001?")).to_be_visible()
        with tab.expect_request_finished(lambda request: request.url.endswith("/stream")):
            tab.reload()
        assert len(page.model.requests) == 2
        expect(tab.get_by_role("button", name="Send")).to_be_disabled()
        tab.get_by_role("button", name="Yes").click()
        said = ["Order 1001 came broken.", "It is refunded in full.", "Source: returns.md"]
        expect(tab.get_by_role("paragraph")).to_have_text(said)

        page.follow()
        ag_ui = subprocess.run([node, "ag-ui.mjs"], cwd=page.folder, capture_output=True, text=True)

        tab.get_by_label("Message").fill("So did order 2002.")
        tab.get_by_role("button", name="Send").click()
        expect(tab.get_by_text("Our staff will check this.")).to_be_visible()
        expect(tab.get_by_role("button", name="Send")).to_be_disabled()
        [asked] = page.cortex.http.get("/v1/pending").json()["data"]
        page.cortex.answer(asked["run"], asked, approved=True)
        said += ["So did order 2002.", "Refunded order 2002 to ann."]
        expect(tab.get_by_role("paragraph")).to_have_text(said)

        tab.get_by_label("Message").fill(" ")
        tab.get_by_role("button", name="Send").click()
        expect(tab.get_by_role("alert")).to_have_text(re.compile("^messages: .* no text"))

    assert last_result(page.model.requests[2]) == "Refunded order 1001 to ann."
    assert ag_ui.stdout == "Refunded order 1001 to ann.\n", ag_ui.stderr


def test_runs(read):
    page = read("connect/runs", "Shipped.")

    printed = page.follow()

    assert "\n1\nShipped.\n" in printed
    check_output(page, printed)


def test_mcp_and_a2a(read):
    ask = call("orders__ask", request="Where is order 1001?")
    page = read("connect/mcp-and-a2a", "Shipped.", "Shipped.", ask, "Shipped.", last_result)

    page.follow(until="ask_over_mcp")

    assert page.next() == "Shipped.\n"
    assert "Shipped." in page.next()
    assert "Shipped." in page.follow()
    assert "questions about the shop's orders" in str(page.model.requests[-1]["tools"])


def test_batches(read):
    page = read("connect/batches", "It is round.")

    page.next()
    line = json.loads(page.follow())

    assert line["custom_id"] == "teapot"
    assert line["response"]["body"]["choices"][0]["message"]["content"] == "It is round."
