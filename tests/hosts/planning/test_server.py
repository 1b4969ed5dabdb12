"""A planned agent behind each of a server's doors, with every activity delivered twice too."""

import json
import sys
from contextlib import ExitStack

import httpx
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from tests.hosts.e2e.conftest import FUNCTIONS_TWICE
from tests.hosts.ui.test_contract import events, start
from tests.support.brain import Brain, plan, task
from tests.support.cortex import COMMAND, KEY, cortex_command, function_app, serve
from tests.support.open_responses import check_stream, events_in
from tests.support.processes import Process, clean_environment, eventually, free_port
from tests.support.provider import Say


@pytest.fixture(scope="module", params=["serve", FUNCTIONS_TWICE])
def cortex(request, tmp_path_factory, provider):
    brain, folder = Brain(provider), tmp_path_factory.mktemp("agent")
    config = {
        "agent": {
            "name": "Ada Lace",
            "description": "Writes.",
            "concurrency": {"max_concurrent_sessions_per_user": 9},
        },
        "llm_access": {"default": brain.llm()},
        "task_types": [{"name": "page", "output_format": "html", "human_in_loop": True}],
        "history": {"enabled": True},
        "encryption_keys": "k" * 32,
        "workspace_bash": {"default_workspace": "."},
        "learning": {"complexity_threshold": 0},
    }
    stores = {} if request.param == "serve" else request.getfixturevalue("emulators").settings()
    with (
        function_app(folder, config, flags=["--deliveries", 2], **stores)
        if stores
        else serve(folder, config) as cortex
    ):
        cortex.brain, cortex.is_local = brain, not stores
        yield cortex
        assert "Traceback" not in cortex.process.output, cortex.process.output


@pytest.fixture
def brain(cortex):
    cortex.brain.asked.clear()
    cortex.brain.answers["plan"] = plan(task("a"), task("b", "a"))
    return cortex.brain


def said(text):
    return [{"role": "user", "content": text}]


def test_it_is_a_model_of_its_name_and_streams_only_its_answer(cortex, brain):
    def streamed(text):
        chunks = cortex.openai.chat.completions.create(
            model="Ada Lace", messages=said(text), stream=True
        )
        return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)

    assert "Ada Lace" in [model.id for model in cortex.openai.models.list()]
    assert (streamed("Write it."), streamed("Hi!")) == ("The answer.", "Hello.")
    assert [len(brain.asked[name]) for name in ("plan", "a", "b", "synthesis", "score")] == [1] * 5
    message = cortex.anthropic.messages.create(
        model="cortex-agent", messages=said("Write it."), max_tokens=9
    )
    assert message.content[0].text == "The answer."


def test_a_background_response_shows_its_calls_and_only_its_answer(cortex, brain):
    question = Say(calls=[("AskUser", {"question": "Title?"})])
    brain.answers |= {"plan": plan(task("page"), task("b")), "page": [question, "<p>Owls</p>"]}
    body = {"model": "Ada Lace", "input": "Write a page.", "background": True}
    begun = cortex.http.post("/v1/responses", json=body)
    run = begun.headers["x-cortex-run-id"]

    cortex.answer(run, *cortex.waiting(run), answer="Owls")

    stream = cortex.http.get(f"/v1/responses/{begun.json()['id']}?stream=true")
    call, message = check_stream(events_in(stream))["output"]
    assert (call["name"], call["output"]) == ("AskUser", "Owls")
    assert message["content"][0]["text"] == cortex.run(run)["output"]


def test_a_route_that_takes_only_text_refuses_to_pass_over_private_data(cortex):
    answers = [
        cortex.http.post("/run", json={"input": "Write it.", "privateData": True}),
        cortex.http.post("/api/session", data={"text": "Write it.", "privateData": "true"}),
    ]

    assert [(a.status_code, "privateData" in a.text) for a in answers] == [(400, True)] * 2


