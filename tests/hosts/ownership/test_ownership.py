"""Whose data is whose, retries, and deletion. One file, so that one server serves it all."""

import json
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx
import openai
import pytest
from aiohttp import web

from tests.api.thread_chat.conftest import GOOGLE, REDIRECT, plan
from tests.hosts.ownership.conftest import places_of, say
from tests.hosts.users.conftest import unzipped
from tests.support.cortex import KEY, calls_in, cortex_command
from tests.support.processes import eventually
from tests.support.provider import Say

HELLO = [{"role": "user", "content": "Hello."}]
ASK = "What is my locker code?"
SECRET = "whsec_" + "a" * 32


def code(word):
    return f"My locker code is {word}."


def as_user(name):
    return {"x-cortex-user": name}


def test_requests_that_name_no_user_have_no_personal_memory(cortex, word):
    first, second = cortex.key(), cortex.key()

    told = say(cortex, first, code(word))

    assert "names no user" in told["warnings"][0]
    for caller in (first, second, {}):
        assert word not in say(cortex, caller, ASK)["output"]


def test_an_entity_may_share_one_memory_among_them_but_not_with_users(cortex, word):
    say(cortex, cortex.key(), code(word), "wiki")
    say(cortex, as_user("ann"), code(f"ann{word}"), "wiki")

    recalled = say(cortex, cortex.key(), ASK, "wiki")["output"]

    assert word in recalled
    assert f"ann{word}" not in recalled
    assert code(word) not in say(cortex, as_user("ann"), ASK, "wiki")["output"]
    stats = [cortex.http.get(f"/api/stats?namespace=wiki&user={user}") for user in ("", "ann")]
    assert [each.json()["is_shared"] for each in stats] == [True, False]


def test_a_sign_in_and_the_chat_command_are_each_one_person(cortex, word):
    own, other = (cortex.key()["cortex-api-key"] for _ in range(2))
    chat = ("chat", "--url", cortex.url, "--entity", "mind")
    cortex_command(cortex.folder, *chat, code(word), CORTEX_API_KEY=own)

    answers = []
    for key in (own, other, KEY):
        with httpx.Client(base_url=cortex.url) as browser:
            browser.post("/api/login", json={"key": key}).raise_for_status()
            body = {"model": "cortex-agent/mind", "messages": [{"role": "user", "content": ASK}]}
            answers.append(browser.post("/v1/chat/completions", json=body).raise_for_status().text)

    assert [word in answer for answer in answers] == [True, False, False]


def test_what_is_made_with_no_user_is_its_keys_and_its_replacements(cortex, word):
    made = cortex.http.post("/v1/keys", json={}).json()
    own, other, http = {"cortex-api-key": made["key"]}, cortex.key(), cortex.http
    run = say(cortex, own, word, "plain", thread=word)["id"]
    file = http.post("/v1/files", files={"file": ("a.txt", word)}, headers=own).json()["id"]
    http.put("/v1/workspaces/coder/files/note", content=word, headers=own).raise_for_status()
    http.post("/api/observe", json={"text": code(word)}, headers=own).raise_for_status()
    http.post("/rest/note", json={"text": word, "contextId": "c"}, headers=own).raise_for_status()
    asked = {"model": "parrot", "input": word}
    response = http.post("/v1/responses", json=asked, headers=own).json()["id"]
    paths = [
        *("/v1/runs", f"/v1/runs/{run}", "/v1/threads", f"/v1/threads/{word}/messages"),
        *(f"/v1/files/{file}/content", "/v1/workspaces/coder/files/note"),
        *("/api/search?q=locker+code", f"/v1/responses/{response}"),
    ]

    def seen_by(headers):
        seen = [
            word in http.get(path, headers=headers).text.replace(f"'{word}'", "") for path in paths
        ]
        noted = http.post("/rest/note", json={"text": "?", "contextId": "c"}, headers=headers)
        return [*seen, word in noted.text]

    assert not any(seen_by(other))
    assert all(seen_by(own))
    http.delete(f"/v1/keys/{made['id']}").raise_for_status()
    assert all(seen_by(cortex.key(replaces=made["id"])))
    assert all(seen_by(as_user(made["id"])))  # The operator, naming the key.
    assert http.get("/v1/threads", headers=other | as_user(made["id"])).status_code == 403
    assert http.get(f"/v1/threads/{word}").json()["owner"] == made["id"]


