"""Blueprints: Markdown notes on a type of task, begun in a file or by learning, kept per tenant."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from hashlib import sha256
from itertools import pairwise

from shared.config import Config
from shared.config.document import read_text
from shared.config.pipeline import TASK_NAME, TaskType
from shared.config.task_graph import cycles
from shared.core.errors import ConfigError, Conflict
from shared.features.planning.plan import Task, Topology, static_plan
from shared.llm.conversation import Json
from shared.storage.collection import Collection
from shared.storage.documents import Documents
from shared.storage.formats import Format

TOPOLOGY = "Topology"
HINTS = "Discovery Hints"
LESSONS = "Lessons Learned"
FRONT_MATTER = re.compile(r"\A\s*---\n(.*?)\n---\n?", re.DOTALL)
LIST_MARKUP = re.compile(r"^\s*(?:[-*] |\d+[.)] )|`")
MAX_ENTRIES = 20
KEPT_VERSIONS = 10
"""Limit: Stored versions of a blueprint. The oldest are dropped."""


@dataclass
class Blueprint:
    facts: dict[str, str] = field(default_factory=dict)
    parts: dict[str, str] = field(default_factory=dict)  # By heading. The first has none.

    @classmethod
    def read(cls, text: str) -> "Blueprint":
        head = FRONT_MATTER.match(text)
        pairs = (line.partition(":") for line in (head[1].splitlines() if head else ()))
        lead, *rest = re.split(r"^## +(.+)$", text[head.end() if head else 0 :], flags=re.MULTILINE)
        titles = (title.rstrip(" ") or " " for title in rest[::2])
        parts = {"": lead, **dict(zip(titles, rest[1::2], strict=True))}
        facts = {name.strip(): value.strip() for name, _, value in pairs if value}
        return cls(facts, {title: body.strip() for title, body in parts.items()})

    def body(self, *without: str) -> str:
        kept = ((t, body) for t, body in self.parts.items() if body and t not in without)
        return "\n\n".join(f"## {title}\n{body}" if title else body for title, body in kept)

    def text(self) -> str:
        facts = "".join(f"{name}: {value}\n" for name, value in self.facts.items())
        return f"---\n{facts}---\n\n{self.body()}\n"

    @property
    def number(self) -> int:
        version = self.facts.get("version", "")
        return int(version) if version.isdecimal() else 0

    def lines(self, title: str) -> list[str]:
        return self.parts.get(title, "").splitlines()

    def add(self, title: str, entry: str) -> None:
        lines = self.lines(title)
        line = f"- {entry}"
        if entry and line not in lines:
            self.parts[title] = "\n".join([*lines, line][-max(MAX_ENTRIES, len(lines)) :])

    @property
    def topology(self) -> Topology:
        """Each line is a chain, such as `- code -> test, review -> deploy`."""
        steps: dict[str, list[str]] = {}
        for line in self.lines(TOPOLOGY):
            if not line.strip("` "):
                continue
            links = re.split(r"->|→", LIST_MARKUP.sub("", line))
            groups = [[name.strip() for name in link.split(",")] for link in links]
            for before, group in pairwise([[], *groups]):
                for name in group:
                    if not TASK_NAME.fullmatch(name):
                        raise ValueError(
                            f"'{line.strip()[:80]}' should be steps such as `a -> b, c`"
                        )
                    steps[name] = [*dict.fromkeys([*steps.get(name, ()), *before])]
        if cycle := next(cycles(steps), None):
            raise ValueError(f"has a cycle: {' -> '.join(cycle)}")
        return steps

    def is_stale(self, days: float) -> bool:
        with suppress(KeyError, ValueError):
            last = datetime.fromisoformat(self.facts["last_successful_run_at"].strip("'\""))
            return time.time() - last.timestamp() > days * 86_400
        return False


def _with_learned_lines_held(body: Json) -> Json:
    """In format 1, sessions added lines unreviewed. Each time, they counted `version` up."""
    versions = [Blueprint.read(text) for text in body["versions"]]
    steps = [(a, b) for a, b in pairwise(versions) if b.number > a.number]
    if len(versions) == KEPT_VERSIONS:  # Where the oldest one's lines came from is not known.
        steps.append((Blueprint(), versions[0]))
    latest = Blueprint.read(body["versions"][-1])
    held: dict[str, list[str]] = {}
    for title in (TOPOLOGY, HINTS, LESSONS):
        added = {line for a, b in steps for line in b.lines(title) if line not in a.lines(title)}
        if lines := [line for line in latest.lines(title) if line in added]:
            held[title] = [line.removeprefix("- ") for line in lines]
            latest.parts[title] = "\n".join(n for n in latest.lines(title) if n not in added)
    if not held:
        return body
    return body | {"versions": [*body["versions"], latest.text()], "held": held}


FORMAT = Format("blueprint", [_with_learned_lines_held])


def advice_in(text: str) -> str:
    return Blueprint.read(text).body(TOPOLOGY)


def topologies_of(types: Mapping[str, TaskType], texts: Mapping[str, str]) -> dict[str, Topology]:
    found = {
        n: Blueprint.read(texts.get(n, "")).topology
        for n, t in types.items()
        if t.complexity == "pinned"
    }
    return {name: steps for name, steps in found.items() if steps}


def is_kept(config: Config, kind: TaskType) -> bool:
    is_wanted = config.blueprint.enabled or kind.complexity == "pinned" or kind.blueprint
    return bool(is_wanted and not kind.handler)


def written(config: Config, kind: TaskType) -> str:
    """The operator's own, if there is one."""
    path = config.blueprint_file(kind)
    return checked(read_text(path), str(path)) if path else ""


