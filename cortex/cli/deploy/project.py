"""A user's folder, and which of its files go to Azure."""

import json
import os
import re
import tomllib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from pathspec import GitIgnoreSpec

from cortex.cli.deploy.programs import checkout
from cortex.cli.deploy.variables import ProjectVariables, texts
from shared.config.apps import import_root
from shared.config.diagnosis import describe
from shared.config.document import ConfigDocument, read_document, read_text, spelling, written
from shared.config.environment import FILE_VARIABLES
from shared.config.schema import SECRET
from shared.config.section import comma_list
from shared.config.variables import REFERENCE
from shared.core.errors import ConfigError
from shared.storage.archive import DOCUMENTS
from shared.storage.backup import DATABASE
from shared.users.exporting import ABOUT

# No ignore file can bring these back.
NEVER = """
    .env .env.* *.env .envrc local.settings*.json .netrc .npmrc .pypirc *.key *.pem *.partial
    .git .azure .aws .ssh .azurite .cortex .*_cache .hypothesis __pycache__ node_modules
""".split()  # noqa: SIM905
# A folder with one of these is an environment, a package, or Cortex's data.
MARKERS = ("pyvenv.cfg", ".python_packages", "cortex.db", "serve.lock")
# A tenant's export, a backup and a user's export are zip files that begin with one of these.
FIRST_MEMBERS = (DOCUMENTS, DATABASE, ABOUT)
MEMORY_EXPORT = b'"format":"memory export"'  # In its first line.
# Where the checkout is also the project, these are not the user's.
CORTEX_OWN = """
    /cortex /functions /orchestrators /shared /benchmarks /docs /examples /infra /tests /.*
    /function_app.py /hatch_build.py /host.json /azure.yaml /pyproject.toml /uv.lock
    /requirements.txt /README.md /LICENSE !/.fozikio
""".split()  # noqa: SIM905
SECRET_KEY = re.compile(r".*(apikeys?|token|secret|password|accesskey|publishkey|encryptionkeys)")
SECRET_KEYS = ("key", "authorization", "connectionstring", "secrets", "credentials")
CORTEX_ITSELF = re.compile(r"\s*cortex[-_.]control[-_.]plane(?![\w.-])", re.IGNORECASE)
SHORTEST_SECRET = 16
"""Limit: The fewest characters of a secret that `cortex deploy` notices in a project's files. A
shorter text is a word such as "unused", and turns up by chance.
"""


def listed(top: Path, *ignores: GitIgnoreSpec) -> Iterator[Path]:
    """From `top`. A link to a folder is listed, and not followed."""

    def is_kept(path: Path) -> bool:
        slash = "/" if path.is_dir() else ""
        name = path.relative_to(top).as_posix() + slash
        is_marked = path.is_dir() and any((path / marker).exists() for marker in MARKERS)
        inner = ((spec, path.relative_to(at)) for at, spec in nested.items() if at in path.parents)
        is_hidden = any(spec.match_file(own.as_posix() + slash) for spec, own in inner)
        is_left = is_marked or is_hidden or _is_stored_data(path)
        return not (is_left or any(ignore.match_file(name) for ignore in ignores))

    nested: dict[Path, GitIgnoreSpec] = {}
    for root, folders, files in os.walk(top):
        if ".gitignore" in files and Path(root) != top:
            nested[Path(root)] = ignore_file(Path(root, ".gitignore"))
        folders[:] = sorted(name for name in folders if is_kept(Path(root, name)))
        links = [name for name in folders if Path(root, name).is_symlink()]
        paths = (Path(root, name) for name in sorted(files + links))
        yield from (path.relative_to(top) for path in paths if is_kept(path))


