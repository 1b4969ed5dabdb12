"""The `apps` setting: Python files whose agents become entities of the config."""

import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from hashlib import sha256
from importlib import import_module, invalidate_caches
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType

from shared.config.agents import EntityConfig
from shared.config.document import ConfigDocument, spelling, written
from shared.core.errors import ConfigError


class PythonEntity:
    """What the config needs to know of an agent that was written in Python."""

    id: str
    place: str  # Its file and line.
    settings: EntityConfig
    delegates: list["PythonEntity"]  # The agents among its tools.
    code: list[object]  # Its functions and servers, as far as they tell its versions apart.


class DefinesEntity:
    """What is looked for among a file's variables."""

    definition: PythonEntity


@dataclass(frozen=True)
class PythonEntities:
    sources: Sequence[PythonEntity | Path] = ()  # As they were given, to be loaded again.
    entities: Mapping[str, PythonEntity] = field(default_factory=dict)  # By id.

    @property
    def files(self) -> list[Path]:
        return [source.resolve() for source in self.sources if isinstance(source, Path)]


def entities_in(file: Path) -> list[PythonEntity]:
    """A file that has been imported already, or is being run, is not run again."""
    if not file.is_file():
        raise ConfigError(f"There is no file at {file}.")
    file = file.resolve()
    module = _module_of(file) or _imported(file)
    found = [each.definition for each in vars(module).values() if isinstance(each, DefinesEntity)]
    if not found:
        raise ConfigError(f'{file}: has no agent. Write one such as `agent = Agent("helper")`.')
    return found


def with_delegates(entities: Iterable[PythonEntity]) -> dict[str, PythonEntity]:
    """By id. Raises `ConfigError` if two have the same."""
    found: dict[str, PythonEntity] = {}
    waiting = list(entities)
    while waiting:
        entity = waiting.pop(0)
        first = found.get(entity.id)
        if first is None:
            found[entity.id] = entity
            waiting += entity.delegates
        elif first is not entity:
            raise ConfigError(
                f"{entity.place}: '{entity.id}' is already the name of the agent at "
                f"{first.place}. Rename one."
            )
    return found


def add_entities(document: ConfigDocument, entities: Iterable[PythonEntity]) -> None:
    key = next((k for k in document.data if spelling(k) == "entityconfig"), "entity_config")
    section = written(document.data, key) or {}
    if not isinstance(section, dict):
        return  # Validation reports it.
    for entity in entities:
        if entity.id in section:
            other = document.place((key, entity.id))
            raise ConfigError(
                f"{entity.place}: '{entity.id}' is already the name of an agent ({other}). "
                "Rename one."
            )
        section = section | {entity.id: entity.settings}
        document.data[key] = section
        document.mark((key, entity.id), entity.place)


def import_root(file: Path) -> Path:
    """The folder from which the file's own imports are found: the first that is no package."""
    return next(folder for folder in file.parents if not (folder / "__init__.py").is_file())


def _module_of(file: Path) -> ModuleType | None:
    for name, module in list(sys.modules.items()):
        if name == "__main__" or name.rpartition(".")[2] in (file.stem, _spare_name(file)):
            path = getattr(module, "__file__", None)
            if path and Path(path).resolve() == file:
                return module
    return None


def _spare_name(file: Path) -> str:
    """For a file whose own name another module has."""
    return f"cortex_app_{sha256(bytes(file)).hexdigest()[:12]}"


def _imported(file: Path) -> ModuleType:
    root = import_root(file)
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))  # As `python app.py` does.
    invalidate_caches()
    name = ".".join(file.relative_to(root).with_suffix("").parts)
    with _explaining_failures(file, root):
        if root != file.parent:
            return import_module(name)
        is_free = name.isidentifier() and name not in (*sys.modules, *sys.stdlib_module_names)
        return _executed(file, name if is_free else _spare_name(file))


def _executed(file: Path, name: str) -> ModuleType:
    spec = spec_from_loader(name, None, origin=str(file))
    assert spec
    module = module_from_spec(spec)
    module.__file__ = str(file)
    sys.modules[name] = module
    try:
        exec(compile(file.read_bytes(), str(file), "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module


@contextmanager
def _explaining_failures(file: Path, root: Path) -> Iterator[None]:
    # Cached bytecode would hide an edit made within a second of the last.
    earlier_setting = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        yield
    except SyntaxError as error:
        raise ConfigError(f"{error.filename or file}:{error.lineno or 1}: {error.msg}.") from None
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [f"{f.filename}:{f.lineno}" for f in frames if is_own_file(Path(f.filename), root)]
        kind = "" if isinstance(error, ConfigError) else f"{type(error).__name__}: "
        raise ConfigError(f"{own[-1] if own else file}: {kind}{error}") from error
    finally:
        sys.dont_write_bytecode = earlier_setting


def is_own_file(path: Path, root: Path) -> bool:
    """Whether it is the project's. Libraries, and Cortex itself, may lie in the same folder."""
    if not path.is_relative_to(root) or "site-packages" in path.relative_to(root).parts:
        return False
    checkout = Path(__file__).parents[2]
    packages = ("cortex", "functions", "orchestrators", "shared")
    return not any(path.is_relative_to(checkout / package) for package in packages)
