"""The desktop's actions as tools: for the operator's own runs, and each with their approval."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from shared.agents.entities import Entity
from shared.agents.toolset import ToolOffer, Toolset
from shared.config import Config
from shared.config.desktop import APP_CONTROL
from shared.features.desktop.actions import BY_SIGHT, SHELL, TEXT, Action, Actions
from shared.features.desktop.desktop import Desktop
from shared.features.desktop.screenshot_loop import ScreenshotLoop
from shared.llm.conversation import Json
from shared.llm.routing.router import Router
from shared.runs.log import RunLog
from shared.tools import commands
from shared.tools.names import tool_name
from shared.tools.tool import Tool, ToolContext, ToolFailed, ToolOutput, spec


class AppControl(Toolset):
    name = APP_CONTROL

    def __init__(self, config: Config, router: Router) -> None:
        self._config = config
        self._router = router
        self._desktop = Desktop(config)
        self._actions = Actions(self._desktop)

    def offers(self, entity: Entity) -> list[ToolOffer]:
        is_roots = entity.stored and entity.stored["sees_environment"]
        about = "Launch, read and drive applications on the server's own desktop."
        return [ToolOffer(APP_CONTROL, about, "operator")] if is_roots else []

    async def tools_for(self, log: RunLog, entity: Entity) -> Sequence[Tool]:
        if not log.created.caller.is_root:
            return []
        about = (
            "Have a model that sees the screen click and type towards a goal. It is slow, so keep "
            "it for an application in which discover_interface finds nothing to use."
        )
        by_screenshots = Action(
            spec(BY_SIGHT, about, self._actions.app | {"goal": TEXT}),
            partial(self._operate, log),
            needs=("windows", "screen"),
        )
        return [self._tool(action) for action in (*self._actions.all(), by_screenshots)]

    async def capabilities(self, log: RunLog) -> dict[str, str]:
        about = (
            f"launch, read and drive applications on the user's {self._desktop.system.name} desktop"
        )
        return {APP_CONTROL: about} if log.created.caller.is_root else {}

    def _tool(self, action: Action) -> Tool:
        return Tool(
            replace(action.spec, name=tool_name(APP_CONTROL, action.spec.name)),
            action.effect,
            partial(self._call, action),
            APP_CONTROL,
            action.spec.name,
            approval="operator",
            preview=partial(self._preview, action),
            answer_seconds=commands.APPROVAL_SECONDS,
            cost=1,
            icon="🖥️",
        )

    async def _preview(self, action: Action, given: Json, _: ToolContext) -> str:
        """Nobody is asked to approve what cannot work."""
        name = action.spec.name
        if name == SHELL:
            return commands.shown(given["command"], self._config.folder)
        known = {key: given[key] for key in action.spec.parameters["properties"] if key in given}
        words = [w for v in known.values() for w in (v if isinstance(v, list) else [v])]
        if any("\0" in word for word in words):
            raise ToolFailed("No argument may hold a NUL character.")
        if lacking := await self._desktop.lacks(*action.needs):
            raise ToolFailed(" ".join(lacking))
        if "script" in known:
            return f"{name}\n{known['script']}"
        # As JSON, in which a new line or a control character can be seen.
        lines = [name, *(f"{k}: {json.dumps(v, ensure_ascii=False)}" for k, v in known.items())]
        if name == BY_SIGHT:
            settings = self._config.app_control
            lines.append(
                f"The model '{settings.vision_provider}' will see your whole screen, and click, "
                f"type, press keys or scroll up to {settings.max_vision_steps} times, in any "
                "window, without asking again."
            )
        return "\n".join(lines)

    async def _call(self, action: Action, given: Json, _: ToolContext) -> ToolOutput:
        async with self._desktop.turn:
            work = action.perform(given)
            # The loop times each of its own actions.
            return await (work if action.spec.name == BY_SIGHT else self._desktop.timed(work))

    async def _operate(self, log: RunLog, given: Json) -> ToolOutput:
        loop = ScreenshotLoop(self._config, self._router, self._desktop, log.created.caller)
        return await loop.run(given["app"], given["goal"])
