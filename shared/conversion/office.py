"""LibreOffice, on this machine or in a workspace.

It gets a new profile, with macros and the updating of links switched off. Where it cannot be
confined, it is given only HTML, Markdown, CSV and text.

If it is missing or may not take the file, and workspaces run on Docker or Azure, the image's
LibreOffice does the work. Each tenant has one such workspace, listed under the agent
`(conversion)`. That has no network, is never checkpointed, and no route or tool can enter it.
"""

import asyncio
import logging
import shlex
from contextlib import suppress
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from secrets import token_hex
from shutil import which

from shared.config import Config
from shared.conversion import processes
from shared.conversion.confine import HOME
from shared.conversion.worker.refusal import ConversionRefused
from shared.core.errors import CortexError
from shared.core.processes import MAX_ERROR_BYTES
from shared.files.files import pieces_of, write_to
from shared.workspaces.access import Access
from shared.workspaces.entity_workspaces import EntityWorkspaces
from shared.workspaces.records import CONVERSION, Owner

logger = logging.getLogger("cortex.conversion")
INSTALL = "apt install libreoffice-writer libreoffice-calc libreoffice-impress"
UNCONFINED = "bubblewrap (apt install bubblewrap), or WORKSPACE_BACKEND set to docker or aci"
# Named, or LibreOffice would read a damaged file as whatever else it might be.
FILTERS = {
    "html": "HTML (StarWriter)",
    "docx": "MS Word 2007 XML",
    "xlsx": "Calc MS Excel 2007 XML",
    "pptx": "Impress MS PowerPoint 2007 XML",
    "doc": "MS Word 97",
    "xls": "MS Excel 97",
    "ppt": "MS PowerPoint 97",
    "odt": "writer8",
    "ods": "calc8",
    "odp": "impress8",
    "rtf": "Rich Text Format",
}
SETTINGS = (
    ("Office.Common/Security/Scripting", "DisableMacrosExecution", "true"),
    ("Office.Common/Security/Scripting", "DisableActiveContent", "true"),
    ("Office.Common/Security/Scripting", "BlockUntrustedRefererLinks", "true"),
    # Both mean never.
    ("Office.Writer/Content/Update", "Link", "2"),
    ("Office.Calc/Content/Update", "Link", "1"),
    # Or each new profile would be furnished, and its graphics tested.
    ("Setup/Office", "ooSetupInstCompleted", "true"),
    ("Setup/Product", "ooSetupLastVersion", "999.0"),
)
PROFILE = "profile/user/registrymodifications.xcu"
CHANGES = '<oor:items xmlns:oor="http://openoffice.org/2001/registry">{}</oor:items>'.format(
    "".join(
        f'<item oor:path="/org.openoffice.{path}">'
        f'<prop oor:name="{name}" oor:op="fuse"><value>{value}</value></prop></item>'
        for path, name, value in SETTINGS
    )
)
NOT_FOUND = 127
TIMED_OUT = 124
QUEUE_SECONDS = 600


def local_program() -> Path | None:
    found = which("soffice") or which(
        "soffice", path="/Applications/LibreOffice.app/Contents/MacOS"
    )
    return Path(found).resolve() if found else None


def has_image(config: Config) -> bool:
    return config.workspaces.chosen in ("docker", "aci")


@dataclass(frozen=True)
class Office:
    config: Config
    workspaces: EntityWorkspaces

    async def convert(self, tenant: str, ready: Path, kind: str, ending: str) -> Path:
        folder = ready.parent
        program = local_program()
        result = folder / f"{ready.name}.{ending}"
        # Its profile blocks most links, and not all. The HTML is ours, and has none.
        confinement = await asyncio.to_thread(processes.confinement)
        if program and (confinement or kind == "html"):
            (folder / PROFILE).parent.mkdir(parents=True)
            (folder / PROFILE).write_text(CHANGES)
            command = _command(str(program), ready.name, kind, ending)
            output = await processes.run(self.config, folder, command, [str(program.parents[1])])
        elif has_image(self.config):
            output = await self._in_workspace(tenant, ready, kind, result)
        else:
            needs = UNCONFINED if program else f"LibreOffice: {INSTALL}"
            raise ConversionRefused("converter_missing", f"needs {needs}")
        if result.is_symlink() or not result.is_file():
            logger.warning("LibreOffice made no %s of a %s file: %r", ending, kind, output)
            if "could not be loaded" in output:
                why = "is damaged or encrypted, or LibreOffice lacks the part that opens it"
                raise ConversionRefused("damaged_file", why)
            why = "stopped LibreOffice. It is damaged, or needs more memory (conversion.memory)"
            raise ConversionRefused("damaged_file", why)
        return result

    async def _in_workspace(self, tenant: str, ready: Path, kind: str, result: Path) -> str:
        job = token_hex(16)
        seconds = self.config.conversion.timeout_seconds
        sent: dict[str, bytes | Path] = {ready.name: ready, PROFILE: CHANGES.encode()}
        sent["confine.py"] = processes.HERE / "confine.py"
        command = [
            # One at a time: the machine is small, and no link can then find another's folder.
            *("flock", "/tmp/turn", "timeout", "--kill-after=1", str(seconds)),
            *("python3", "-IS", "confine.py", processes.limits(self.config)),
            *_command("soffice", ready.name, kind, result.suffix[1:]),
        ]
        longest = seconds + QUEUE_SECONDS
        script = (
            # What a server that was killed has left.
            f"find . -mindepth 1 -maxdepth 1 -mmin +{ceil(longest / 30)} -exec rm -rf {{}} +; "
            f"command -v soffice >/dev/null || exit {NOT_FOUND}; cd {job} && {shlex.join(command)}"
        )
        access = Access(Owner(tenant, CONVERSION, None), network=False)
        async with self.workspaces.service.awake(access) as (_, helper):
            try:
                for name, content in sent.items():
                    await helper.send("POST", "/upload", pieces_of(content), path=f"{job}/{name}")
                fields = {"command": script, "timeout": round(longest * 1000)}
                done = await helper.call("POST", "/shell", fields, longest + QUEUE_SECONDS)
                if done.get("exitCode") == NOT_FOUND:
                    why = "needs LibreOffice in the workspace's image: build infra/workspace"
                    raise ConversionRefused("converter_missing", why)
                if done.get("exitCode") == TIMED_OUT:
                    raise processes.overdue(self.config)
                try:
                    async with helper.fetch("/download", path=f"{job}/{result.name}") as (got, _):
                        await write_to(result, got)
                except CortexError as error:
                    if error.status != 404:
                        raise
                return str(done.get("stderr"))[-MAX_ERROR_BYTES:]
            finally:
                with suppress(CortexError):
                    await helper.call("POST", "/shell", {"command": f"rm -rf {job}"})


def _command(program: str, name: str, kind: str, ending: str) -> list[str]:
    return [
        *(program, f"-env:UserInstallation={HOME}/profile"),
        # It aborts if the machine's folder of extensions exists and cannot be read.
        f"-env:UNO_SHARED_PACKAGES_CACHE={HOME}/extensions",
        *("--headless", "--norestore", "--nolockcheck"),
        *(f"--infilter={FILTERS[kind]}", "--convert-to", ending, name),
    ]