def test_two_keys_have_threads_and_idempotency_keys_of_their_own(cortex, word):
    first, second = (cortex.key() | {"idempotency-key": word} for _ in range(2))
    say(cortex, {}, f"operator {word}", "plain", thread=word)
    say(cortex, first, f"first {word}", "plain", thread=word)

    assert say(cortex, second, "Hello.", "plain", thread=word)["output"] == "Hello."
    assert cortex.http.delete(f"/v1/threads/{word}", headers=cortex.key()).status_code == 404


@pytest.mark.parametrize("is_async", [False, True])
def test_a_context_id_that_cortex_made_up_is_no_user(cortex, word, is_async):
    key = cortex.key()
    person = key | {"x-cortex-person": "true"}

    def tell(headers, text):
        body = {"text": text, "entityId": "mind", "async": is_async}
        answer = cortex.http.post("/rest/sys_entity_agent", json=body, headers=headers)
        assert answer.headers["x-cortex-context-id"]
        return cortex.finished(answer.text)["output"] if is_async else answer.text

    tell(key, code(word))
    assert not any("memory" in place for place in places_of(cortex, word))
    tell(person, code(word))
    assert word in tell(person, ASK)


def test_a_keys_thread_is_one_context_ids_and_is_erased_with_it(cortex, word):
    key, ann = cortex.key(), word[:9]
    for thread, text in (("t", code(word)), ("u", f"My dog is called x{word[::-1]}.")):
        run = say(cortex, key, text, thread=thread, contextId=ann)
        cortex.http.delete(f"/v1/runs/{run['id']}").raise_for_status()
    bobs = {"input": ASK, "entity": "mind", "thread": "t", "contextId": "bob"}

    assert cortex.http.post("/v1/runs", json=bobs, headers=key).status_code == 409
    assert word.encode() in b"".join(
        unzipped(cortex.http.get(f"/v1/users/{ann}/export").content).values()
    )
    assert {*erase(cortex, as_user(ann), everything=True)["redacted"]["threads"]} == {"t", "u"}
    assert places_of(cortex, word) == set()


def test_a_schedule_stays_its_keys_when_an_operator_edits_it(cortex, word):
    key, other, path = cortex.key(), cortex.key(), f"/v1/schedules/{word}"
    schedule = {"name": word, "cron": "@yearly", "input": "Hello.", "entity": "plain"}
    cortex.http.post("/v1/schedules", json=schedule, headers=key).raise_for_status()

    paused = cortex.http.patch(path, json={"enabled": False}).json()

    assert (paused["enabled"], paused["user"]) == (False, None)
    assert cortex.http.get(path, headers=other).status_code == 404
    assert cortex.http.patch(path, json={"enabled": True}, headers=key).json()["enabled"]


def test_a_context_id_cannot_stand_for_a_key(cortex):
    body = {"input": ASK, "entity": "mind", "contextId": "key_" + "0" * 16}

    assert cortex.http.post("/v1/runs", json=body, headers=cortex.key()).status_code == 400


SPELLINGS = {
    "header": lambda user: {"headers": as_user(user)},
    "query": lambda user: {"params": {"user": user}},
    "userId": lambda user: {"params": {"userId": user}},
    "user": lambda user: {"body": {"user": user}},
    "safety_identifier": lambda user: {"body": {"safety_identifier": user}},
    "metadata": lambda user: {"body": {"metadata": {"user_id": user}}},
}
PAID = {
    "/v1/chat/completions": {"model": "m", "messages": HELLO},
    "/v1/messages": {"model": "m", "messages": HELLO, "max_tokens": 9},
    "/v1/responses": {"model": "m", "input": "Hello."},
    "/v1/completions": {"model": "m", "prompt": "Hello."},
    "/rest/note": {"text": "Hello."},
    "/rest/sys_entity_agent": {"text": "Hello.", "entityId": "plain"},
    "/v1/runs": {"input": "Hello.", "entity": "plain"},
    "/graphql": {"query": '{ note(text: "Hello.") { result } }'},
}


