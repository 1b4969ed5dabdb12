"""Say what is wrong with a config, where, and what was probably meant.

A key that is no setting is a mistake, unless a `{{variable}}` reads it, or it is at the top and
starts with `x-`, as one that holds YAML anchors may. A known key with no effect gets a warning.
"""

import re
from collections.abc import Collection, Iterator
from functools import cache
from typing import Any, TypeVar

from pydantic import AliasChoices, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from shared.config.colony import ANTS
from shared.config.document import ConfigDocument, spelling
from shared.config.forge import FORGE_HINT
from shared.config.retired import why_retired
from shared.config.schema import Config
from shared.config.section import Mistake, Section
from shared.core.errors import InvalidRequest
from shared.core.validation import (
    FieldPath,
    did_you_mean,
    dotted,
    failing_fast,
    nearest,
    path_in,
    plain,
)

S = TypeVar("S", bound=Section)
Findings = Iterator[tuple[FieldPath, str]]
AGENT_SECTIONS = {
    *("adaptive_model_routing", "validation", "learning", "blueprint", "history"),
    *("workspace_bash", "file_input", "security", "startup", "user_config", "tool_forge"),
}
LEFT_TO_THE_AGENT = {
    *("instructions", "model", "preferred_model", "model_override"),
    *("max_rounds", "timeout_seconds", "max_cost"),
}


def keys_of(section: type[Section]) -> dict[str, str]:
    """Every accepted key, with the field that it sets."""
    keys = {}
    for name, field in section.model_fields.items():
        alias = field.validation_alias
        for choice in alias.choices if isinstance(alias, AliasChoices) else [alias]:
            keys[str(choice)] = name
    return keys


def describe(document: ConfigDocument, path: FieldPath, message: str) -> str:
    ending = "" if message.endswith((".", "?")) else "."
    where = filter(None, (document.place(path), dotted(_as_written(document, path))))
    return f"{': '.join(where)}: {message}{ending}"


def _as_written(document: ConfigDocument, path: FieldPath) -> FieldPath:
    written: list[str | int] = []
    node: Any = document.data
    for step in path:
        if isinstance(node, dict):
            if step not in node:
                step = next((key for key in node if spelling(key) == spelling(step)), step)
            node = node.get(step)
        elif isinstance(node, list) and isinstance(step, int):
            node = node[step] if step < len(node) else None
        written.append(step)
    return tuple(written)


def explain(
    document: ConfigDocument, error: ValidationError, data: Any = None, at: FieldPath = ()
) -> Iterator[str]:
    """`data` is what was validated, and lies `at` that place in the document."""
    for problem in error.errors():
        path = (*at, *_place_of(problem, data))
        message = plain(problem["msg"])
        given = problem["input"]
        if problem["type"] == "literal_error":
            options = re.findall(r"'([^']+)'", message)
            message = f"{message}, not {given!r}.{did_you_mean(str(given), options)}"
        elif problem["type"] in ("dict_type", "model_type"):
            message = "should be `key: value` lines, indented beneath it"
        elif problem["type"] == "callable_type":
            message = "should be a function, so it belongs in a Python file"
        elif problem["type"] == "list_type":
            message = "should be a list, such as [one, two]"
        elif isinstance(given, dict):
            needed = [str(path[-1])] if problem["type"] == "missing" else []
            for key in needed + re.findall(r"`(\w+)`", message):
                if (typo := nearest(key, given)) and key not in given:
                    message = f"{message.rstrip('.')}. Is '{typo}' meant to be '{key}'?"
                    break
        yield describe(document, path, message)


def _place_of(problem: ErrorDetails, data: Any) -> FieldPath:
    location = problem["loc"]
    path = path_in(data, location, problem["type"] == "missing") if data else location[:1]
    mistake = problem.get("ctx", {}).get("error")
    return (*path, *mistake.at) if isinstance(mistake, Mistake) else path


