"""Reading the files in the pathways folder."""

import os
import sys
import traceback
from collections.abc import Iterator
from hashlib import sha256
from importlib import invalidate_caches
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import ValidationError

from shared.config.diagnosis import explain
from shared.config.document import ConfigDocument, read_document
from shared.core.errors import ConfigError
from shared.features.pathways.pathway import Pathway

DATA = (".yaml", ".yml", ".json")
SCRIPTS = (".js", ".mjs", ".cjs", ".ts")
SKIPPED_FOLDERS = ("shared", "node_modules", "venv")
# The folder is this package, so that a pathway can import `.shared.helpers`.
PACKAGE = "cortex_pathways"


def stamps(folder: Path) -> dict[Path, tuple[int, int]]:
    """Differs after any edit that could change a pathway."""
    found = {}
    for path in _walk(folder, skipped=("node_modules", "venv", "__pycache__")):
        if path.is_file():
            status = path.stat()
            found[path] = status.st_mtime_ns, status.st_size
    return found


def read_folder(folder: Path, mistakes: list[str]) -> Iterator[tuple[str, Pathway, ConfigDocument]]:
    _forget_modules(folder)
    paths = [
        p
        for p in _walk(folder, SKIPPED_FOLDERS)
        if not any(part.startswith("_") for part in p.relative_to(folder).parts)
    ]
    seen: dict[str, Path] = {}
    helpers = b"".join(path.read_bytes() for path in stamps(folder) if path.suffix == ".py")
    for path in (path for path in paths if path.suffix.lower() in (*DATA, ".py")):
        first = seen.setdefault(path.stem, path)
        if first != path:
            mistakes.append(f"{path}:1: '{path.stem}' is already the name of {first}. Rename one.")
            continue
        try:
            pathway, document = (
                _read_python(path, folder) if path.suffix == ".py" else _read_data(path)
            )
        except ConfigError as error:
            mistakes.append(error.message)
        else:
            pathway._version = sha256(path.read_bytes() + helpers).hexdigest()
            yield path.stem, pathway, document
    mistakes += [
        f"{path}:1: is JavaScript, and Cortex runs Python and YAML. "
        "docs/move/cortex-for-node.md shows how to port it; until then, put _ before its name."
        for path in paths
        if path.suffix.lower() in SCRIPTS and path.stem not in seen
    ]


def validated(data: Any, document: ConfigDocument, at: tuple[str, ...] = ()) -> Pathway:
    try:
        return Pathway.model_validate(data)
    except ValidationError as error:
        raise ConfigError("\n".join(explain(document, error, data, at))) from None


def _walk(folder: Path, skipped: tuple[str, ...]) -> Iterator[Path]:
    for root, folders, files in os.walk(folder):
        folders[:] = sorted(f for f in folders if f not in skipped and not f.startswith("."))
        yield from (Path(root, name) for name in sorted(files) if not name.startswith("."))


def _read_data(path: Path) -> tuple[Pathway, ConfigDocument]:
    document = read_document(path, has_numbers=True)
    document.name += ":1"
    if not document.data:
        raise ConfigError(f"{document.name}: is empty. A pathway needs at least `prompt: ...`.")
    return validated(document.data, document), document


def _read_python(path: Path, folder: Path) -> tuple[Pathway, ConfigDocument]:
    module = ModuleType(".".join([PACKAGE, *path.relative_to(folder).with_suffix("").parts]))
    module.__file__ = str(path)
    module.__package__ = module.__name__.rpartition(".")[0]
    sys.modules[module.__name__] = module
    # Cached bytecode would hide an edit made within a second of the last.
    earlier_setting = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
    except SyntaxError as error:
        raise ConfigError(f"{error.filename or path}:{error.lineno or 1}: {error.msg}.") from None
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [f"{f.filename}:{f.lineno}" for f in frames if f.filename.startswith(str(folder))]
        place = own[-1] if own else f"{path}:1"
        if isinstance(error, ValidationError):
            raise ConfigError("\n".join(explain(ConfigDocument(place, {}), error))) from None
        raise ConfigError(f"{place}: {type(error).__name__}: {error}") from None
    finally:
        sys.dont_write_bytecode = earlier_setting
    pathway = vars(module).get("pathway")
    if not isinstance(pathway, Pathway):
        raise ConfigError(
            f"{path}:1: should set `pathway = Pathway(...)`. If it is not a pathway, move it to a "
            "folder named shared, or put _ before its name."
        )
    lines = enumerate(path.read_bytes().splitlines(), 1)
    line = next((number for number, text in lines if text.startswith(b"pathway")), 1)
    return pathway.model_copy(), ConfigDocument(f"{path}:{line}", {})


def _forget_modules(folder: Path) -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] == PACKAGE]:
        del sys.modules[name]
    sys.modules[PACKAGE] = package = ModuleType(PACKAGE)
    package.__path__ = [str(folder)]
    invalidate_caches()
