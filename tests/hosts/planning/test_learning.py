"""Deltas, blueprints and history, with their commands."""

import asyncio
import json
import sqlite3
from contextlib import closing
from hashlib import sha256

import pytest

from cortex import Principal, load_config
from shared.features.planning.feature import PlanningFeature
from tests.api.planning.conftest import command
from tests.support.brain import plan, task
from tests.support.provider import Say

EASY = {"complexity_threshold": 0}
NEW = plan(task("a", type="tide_table", purpose="Looks up ${HOME} tides."))
FILE = """\
# Ours.
agent: {name: Ada}   # Keep this.
llm_access: %s
task_types:
  - name: old  # And this.
"""


@pytest.fixture(autouse=True)
def file(tmp_path, brain):
    (file := tmp_path / "cortex.yaml").write_text(FILE % json.dumps({"default": brain.llm()}))
    return file


async def actions(ada, *users, **options):
    return [(await ada.ask(user=user, **options)).of_type("learning")[0].action for user in users]


async def staged():
    listed = json.loads(await command("delta", "review", "--json"))
    return [delta for delta in listed if delta["status"] == "staged"]


async def approve_all():
    await command("delta", "apply", *(delta["name"] for delta in await staged()), "--yes")


async def test_only_an_operator_promotes_a_task_and_rollback_undoes_it(agent, brain):
    brain.answers["plan"] = NEW
    ada = await agent(learning=EASY)
    helper = Principal.agent("helper", delegated_by=Principal.from_user_id("ann"))

    assert await actions(ada, "ann", "ann", "bob") == ["staged"] * 3
    assert await actions(ada, "other", principal=helper) == ["staged"]
    assert await actions(ada, "cy", "dee") == ["staged"] * 2
    assert "tide_table" not in brain.said_to("plan")
    assert [(d["principals"], d["owner"]) for d in await staged()] == [(4, "ann")]
    await command("delta", "apply", "tide_table", "--yes")
    assert await actions(ada, "dee") == ["no_change"]
    assert "- tide_table: Looks up" in brain.said_to("plan")
    assert "applied" in await command("delta", "history")

    assert await command("delta", "rollback") == "No longer applied: tide_table.\n"
    assert await actions(ada, "eve") == ["staged"]
    assert "tide_table" not in brain.said_to("plan")


@pytest.mark.parametrize(
    ("sections", "users", "last"),
    [
        ({"learning": {"complexity_threshold": 0.6}}, "a", "skipped_complexity"),
        ({"learning": {"enabled": False}}, "a", "skipped_disabled"),
        ({"learning": {"validation_threshold": 0.95}}, "a", "skipped_validation"),
        ({"agent": {"interaction_mode": "rpc"}}, [None], "skipped_no_identity"),
        (
            {"agent": {"interaction_mode": "rpc"}, "learning": {"require_user_identity": False}},
            [None],
            "staged",
        ),
    ],
)
async def test_each_setting_of_learning_has_its_effect(agent, brain, sections, users, last):
    brain.answers["plan"] = NEW

    ada = await agent(**sections | {"learning": EASY | sections.get("learning", {})})

    assert (await actions(ada, *users))[-1] == last


async def test_a_delta_is_applied_by_hand_into_the_file_or_rejected(agent, brain, file):
    brain.answers["plan"] = plan(
        *NEW["tasks"], task("b", handler="os.system", tool_servers=["x"]), task("c")
    )
    before, ada = file.read_text(), await agent(learning=EASY)
    await ada.ask()

    assert (
        await ada.apply_delta(),
        "tide_table  staged  1" in await command("delta", "review"),
    ) == ([], True)
    await command("delta", "reject", "c")
    await command("delta", "apply", "--min-confidence", "low", "--write", "--yes")

    assert file.read_text().startswith(before.partition("llm_access")[0])
    assert "  - name: old  # And this.\n  - name: tide_table\n" in file.read_text()
    learned = [kind.model_dump(exclude_unset=True) for kind in load_config(file).task_types[1:]]
    assert learned == [
        {"name": "tide_table", "description": "Looks up {HOME} tides.", "mandatory": False},
        {"name": "b", "description": "b", "mandatory": False},
    ]
    assert await actions(ada, "bob") == ["no_change"]


