"""An attached file's text, as a part of a message."""

import re
from typing import NamedTuple

from shared.llm.conversation import FRAME, Part, Text

END = "\n</file>\n"
START = re.compile(re.escape(FRAME) + r'([^"]*)" id="([\w-]+)">\n')
# How a file's text begins, if it is not all there. The cause and a bracket end that line.
TOO_LONG = "[It is too long to be shown. "
UNREADABLE = "[It cannot be shown. "
PARTLY_READ = "[Part of it cannot be shown. "


class FileText(NamedTuple):
    name: str
    id: str
    text: str

    def as_part(self) -> Text:
        name = self.name.replace('"', "'")
        return Text(f'{FRAME}{name}" id="{self.id}">\n{self.text}{END}')


def file_in(part: Part) -> FileText | None:
    if isinstance(part, Text) and (start := START.match(part.text)):
        return FileText(start[1], start[2], part.text[start.end() :].removesuffix(END))
    return None