def test_a_run_asks_waits_and_gives_its_files_and_a_thread_remembers(cortex, brain):
    brain.answers |= {
        "plan": plan(task("page")),
        "page": [Say(calls=[("AskUser", {"question": "Title?"})]), "<h1>Owls</h1>"],
    }
    ask = {"input": "Write a page.", "user": "ann", "thread": "t"}
    run = cortex.http.post("/v1/runs", json=ask).json()["id"]

    (question,) = cortex.waiting(run)
    assert (question["kind"], cortex.answer(run, question, approved=True).status_code) == (
        "question",
        400,
    )
    cortex.answer(run, question, answer="Owls")
    ended = cortex.finished(run)

    download = cortex.http.get(ended["files"][0]["url"])
    assert (download.text, download.headers["content-disposition"][:10]) == (
        "<h1>Owls</h1>",
        "attachment",
    )
    assert ended["session"]["validation"].keys() == {"passed", "findings"}
    assert {"plan.made", "task.started", "run.paused", "task.finished"} <= {
        e["type"] for e in cortex.events(run)
    }
    cortex.finished(cortex.http.post("/v1/runs", json=ask | {"input": "Write more."}).json()["id"])
    assert [m["content"] for m in brain.asked["plan"][-1]["messages"][1:]] == [
        "Write a page.",
        "Title?",
        "Owls",
        "<h1>Owls</h1>",
        "Write more.",
    ]
    assert (
        eventually(lambda: cortex.http.get("/v1/sessions?user=ann&search=page").json()["data"])[0][
            "session_id"
        ]
        == run
    )
    assert cortex.http.get(f"/v1/sessions/{run}?user=bob").status_code == 404


def test_a_chat_interface_answers_a_question_and_rejoins_its_stream(cortex, brain):
    question = Say(calls=[("AskUser", {"question": "Which bird?"})])
    brain.answers |= {"plan": plan(task("page")), "page": [question, "<p>Herons.</p>"]}
    with httpx.Client(base_url=cortex.url, headers={"origin": cortex.url}, timeout=60) as page:
        page.post("/api/login", json={"key": KEY}).raise_for_status()
        page.headers["x-cortex-user"] = "birder"
        session = start(page, files={"files": ("n.txt", "They wade.")})
        *before, asked = events(page, session, until="clarification_request")

        answer = {"clarification_id": asked["clarification_id"], "answer": "The heron."}
        assert page.post(f"/api/session/{session}/clarify", json=answer).json() == {"ok": True}
        after = events(page, session, after=asked["id"])

        assert (asked["question"], "The heron." in brain.said_to("page")) == ("Which bird?", True)
        assert [e["type"] for e in before + after] == [e["type"] for e in events(page, session)]
        assert (after[-2]["type"], after[-1]["ui_session_id"]) == ("session_end", session)
        again = {"last-event-id": after[-1]["id"]}
        assert page.get(f"/api/session/{session}/events", headers=again).status_code == 204
        assert page.get(f"/api/history/{session}").json()["files"][0]["filename"] == "page.html"
        assert bool(page.get("/api/workspace").json()["path"]) == cortex.is_local


def test_the_folder_and_what_is_learned_are_not_for_other_tenants(cortex, brain):
    brain.answers["plan"] = plan(task("a", type="made_up_here"))
    other = cortex.key(role="operator", tenant="other") | {"x-cortex-user": "ann"}

    own = {"x-cortex-user": "ann"}

    def after(headers):
        answer = cortex.http.post("/v1/agent/mcp", json={"input": "Write it."}, headers=headers)
        assert answer.json() == {"output": "a is done"}
        return "made_up_here" in brain.said_to(
            "plan"
        ), "workspace_bash__list_dir" in brain.tools_of("a")

    unapproved = [after(own), after(own)]
    cortex.http.post("/v1/deltas/made_up_here/apply").raise_for_status()

    assert [*unapproved, after(own), after(other)] == [
        (False, cortex.is_local),
        (False, cortex.is_local),
        (True, cortex.is_local),
        (False, False),
    ]
    body = {"mcpConfig": {"s": {"url": "http://127.0.0.1:1/mcp"}}, "input": "Write it."}
    assert "allow_user_tool_servers" in cortex.http.post("/v1/runs", json=body).text


