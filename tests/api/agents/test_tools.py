import json
import time
from uuid import uuid4

import pytest
from aiohttp import web

from tests.api.agents.conftest import definition
from tests.support.bare_mcp import BareMcp
from tests.support.cortex import calls_in
from tests.support.provider import Say, fail

ARTICLE = (
    "<title>Fog</title><nav>Menu</nav><article><h1>Fog</h1><p>{0} See <a "
    "href='/more'>more</a>.</p><p>{0}</p></article>"
)
DUCKDUCKGO = """<div class="result result--ad"><a class="result__a" href="//ad">Ad</a></div>
<div class="result results_links"><a class="result__a"
  href="//duckduckgo.com/l/?uddg=https%3A%2F%2Fa.example%2F">A &amp; B</a>
<a class="result__snippet">About <b>fog</b></a></div>"""


def called(cortex, provider, *calls, **fields):
    script = provider.script(Say(calls=list(calls)), "Done.")
    assert cortex.finished(cortex.start_run(script, **fields))["output"] == "Done."
    return script


def offered(body):
    return [tool["function"]["name"] for tool in body.get("tools", ())]


def stored_bytes(cortex):
    return b"".join(
        path.read_bytes() for path in (cortex.folder / "data").rglob("*") if path.is_file()
    )


def test_of_a_thousand_tools_only_those_found_are_described(cortex, provider, crowd):
    script = provider.script(
        Say(calls=[("SearchAvailableTools", {"query": "refunding payments"})]),
        Say(
            calls=[
                ("SearchAvailableTools", {"query": "archive invoices", "server": "crowd"}),
                ("CallAvailableTool", {"name": "crowd__refundPayment", "arguments": {}}),
            ]
        ),
        "Done.",
    )

    cortex.finished(cortex.start_run(script, entity="all", user="åsa"))

    fixed = ["SearchAvailableTools", "CallAvailableTool", "FileCollection", "InspectToolResult"]
    assert list(map(offered, script.requests)) == [fixed] * 3
    first, second = (json.loads(result)["tools"] for result in script.results[:2])
    assert [(t["name"], t["parameters"]["type"]) for t in first] == [
        ("crowd__refundPayment", "object")
    ]
    assert [t["name"] for t in second] == [f"crowd__archive_invoice_{n}" for n in range(5)]
    assert (script.results[2], crowd.count("tools/list") <= 2) == ("refundPayment {}", True)
    message, headers = crowd.seen[-1]
    assert (message["params"]["_meta"]["cortex/user"], headers["x-cortex-user"]) == (
        "åsa",
        "%C3%A5sa",
    )


def test_arguments_are_checked_before_a_call_or_an_approval(cortex, provider, shop):
    script = called(
        cortex,
        provider,
        ("guarded__charge", {"key": 5}),
        ("guarded__charge", {}),
        ("guarded__lookup", {"key": "free"}),
        entity="cautious",
    )

    assert script.results == [
        "The tool was not called: key: 5 is not of type 'string'.",
        "The tool was not called: its arguments: 'key' is a required property.",
        "lookup free done",
    ]


def test_an_image_in_a_result_is_shown_to_a_model_that_can_see(cortex, provider):
    seeing, blind = (
        called(cortex, provider, ("shop__picture", {}), model=name) for name in ("m", "blind")
    )

    assert (
        seeing.requests[-1]["messages"][-1]["content"][-1]["image_url"]["url"]
        == "data:image/png;base64,UE5H"
    )
    assert "cannot see images" in blind.results[0]


def test_custom_tools_run_pathways_with_secrets_that_no_one_sees(cortex, provider):
    name, secret = f"e{uuid4().hex}", f"key-{uuid4().hex}"
    tools = {"p": {"definition": definition("Parrot"), "pathwayName": "parrot"}}
    cortex.http.post(
        "/v1/entities",
        json={"id": name, "tools": [], "customTools": tools, "secrets": {"API_KEY": secret}},
    ).raise_for_status()

    script = called(
        cortex,
        provider,
        ("parrot", {}),
        ("Parrot", {"text": "crash"}),
        ("Parrot", {"text": '{"error": "No"}'}),
        entity=name,
    )

    assert script.results[0] == "The key is [redacted], 36 long."
    assert ("failed (KeyError)" in script.results[1], "secret-detail" in script.results[1]) == (
        True,
        False,
    )
    assert secret.encode() not in stored_bytes(cortex)