def post(cortex, path, headers=None, params=None, body=None):
    return cortex.http.post(path, json=PAID[path] | (body or {}), headers=headers, params=params)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_names_the_user_on_each_route(cortex, spelling):
    cortex.http.put("/v1/budgets", json={"user": "broke", "daily": 0}).raise_for_status()
    named = SPELLINGS[spelling]("broke")
    other = {"params": {"user": "bob"}} if "params" not in named else {"headers": as_user("bob")}

    for path in PAID:
        assert "budget" in post(cortex, path, **named).text, path
        assert post(cortex, path, **named, **other).status_code == 400, path


def test_a_pathways_own_parameter_and_a_session_tag_name_nobody(cortex):
    ann = cortex.key(user="ann")
    tag = {"metadata": {"user_id": json.dumps({"device_id": "a" * 64, "session_id": "1"})}}

    assert cortex.http.post("/rest/greet", json={"user": "Bob"}, headers=ann).text == "Hi Bob"
    assert post(cortex, "/v1/messages", ann, body=tag).status_code == 200
    assert post(cortex, "/v1/messages", ann, body={"user": "bob"}).status_code == 403


def test_one_key_keeps_two_users_apart_however_they_are_named(cortex, word):
    http, handler = cortex.http, "/api/CortexFileHandler"
    turn = {"entityId": "plain", "thread": word}
    cortex.rest("sys_entity_agent", text=code(word), user="ann", **turn).raise_for_status()
    http.post("/api/observe?user=ann", json={"text": code(word)}).raise_for_status()
    # A form's fields are sent before its files, unless they are given as files without names.
    form = [("file", ("a.txt", word)), ("hash", (None, "h")), ("user", (None, "ann"))]
    http.post(handler, files=form).raise_for_status()
    asked = {"model": "parrot", "input": word, "safety_identifier": "ann"}
    response = http.post("/v1/responses", json=asked).json()["id"]
    query = {"name": "query", "arguments": {"text": ASK}}
    search = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": query}

    def found_by(user):
        again = asked | {"input": "?", "previous_response_id": response, "safety_identifier": user}
        mcp = http.post(f"/mcp?user={user}", json=search, headers={"accept": "application/json"})
        return [
            word in cortex.rest("sys_entity_agent", text=ASK, user=user, **turn).text,
            word in mcp.text,
            http.get(f"{handler}?checkHash=true&hash=h&user={user}").is_success,
            word in http.post("/v1/responses", json=again).text,
        ]

    assert (found_by("bob"), found_by("ann")) == ([False] * 4, [True] * 4)


def test_a_user_in_the_body_counts_on_a_route_that_reads_none(cortex):
    run = say(cortex, as_user("ann"), "Hello.", "plain")["id"]

    assert cortex.http.post(f"/v1/runs/{run}/cancel", json={"user": "bob"}).status_code == 404


def test_a_narrow_key_reaches_no_run_or_response_of_what_it_may_not_use(cortex, word):
    narrow, http = cortex.key(models=["m", "pathway/greet"]), cortex.http
    run = cortex.rest("note", text=word, user="ann", **{"async": True}).text
    own = http.post("/rest/greet", json={"async": True}, headers=narrow).text
    asked = {"model": "parrot", "input": word, "user": "ann"}
    response = http.post("/v1/responses", json=asked).json()["id"]

    listed = http.get("/v1/runs", headers=narrow).json()["data"]

    assert [view["id"] for view in listed] == [cortex.run(own)["id"]]
    for path in (f"/v1/runs/{run}", f"/v1/responses/{response}"):
        assert http.get(path, headers=narrow).status_code == 404
        assert http.delete(path, headers=narrow).status_code == 404


def test_a_narrow_key_reads_no_thread_that_another_entity_took_part_in(cortex, word):
    narrow = cortex.key(models=["cortex-agent/plain"]) | as_user("ann")
    for entity in ("coder", "plain"):
        say(cortex, as_user("ann"), "Hello.", entity, thread=word)

    assert cortex.http.get(f"/v1/threads/{word}/messages", headers=narrow).status_code == 404


