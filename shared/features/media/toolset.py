"""The `CreateMedia` tool. Each call is a job of its own, which the agent's run waits for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from shared.agents.entities import Entity
from shared.agents.rounds import task_of
from shared.agents.toolset import ToolOffer, Toolset
from shared.core.errors import NotFound
from shared.core.media_kind import Kind
from shared.features.media.jobs import MAKING, MediaJobs
from shared.features.media.task import MediaTask
from shared.files.records import clean_name
from shared.llm.conversation import Json
from shared.llm.media.shapes import RATIOS
from shared.runs.entries import Parent
from shared.runs.family import child_ending
from shared.runs.log import RunLog
from shared.runs.views import files_of
from shared.tools.names import CREATE_MEDIA, matches
from shared.tools.tool import NotReady, Tool, ToolContext, ToolFailed, ToolOutput, spec

OLD_NAMES = ("GenerateImage", "ModifyImage", "GenerateVideo")
KINDS: tuple[Kind, ...] = ("image", "video", "speech", "music")
MAX_PREFIX = 60
TEXT = {"type": "string", "minLength": 1}
FILES = {"type": "array", "items": TEXT, "description": "To start from: files' ids, or URLs."}
ABOUT = (
    "Make new media from a description, or change an image, and hand the file to the user. For "
    "speech, the prompt is what is said."
)
OPTIONAL = {
    "referenceImages": FILES,
    "referenceVideos": FILES,
    "aspectRatio": {"type": "string", "enum": [*RATIOS]},
    "filenamePrefix": {"type": "string"},
    "tags": {"type": "array", "items": TEXT, "maxItems": 20, "description": "To find it by."},
}


@dataclass
class MediaTools(Toolset):
    jobs: MediaJobs
    always_shown = True

    def tool_names(self) -> Sequence[str]:
        return (CREATE_MEDIA, *OLD_NAMES)

    def offers(self, entity: Entity) -> list[ToolOffer]:
        return [ToolOffer(CREATE_MEDIA, ABOUT, buys=True)] if self._kinds(entity) else []

    async def tools_for(self, log: RunLog, entity: Entity) -> list[Tool]:
        if not (self._is_named(entity) and (kinds := self._kinds(entity))):
            return []
        needed = {"type": {"type": "string", "enum": kinds}, "prompt": TEXT}
        tool = Tool(
            spec(CREATE_MEDIA, ABOUT, needed, OPTIONAL),
            "write",
            self._result,
            aliases=OLD_NAMES,
            icon="🎨",
            message="Creating media",
            label="Media",
            buys=True,
            begin=partial(self._begin, log),
            recover=self._result,
        )
        return [tool]

    def shortfalls(self, entity: Entity) -> list[tuple[str, str]]:
        why = f"{CREATE_MEDIA} is not offered: there is no media model that it may use."
        return [("tools", why)] if self._is_named(entity) and not self._kinds(entity) else []

    def _is_named(self, entity: Entity) -> bool:
        """It spends money, so no wildcard brings it."""
        return any(matches(name, self.tool_names()) for name in entity.settings.tools)

    def _kinds(self, entity: Entity) -> list[Kind]:
        """An entity that a key has saved gets only that key's tools and models."""
        config = self.jobs.config
        models = config.media_models
        creator = entity.creator
        if not entity.may_have(CREATE_MEDIA):
            return []
        kinds = [kind for kind in KINDS if kind in models]
        if not creator:
            return kinds
        return [k for k in kinds if creator.may_use(models[k], config.shown_name(models[k]))]

    async def _begin(self, parent: RunLog, arguments: Json, call: ToolContext) -> None:
        log = self.jobs.log_of_call(call.caller, call.key)
        kind = arguments["type"]
        state = await log.refresh()
        if not state.created:
            ratio = arguments.get("aspectRatio")
            task = MediaTask(
                kind=kind,
                model=self.jobs.config.media_models[kind],
                prompt=arguments["prompt"],
                options={"aspect_ratio": ratio} if ratio else {},
                images=arguments.get("referenceImages") or [],
                videos=arguments.get("referenceVideos") or [],
                name=clean_name(arguments.get("filenamePrefix") or kind)[:MAX_PREFIX],
                tags=arguments.get("tags") or [],
                context=task_of(parent).context_id or None,
            )
            await self.jobs.router.check_payable(call.caller, task.model)
            await self._check(parent, [*task.images, *task.videos])
            assert call.step
            link = Parent(parent.ref.id, call.step)
            await self.jobs.start(call.caller, task, log, fingerprint="tool", parent=link)
        if not state.ended:
            raise NotReady(MAKING, f"Making the {kind}")

    async def _check(self, parent: RunLog, references: list[str]) -> None:
        caller = parent.created.caller
        for reference in references:
            file = await self.jobs.media_files.links.own(caller, reference)
            if file and not caller.may_use_in_run(file.owner):
                raise NotFound(f"There is no file '{reference[:100]}'.")
            if not file and task_of(parent).is_private:
                raise ToolFailed("In a private conversation only stored files can be named.")

    async def _result(self, _: Json, call: ToolContext) -> ToolOutput:
        log = self.jobs.log_of_call(call.caller, call.key)
        ended = await child_ending(self.jobs.runs, log)
        if not ended:
            raise ToolFailed("Its job is gone.")
        output = ToolOutput(ended.error.message if ended.error else "Its job was cancelled.")
        if ended.status != "completed":
            return replace(output, is_error=True)
        notes = "".join(f"\n[{note}]" for note in ["The user has the file.", *log.state.warnings])
        files = list(files_of(log).values())
        return ToolOutput(f"{ended.output}{notes}", files=files)