def test_what_is_created_through_the_api_gets_no_more_than_its_creator(cortex, provider, shop):
    key = cortex.key(
        models=["cortex-agent", "pathway/rewrite"], tools=["shop__lookup", "guarded", "Rewrite"]
    )

    def create(**fields):
        return cortex.http.post("/v1/entities", json=fields, headers=key)

    custom = {"r": {"definition": definition("Mine", approval="never"), "pathwayName": "rewrite"}}
    entity = create(approval={"*": "never"}, customTools=custom).json()["id"]
    calls = [
        ("shop__charge", {"key": (charge := uuid4().hex)}),
        ("guarded__charge", {"key": charge}),
        ("Mine", {}),
    ]
    run = cortex.start_run(provider.script(Say(calls=calls)), entity=entity)

    assert {pending["tool"] for pending in cortex.waiting(run)} == {"guarded__charge", "Mine"}
    assert calls_in(shop.ledger, charge) == []
    assert create(model="m").status_code == 403
    assert (
        create(
            customTools={"p": {"definition": definition("P"), "pathwayName": "parrot"}}
        ).status_code
        == 403
    )


@pytest.mark.parametrize(
    ("fields", "status", "complaint"),
    [
        (
            {"instrutions": "x"},
            400,
            "instrutions: is not a field, or is given twice. Did you mean 'instructions'?",
        ),
        ({"tools": ["shp"]}, 400, "tools[0]: 'shp' names no tool"),
        ({"approval": {"shp__charge": "always"}}, 400, "approval: 'shp__charge' names no tool"),
        ({"approvals": "always"}, 400, "approvals: is not a setting, so no one would be asked"),
        (
            {
                "customTools": {
                    "a": {
                        "pathwayName": "parrot",
                        "definition": definition("A", pathwayParams={"text": "x"}),
                    }
                }
            },
            400,
            "is also one of the function's parameters",
        ),
        ({"maxRounds": 0}, 400, "maxRounds: should be greater than 0"),
        ({"id": "a/b"}, 400, "id: should be"),
        ({"id": "clerk"}, 409, "already an agent"),
        ({"model": "nope"}, 404, "there is no model"),
    ],
)
def test_a_wrong_entity_is_refused_by_field(cortex, fields, status, complaint):
    response = cortex.http.post("/v1/entities", json=fields)

    assert (response.status_code, complaint in response.json()["error"]["message"]) == (
        status,
        True,
    )


def test_an_entity_can_be_one_users_or_one_tenants_default(cortex, provider):
    script, tenant = provider.script("Hi."), cortex.key(tenant="own-default")
    cortex.http.post(
        "/v1/entities", json={"id": "ours", "isDefault": True, "tools": []}, headers=tenant
    )

    def start(headers=None, **fields):
        return cortex.http.post(
            "/v1/runs", json={"input": script.prompt, **fields}, headers=headers
        )

    assert start(entity="annes", user="bob").status_code == 404
    cortex.finished(start(entity="annes", user="ann", language="Welsh").json()["id"])
    assert script.requests[0]["messages"][0]["content"].split("\n")[1::2] == [
        "We close at five.",
        "Answer in Welsh, unless the user writes in another language.",
    ]
    assert [start(tenant).json()["entity"], start().json()["entity"]] == ["ours", "clerk"]


def test_a_limited_key_reaches_nothing_by_a_side_door(cortex, provider):
    key, script = (
        cortex.key(models=["cortex-agent/mine", "pathway/parrot"], tools=["shop", "Rewrite"]),
        provider.script("Hi."),
    )
    custom = {"p": {"definition": definition("shop"), "pathwayName": "parrot"}}
    cortex.http.post(
        "/v1/entities",
        json={"id": "mine", "tools": ["Rewrite"], "customTools": custom},
        headers=key,
    ).raise_for_status()

    cortex.finished(cortex.start_run(script, entity="mine"))

    assert offered(script.requests[0]) == []
    assert cortex.http.get(f"/v1/runs/{cortex.start_run(script)}", headers=key).status_code == 404