def test_a_google_account_takes_one_person(cortex, provider, google):
    person, account = {"x-cortex-person": "true"}, google.account("me@example.com")
    connect = f"{GOOGLE}/connect"

    refused = cortex.http.post(connect, json={"code": account.code(REDIRECT)})
    connected = cortex.http.post(connect, json={"code": account.code(REDIRECT)}, headers=person)
    script = provider.script(Say(calls=[("google_gmail", {})]), "Done.")
    cortex.finished(cortex.start_run(script, entity="mailer"))

    assert (refused.status_code, connected.status_code) == (400, 200)
    assert "names no user" in script.results[0]
    states = [
        cortex.http.get(f"{GOOGLE}/status", headers=h) for h in (person, cortex.key() | person)
    ]
    assert [state.json()["connected"] for state in states] == [True, False]


@pytest.mark.parametrize(
    "field",
    [{"contextKey": "k"}, {"fileAccessPlan": [{"workspaceId": "w"}]}, {"private_data": True}],
)
def test_a_field_that_would_narrow_a_run_is_refused_if_it_cannot(cortex, field):
    chat = {"model": "cortex-agent/plain", "messages": HELLO}
    for path, body in (
        ("/rest/sys_entity_agent", {"text": "Hi."}),
        ("/v1/chat/completions", chat),
        ("/v1/agent/threads/t/chat", {"text": "Hi."}),
    ):
        refusal = cortex.http.post(path, json=body | field)
        assert refusal.status_code in (400, 422), path
        assert next(iter(field)) in refusal.text


def test_thread_chat_keeps_a_private_message_out_of_memory(cortex, provider, word):
    for private, text in ((True, code(word)), (False, "I like tea.")):
        script = provider.script([json.dumps(plan() | {"mode": "direct_response"}), "Noted."])
        message = {"text": f"{text} {script.prompt}", "entity": "maker", "privateData": private}
        message["user"] = word[:9]
        cortex.http.post("/v1/agent/threads/t/chat", json=message).raise_for_status()

    kept = cortex.http.get(f"/api/memories?namespace=maker&user={word[:9]}").json()["memories"]

    assert [memory["definition"][:11] for memory in kept] == ["I like tea."]


@pytest.mark.parametrize("change", [None, {"models": ["m"]}])
def test_a_stream_ends_when_its_key_does(cortex, provider, word, change):
    key = cortex.http.post("/v1/keys", json={}).json()
    script = provider.script(Say(calls=[("shop__charge", {"key": word})]), "Done.")
    run = cortex.start_run(script, entity="careful", user="ann")
    cortex.waiting(run)

    headers = {"cortex-api-key": key["key"]}
    with cortex.http.stream("GET", f"/v1/runs/{run}/events", headers=headers) as stream:
        cortex.http.request("PATCH" if change else "DELETE", f"/v1/keys/{key['id']}", json=change)
        heard = stream.read().decode()

    assert ("key_changed" if change else "revoked") in heard
    assert cortex.run(run)["status"] == "waiting"


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
def test_an_sdks_retry_joins_its_run_and_a_second_request_does_not(
    cortex, provider, shop, word, sdk
):
    script = provider.script(Say(calls=[("shop__charge", {"key": word, "seconds": 0.6})]), "Done.")
    options = {"api_key": KEY, "timeout": 0.3, "max_retries": 8}
    asked = {"model": "cortex-agent/clerk", "messages": script.messages, "max_tokens": 99}
    if sdk == "openai":
        client = openai.OpenAI(base_url=f"{cortex.url}/v1", **options)
        create = client.chat.completions.with_raw_response.create
    else:
        client = anthropic.Anthropic(base_url=cortex.url, **options)
        create = client.messages.with_raw_response.create

    with client:
        first = create(**asked)
        writes = len(calls_in(shop.ledger, word))
        second = create(**asked)

    assert first.retries_taken > 0
    assert first.headers["x-cortex-run-id"] != second.headers["x-cortex-run-id"]
    assert (writes, len(calls_in(shop.ledger, word))) == (1, 2)


def test_the_retry_of_a_request_that_was_turned_away_gets_no_earlier_answer(cortex):
    key = cortex.http.post("/v1/keys", json={"requests_per_minute": 1}).json()
    body = {"model": "cortex-agent/plain", "messages": HELLO}

    def attempt(number):
        headers = {"cortex-api-key": key["key"], "x-stainless-retry-count": str(number)}
        return cortex.http.post("/v1/chat/completions", json=body, headers=headers)

    earlier = [attempt(0)]
    while earlier[-1].is_success:  # A new minute may have begun.
        earlier.append(attempt(0))
    cortex.http.patch(f"/v1/keys/{key['id']}", json={"requests_per_minute": None})

    assert attempt(1).headers["x-cortex-run-id"] != earlier[-2].headers["x-cortex-run-id"]


