"""Build the config from a file or a mapping, and the environment."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from shared.config.apps import (
    DefinesEntity,
    PythonEntities,
    PythonEntity,
    add_entities,
    entities_in,
    with_delegates,
)
from shared.config.diagnosis import describe, explain, keys_of, misspelt, without_effect
from shared.config.document import ConfigDocument, read_document, written
from shared.config.endings import ended
from shared.config.environment import (
    FILE_VARIABLES,
    VARIABLES,
    add_json_variables,
    apply_environment,
    unread_variables,
)
from shared.config.memory import add_engine_file
from shared.config.pipeline import AgentConfig
from shared.config.schema import Config
from shared.config.section import Mistake, comma_list
from shared.config.task_graph import Cycle, UnknownDependency, task_mistakes
from shared.config.variables import Variables
from shared.core.errors import ConfigError, CycleError, MissingDependencyError

ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | None
# An `Agent`, or a Python file that has some.
AgentSource = DefinesEntity | PythonEntity | str | os.PathLike[str]
DEFAULT_FILE = Path("cortex.yaml")


def load_config(
    source: ConfigSource = None,
    *,
    environ: Mapping[str, str] | None = None,
    agents: Iterable[AgentSource] = (),
) -> Config:
    """Load a file, a mapping with the file's keys, or else the file that the environment names.

    The environment wins over the source. `agents` are added to the source's own, as are those of
    a source that is a Python file. Raises `ConfigError` with one line per mistake.
    """
    environ = os.environ if environ is None else environ
    file = None
    if isinstance(source, Mapping):
        document = ConfigDocument("config", _copied(dict(source)))
    else:
        file = Path(source) if source else find_file(environ)
        if file and file.suffix == ".py":
            agents = [file, *agents]
            file = _config_for_app(file, environ)
        document = read_document(file) if file else ConfigDocument("config", {})
        add_engine_file(document, file.parent if file else Path())
    add_json_variables(document, environ)
    variables = Variables(environ, document.data)
    fields = keys_of(Config)
    overridden = {path[0] for n, path in VARIABLES.items() if len(path) == 1 and environ.get(n)}
    for key, value in document.data.items():
        if key in fields and fields[key] not in overridden:
            document.data[key] = variables.expand(value, (key,))
    apply_environment(document, environ)
    folder = (file.parent if file else Path()).absolute()
    base = written(written(document.data, "storage"), "base_path")
    if isinstance(base, str) and not written(document.data, "data_dir"):
        document.data["data_dir"] = folder / Path(base).expanduser()
    python = _python_entities([*_apps_in(document, folder), *agents])
    add_entities(document, python.entities.values())

    config = _validated(
        document, [*variables.mistakes, *task_mistakes(document.data, folder)], environ
    )
    if mistakes := list(misspelt(document, config, variables.used)):
        raise ConfigError("\n".join(mistakes))
    config._file = file
    config._document = document
    config._python = python
    config._set = frozenset(name for name, value in environ.items() if value)
    config._consumed = frozenset(variables.used)
    config._warnings = (
        *document.warnings,
        *without_effect(document, config),
        *ended(config),
        *unread_variables({n: v for n, v in environ.items() if n not in variables.used}),
    )
    return config


def with_agents(
    config: Config, agents: Iterable[AgentSource], changes: Mapping[str, Any] | None = None
) -> Config:
    """A loaded config with more agents, and with its Python files as they are imported now.

    `changes` take the place of its top-level settings.
    """
    before = config.python
    python = _python_entities([*before.sources, *agents])
    data = {name: getattr(config, name) for name in config.model_fields_set}
    data |= changes or {}
    data["entity_config"] = {
        key: entity for key, entity in config.entity_config.items() if key not in before.entities
    }
    document = ConfigDocument(config.document.name, data, dict(config.document.places))
    add_entities(document, python.entities.values())
    changed = _validated(document, [], config._llm_variables)
    for name in ("_file", "_warnings", "_set", "_consumed"):
        setattr(changed, name, getattr(config, name))
    changed._document = replace(config.document, places=document.places)
    changed._python = python
    return changed


def _apps_in(document: ConfigDocument, folder: Path) -> list[Path]:
    listed = comma_list(written(document.data, "apps"))
    if not isinstance(listed, list):
        return []  # Validation reports it.
    files = [folder / Path(str(name)).expanduser() for name in listed]
    if missing := next((file for file in files if not file.is_file()), None):
        raise ConfigError(describe(document, ("apps",), f"there is no file at {missing}"))
    return files


def _python_entities(agents: Iterable[AgentSource]) -> PythonEntities:
    """An agent that is given itself takes the place of one of its name in a file."""
    sources: list[PythonEntity | Path] = []
    for agent in agents:
        if isinstance(agent, DefinesEntity):
            sources.append(agent.definition)
        else:
            sources.append(agent if isinstance(agent, PythonEntity) else Path(agent).absolute())
    files = [source for source in sources if isinstance(source, Path)]
    in_files = with_delegates(entity for file in files for entity in entities_in(file))
    given = with_delegates(source for source in sources if isinstance(source, PythonEntity))
    return PythonEntities(sources, in_files | given)


def agent_of(config: Config) -> AgentConfig:
    """For work that needs a planned agent. Raises `ConfigError` if there is none."""
    if config.agent:
        return config.agent
    problem = "There is no cortex.yaml with an `agent`"
    if config.file:
        problem = f"{config.file} has no `agent`"
    raise ConfigError(f"{problem}. `cortex setup` writes a file with one.")


def _copied(value: Any) -> Any:
    """Handlers stay themselves, with whatever they are bound to."""
    if isinstance(value, Mapping):
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if isinstance(value, list | tuple) else value


def _validated(
    document: ConfigDocument, mistakes: list[Mistake], environ: Mapping[str, str]
) -> Config:
    lines = [describe(document, mistake.at, str(mistake)) for mistake in mistakes]
    try:
        config = Config.model_validate(document.data, context=environ)
    except ValidationError as error:
        # What a missing variable leaves empty is no mistake of its own.
        places = tuple(
            f"{document.place(m.at[:n])}: "
            for m in mistakes
            if type(m) is Mistake
            for n in range(2, len(m.at) + 1)
            if m.at[0] != "task_types" or n == len(m.at)
        )
        lines += [
            line for line in explain(document, error, document.data) if not line.startswith(places)
        ]
    if lines:
        kinds = {Cycle: CycleError, UnknownDependency: MissingDependencyError}
        kind = next((kinds[type(m)] for m in mistakes if type(m) in kinds), ConfigError)
        raise kind("\n".join(lines))
    return config


def find_file(environ: Mapping[str, str]) -> Path | None:
    for variable in FILE_VARIABLES:
        if name := environ.get(variable):
            if not (file := Path(name).expanduser()).is_file():
                raise ConfigError(f"{variable}: there is no file at {file}.")
            return file
    return _usual_file(Path())


def _config_for_app(app: Path, environ: Mapping[str, str]) -> Path | None:
    """The one that would be read without it, or else the one beside it."""
    named = find_file(environ)
    if named and named.suffix != ".py":
        return named
    return _usual_file(Path()) or _usual_file(app.parent)


def _usual_file(folder: Path) -> Path | None:
    files = (folder / DEFAULT_FILE, folder / DEFAULT_FILE.with_suffix(".yml"))
    return next((file for file in files if file.exists()), None)