def _is_stored_data(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        start = stream.read(100)
    if not start.startswith(b"PK"):
        return MEMORY_EXPORT in start
    name_length = int.from_bytes(start[26:28], "little")
    return start[30 : 30 + name_length].decode(errors="replace") in FIRST_MEMBERS


def ignore_file(*files: Path) -> GitIgnoreSpec:
    lines = (line for file in files if file.is_file() for line in read_text(file).split("\n"))
    return GitIgnoreSpec.from_lines(lines)


class Project:
    def __init__(self, source: Path | None, extra_variables: str = "") -> None:
        self.checkout = checkout()
        named = next(filter(None, map(os.environ.get, FILE_VARIABLES)), ".")
        source = (source or Path(named)).expanduser()
        if not source.exists():
            raise ConfigError(f"There is no project at {source}.")
        self.app = source.resolve() if source.suffix == ".py" and source.is_file() else None
        if self.app:
            source = import_root(self.app)
        usual = (source / "cortex.yaml", source / "cortex.yml")
        file = next((path for path in (source, *usual) if path.is_file()), None)
        self.folder = (file.parent if file else source).resolve()
        self.file = self.folder / file.name if file else None
        self.document = read_document(self.file) if self.file else ConfigDocument("cortex.yaml", {})
        self.variables = ProjectVariables(self.document, os.environ, extra_variables)

    @cached_property
    def files(self) -> list[Path]:
        """From the folder."""
        never = NEVER + CORTEX_OWN if self.folder == self.checkout.resolve() else NEVER
        own = [self.folder / ".gitignore"]
        if not self.folder.samefile(self.checkout):
            own.append(self.folder / ".funcignore")
        storage = written(self.document.data, "storage")
        data = written(self.document.data, "data_dir") or written(storage, "base_path")
        kept = listed(self.folder, GitIgnoreSpec.from_lines(never), ignore_file(*own))
        stores = [(self.folder / data).resolve()] if isinstance(data, str) else []
        stores = [store for store in stores if store != self.folder]
        return [
            path
            for path in kept
            if not any((self.folder / path).is_relative_to(store) for store in stores)
            and not re.search(r"\.(db|sqlite3?)-(wal|shm)$|^cortex\.db$", path.name)
        ]

    @property
    def requirements(self) -> list[Path]:
        name = Path("requirements.txt")
        return [self.folder / name] if name in self.files else []

    @property
    def dependencies(self) -> list[str]:
        """Those of its pyproject.toml, unless it has a requirements.txt. Cortex is there anyway."""
        if self.requirements or Path("pyproject.toml") not in self.files:
            return []
        file = self.folder / "pyproject.toml"
        try:
            declared = tomllib.loads(read_text(file))
        except tomllib.TOMLDecodeError as error:
            raise ConfigError(f"{file}: is not valid TOML: {error}.") from None
        listed = declared.get("project", {}).get("dependencies", [])
        wanted = [line for line in listed if not CORTEX_ITSELF.match(line)]
        sources = declared.get("tool", {}).get("uv", {}).get("sources", {})
        # By its name alone, a stranger's package could be installed in its place.
        if elsewhere := [name for name in sources if not CORTEX_ITSELF.match(name)]:
            raise ConfigError(
                f"{file}: {elsewhere[0]} has a source of its own. List the project's "
                "dependencies in requirements.txt, as `uv export` does."
            )
        return wanted

    @property
    def config_text(self) -> str:
        """As the package has it: with the Python file that was named among its `apps`."""
        data = self.document.data
        apps = comma_list(written(data, "apps"))
        if self.app and self.app not in ((self.folder / app).resolve() for app in apps):
            data = data | {"apps": [*apps, self.app.relative_to(self.folder).as_posix()]}
        elif not (self.file and self.file.suffix.lower() == ".json"):
            return read_text(self.file) if self.file else ""
        return json.dumps(data, indent=2, ensure_ascii=False)

    def holds(self, path: Path) -> bool:
        """Whether a path, as the config writes it, will lead to the same thing in the package."""
        inner = Path(os.path.normpath(path))
        return not path.anchor and (
            inner == Path() or any(file.is_relative_to(inner) for file in self.files)
        )

    def unfit_to_pack(self) -> Iterator[str]:
        """Secrets, and files that would lead back to this machine."""
        for at, text in texts(self.document.data):
            keys = [spelling(key).replace("-", "") for key in at if isinstance(key, str)]
            is_secret = SECRET_KEY.fullmatch(keys[-1]) or keys[-1] in SECRET_KEYS
            is_free_form = keys[0] == "pathways" or {"metadata", "definition"} & {*keys}
            if (
                (is_secret or {"secrets", "credentials"} & {*keys[-2:]})
                and not (is_free_form or REFERENCE.search(text))
                and len(text) >= SHORTEST_SECRET
            ):
                yield describe(
                    self.document, at, "would put a secret in the package. Write ${A_VARIABLE}"
                )
        secrets = {
            name: value.strip().encode()
            for name, value in self.variables.carried.items()
            if SECRET.search(name) and len(value.strip()) >= SHORTEST_SECRET
        }
        for path in (self.folder / file for file in self.files):
            if not (path.is_file() and path.resolve().is_relative_to(self.folder)):
                yield f"{path}: is not a plain file of the project. Copy it in, or ignore it."
                continue
            if not self.holds(path.resolve().relative_to(self.folder)):
                yield f"{path}: is a link to a file that stays here. List it in .funcignore."
            content = path.read_bytes() if secrets else b""
            for name in (name for name, value in secrets.items() if value in content):
                yield f"{path}: holds the value of {name}. Take it out, or list it in .funcignore."
        for path in self.requirements:
            for number, line in enumerate(read_text(path).split("\n"), 1):
                if re.match(r"\s*(-e|--editable)\b", line):
                    yield f"{path}:{number}: would stay on this machine. Remove the -e."