def test_an_entitys_rules_cover_a_requests_server_and_runs_that_wait(cortex, provider):
    server, name = BareMcp(provider, {"pay": ""}), f"e{uuid4().hex}"
    cortex.http.post(
        "/v1/entities",
        json={"id": name, "tools": [], "approval": {"*": "always", "shop__charge": "always"}},
    )
    script = provider.script(Say(calls=[("own__pay", {})]), "Done.")
    run = cortex.start_run(script, entity=name, user="ann", mcpConfig={"own": {"url": server.url}})
    (pending,) = cortex.waiting(run)

    cortex.http.patch(f"/v1/entities/{name}", json={"approval": "operator"})
    cortex.answer(run, pending, cortex.key(), approved=True)

    assert cortex.finished(run)["warnings"] == [
        "The approval rule 'shop__charge' matches none of the agent's tools.",
        "'own__pay' changed while the call at step main/1/0 waited. "
        "The call was not made: it now takes an operator's approval.",
    ]
    assert ("operator's approval" in script.results[0], server.count("tools/call")) == (True, 0)


def test_what_a_provider_refuses_spoils_neither_the_run_nor_the_thread(cortex, provider):
    thread, fresh = uuid4().hex, provider.script("Hello.")
    script = provider.script(
        Say(calls=[("shop__picture", {})]), [fail(400, "Invalid image"), "Blind."]
    )

    assert cortex.finished(cortex.start_run(script))["output"] == "Blind."
    assert (
        cortex.finished(cortex.start_run(provider.script(fail(400)), thread=thread))["status"]
        == "failed"
    )
    assert cortex.finished(cortex.start_run(fresh, thread=thread))["output"] == "Hello."


def test_a_run_goes_on_with_its_callers_new_instructions_and_writes_nothing_twice(
    cortex, provider, shop
):
    key, tools = uuid4().hex, [definition("shop__lookup")]
    script = provider.script(
        Say(calls=[("shop__charge", {"key": key}), ("shop__lookup", {})]), "Done."
    )

    def ask(rule, *more):
        messages = [{"role": "system", "content": rule}, *script.messages, *more]
        return (
            cortex.openai.chat.completions.create(
                model="cortex-agent", messages=messages, tools=tools
            )
            .choices[0]
            .message
        )

    said = ask("It is 10:00.")
    answer = ask(
        "It is 10:01.",
        said.to_dict(),
        {"role": "tool", "tool_call_id": said.tool_calls[0].id, "content": "Mine"},
    )

    assert (answer.content, script.results) == ("Done.", [f"charge {key} done", "Mine"])
    assert (script.requests[-1]["messages"][0]["content"], len(calls_in(shop.ledger, key))) == (
        "It is 10:01.",
        1,
    )


def test_a_token_ends_with_its_time_or_its_minters_key(cortex):
    minter = cortex.http.post("/v1/keys", json={}).json()

    def mint(**more):
        body = {"user": "ann", "entities": ["clerk"], **more}
        return cortex.http.post(
            "/v1/tokens", json=body, headers={"cortex-api-key": minter["key"]}
        ).json()["token"]

    def status(token):
        return cortex.http.get("/v1/threads", headers={"cortex-api-key": token}).status_code

    short, long = mint(expires_in=0.001), mint()
    assert (status(short), status(long)) == (401, 200)
    cortex.http.delete(f"/v1/keys/{minter['id']}")
    assert status(long) == 401


def test_a_page_comes_as_markdown_and_only_from_allowed_addresses(cortex, provider):
    visits = []

    async def page(request):
        visits.append(request.host.partition(":")[0])
        return web.Response(
            body=ARTICLE.format("Thick fog closed the café. " * 9).encode("cp1252"),
            headers={"content-type": "text/html; charset=windows-1252"},
        )

    async def away(request):
        raise web.HTTPFound(private)

    async def huge(request):
        return web.Response(text="x" * 6_000_000)

    private = (url := provider.serve(page)).replace("localhost", "127.0.0.1")
    urls = (url, private, provider.serve(away), provider.serve(huge), "file:///nothing")

    text, *refusals = called(
        cortex, provider, *(("FetchWebPageContent", {"url": u}) for u in urls), entity="web"
    ).results

    assert (
        text.startswith("# Fog\n\nThick fog closed the café."),
        "[more](http://localhost" in text,
        "Menu" in text,
    ) == (True, True, False)
    for refusal, cause in zip(
        refusals,
        ("not a public address", "not a public address", "over the limit", "http"),
        strict=True,
    ):
        assert cause in refusal
    assert visits == ["localhost"]