def written_graph(config: Config) -> list[Task]:
    """The file's types, with the steps that their blueprints' files give them."""
    types = {kind.name: kind for kind in config.task_types}
    texts = {name: written(config, kind) for name, kind in types.items()}
    return static_plan(config.task_types, topologies_of(types, texts))


def checked(text: str, place: str) -> str:
    try:
        _ = Blueprint.read(text).topology
    except ValueError as error:
        raise ConfigError(f"{place}: {TOPOLOGY}: {error}.") from None
    return text


@dataclass(frozen=True)
class Blueprints:
    """What is stored lies over the file that it began from, until that file is edited."""

    config: Config
    documents: Documents

    async def of(self, tenant: str, kinds: list[TaskType]) -> dict[str, str]:
        kinds = [kind for kind in kinds if is_kept(self.config, kind)]
        if not kinds:
            return {}
        stored = {each.key: each.value async for each in self._stored(tenant).scan()}
        texts = {k.name: _versions(stored.get(k.name), written(self.config, k))[-1] for k in kinds}
        return {name: text for name, text in texts.items() if text}

    async def revise(
        self, tenant: str, kind: TaskType, edit: Callable[[list[str]], list[str]]
    ) -> None:
        """`edit` is given the versions, oldest first."""
        base = written(self.config, kind)

        def revised(body: Json) -> Json:
            versions = edit(_versions(body, base))[-KEPT_VERSIONS:]
            return body | {"base": _digest(base), "versions": versions}

        await self._stored(tenant).change(kind.name, revised, default=dict)

    async def add(self, tenant: str, kind: TaskType, title: str, entries: Sequence[str]) -> None:
        """What an operator has approved. A topology takes the place of the last."""

        def extended(versions: list[str]) -> list[str]:
            blueprint = Blueprint.read(versions[-1])
            before = blueprint.body()
            if title == TOPOLOGY:
                blueprint.parts[title] = "\n".join(f"- {entry}" for entry in entries)
            else:
                for entry in entries:
                    blueprint.add(title, entry)
            if blueprint.body() == before:
                return versions
            blueprint.facts |= {
                "name": blueprint.facts.get("name", kind.name),
                "task_name": kind.name,
                "version": str(blueprint.number + 1),
                "updated_at": _now(),
            }
            return [*versions, blueprint.text()]

        await self.revise(tenant, kind, extended)

    async def note_success(self, tenant: str, kind: TaskType) -> None:
        def stamped(versions: list[str]) -> list[str]:
            blueprint = Blueprint.read(versions[-1])
            blueprint.facts["last_successful_run_at"] = _now()
            return [*versions[:-1], blueprint.text()]

        await self.revise(tenant, kind, stamped)

    async def held(self, tenant: str) -> dict[str, dict[str, list[str]]]:
        """The lines that the upgrade from format 1 took out, by task type and section."""
        stored = self._stored(tenant).scan()
        return {each.key: each.value["held"] async for each in stored if each.value.get("held")}

    async def clear_held(self, tenant: str, name: str) -> None:
        await self._stored(tenant).change(name, lambda body: body | {"held": {}})

    async def roll_back(self, tenant: str, kind: TaskType) -> None:
        def shortened(versions: list[str]) -> list[str]:
            if len(versions) < 2:
                raise Conflict(f"The blueprint of '{kind.name}' has no earlier version.")
            return versions[:-1]

        await self.revise(tenant, kind, shortened)

    async def delete(self, tenant: str, name: str) -> None:
        await self._stored(tenant).delete(name)

    def _stored(self, tenant: str) -> Collection[Json]:
        assert self.config.agent
        return Collection(
            self.documents, f"{tenant}/blueprints/{self.config.agent.id}", FORMAT, Json
        )


def _versions(stored: Json | None, base: str) -> list[str]:
    return list(stored["versions"]) if stored and stored["base"] == _digest(base) else [base]


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
