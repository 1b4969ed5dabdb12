"""What a file is, by its content, and whether its name agrees."""

import mmap
import re
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from .refusal import ConversionRefused, damaged, encrypted, over

WRITER = ("docx", "odt", "doc", "rtf")
OFFICE = (*WRITER, "xlsx", "ods", "xls", "pptx", "odp", "ppt")
ZIPPED = ("docx", "xlsx", "pptx", "odt", "ods", "odp")
DOCUMENTS = ("pdf", *OFFICE)
TEXTS = ("html", "md", "csv", "tsv")
SYNONYMS = {
    "htm": "html",
    "xhtml": "html",
    "markdown": "md",
    "tab": "tsv",
    "pps": "ppt",
    **dict.fromkeys(("docm", "dotx"), "docx"),
    **dict.fromkeys(("xlsm", "xltx"), "xlsx"),
    **dict.fromkeys(("pptm", "ppsx", "potx"), "pptx"),
}
FOLDERS = {"word": "docx", "xl": "xlsx", "ppt": "pptx"}
OPEN_TYPES = {b"text": "odt", b"spreadsheet": "ods", b"presentation": "odp"}
STREAMS = {"PowerPoint Document": "ppt", "WordDocument": "doc", "Workbook": "xls"}
IMAGE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*", re.DOTALL)
PAGE = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype html|html)", re.IGNORECASE)
PDF = re.compile(rb"(?:\xef\xbb\xbf)?\s*%PDF-")
MAX_MEMBERS = 10_000
"""Limit: Parts of a document's archive. More get a 413."""


def kind_of(path: Path, ending: str, max_unpacked: int) -> str:
    """One of `DOCUMENTS` or `TEXTS`, or `txt`."""
    named = SYNONYMS.get(ending, ending)
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        head = data[:1024]
        if head.startswith(b"PK\3\4"):
            found = _zipped(path, named, max_unpacked)
        elif head.startswith(b"\xd0\xcf\x11\xe0"):
            found = _compound(data, named)
        elif PDF.match(head) or (named == "pdf" and b"%PDF-" in head):
            found = "pdf"
            if data.rfind(b"%%EOF") < 0:
                raise damaged(found)
        elif head.startswith(rb"{\rtf"):
            found = "rtf"
        else:
            found = "image" if IMAGE.match(head) else ""
    if not found and named in TEXTS:
        return named
    if not found and named not in DOCUMENTS:
        return "html" if not named and PAGE.match(head) else "txt"
    agrees = named == found or (named, found) == ("doc", "rtf")  # Word saves RTF as .doc too.
    if named in (*DOCUMENTS, *TEXTS, "txt") and not agrees:
        if not found and b"\0" in head:
            raise damaged(named)
        content = found or ("html" if PAGE.match(head) else "text")
        why = f"is named as {named.upper()}, but its content is {content.upper()}"
        raise ConversionRefused("mislabelled_file", why)
    if found not in DOCUMENTS:
        raise ConversionRefused(
            "unsupported_file", f"is no document: its content is {found.upper()}"
        )
    return found


def _zipped(path: Path, named: str, most: int) -> str:
    try:
        with ZipFile(path) as archive:
            members = archive.infolist()
            if len(members) > MAX_MEMBERS:
                raise ConversionRefused("too_large", f"holds more than {MAX_MEMBERS} parts")
            if sum(member.file_size for member in members) > most:
                raise over("would unpack to more than", most, "max_unpacked_size")
            if any(member.flag_bits & 1 for member in members):
                raise encrypted()
            # A part that is longer than it claims fails its checksum.
            if any(m.compress_type not in (0, 8) for m in members) or archive.testzip():
                raise BadZipFile
            names = archive.namelist()
            if {"mimetype", "META-INF/manifest.xml"} <= {*names}:
                if b"encryption-data" in archive.read("META-INF/manifest.xml"):
                    raise encrypted()
                return OPEN_TYPES.get(archive.read("mimetype").rpartition(b".")[2], "zip")
    except (ConversionRefused, MemoryError):
        raise
    except Exception:
        raise damaged(named if named in ZIPPED else "zip") from None
    tops = {name.partition("/")[0] for name in names if "[Content_Types].xml" in names}
    return next((kind for top, kind in FOLDERS.items() if top in tops), "zip")


def _compound(data: mmap.mmap, named: str) -> str:
    """Office's older container, which also wraps a newer file that has a password."""

    def has(stream: str) -> bool:
        return data.find(f"{stream}\0".encode("utf-16-le"), 0) >= 0

    if has("EncryptedPackage") or has("EncryptedSummary"):
        raise encrypted()
    found = [kind for stream, kind in STREAMS.items() if has(stream)]  # One may embed another.
    if not found and named in OFFICE:
        raise damaged(named)
    return named if named in found else next(iter(found), "ole")
