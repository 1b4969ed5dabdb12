"""The `FileCollection` tool: an agent's way to its user's files, and to handing one back."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath

import orjson

from shared.agents.entities import Entity
from shared.agents.past_runs import PastRun
from shared.agents.rounds import task_of
from shared.agents.toolset import ToolOffer, Toolset
from shared.config.tools import Approval
from shared.core.errors import NotFound
from shared.core.principal import Principal
from shared.feature import Feature
from shared.files.hashes import named_by
from shared.files.records import COLLECTION, MADE, StoredFile, clean_name
from shared.llm.conversation import Json
from shared.runs.log import RunLog
from shared.services import Services
from shared.tools.names import matches
from shared.tools.tool import Tool, ToolContext, ToolFailed, ToolOutput, spec
from shared.workspaces.access import OLD_NAMES as OLD_SHELL_NAMES
from shared.workspaces.access import TOOL_NAMES, Access
from shared.workspaces.entity_workspaces import FindAccess

OLD_NAMES = (
    *("SearchFileCollection", "ListFileCollection", "AddFileToCollection"),
    *("RemoveFileFromCollection", "UpdateFileMetadata"),
)
LISTED, READ_CHARACTERS = 30, 12_000
DOCUMENTS = ("pdf", "docx")
# What each operation needs.
OWN = {
    "list": (),
    "read": ("fileRef",),
    "create": ("name", "content"),
    "convert": ("fileRef", "format"),
}
IN_WORKSPACE = {"publish": ("path",), "copy": ("fileRef",)}
TEXT = {"type": "string", "minLength": 1}
ABOUT = (
    "The user's files. `list` names them, newest first, or those whose names or tags hold a query. "
    "`read` gives one's text, from an offset. `create` hands the user a new file; write "
    "Markdown for a name that ends in .pdf or .docx. `convert` hands them a file as a PDF or "
    "a DOCX."
)
ABOUT_WORKSPACE = (
    " `copy` puts a file in your workspace, and `publish` hands the user one from there."
)


class FileCollectionFeature(Feature, Toolset):
    always_shown = True

    def __init__(self, services: Services) -> None:
        self.files = services.files
        self.converter = services.converter
        self.workspaces = services.workspaces
        self.toolsets = [self]

    def tool_names(self) -> Sequence[str]:
        return (COLLECTION, *OLD_NAMES)

    def offers(self, entity: Entity) -> list[ToolOffer]:
        about = "Read the user's files, and hand them new ones. It also comes with a workspace."
        return [ToolOffer(COLLECTION, about)]

    async def tools_for(self, log: RunLog, entity: Entity) -> list[Tool]:
        task = task_of(log)
        settings = entity.settings
        is_named = any(matches(name, settings.tools) for name in self.tool_names())
        has_workspace = settings.workspace and settings.workspace.enabled
        if not ((is_named or has_workspace) and entity.may_have(COLLECTION)):
            return []
        access = None
        operations = OWN
        if self.workspaces.names_in_run(log, entity):
            access = partial(self.workspaces.access_of_run, log, entity)
            operations = OWN | IN_WORKSPACE
        fields = {
            "fileRef": TEXT | {"description": "A file's id or name."},
            "query": {"type": "string"},
            "offset": {"type": "integer", "minimum": 0},
            "name": TEXT,
            "content": TEXT,
            "format": {"type": "string", "enum": [*DOCUMENTS]},
            **({"path": TEXT | {"description": "In the workspace."}} if access else {}),
        }
        about = ABOUT + ABOUT_WORKSPACE if access else ABOUT
        # A file decides what a command does, and holds what one has found.
        guard = entity.rule_for_any(*TOOL_NAMES, *OLD_SHELL_NAMES)
        optional = {"operation": {"type": "string", "enum": [*operations]}} | fields
        tool = Tool(
            spec(COLLECTION, about, {}, optional),
            "idempotent",
            partial(self._call, access, task.context_id or None),
            aliases=OLD_NAMES,
            cost=1,
            icon="📁",
            message="Working with files",
            label="Files",
            variant=partial(self._variant, access, guard),
        )
        return [tool]

    async def delete_for_runs(self, tenant: str, past: Sequence[PastRun]) -> None:
        """The files that the runs made. What a user uploaded is theirs apart from any run."""
        for file_id in {file_id for run in past for file_id in run.files}:
            if file := await self.files.find(tenant, file_id):
                with suppress(NotFound):
                    await self.files.delete(file)

    def _variant(self, access: FindAccess | None, guard: Approval, arguments: Json) -> Json:
        operation = _operation(arguments)
        for field in (OWN | IN_WORKSPACE)[operation]:
            if field not in arguments:
                raise ToolFailed(f"{field}: is required for '{operation}'")
        if access and operation in IN_WORKSPACE:
            return {"approval": guard, "prepare": partial(self._wake, access)}
        return {
            "approval": "never",
            "effect": "read" if operation in ("list", "read") else "idempotent",
        }

    async def _wake(self, access: FindAccess, _: Json, since: float) -> None:
        async with self.workspaces.service.reach(await access(), since):
            pass

    async def _call(
        self, access: FindAccess | None, context: str | None, arguments: Json, call: ToolContext
    ) -> ToolOutput:
        caller = call.caller
        operation = _operation(arguments)
        about: Json = {"purpose": MADE, "key": call.key, "facts": {"context": context}}
        if operation == "list":
            return await self._list(caller, context, arguments.get("query") or "")
        if operation == "create":
            return _handed(await self._create(caller, arguments, about))
        if access and operation == "publish":
            return _handed(await self._publish(await access(), caller, arguments, about))
        file = await self._find(caller, arguments["fileRef"], context)
        if operation == "convert":
            return _handed(
                await self.converter.converted(caller, file, arguments["format"], **about)
            )
        if access and operation == "copy":
            return await self._copy(await access(), file, arguments.get("path") or file.name)
        return await self._read(file, int(arguments.get("offset") or 0))

    async def _list(self, caller: Principal, context: str | None, query: str) -> ToolOutput:
        words = query.lower().split()
        found = []
        async with aclosing(self._own(caller, context)) as files:
            async for file in files:
                label = " ".join([file.name, *file.facts.get("tags", ())]).lower()
                if all(word in label for word in words):
                    found.append(file)
                if len(found) > LISTED:
                    break
        items = [file.in_run() for file in found[:LISTED]]
        return _output({"items": items, "has_more": len(found) > LISTED})

    async def _read(self, file: StoredFile, offset: int) -> ToolOutput:
        text = await self.converter.markdown(file)
        end = min(len(text), offset + READ_CHARACTERS)
        place = f"[{file.name}: characters {min(offset, end)} to {end} of {len(text)}]"
        return ToolOutput(f"{place}\n{text[offset:end]}")

    async def _create(self, caller: Principal, arguments: Json, about: Json) -> StoredFile:
        name = clean_name(arguments["name"])
        content = arguments["content"].encode(errors="replace")
        stem, _, ending = name.rpartition(".")
        if not (stem and ending.lower() in DOCUMENTS):
            return await self.files.put(caller, name, content, **about)
        is_page = content.lstrip()[:15].lower().startswith((b"<!doctype html", b"<html"))
        source = await self.files.put(
            caller, f"{stem}.{'html' if is_page else 'md'}", content, lists=()
        )
        try:
            return await self.converter.converted(caller, source, ending.lower(), **about)
        finally:
            await self.files.delete(source)

    async def _publish(
        self, access: Access, caller: Principal, arguments: Json, about: Json
    ) -> StoredFile:
        name = arguments.get("name") or PurePosixPath(arguments["path"]).name
        async with (
            self.workspaces.service.awake(access) as (_, helper),
            helper.fetch("/download", path=arguments["path"]) as (pieces, _),
        ):
            return await self.files.put(caller, name, pieces, **about)

    async def _copy(self, access: Access, file: StoredFile, path: str) -> ToolOutput:
        async with (
            self.workspaces.service.awake(access) as (_, helper),
            aclosing(self.files.read(file)) as pieces,
        ):
            await helper.send("POST", "/upload", pieces, path=path)
        return _output({"path": path, "bytes": file.size})

    async def _find(self, caller: Principal, reference: str, context: str | None) -> StoredFile:
        try:
            file = await named_by(self.files, caller, reference, context)
            if caller.may_use_in_run(file.owner):
                return file
        except NotFound:
            pass
        async with aclosing(self._own(caller, context)) as files:
            async for file in files:
                if file.name.lower() == reference.lower():
                    return file
        raise ToolFailed(f"There is no file '{reference[:100]}'. `list` names them.")

    async def _own(
        self, caller: Principal, context: str | None
    ) -> AsyncGenerator[StoredFile, None]:
        """A run for no user gets no user's files, and older clients name a user by `contextId`."""
        async with aclosing(self.files.own(caller)) as files:
            async for file in files:
                if caller.user or file.facts.get("context") in (None, context):
                    yield file


def _operation(arguments: Json) -> str:
    return str(arguments.get("operation") or ("read" if "fileRef" in arguments else "list"))


def _handed(file: StoredFile) -> ToolOutput:
    answer = _output({"status": "The user has it, among this run's files.", **file.in_run()})
    return replace(answer, files=[file.in_run()])


def _output(fields: Json) -> ToolOutput:
    return ToolOutput(orjson.dumps(fields).decode())