@cache
def _adapter_of(kind: type[Section]) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def read_section(kind: type[S], data: Any, at: FieldPath = (), is_closed: bool = True) -> S:
    """Settings that come through the API, where a key that is not one is a mistake."""
    try:
        section: S = failing_fast(_adapter_of(kind)).validate_python(data)
    except ValidationError as error:
        problem = error.errors()[0]
        path = (*at, *_place_of(problem, data))
        raise InvalidRequest(
            f"{dotted(path) or 'body'}: {plain(problem['msg'])}", field=dotted(path)
        ) from None
    if not is_closed:
        return section
    for path, part in _sections(section, at):
        if part.model_extra:
            key = next(iter(part.model_extra))
            field = dotted((*path, key[:100]))
            fix = did_you_mean(key, keys_of(type(part)))
            raise InvalidRequest(f"{field}: is not a field, or is given twice.{fix}", field=field)
    return section


def unknown_keys(value: Any, at: FieldPath = ()) -> Findings:
    """Each is a mistake, since it may be a limit or an approval that is misspelt."""
    for path, section in _sections(value, at):
        keys = keys_of(type(section))
        for key in section.model_extra or {}:
            if key in keys:
                yield (*path, key), f"sets '{keys[key]}' a second time. Remove one of the two"
            elif not why_retired((*path, key)):
                yield (*path, key), f"is not a setting.{did_you_mean(key, keys)}"


def retired_keys(value: Any, at: FieldPath = ()) -> Findings:
    for path, section in _sections(value, at):
        for key in section.model_extra or {}:
            if why := why_retired((*path, key)):
                yield (*path, key), f"has no effect: {why}"


def misspelt(document: ConfigDocument, config: Config, variables: Collection[str]) -> Iterator[str]:
    """A key that is no setting may still be a `{{variable}}`, or hold YAML anchors."""
    for path, message in unknown_keys(config):
        key = str(path[-1])
        is_top = len(path) == 1
        is_variable = key in variables and (is_top or path[0] == "models")
        is_anchor = is_top and key.startswith(("x-", "$"))
        if not (is_variable or is_anchor or path[0] == "pathways"):  # The catalog checks those.
            yield describe(document, path, message)


def without_effect(document: ConfigDocument, config: Config) -> Iterator[str]:
    """Warnings for all that was accepted but changes nothing."""
    rules = (retired_keys, _leading_nowhere, _overruled, _for_the_agent, _for_the_scout)
    for rule in (*rules, _naming_nothing):
        for path, message in rule(config):
            yield describe(document, path, message)


def _overruled(config: Config) -> Findings:
    if not config.workspace_bash.hitl_enabled:
        message = "stays true: writes and commands always take approval"
        yield ("workspace_bash", "hitl_enabled"), message
    if not config.app_control.hitl_enabled:
        yield ("app_control", "hitl_enabled"), "stays true: every action takes approval"
    if not (config.sqlite.enabled or config.redis.enabled or config.cosmos):
        yield ("sqlite", "enabled"), "stays true, as no other store is set"
    for key in config.ui.auth.unread():
        yield ("ui", "auth", key), f"has no effect while `mode` is {config.ui.auth.mode}"
    if config.playwright_mcp.user_data_dir and config.playwright_mcp.storage_state_path:
        yield ("playwright_mcp", "storage_state_path"), "has no effect beside `user_data_dir`"
    colony = config.ant_colony
    if colony.base_port:
        yield ("ant_colony", "base_port"), "is retired: an ant is a run, and needs no port"
    old = config.data_dir / "ants.yaml"
    if old.is_file():
        yield ("ant_colony",), f"{old} is retired: ants are in the store. Use `cortex ants hatch`"
    if colony.api_key_env_var is not None and colony.enabled and ANTS not in config.llm_entries:
        message = "has no effect: `llm_provider` is no `llm_access` entry"
        yield ("ant_colony", "api_key_env_var"), message


