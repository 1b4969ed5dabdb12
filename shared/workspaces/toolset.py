"""The tools by which an agent uses its workspace."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import orjson

from shared.agents.entities import Entity
from shared.agents.toolset import ToolOffer, Toolset
from shared.config.workspaces import MAX_COMMAND_SECONDS
from shared.llm.conversation import Json
from shared.runs.log import RunLog
from shared.tools.tool import Tool, ToolContext, ToolOutput, spec
from shared.workspaces.access import (
    BASH,
    OLD_NAMES,
    PYTHON,
    SHELL,
    TOOL_NAMES,
    objections,
)
from shared.workspaces.entity_workspaces import EntityWorkspaces, FindAccess

MESSAGE = {"userMessage": {"type": "string", "description": "What you are doing, for the user."}}
SECONDS = {"type": "number", "exclusiveMinimum": 0, "maximum": MAX_COMMAND_SECONDS * 24}
TEXT = {"type": "string", "minLength": 1}
SPECS = {
    SHELL: spec(
        SHELL,
        "Run a bash command on your own Linux machine. Each starts in a new shell in /workspace, "
        "the only folder whose files last. These whole commands are special: `bg COMMAND` starts "
        "a job; `poll ID` gives its output, after waiting up to timeoutSeconds for its end; "
        "`kill ID`; `jobs`; `checkpoint` saves the files, and `restore` goes back to the last "
        "save; `reset [--preserve PATH...]` deletes the files; `destroy` deletes the saves too.",
        {"command": TEXT},
        MESSAGE
        | {"timeoutSeconds": SECONDS | {"description": "300 unless you say; a day for bg."}},
    ),
    BASH: spec(BASH, "Run a bash command in a sandbox, in /workspace.", {"command": TEXT}, MESSAGE),
    PYTHON: spec(
        PYTHON,
        "Run a Python program in a sandbox, in /workspace. Print what you want to see: files "
        "last from call to call, and variables do not.",
        {"code": TEXT},
        MESSAGE,
    ),
}


@dataclass
class WorkspaceTools(Toolset):
    workspaces: EntityWorkspaces
    always_shown = True

    def tool_names(self) -> Sequence[str]:
        return (*TOOL_NAMES, *OLD_NAMES)

    def offers(self, entity: Entity) -> list[ToolOffer]:
        if not (self.workspaces.config.workspaces.chosen and entity.may_have(SHELL)):
            return []
        return [ToolOffer(SHELL, "Run commands in its workspace.", comes_with="workspace")]

    async def tools_for(self, log: RunLog, entity: Entity) -> list[Tool]:
        find = partial(self.workspaces.access_of_run, log, entity)
        return [
            Tool(
                SPECS[name],
                "write",
                partial(self._call, name, find),
                prepare=partial(self._prepare, name, find),
                aliases=OLD_NAMES if name == SHELL else (),
                peers=(*TOOL_NAMES, *OLD_NAMES),
                cost=1,
                icon="💻",
                message="Working in the workspace",
            )
            for name in self.workspaces.names_in_run(log, entity)
        ]

    async def instructions(self, log: RunLog, entity: Entity) -> str:
        if not self.workspaces.names_in_run(log, entity):
            return ""
        access = self.workspaces.access_for(entity, log.ref.tenant, None)
        names = ", ".join(access.secrets)
        secrets = f" These secrets are in its environment: {names}." if names else ""
        return f"Your workspace has {'a' if access.network else 'no'} network.{secrets}"

    def shortfalls(self, entity: Entity) -> list[tuple[str, str]]:
        why = " ".join(objections(self.workspaces.config, self.workspaces.as_meant(entity)))
        field = "workspace" if entity.settings.workspace else "tools"
        return [(field, why)] if why else []

    async def _prepare(self, name: str, find: FindAccess, arguments: Json, since: float) -> None:
        from shared.workspaces.commands import parse

        # These two are the ways out of a machine that cannot be reached.
        if name != SHELL or parse(arguments["command"])[0] not in ("destroy", "restore"):
            async with self.workspaces.service.reach(await find(), since):
                pass

    async def _call(
        self, name: str, find: FindAccess, arguments: Json, _: ToolContext
    ) -> ToolOutput:
        shell = self.workspaces.shell(await find())
        seconds = self.workspaces.config.code_sandbox.timeout_seconds
        if name == SHELL:
            result = await shell.run(arguments["command"], arguments.get("timeoutSeconds"))
        elif name == BASH:
            result = await shell.bash(arguments["command"], seconds)
        else:
            result = await shell.bash("python3 -u -", seconds, arguments["code"])
        return ToolOutput(orjson.dumps(result).decode(), is_error=bool(result.get("killed")))
