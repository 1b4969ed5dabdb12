"""The one place where a file's bytes become text.

The confined converter loads this file by itself, so it imports nothing of Cortex.

An encoding is detected only where the bytes leave no real doubt. A declared `charset` counts,
unless it is one that many programs send whatever the file holds.
"""

import codecs
import re
from email.message import Message

UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# What Windows saves text in, by region, and the others that are still common.
REGIONAL = (
    *("cp874", "cp932", "cp949", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255"),
    *("cp1256", "cp1257", "gb18030", "big5hkscs", "euc_jis_2004", "koi8-r", "iso8859-2"),
)
# chardet's scores are low for names and numbers, so a guess is also judged by its lead: a rival
# that reads the bytes differently may score only this share of it.
SMALL_LEAD = 0.95
LARGE_LEAD = 0.25
GOOD_SCORE = 0.2
# Python's codecs that are no character sets.
NO_CHARSETS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined")
# Clients and servers send these as their default, whatever the file holds.
DEFAULT_LABELS = ("utf-8", "iso8859-1", "ascii")
# Colours in a log, and DOS's end of file, which chardet takes for signs of a binary file.
HARMLESS = re.compile(rb"\x1b(?=\[)|\x1a")
# A table's cell, or a clause of a sentence, with a byte that is not ASCII.
NON_ASCII_CELL = re.compile(rb'(?<![^\r\n\t,;"])[^\r\n\t,;"\x80-\xff]*+[\x80-\xff][^\r\n\t,;"]*')
UNPRINTABLE = re.compile(r"[\x80-\x9f]")  # A reading that has these is wrong.


class Undecodable(ValueError):
    """Its message follows the file's name."""


class NotText(Undecodable):
    """The bytes are not text in any encoding."""


def text_of(data: bytes, encoding: str | None = None) -> str:
    """Without a byte order mark. Raises `Undecodable` where the text might come out garbled."""
    encoding = encoding or _detected(data)
    try:
        return data.decode(encoding).lstrip("\ufeff")
    except UnicodeError:
        raise Undecodable(f"is not valid {encoding}") from None


def codec_named(name: str) -> str | None:
    """Python's name for a character set, if it knows it."""
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        return None
    codec = codecs.lookup(name).name
    return None if codec in NO_CHARSETS else codec


def charset_in(content_type: str | None) -> str | None:
    headers = Message()
    headers["content-type"] = " ".join((content_type or "").splitlines())
    codec = codec_named(headers.get_content_charset(""))
    return None if codec in DEFAULT_LABELS else codec


def _detected(data: bytes) -> str:
    encoding = _clear_winner(data)
    if encoding in UNICODE:
        return encoding
    # Many rows of plain ASCII outvote the few cells that tell code pages apart.
    cells = b"\n".join(dict.fromkeys(NON_ASCII_CELL.findall(data)))
    other, _ = _guesses(cells)[0]
    if other and cells.decode(other, "replace") != cells.decode(encoding, "replace"):
        return _clear_winner(cells)
    return encoding


def _clear_winner(data: bytes) -> str:
    (best, score), *rivals = _guesses(data)
    if not best and score:
        raise NotText("is binary")
    if not best:
        raise Undecodable("is in an encoding that cannot be told from its bytes")
    text = data.decode(best, "replace")
    if best not in UNICODE and UNPRINTABLE.search(text):
        raise Undecodable("is in an encoding that cannot be told from its bytes")
    # Windows-1252 is by far the most common, so it needs no more than a good score does.
    is_likely = score >= GOOD_SCORE or text == data.decode("cp1252", "replace")
    too_close = score * (SMALL_LEAD if is_likely else LARGE_LEAD)
    if not is_likely and len(text) - len(text.encode("ascii", "ignore")) == 1:
        too_close = 0  # One letter is too little to go by.
    for rival, rivals_score in rivals:
        if not rival or rivals_score < too_close:
            continue
        other = data.decode(rival, "replace")
        if other != text and not UNPRINTABLE.search(other):
            raise Undecodable(f"is not Unicode, and could be {best} or {rival}")
    return best


def _guesses(data: bytes) -> list[tuple[str | None, float]]:
    """Encodings with their scores, the best first."""
    import chardet

    guesses = chardet.detect_all(
        HARMLESS.sub(b" ", data),
        ignore_threshold=True,
        max_bytes=max(len(data), 1),
        include_encodings=UNICODE + REGIONAL,
        compat_names=False,
        no_match_encoding=None,
    )
    return [(guess["encoding"], guess["confidence"]) for guess in guesses]