def _for_the_agent(config: Config) -> Findings:
    if not config.agent:
        if config.ant_colony.auto_hatch_on_gap:
            yield ("ant_colony", "auto_hatch_on_gap"), "has no effect without an `agent`"
        for key in AGENT_SECTIONS & config.model_fields_set:
            yield (key,), "has no effect without an `agent`"
    elif entity := config.entity_config.get(config.agent.id):
        for key in sorted(entity.model_fields_set & LEFT_TO_THE_AGENT):
            yield ("entity_config", config.agent.id, key), "has no effect on a planned agent"
    if why := config.why_no_forge:
        if config.tool_forge.enabled:
            yield ("tool_forge", "enabled"), f"has no effect. {why}"
        for index, task in enumerate(config.task_types):
            if task.capability_hint == FORGE_HINT:
                yield ("task_types", index, "capability_hint"), f"the task will fail. {why}"


def _for_the_scout(config: Config) -> Findings:
    agent = config.agent
    if not agent or (agent.execution_mode == "planned" and agent.capability_scout.enabled):
        return
    message = "has no effect on a static graph, or without `agent.capability_scout`"
    if config.startup.require_all_servers:
        yield ("startup", "require_all_servers"), message
    if config.ant_colony.auto_hatch_on_gap:
        yield ("ant_colony", "auto_hatch_on_gap"), message


def _naming_nothing(config: Config) -> Findings:
    types = [task.name for task in config.task_types]
    for name in config.llm_access.overrides:
        if name not in types:
            message = f"is not in `task_types`.{did_you_mean(name, types)}"
            yield ("llm_access", "task_overrides", name), message
    for alias, entry in config.llm_access.providers.items():
        if entry.task_overrides:
            message = "has no effect: only `default` has overrides"
            yield ("llm_access", "providers", alias, "task_overrides"), message
    for tier in ("low", "medium", "high"):
        alias = getattr(config.adaptive_model_routing.tiers, tier)
        if not config.knows_alias(alias):
            fix = did_you_mean(alias, config.llm_entries)
            message = f"there is no provider '{alias}', so `default` is used.{fix}"
            yield ("adaptive_model_routing", "tiers", tier), message
    for index, task in enumerate(config.task_types):
        at = ("task_types", index)
        if task.blueprint and task.complexity != "pinned" and not config.blueprint_file(task):
            yield (*at, "blueprint"), "is not a file, so the task starts without one"
        if task.tool_hint and task.tool_hint not in config.tool_servers:
            fix = did_you_mean(task.tool_hint, config.tool_servers)
            yield (*at, "tool_hint"), f"names no tool server.{fix}"


def _leading_nowhere(config: Config) -> Findings:
    for name in config.prices:
        if not config.find_model(name):
            fix = did_you_mean(name, config.model_names)
            yield ("prices", name), f"is not a model, and has no effect.{fix}"
    for vendor, provider in config.providers.items():
        if provider.api_key and vendor not in config.vendors:
            yield ("providers", vendor), "has a key but no `base_url`, so is not used"
    for key, model in (("embedder", config.memory.embedder), ("model", config.memory.model)):
        if model not in (None, "none") and not config.knows_model(str(model)):
            yield ("memory", key), f"there is no model '{model}', so calls will fail"
    for key in config.workspaces.unread():
        backend = config.workspaces.chosen or "none"
        yield ("workspaces", key), f"has no effect on the back end '{backend}'"
    if config.google.client_id and not config.google.is_on:
        yield ("google", "client_id"), "has no effect without its secret"
    if config.supabase_auth.url and not config.supabase_auth.anon_key:
        yield ("supabase_auth", "url"), "signs nobody in without its `anon_key`"
    if config.cosmos and config.webhooks and not config.encryption_keys:
        yield ("webhooks",), "are sent only once CORTEX_ENCRYPTION_KEY is set"
    if config.cosmos and not config.blob_storage:
        message = "without `blob_storage`, large values stay where other instances cannot read them"
        yield ("cosmos",), message


def _sections(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, Section]]:
    if isinstance(value, Section):
        yield path, value
        value = {name: getattr(value, name) for name in type(value).model_fields}
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _sections(item, (*path, key))