def test_a_retry_gets_the_answer_that_used_up_its_budget(cortex, word):
    cortex.http.put("/v1/budgets", json={"user": word, "daily": 1e-7}).raise_for_status()
    body = {"model": "cortex-agent/plain", "messages": HELLO, "user": word}

    first, retry, second = (
        cortex.http.post("/v1/chat/completions", json=body, headers={"x-stainless-retry-count": n})
        for n in "010"
    )

    assert [answer.status_code for answer in (first, retry, second)] == [200, 200, 429]
    assert retry.headers["x-cortex-run-id"] == first.headers["x-cortex-run-id"]


def test_of_two_requests_with_one_idempotency_key_the_accepted_ones_webhook_is_told(
    cortex, provider
):
    told = {}

    def hook(name):
        async def receive(request):
            told[(await request.json())["data"]["id"]] = name
            return web.Response()

        return {"url": provider.serve(receive), "secret": SECRET}

    def start(key, name):
        body = {"input": "Hello.", "entity": "plain", "webhook": hooks[name]}
        return name, cortex.http.post("/v1/runs", json=body, headers={"idempotency-key": key})

    hooks, accepted = {name: hook(name) for name in "ab"}, {}
    with ThreadPoolExecutor(2) as pool:
        for number in range(8):
            answers = pool.map(start, [f"hook-{number}"] * 2, "ab")
            ((run, name),) = [(a.json()["id"], name) for name, a in answers if a.is_success]
            accepted[run] = name

    eventually(lambda: len(told) == len(accepted))
    assert told == accepted


def test_deleting_a_thread_deletes_what_came_of_it_and_nothing_else(cortex, provider, word):
    ann, other = as_user(word[:9]), f"other{word[9:]}"
    calls = [
        ("FileCollection", {"operation": "create", "name": "a.txt", "content": word}),
        ("CreateMedia", {"type": "image", "prompt": word}),
        ("memory__observe", {"text": f"Their dog is called {word}."}),
        ("memory__believe", {"new_definition": f"They trust {word}."}),
    ]
    script = provider.script(Say(calls=calls), "Done.")
    made = say(cortex, ann, f"{code(word)} {script.prompt}", "maker", thread="t")
    asked = {"model": "cortex-agent/plain", "input": f"Is it {word}?", "thread": "t"}
    cortex.http.post("/v1/responses", json=asked, headers=ann).raise_for_status()
    say(cortex, ann, f"I live in {other}.", "mind", thread="kept")
    files = [cortex.http.get(f"/v1/files/{file['id']}").json() for file in made["files"]]
    assert [file["expires_at"] for file in files] == [None, None]

    cortex.http.delete("/v1/threads/t", headers=ann).raise_for_status()

    assert places_of(cortex, word) == set()
    assert [cortex.http.get(f"/v1/files/{file['id']}").status_code for file in files] == [404] * 2
    assert other in say(cortex, ann, "Where do I live?")["output"]


def test_deleting_a_thread_leaves_the_same_words_where_the_user_said_them_too(cortex, word):
    ann, asked = as_user(word[:9]), "Please sum up our refund policy."
    for thread, text in (("gone", asked), ("same", asked), ("longer", f"{asked} For Spain.")):
        say(cortex, ann, text, thread=thread, model="m")
    say(cortex, ann, code(word), thread="gone", model="m")
    paths = [f"/v1/threads/{thread}/messages" for thread in ("same", "longer")]
    before = [cortex.http.get(path, headers=ann).json() for path in paths]
    assert word in say(cortex, ann, ASK, thread="recalled")["output"]

    cortex.http.delete("/v1/threads/gone", headers=ann).raise_for_status()

    assert [cortex.http.get(path, headers=ann).json() for path in paths] == before
    assert places_of(cortex, word) == set()