async def test_what_waits_from_a_user_is_exported_and_erased_with_them(agent, brain):
    brain.answers["plan"] = [NEW, plan(task("a", type="bobs"))]
    ada = await agent(learning=EASY)
    await actions(ada, "ann", "bob")
    data = (await ada._services()).feature(PlanningFeature).learning.deltas

    (exported,) = [file async for file in data.export("default", "ann")]
    await data.erase("default", "ann")

    assert [delta["name"] for delta in exported.content] == ["tide_table"]
    assert [delta["name"] for delta in await staged()] == ["bobs"]


async def test_what_was_learned_without_review_is_staged_again(agent, brain):
    brain.answers["plan"] = plan(task("a", type="old"))
    ada = await agent({"name": "old"}, blueprint={"enabled": True})
    services = await ada._services()
    name, documents = services.config.agent.id, services.store.documents
    history = [
        {"action": "applied", "tasks": [kind], "at": 1, "run": run, "is_undone": False}
        for kind, run in (("reviewed", None), ("automatic", "run_1"))
    ]
    tasks = {"reviewed": "Sound.", "automatic": "For Ann."}
    learned = {"v": 1, "staged": {}, "tasks": tasks, "rejected": [], "history": history}
    lesson = "---\nversion: 1\n---\n## Lessons Learned\n- Ask Ann."
    versions = ["", lesson, f"{lesson}\n- Be brief."]  # The last is an operator's edit.
    blueprint = {"v": 1, "base": sha256(b"").hexdigest(), "versions": versions}
    await documents.create("default/learned", name, learned)
    await documents.create(f"default/blueprints/{name}", "old", blueprint)

    await ada.ask(user="bob")

    seen = [text in brain.said_to("plan") for text in ("Sound.", "Be brief.", "Ann")]
    assert seen == [True, True, False]
    assert [delta["description"] for delta in await staged()] == ["For Ann.", "Ask Ann."]


async def test_a_blueprint_gathers_hints_and_lessons_over_its_file(
    agent, brain, shop, tmp_path, file
):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "a.md").write_text(
        "---\r\nlast_successful_run_at: 2020-01-01\r\n---\r\n## Dos\r\n- Be kind.", "utf-16"
    )
    brain.answers["a"] = [Say(calls=[("shop__lookup", {"key": "k"})]), "a is done"]
    brain.answers["check"] = [
        {"passed": False, "lesson": "Name the\nsource of it all."},
        {"passed": True},
    ]
    kind, notes = {"name": "a", "validation_notes": "Sourced."}, {"enabled": True, "dir": "notes"}
    sections = {"tool_servers": {"shop": shop.http}, "learning": EASY | {"max_lesson_chars": 40}}
    file.write_text(
        json.dumps({"agent": {"name": "Ada"}, "task_types": [kind], "blueprint": notes})
    )
    ada = await agent(kind, blueprint=notes, **sections)

    first = await ada.ask()
    await ada.ask(user="bob")
    assert not any(text in brain.said_to("a") for text in ("worked: shop", "Name the source"))
    await approve_all()
    second = await ada.ask()

    assert [len(r.of_type("status")) for r in (first, second)] == [1, 0]  # That it was stale.
    for part in ("plan", "a"):
        assert all(
            text in brain.said_to(part)
            for text in ("Be kind.", "worked: shop__lookup", "- Name the source")
        )
    assert "version: 2" in await command("blueprints", "show", "a")
    await (await agent(kind, blueprint=notes | {"inject_max_chars": 9, "auto_update": False})).ask()
    assert "Be kind" not in brain.said_to("a")
    await command("blueprints", "rollback", "a")
    assert "shop__lookup" not in await command("blueprints", "show", "a")
    await (await agent(kind, blueprint=notes | {"storage_mode": "backend"})).ask()
    assert "Be kind" not in brain.said_to("a")


