"""`cortex delta` and `cortex blueprints`: what the agent has learned."""

import asyncio
import os
import re
import shlex
import subprocess
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict
from io import StringIO
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp
from typing import TYPE_CHECKING, Annotated, TypeVar

from ruamel.yaml import YAML
from ruamel.yaml.util import load_yaml_guess_indent
from typer import Argument, Option, confirm

from cortex.cli.group import CommandGroup
from cortex.cli.offline import agent_config, opened, printable, show
from cortex.cli.options import AsJson, ConfigFile, Tenant
from shared.config import load_config
from shared.config.document import read_text, spelling
from shared.config.pipeline import PRINCIPALS_FOR, Confidence, TaskType
from shared.core.errors import CortexError, NotFound
from shared.core.principal import DEFAULT_TENANT
from shared.core.validation import did_you_mean
from shared.features.planning.blueprints import Blueprint, checked, is_kept
from shared.features.planning.learned_types import Learned

if TYPE_CHECKING:
    from shared.features.planning.learning import Learning

T = TypeVar("T")
delta = CommandGroup("Review what sessions have taught, before users get it.")
blueprints = CommandGroup("Read and edit the notes on each task type.")
Names = Annotated[list[str] | None, Argument(help="Task types.")]
Name = Annotated[str, Argument(help="A task type.")]


@delta.command()
def review(
    tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False, config: ConfigFile = None
) -> None:
    """List the staged task types and blueprint additions, and the promoted types."""
    learned = _learned(config, tenant)
    rows = [
        (name, "staged", len(d.principals), d.confidence, d.owner, d.description)
        for name, d in learned.staged.items()
    ]
    done = [(name, "promoted", None, None, None, text) for name, text in learned.tasks.items()]
    columns = ("name", "status", "principals", "confidence", "owner", "description")
    show([dict(zip(columns, row, strict=True)) for row in (*rows, *done)], as_json, tenant=tenant)


@delta.command()
def apply(
    names: Names = None,
    min_confidence: Annotated[Confidence, Option(help="If none is named.")] = "high",
    write: Annotated[
        bool, Option("--write", help="Also put all promoted ones in the file.")
    ] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    tenant: Tenant = DEFAULT_TENANT,
    config: ConfigFile = None,
) -> None:
    """Approve staged task types, or additions to blueprints."""
    learned = _learned(config, tenant)
    learned.check_staged(names or ())
    chosen = names or learned.confirmed_by(PRINCIPALS_FOR[min_confidence])
    for name in chosen:
        print(printable(f"{name}: {learned.staged[name].description}"))
    if chosen and (yes or confirm("Promote these?", abort=True)):
        chosen = _with_learning(config, lambda learning: learning.approve(tenant, chosen))
        learned = _learned(config, tenant)
    if chosen:
        print(f"Promoted: {', '.join(chosen)}.")
    else:
        print(f"None is staged with {min_confidence} confidence.")
    if write:
        settings = agent_config(config)
        in_file = {kind.name for kind in settings.task_types}
        new = {name: text for name, text in learned.tasks.items() if name not in in_file}
        assert settings.file
        if new:
            _write_into(settings.file.resolve(), new)
        print(f"Written to {settings.file}: {', '.join(new) or 'nothing'}.")


@delta.command()
def reject(
    names: Annotated[list[str], Argument(help="Task types.")],
    tenant: Tenant = DEFAULT_TENANT,
    config: ConfigFile = None,
) -> None:
    """Drop staged task types, and never stage them again."""
    _with_learning(config, lambda learning: learning.deltas.reject(tenant, names))
    print(f"Rejected: {', '.join(names)}.")


@delta.command()
def history(
    tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False, config: ConfigFile = None
) -> None:
    """List promotions and rejections, oldest first."""
    changes = [asdict(change) for change in _learned(config, tenant).history]
    show([{"changed_at": change.pop("at")} | change for change in changes], as_json, tenant=tenant)


@delta.command()
def rollback(tenant: Tenant = DEFAULT_TENANT, config: ConfigFile = None) -> None:
    """Undo the latest promotion or rejection."""
    change = _with_learning(config, lambda learning: learning.deltas.roll_back(tenant))
    print(f"No longer {change.action}: {', '.join(change.tasks)}.")
    for kind in (kind for kind in agent_config(config).task_types if kind.name in change.tasks):
        print(f"'{kind.name}' is also in the config file, and applies until you remove it there.")


@blueprints.command("list")
def list_blueprints(
    tenant: Tenant = DEFAULT_TENANT, as_json: AsJson = False, config: ConfigFile = None
) -> None:
    """List the task types that have a blueprint."""
    rows = []
    for name, text in _texts(config, tenant).items():
        facts = Blueprint.read(text).facts
        rows.append(
            {"task": name, "version": facts.get("version"), "updated": facts.get("updated_at")}
        )
    show(rows, as_json, tenant=tenant)


