"""The folder that Azure runs. It is read-only there, so all that it needs is put in now."""

import json
import shutil
import subprocess
import sys
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from cortex.cli.deploy.programs import run
from cortex.cli.deploy.project import Project, ignore_file, listed
from shared.core.errors import ConfigError, Unavailable
from shared.llm.embedders.files import SOURCES

ON_AZURE = PurePosixPath("/home/site/wwwroot")
LIBRARIES = ".python_packages/lib/site-packages"
EMBEDDER = "embedder"
CONFIG = "project/cortex.yaml"
PYTHON = "3.13"
PLATFORM = "x86_64-manylinux_2_28"
MAX_BYTES = 10**9
"""Limit: Bytes in the package for Azure, of which Cortex and its libraries take about 600 MB. A
larger one is refused.
"""
SCHEDULER = {
    "hubName": "%TASKHUB_NAME%",
    "storageProvider": {
        "type": "azureManaged",
        "connectionStringName": "DURABLE_TASK_SCHEDULER_CONNECTION_STRING",
    },
}


def build(project: Project, out: Path) -> int:
    """Its size in bytes. A build that fails leaves the last one as it was."""
    if not sys.version.startswith(f"{PYTHON}."):
        raise ConfigError(f"Bytecode for Azure takes Python {PYTHON}. Run this with `uv run`.")
    if mistakes := list(project.unfit_to_pack()):
        raise ConfigError("\n".join(mistakes))
    out = out.resolve()
    is_package = (out / CONFIG).is_file() and (out / LIBRARIES).is_dir()
    if out.exists() and not is_package and (out.is_file() or any(out.iterdir())):
        raise ConfigError(f"{out} holds something other than a package. Choose another --out.")
    own = list(listed(project.checkout, ignore_file(project.checkout / ".funcignore")))
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out.parent, prefix=".building-") as scratch:
        draft = Path(scratch, "package")
        (draft / LIBRARIES).mkdir(parents=True)
        _copy(project.checkout, own, draft)
        _add_project(project, draft / CONFIG)
        _use_scheduler(draft / "host.json")
        _add_embedder(draft / EMBEDDER)
        target = ("--python-version", PYTHON, "--python-platform", PLATFORM)
        install(project, draft / LIBRARIES, *target, "--requirements", draft / "requirements.txt")
        _compile(draft)
        (draft / ".funcignore").write_text("# Without this file, azd leaves the bytecode out.\n")
        size = sum(path.stat().st_size for path in draft.rglob("*") if path.is_file())
        if size > MAX_BYTES:
            raise ConfigError(
                f"The package has {size / 1e6:.0f} MB, and Azure takes {MAX_BYTES / 1e6:.0f}. "
                "Drop requirements, or list large files in the project's .funcignore."
            )
        if out.exists():
            shutil.rmtree(out)
        draft.rename(out)
    return size


def install(project: Project, target: Path, *options: str | Path) -> None:
    """The project's requirements, and whatever the options add."""
    wanted = [word for file in project.requirements for word in ("--requirements", file)]
    wanted += project.dependencies
    command = ("pip", "install", "--quiet", "--link-mode", "copy", "--target", target)
    run("uv", *command, "--python", sys.executable, *options, *wanted, cwd=project.folder)


def _copy(top: Path, files: list[Path], target: Path) -> None:
    for file in files:
        (target / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(top / file, target / file)


def _add_project(project: Project, config: Path) -> None:
    """The template names one config file, whatever the project called its own."""
    config.parent.mkdir()
    _copy(project.folder, project.files, config.parent)
    config.write_text(project.config_text, encoding="utf-8")


def _use_scheduler(file: Path) -> None:
    """Not by app settings: the host tells Azure's scale controller only what this file says."""
    host = json.loads(file.read_bytes())
    host["extensions"]["durableTask"] |= SCHEDULER
    file.write_text(json.dumps(host, indent=2))


def _add_embedder(folder: Path) -> None:
    for source in SOURCES.values():
        try:
            files = source.paths()
        except Exception as error:
            cause = type(error).__name__
            raise Unavailable(f"{source.repository} cannot be downloaded ({cause}).") from error
        for file, copy in zip(files, source.paths(str(folder)), strict=True):
            Path(copy).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def _compile(folder: Path) -> None:
    """Else each cold start would compile every import. A zip's times cannot vouch for bytecode."""
    options = ("-qq", "-j0", "--invalidation-mode", "unchecked-hash", "-s", folder, "-p", ON_AZURE)
    # Some libraries ship files that are not Python 3, so a failure is no mistake.
    subprocess.run([sys.executable, "-m", "compileall", *options, folder], capture_output=True)
