"""Stored files as parts of a message: a picture as itself, and a document as its text."""

import asyncio
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from shared.conversion.service import Converter
from shared.core.errors import CortexError, TooLarge
from shared.core.principal import Principal
from shared.files.files import Files
from shared.files.formats import MAX_INPUT_BYTES, PICTURES, picture_type
from shared.files.hashes import named_by
from shared.files.records import StoredFile
from shared.llm.conversation import Image, Text
from shared.llm.frames import PARTLY_READ, TOO_LONG, UNREADABLE, FileText, file_in

PDF = "application/pdf"
NAMED_PAGES = 20
MAX_FILES = 20
"""Limit: Files that one request attaches, with those of its earlier messages. More get a 413."""
MAX_PICTURE_BYTES = 20 * 2**20
"""Limit: Bytes of an attached picture. A larger one is refused."""
MAX_CHARACTERS = 4_000_000
"""Limit: Characters of all of a request's files, which is more than any model takes. More get a
413, unless the agent has `FileCollection` or a workspace.
"""


@dataclass(frozen=True)
class Attachments:
    files: Files
    converter: Converter

    async def for_agent(
        self, caller: Principal, names: Sequence[str], context: str | None = None
    ) -> list[Text | Image]:
        return [*chain(*await self.parts_of(await self._found(caller, names, context), True))]

    async def for_model(
        self, caller: Principal, names: Sequence[str], context: str | None = None
    ) -> list[Text | Image]:
        return [*chain(*await self.parts_of(await self._found(caller, names, context), False))]

    async def parts_of(
        self, files: Sequence[StoredFile], is_for_agent: bool
    ) -> list[list[Text | Image]]:
        sizes = (file.size for file in files if file.mime_type in PICTURES)
        if sum(size for size in sizes if size <= MAX_PICTURE_BYTES) > MAX_INPUT_BYTES:
            raise TooLarge(
                f"A request's pictures are limited to {MAX_INPUT_BYTES >> 20} MB in all."
            )
        shown: list[list[Text | Image]] = []
        room = MAX_CHARACTERS
        for file in files:
            parts = await (self._shown if is_for_agent else self._whole)(file, room)
            room -= sum(len(part.text) for part in parts if isinstance(part, Text))
            shown.append(parts)
        return shown

    async def _whole(self, file: StoredFile, room: int) -> list[Text | Image]:
        """Raises if a model cannot be given all of it."""
        if file.mime_type in PICTURES:
            return [await self._picture(file)]
        text = await self.converter.markdown(file)
        if len(text) > room:
            raise TooLarge(
                f"{file.name}: has {len(text)} characters, and a request's files are limited to "
                f"{MAX_CHARACTERS} in all."
            )
        return [_framed(file, text)]

    async def _shown(self, file: StoredFile, room: int) -> list[Text | Image]:
        """An agent may have other uses for a file that cannot be read, so it is told of it."""
        try:
            parts = await self._whole(file, room)
        except CortexError as error:
            if error.code in ("unavailable", "unknown_encoding"):  # The caller can mend these.
                raise
            if error.status == TooLarge.status and file.mime_type not in PICTURES:
                return [_framed(file, f"{TOO_LONG}{error}]")]
            return [_framed(file, f"{UNREADABLE}{error}]")]
        if file.mime_type in PICTURES:
            return [_framed(file, "[The picture follows.]"), *parts]
        if file.mime_type == PDF and (read := file_in(parts[0])):
            return [_framed(file, _note_on_empty_pages(read.text) + read.text)]
        return parts

    async def _found(
        self, caller: Principal, names: Sequence[str], context: str | None
    ) -> list[StoredFile]:
        if len(names) > MAX_FILES:
            raise TooLarge(f"files: are limited to {MAX_FILES}", field="files")
        return [await named_by(self.files, caller, name, context) for name in dict.fromkeys(names)]

    async def _picture(self, file: StoredFile) -> Image:
        if file.size > MAX_PICTURE_BYTES:
            raise TooLarge(f"{file.name}: a picture is limited to {MAX_PICTURE_BYTES // 2**20} MB.")
        content = await self.files.whole(file)
        # A provider would refuse a wrong type, and then every later turn of the thread.
        kind = await asyncio.to_thread(picture_type, file.name, content)
        return Image(f"data:{kind};base64,{b64encode(content).decode()}")


def _note_on_empty_pages(text: str) -> str:
    empty = [str(number) for number, page in enumerate(text.split("\f"), 1) if not page.strip()]
    if not empty:
        return ""
    pages = ", ".join(empty[:NAMED_PAGES]) + (" and more" if len(empty) > NAMED_PAGES else "")
    return f"{PARTLY_READ}These pages have no text, and may be scans: {pages}.]\n"


def _framed(file: StoredFile, text: str) -> Text:
    return FileText(file.name, file.id, text).as_part()