@blueprints.command("show")
def show_blueprint(name: Name, tenant: Tenant = DEFAULT_TENANT, config: ConfigFile = None) -> None:
    """Print a blueprint as tasks now get it."""
    kind = _kind(config, tenant, name)
    print(printable(_texts(config, tenant).get(kind.name, "It has none yet.")))


@blueprints.command()
def edit(name: Name, tenant: Tenant = DEFAULT_TENANT, config: ConfigFile = None) -> None:
    """Open a blueprint in $EDITOR, and store it as a new version."""
    kind = _kind(config, tenant, name)
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    draft = Path(mkdtemp(prefix="cortex-"), "blueprint.md")  # It stays if it cannot be stored.
    draft.write_text(_texts(config, tenant).get(name, "## Dos\n"), encoding="utf-8")
    try:
        subprocess.run([*shlex.split(editor), draft], check=True)
    except (OSError, subprocess.CalledProcessError):
        raise CortexError(
            f"The editor '{editor}' failed, so nothing has changed. Set EDITOR."
        ) from None
    text = checked(read_text(draft), str(draft))
    _with_learning(
        config, lambda learning: learning.blueprints.revise(tenant, kind, lambda old: [*old, text])
    )
    rmtree(draft.parent)


@blueprints.command("rollback")
def roll_back_blueprint(
    name: Name, tenant: Tenant = DEFAULT_TENANT, config: ConfigFile = None
) -> None:
    """Go back to a blueprint's previous version."""
    kind = _kind(config, tenant, name)
    _with_learning(config, lambda learning: learning.blueprints.roll_back(tenant, kind))


@blueprints.command()
def delete(name: Name, tenant: Tenant = DEFAULT_TENANT, config: ConfigFile = None) -> None:
    """Forget what was learned about a task type. A blueprint's own file stays."""
    kind = _kind(config, tenant, name)
    _with_learning(config, lambda learning: learning.blueprints.delete(tenant, kind.name))


def _learned(file: Path | None, tenant: str) -> Learned:
    return _with_learning(file, lambda learning: learning.review(tenant))


def _kinds(file: Path | None, tenant: str) -> dict[str, TaskType]:
    learned = _learned(file, tenant)
    kinds = [
        *(TaskType(name=name) for name in (*learned.confirmed_by(0), *learned.tasks)),
        *agent_config(file).task_types,
    ]
    return {kind.name: kind for kind in kinds}


def _kind(file: Path | None, tenant: str, name: str) -> TaskType:
    if name not in (kinds := _kinds(file, tenant)):
        raise NotFound(f"There is no task type '{name}'.{did_you_mean(name, kinds)}")
    if not is_kept(agent_config(file), kinds[name]):
        raise CortexError(
            f"'{name}' uses no blueprint: it is scripted, or blueprint.enabled is off."
        )
    return kinds[name]


def _texts(file: Path | None, tenant: str) -> dict[str, str]:
    kinds = [*_kinds(file, tenant).values()]
    return _with_learning(file, lambda learning: learning.blueprints.of(tenant, kinds))


def _write_into(file: Path, tasks: Mapping[str, str]) -> None:
    """Comments and order stay. The file is replaced only by one that loads."""
    if file.suffix.lower() == ".json":
        raise CortexError(f"{file} is JSON, and only YAML is written.")
    yaml = YAML()
    text = read_text(file)
    _, indent, offset = load_yaml_guess_indent(text)
    yaml.preserve_quotes = True
    yaml.width = 4096
    mapping = re.search(r"^( +)\w", text, re.MULTILINE)
    yaml.indent(len(mapping[1]) if mapping else 2, max(indent or 0, (offset or 0) + 2), offset or 0)
    data = yaml.load(text)
    key = next((key for key in data if spelling(key) == "tasktypes"), "task_types")
    data[key] = data.get(key) or []
    for name, about in tasks.items():  # A model wrote it, so it may name no variable.
        data[key].append(
            {"name": name, "description": re.sub(r"\$|\{(?=\{)", "", about), "mandatory": False}
        )
    written = StringIO()
    yaml.dump(data, written)
    draft = file.with_name(f".{file.name}")
    try:
        newline = "\r\n" if b"\r\n" in file.read_bytes() else "\n"
        draft.write_text(written.getvalue(), "utf-8", newline=newline)
        draft.chmod(file.stat().st_mode)
        load_config(draft)
        draft.replace(file)
    except OSError as error:
        raise CortexError(f"{file} cannot be written: {error.strerror}.") from None
    finally:
        draft.unlink(missing_ok=True)


def _with_learning(file: Path | None, work: Callable[["Learning"], Awaitable[T]]) -> T:
    """A loop for each step, as one that is running would swallow Ctrl-C at a prompt."""
    from shared.features.planning.feature import PlanningFeature

    async def run() -> T:
        async with opened(agent_config(file)) as services:
            return await work(services.feature(PlanningFeature).learning)

    return asyncio.run(run())