async def test_a_pinned_task_keeps_its_first_topology_or_its_files(agent, brain, tmp_path):
    steps = [task("code", type="sdlc"), task("test", "code", type="sdlc")]
    brain.answers["plan"] = [plan(*steps), plan(task("job", type="sdlc"), task("note", "job"))]
    ada = await agent({"name": "sdlc", "complexity": "pinned"})
    (tmp_path / "own.md").write_text("## Topology\n1. `build` -> lint, ship\n")

    await ada.ask()
    await approve_all()
    learned = await ada.ask()
    by_hand = await (
        await agent({"name": "sdlc", "complexity": "pinned", "blueprint": "own.md"})
    ).ask()

    graphs = [
        {t["id"]: t["depends_on"] for t in r.of_type("task_blueprint")[0].tasks}
        for r in (learned, by_hand)
    ]
    assert graphs[0] == {"job-code": [], "job-test": ["job-code"], "note": ["job-code", "job-test"]}
    assert (graphs[1]["job-ship"], "only this step of it: " in brain.said_to("job")) == (
        ["job-build"],
        True,
    )


async def test_history_is_kept_searched_replayed_and_bounded(agent, brain, file):
    settings = {
        "enabled": True,
        "max_records_per_user": 2,
        "max_sessions_in_context": 1,
        "persist_task_outputs": ["b"],
    }
    file.write_text(json.dumps({"agent": {"name": "Ada"}, "history": settings}))
    brain.answers["plan"] = plan(task("a"), task("b"))
    ada = await agent(history=settings)

    results = [await ada.ask(f"Write of {bird}.") for bird in ("owls", "Éiders", "wrens")]
    assert [bird in brain.said_to("plan") for bird in ("owls", "Éiders")] == [False, True]
    await ada.ask(user="bob")

    assert "wrens" not in brain.said_to("plan")
    listed = json.loads(await command("sessions", "list", "--user", "ann", "--json"))
    assert listed == [result.history_record for result in results[:0:-1]]
    assert [task["output"] for task in listed[0]["tasks"] if task["task"] == "a"] == [None]
    assert (
        len(
            json.loads(
                await command(
                    "sessions", "list", "--user", "ann", "--search", "éiders ANSWER", "--json"
                )
            )
        )
        == 1
    )
    assert "## b: completed\nb is done" in await command(
        "replay", results[1].session_id, "--user-id", "ann"
    )
    await command("sessions", "delete", results[1].session_id, "--user", "ann")
    assert "has no session" in await command("replay", results[1].session_id, "--user", "ann")
    assert (await command("sessions", "export", "--user", "ann")).count("\n") == 1


async def test_history_can_be_sealed_unsearchable_and_brief(agent, file, tmp_path):
    settings = {
        "enabled": True,
        "encryption_enabled": True,
        "search_enabled": False,
        "retention_days": 1.5 / 86_400,
    }
    stores = {"storage": {"base_path": "kept"}, "sqlite": {"path": "db/own.db", "wal_mode": False}}
    file.write_text(json.dumps({"agent": {"name": "Ada"}, "history": settings, **stores}))

    await (await agent(history=settings, **stores)).ask("Write of owls.")

    assert "owls" in await command("sessions", "list", "--user", "ann")
    with closing(sqlite3.connect(tmp_path / "db" / "own.db")) as database:
        ((body,),) = database.execute(
            "SELECT body FROM documents WHERE partition GLOB '*/sessions/*[^s]'"
        )
        assert ("owls" in body, database.execute("PRAGMA journal_mode").fetchone()) == (
            False,
            ("delete",),
        )
    assert (tmp_path / "kept" / "encryption.key").exists()
    assert "switched off" in await command("sessions", "list", "--search", "owls")
    await asyncio.sleep(1.5)
    assert (await command("sessions", "list", "--user", "ann")).startswith("There are none.")