def test_a_thread_takes_along_its_uploads_and_the_runs_that_its_pathways_began(
    cortex, provider, word
):
    ann = as_user(word[:9])
    own, free = (
        cortex.http.post(
            "/v1/files", files={"file": ("a.txt", text)}, data=data, headers=ann
        ).json()
        for text, data in ((word, {"thread": "t"}), ("Kept.", {}))
    )
    calls = [("ask_mind", {"text": code(word)}), ("draw", {"text": word})]
    script = provider.script(Say(calls=calls), "Done.")
    run = say(cortex, ann, script.prompt, "errand", thread="t", files=[own["id"], free["id"]])
    assert (len(run["files"]), len(cortex.http.get("/v1/runs", headers=ann).json()["data"])) == (
        1,
        3,
    )

    cortex.http.delete("/v1/threads/t", headers=ann).raise_for_status()

    assert places_of(cortex, word) == set()
    assert [f["id"] for f in cortex.http.get("/v1/files", headers=ann).json()["data"]] == [
        free["id"]
    ]


def test_a_thread_that_has_outlived_its_runs_still_takes_its_memories_along(cortex, word):
    key = cortex.key()
    run = say(cortex, key, code(word), thread="t", contextId=word[:9])
    cortex.http.delete(f"/v1/runs/{run['id']}", headers=key).raise_for_status()

    cortex.http.delete("/v1/threads/t", headers=key).raise_for_status()

    assert places_of(cortex, word) == set()


def test_deleting_an_entity_deletes_what_came_of_it_and_spares_other_turns(cortex, word):
    http, ann = cortex.http, as_user(word[:9])
    entity = {"id": "gone", "useMemory": True, "tools": [], "model": "m"}
    http.post("/v1/entities", json=entity).raise_for_status()
    schedule = {"name": "s", "cron": "@yearly", "input": word, "entity": "gone"}
    http.post("/v1/schedules", json=schedule).raise_for_status()
    say(cortex, ann, code(word), "gone", thread="alone")
    say(cortex, ann, "Keep this.", "plain", thread="mixed")
    say(cortex, ann, f"My dog is called {word}.", "gone", thread="mixed")

    http.delete("/v1/entities/gone").raise_for_status()

    assert places_of(cortex, word) == set()
    assert [t["id"] for t in http.get("/v1/threads", headers=ann).json()["data"]] == ["mixed"]
    assert "Keep this." in say(cortex, ann, "And?", None, thread="mixed")["output"]


def erase(cortex, headers, **arguments):
    params = {"name": "erase", "arguments": arguments}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    headers = headers | {"accept": "application/json"}
    result = cortex.http.post("/mcp?namespace=mind", json=body, headers=headers).json()["result"]
    return json.loads(result["content"][0]["text"])


@pytest.mark.parametrize("everything", [True, False])
def test_an_erased_memorys_words_leave_its_runs_and_threads(cortex, word, everything):
    ann = as_user(word[:9])
    told = say(cortex, ann, code(word), thread="told")
    asked = say(cortex, ann, f"{ASK} Say it slowly.", thread="asked")  # So it is stored in pieces.
    say(cortex, ann, "Keep this message.", "plain", thread="other")
    assert word in asked["output"]
    (memory, *_) = cortex.http.get("/api/search?namespace=mind&q=" + word, headers=ann).json()[
        "results"
    ]

    answer = erase(cortex, ann, **({"everything": True} if everything else {"id": memory["id"]}))

    assert places_of(cortex, word) == set()
    assert {*answer["redacted"]["runs"]} == {told["id"], asked["id"]}
    assert cortex.run(told["id"])["output"] == "[erased]"
    assert "Keep this" in cortex.http.get("/v1/threads/other/messages", headers=ann).text
    assert say(cortex, ann, "Hello again.", thread="told")["status"] == "completed"


def test_a_run_that_erases_a_memory_keeps_neither_it_nor_the_request(cortex, provider, word):
    ann = as_user(word[:9])
    say(cortex, ann, code(word), model="m")
    (memory,) = cortex.http.get("/api/memories?namespace=mind", headers=ann).json()["memories"]
    script = provider.script(Say(calls=[("memory__erase", {"id": memory["id"]})]), "Forgotten.")

    run = say(cortex, ann, f"Forget my locker code, {word}. {script.prompt}", model="m", thread="t")

    assert run["output"] == "Forgotten."
    eventually(lambda: not places_of(cortex, word))
