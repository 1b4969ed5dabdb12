"""The single actions that a model may ask for.

The `run_` actions run the very text that was approved. Everywhere else, a model's text reaches a
program as a whole argument or as its input, and never as part of a command line or script.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from shared.features.desktop.desktop import Desktop
from shared.features.desktop.keys import HELD, KEY, TYPED
from shared.features.desktop.screen import screenshot
from shared.features.desktop.system import Need
from shared.llm.conversation import Json, ToolSpec
from shared.tools.commands import Command
from shared.tools.tool import Effect, ToolOutput, spec

BY_SIGHT, SHELL = "operate_by_sight", "run_shell_command"
TEXT = {"type": "string", "minLength": 1}


@dataclass(frozen=True)
class Action:
    spec: ToolSpec
    perform: Callable[[Json], Awaitable[ToolOutput]]
    effect: Effect = "write"
    needs: tuple[Need, ...] = ("apps",)


class Actions:
    def __init__(self, desktop: Desktop) -> None:
        self.system = desktop.system
        self._settings = desktop.settings
        self.app = {"app": TEXT | {"description": self.system.app_means}}

    def all(self) -> list[Action]:
        system = self.system
        app = self.app
        words = {"arguments": {"type": "array", "items": {"type": "string"}}}
        launch = f"Start an application on the user's {system.name} desktop."
        discover = "Learn an application's commands or controls. Do this before you drive it."
        shell = "Run a shell command on the user's machine, and wait for it to end."
        read = spec("get_window_text", "Read a window's text.", app)
        typing = spec("type_text", "Bring an application forward and type into it.", app | TYPED)
        press = spec("press_keys", "Bring an application forward and press a key.", app | KEY, HELD)
        copy = spec("copy_to_clipboard", "Put text on the clipboard.", {"text": TEXT})
        paste = spec("paste_from_clipboard", "Read the text on the clipboard.", {})
        actions = [
            Action(spec("launch_app", launch, {"app": TEXT}, words), self._launch),
            Action(spec("discover_interface", discover, app), self._discover, "read"),
            Action(spec("get_running_apps", "List the open applications.", {}), self._apps, "read"),
            Action(read, self._text, "read", ("windows",)),
            Action(spec("screenshot", "See the screen.", {}), self._look, "read", ("screen",)),
            Action(typing, self._type, needs=("windows",)),
            Action(press, self._press, needs=("windows",)),
            Action(copy, self._copy, needs=("clipboard",)),
            Action(paste, self._paste, "read", ("clipboard",)),
            Action(spec(SHELL, shell, {"command": TEXT}), self._shell, needs=()),
        ]
        if name := system.script_tool:
            about = "Run a script on the user's desktop, and get its result."
            actions.append(Action(spec(name, about, {"script": TEXT}), self._script))
        return actions

    async def _launch(self, given: Json) -> ToolOutput:
        await self.system.launch(given["app"], given.get("arguments", []))
        return ToolOutput("It was started. Its window may take a moment.")

    async def _discover(self, given: Json) -> ToolOutput:
        found = await self.system.interface(given["app"])
        limit = self._settings.sdef_max_chars
        if len(found) > limit:
            found = f"{found[:limit]}\n[{len(found) - limit} more characters were left out.]"
        return ToolOutput(found or f"It shows no interface. Use {BY_SIGHT}.")

    async def _apps(self, _: Json) -> ToolOutput:
        return ToolOutput(await self.system.running() or "None has a window open.")

    async def _text(self, given: Json) -> ToolOutput:
        text = await self.system.window_text(given["app"])
        return ToolOutput(text or "It tells the system of no text. A screenshot may show some.")

    async def _look(self, _: Json) -> ToolOutput:
        shot = await screenshot()
        return ToolOutput(shot.caption, [shot.url])

    async def _type(self, given: Json) -> ToolOutput:
        await self.system.focus(given["app"])
        await self.system.type_text(given["text"])
        return ToolOutput("Typed.")

    async def _press(self, given: Json) -> ToolOutput:
        await self.system.focus(given["app"])
        await self.system.press(given["key"], given.get("modifiers", []))
        return ToolOutput("Pressed.")

    async def _copy(self, given: Json) -> ToolOutput:
        await self.system.copy(given["text"])
        return ToolOutput("Copied.")

    async def _paste(self, _: Json) -> ToolOutput:
        return ToolOutput(await self.system.paste() or "The clipboard holds no text.")

    async def _shell(self, given: Json) -> ToolOutput:
        return ToolOutput((await self.system.run(Command(given["command"]))).as_json())

    async def _script(self, given: Json) -> ToolOutput:
        return ToolOutput(await self.system.run_script(given["script"]) or "It gave no result.")
