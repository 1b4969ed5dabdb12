"""A planned agent, written in Python."""

import inspect
from collections.abc import Callable
from typing import Any, Self, TypeVar, overload

from shared.config import Config, load_config

F = TypeVar("F", bound=Callable[..., Any])
# The builder's short names for keys of `cortex.yaml`.
KEYS = {
    "api_key_env": "api_key_env_var",
    "capability": "capability_hint",
    "output": "output_format",
    "timeout": "timeout_seconds",
}


class CortexBuilder:
    """Writes a planned agent's config in Python.

    Each method also takes the keys of its section of `cortex.yaml`. Models take `api_key_env` too,
    and tasks take `capability`, `output` and `timeout`.
    """

    def __init__(self, name: str, description: str = "") -> None:
        self._data: dict[str, Any] = {"agent": {"name": name, "description": description}}

    def configure(self, **sections: Any) -> Self:
        """Merge in any sections of the config."""
        self._data = _merged(self._data, sections)
        return self

    def llm(self, provider: str, model: str | None = None, **keys: Any) -> Self:
        """Set the default model."""
        return self.configure(llm_access={"default": _named(keys, provider=provider, model=model)})

    def provider(self, key: str, provider: str, model: str | None = None, **keys: Any) -> Self:
        """Add a model under the alias `key`."""
        return self.configure(
            llm_access={"providers": {key: _named(keys, provider=provider, model=model)}}
        )

    def tool_server(self, name: str, **keys: Any) -> Self:
        """Add a tool server."""
        return self.configure(tool_servers={name: _named(keys)})

    def task(self, name: str, description: str = "", **keys: Any) -> Self:
        """Add a task type."""
        task = _named(keys, name=name, description=description)
        return self.configure(task_types=[*self._data.get("task_types", ()), task])

    def storage(self, base_path: str | None = None, **keys: Any) -> Self:
        """Say where runs are kept."""
        return self.configure(storage=_named(keys, base_path=base_path))

    def validation(self, **keys: Any) -> Self:
        """Say how answers are scored."""
        return self.configure(validation=_named(keys))

    def agent(self, **keys: Any) -> Self:
        """Set keys of the section `agent`."""
        return self.configure(agent=keys)

    def execution_mode(self, mode: str) -> Self:
        """Choose `planned` or `static`. This overrules the `static` that a node brings."""
        return self.agent(execution_mode=mode)

    @overload
    def node(self, handler: F, /) -> F: ...
    @overload
    def node(self, handler: str | None = None, /, **keys: Any) -> Callable[[F], F]: ...
    def node(self, handler: Any = None, /, **keys: Any) -> Any:
        """Makes a function a scripted task, and the graph static unless a mode has been chosen."""

        def register(function: F) -> F:
            about = {
                "name": handler if isinstance(handler, str) else function.__name__,
                "description": inspect.getdoc(function) or "",
            }
            self._data["agent"].setdefault("execution_mode", "static")
            self.task(**about | keys, handler=function)
            return function

        return register(handler) if callable(handler) else register

    def build(self) -> Config:
        """The checked config. Raises `CortexConfigError`."""
        return load_config(self._data)


def _named(keys: dict[str, Any], **more: Any) -> dict[str, Any]:
    return {
        (key if isinstance(value, dict) else KEYS.get(key, key)): value
        for key, value in (more | keys).items()
        if value is not None
    }


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return new
