"""The keys that a model may name, and what each system calls them."""

from string import ascii_lowercase, digits
from typing import NamedTuple


class Key(NamedTuple):
    x11: str
    macos: int | str  # A key code, or the character to strike.
    windows: str | None  # For SendKeys.


FUNCTION_CODES = (122, 120, 99, 118, 96, 97, 98, 100, 101, 109, 103, 111)
KEYS = {
    "enter": Key("Return", 36, "{ENTER}"),
    "tab": Key("Tab", 48, "{TAB}"),
    "space": Key("space", 49, " "),
    "backspace": Key("BackSpace", 51, "{BACKSPACE}"),
    "delete": Key("Delete", 117, "{DELETE}"),
    "escape": Key("Escape", 53, "{ESC}"),
    "left": Key("Left", 123, "{LEFT}"),
    "right": Key("Right", 124, "{RIGHT}"),
    "down": Key("Down", 125, "{DOWN}"),
    "up": Key("Up", 126, "{UP}"),
    "home": Key("Home", 115, "{HOME}"),
    "end": Key("End", 119, "{END}"),
    "page_up": Key("Prior", 116, "{PGUP}"),
    "page_down": Key("Next", 121, "{PGDN}"),
    "comma": Key("comma", ",", ","),
    "period": Key("period", ".", "."),
    "slash": Key("slash", "/", "/"),
    "minus": Key("minus", "-", "-"),
    "plus": Key("plus", "+", "{+}"),
    **{f"f{n}": Key(f"F{n}", code, f"{{F{n}}}") for n, code in enumerate(FUNCTION_CODES, 1)},
    **{character: Key(character, character, character) for character in ascii_lowercase + digits},
}
MODIFIERS = {
    "ctrl": Key("ctrl", "control down", "^"),
    "alt": Key("alt", "option down", "%"),
    "shift": Key("shift", "shift down", "+"),
    "command": Key("super", "command down", None),
}
# The arguments of a key press.
KEY = {"key": {"type": "string", "enum": [*KEYS]}}
HELD = {"modifiers": {"type": "array", "items": {"type": "string", "enum": [*MODIFIERS]}}}
# About what can be typed within the default time-out.
MAX_TYPED = 2000
"""Limit: Characters that one desktop action types. More are refused."""
TYPED = {"text": {"type": "string", "minLength": 1, "maxLength": MAX_TYPED}}


def with_returns(text: str) -> str:
    """Typed as it is, a new line is the Linefeed key, which most applications ignore."""
    return text.replace("\r\n", "\r").replace("\n", "\r")