def test_schedules_are_made_changed_and_kept_from_other_tenants(cortex):
    body = {"name": "daily", "cron": "30 9 * * mon-fri", "timezone": "Asia/Tokyo", "input": "Hi!"}

    made = cortex.http.post("/v1/schedules", json=body).json()

    assert (made["entity"], made["next_at"] % 86_400) == ("Ada-Lace", 1800)
    assert cortex.http.post("/v1/schedules", json=body).status_code == 409
    for field, value in (
        ("cron", "61 * * * *"),
        ("cron", "0 0 30 2 *"),
        ("timezone", "Asia/Tokio"),
        ("overlapp", "skip"),
    ):
        assert (
            cortex.http.patch("/v1/schedules/daily", json={field: value}).json()["error"]["param"]
            == field
        )
    assert (
        cortex.http.patch("/v1/schedules/daily", json={"enabled": False}).json()["next_at"] is None
    )
    assert (
        cortex.http.get(
            "/v1/schedules/daily", headers=cortex.key(role="service", tenant="x")
        ).status_code
        == 404
    )
    assert (
        cortex.http.get("/v1/schedules", headers=cortex.key(role="user", user="u")).status_code
        == 403
    )
    cortex.http.delete("/v1/schedules/daily")
    assert cortex.http.get("/v1/schedules").json()["data"] == []


@pytest.mark.parametrize("is_stdio", [False, True])
async def test_a_published_agent_is_a_real_mcp_tool(tmp_path, provider, is_stdio):
    config = {"agent": {"name": "Ada"}, "llm_access": {"default": Brain(provider).llm()}}
    (tmp_path / "cortex.yaml").write_text(json.dumps(config))
    command, port = [*COMMAND, "publish", "mcp"], free_port()
    with ExitStack() as stack:
        if is_stdio:
            door = stdio_client(
                StdioServerParameters(
                    command=sys.executable, args=[*command[1:], "--stdio"], cwd=tmp_path
                ),
                stack.enter_context((tmp_path / "log").open("w")),
            )
        else:
            stack.enter_context(
                Process([*command, "--port", port], tmp_path / "log", cwd=tmp_path, forks=True)
            ).wait_for("listening")
            door = f"http://127.0.0.1:{port}/mcp"
        async with Client(door) as client:
            (tool,) = (await client.list_tools()).tools
            result, empty = [
                await client.call_tool(tool.name, {"request": text}) for text in ("Hi!", "")
            ]

    assert (tool.name, result.content[0].text, empty.is_error) == ("Ada", "a is done", True)


@pytest.mark.slow
def test_run_asks_in_the_terminal_and_dev_picks_up_edits(tmp_path, provider):
    brain = Brain(
        provider,
        page=[Say(calls=[("AskUser", {"question": "Title?"})]), "<h1>Owls</h1>"],
        plan=plan(task("page")),
    )
    config = {
        "agent": {"name": "One"},
        "llm_access": {"default": brain.llm()},
        "storage": {"result_ttl_seconds": 0.1},
        "lease_seconds": 1,
    }
    config["task_types"] = [{"name": "page", "output_format": "html", "human_in_loop": True}]
    (file := tmp_path / "cortex.yaml").write_text(json.dumps(config))

    done = cortex_command(tmp_path, "run", "Write a page.", "--output", "out", stdin="Owls\n")

    assert (done.stdout, "Title?" in done.stderr, (tmp_path / "out" / "page.html").exists()) == (
        "<h1>Owls</h1>\n",
        True,
        True,
    )
    command = [*COMMAND, "dev", "--port", port := free_port()]
    env = clean_environment(CORTEX_CONFIG_FILE=str(file), CORTEX_DATA_DIR=str(tmp_path / ".cortex"))
    with Process(command, tmp_path / "log", cwd=tmp_path / "out", env=env, forks=True) as dev:
        dev.wait_for("One (default)")
        eventually(lambda: not httpx.get(f"http://127.0.0.1:{port}/v1/runs").json()["data"])
        file.write_text("agent: [")
        dev.wait_for("Mend that")
        assert httpx.get(f"http://127.0.0.1:{port}/health").is_success
        file.write_text(json.dumps(config | {"agent": {"name": "Two"}}))
        dev.wait_for("Two (default)")
