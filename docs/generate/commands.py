"""Every command, under the headings of `cortex --help`."""

from collections.abc import Iterator
from inspect import cleandoc
from typing import Any

from typer.main import get_command

from cortex.cli.main import app
from cortex.cli.topics import TOPICS
from docs.generate.markdown import table

CONFIG_OPTION = (
    "A command that reads the config also takes `--config FILE`. Without it, the file is the one "
    "that `CORTEX_CONFIG_FILE` or `CORTEX_CONFIG` names, or else `./cortex.yaml`."
)


def page() -> Iterator[str]:
    yield from ("Commands", CONFIG_OPTION)
    root: Any = get_command(app)
    for topic, names in TOPICS.items():
        yield f"## {topic}"
        for name in names:
            for words, command in commands(root.commands[name], ("cortex", name)):
                yield from _described(words, command)


def commands(command: Any, words: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if not hasattr(command, "commands"):
        yield words, command
        return
    for name, inner in command.commands.items():
        if not inner.hidden:
            yield from commands(inner, (*words, name))


def _described(words: tuple[str, ...], command: Any) -> Iterator[str]:
    given = [each for each in command.params if not each.hidden and each.name != "config"]
    arguments = [_argument(each) for each in given if each.param_type_name == "argument"]
    yield f"### `{' '.join([*words, *arguments])}`"
    yield cleandoc(command.help or "")
    rows = [_row(each) for each in given if each.param_type_name == "option" or each.help]
    yield table(("Parameter", "Default", "Meaning"), rows)


def _argument(argument: Any) -> str:
    name = argument.name.upper()
    if argument.nargs < 0:
        name += "…"
    return name if argument.required else f"[{name}]"


def _row(parameter: Any) -> tuple[str, ...]:
    names = [parameter.name.upper()]
    if parameter.param_type_name == "option":
        names = [*parameter.opts, *parameter.secondary_opts]
    default = "" if parameter.default in (None, "", False) else f"`{parameter.default}`"
    if parameter.required:
        default = "required"
    return ", ".join(f"`{name}`" for name in names), default, parameter.help or ""