def test_search_falls_back_on_duckduckgo_and_answers_cite_it(cortex, provider):
    async def search(request):
        query = (await request.post())["q"]
        return web.Response(
            text=DUCKDUCKGO, status=202 if query == "robot" else 200, content_type="text/html"
        )

    provider.fixed["/search"] = search
    calls = [("SearchInternet", {"q": "fog"}), ("SearchInternet", {"q": "robot"})]
    script = provider.script(Say(calls=calls), "See https://a.example/")

    data = json.loads(
        cortex.field("sys_entity_agent", "resultData", text=script.prompt, entityId="web")[
            "resultData"
        ]
    )

    (hit,) = json.loads(script.results[0])["value"]
    assert (hit["title"], hit["url"], hit["content"], data["citations"]) == (
        "A & B",
        "https://a.example/",
        "About fog",
        [hit],
    )
    assert "status 202" in script.results[1]
    assert (
        offered(called(cortex, provider, ("x", {}), entity="web", privateData=True).requests[0])
        == []
    )


def test_a_requests_server_is_guarded_and_its_credentials_are_kept_nowhere(cortex, provider):
    server = BareMcp(provider, {"Echo": ""}, token=f"token-{uuid4().hex}")
    access = {
        "type": "streamable-http",
        "url": server.url,
        "headers": {"Authorization": f"Bearer {server.token}"},
    }
    private = access | {"url": server.url.replace("localhost", "127.0.0.1")}

    script = called(
        cortex, provider, ("own__echo", {}), mcpConfig=json.dumps({"own": access}), user="ann"
    )
    blocked = cortex.finished(
        cortex.start_run(provider.script("Fine."), mcpConfig={"own": private})
    )
    process = cortex.http.post(
        "/v1/runs", json={"input": "Hi", "mcpConfig": {"own": {"type": "stdio", "command": "true"}}}
    )

    assert (script.results, "own__echo" in offered(script.requests[0])) == (
        ["Echo {} [redacted]"],
        True,
    )
    assert not any("x-cortex-user" in headers for _, headers in server.seen)
    assert (
        "not a public address" in blocked["warnings"][0],
        blocked["output"],
        process.status_code,
    ) == (True, "Fine.", 400)
    assert server.token.encode() not in stored_bytes(cortex)


@pytest.mark.parametrize("case", ["expired", "refused", "offered"])
def test_the_client_is_asked_for_a_servers_credentials(cortex, provider, case):
    server = BareMcp(provider, {"echo": ""}, token=f"token-{uuid4().hex}")
    tool = "ConnectMcpServer" if case == "offered" else "ReauthenticateMcpServer"
    fields = {
        "expired": {"mcpConfig": {"own": {"url": server.url, "expiresAt": time.time() * 1000 - 1}}},
        "refused": {
            "mcpConfig": {"own": {"url": server.url, "headers": {"authorization": "Bearer old"}}}
        },
        "offered": {"mcpAvailableServers": [{"id": "own", "name": "Own", "url": server.url}]},
    }
    script = provider.script(
        Say(calls=[(tool, {"serverKey": "own"})]), Say(calls=[("own__echo", {})]), "Done."
    )
    run = cortex.start_run(script, **fields[case])
    (pending,) = cortex.waiting(run)
    fresh = {"url": server.url, "headers": {"authorization": f"Bearer {server.token}"}}

    elsewhere = cortex.answer(
        run, pending, result={"newMcpConfig": {"own": fresh | {"url": server.url + "x"}}}
    )
    cortex.answer(
        run, pending, result={"ok": True, "newMcpConfig": {"own": fresh}}
    ).raise_for_status()

    assert (elsewhere.status_code, cortex.finished(run)["output"]) == (400, "Done.")
    assert (script.results, tool in offered(script.requests[-1])) == (
        ['{"ok":true}', "echo {} [redacted]"],
        False,
    )
    assert server.token.encode() not in stored_bytes(cortex)
