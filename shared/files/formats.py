"""What a file is by its bytes, and whether it is what a model needs."""

import re
import zlib

from shared.core.errors import CortexError

HEAD_BYTES = 1024
MAX_INPUT_BYTES = 50 * 2**20  # Together: a request to a model is held whole.
"""Limit: Bytes of the pictures or other media that one request gives a model. More get a 413."""
TEXT = "text/plain"
PLAYLIST = "application/x-mpegurl"
# A type, its ending, and how it starts.
SIGNS = (
    ("image/png", "png", rb"\x89PNG\r\n\x1a\n"),
    ("image/jpeg", "jpg", rb"\xff\xd8\xff"),
    ("image/webp", "webp", rb"RIFF....WEBP"),
    ("image/gif", "gif", rb"GIF8[79]a"),
    ("image/heic", "heic", rb"....ftyp(hei[cx]|mif1|avif)"),
    ("image/svg+xml", "svg", rb"(<\?xml.*|\s*)<svg"),
    ("audio/wav", "wav", rb"RIFF....WAVE"),
    ("audio/flac", "flac", rb"fLaC"),
    ("audio/ogg", "ogg", rb"OggS"),
    ("audio/amr", "amr", rb"#!AMR"),
    ("audio/aac", "aac", rb"\xff[\xf0\xf1\xf8\xf9]"),
    ("audio/mpeg", "mp3", rb"ID3|\xff[\xe2\xe3\xf2-\xf5\xfa-\xfd]"),
    ("audio/mp4", "m4a", rb"....ftypM4[AB]"),
    ("video/mp4", "mp4", rb"....ftyp"),
    ("video/webm", "webm", rb"\x1a\x45\xdf\xa3"),
    ("application/pdf", "pdf", rb"%PDF"),
    ("application/zip", "zip", rb"PK\x03\x04"),
    (PLAYLIST, "m3u", rb"(\xef\xbb\xbf)?\s*(#EXTM3U|ffconcat|\[playlist)"),
    (TEXT, "txt", rb"[^\x00-\x08\x0e-\x1f]+\Z"),
)
ENDINGS = {kind: ending for kind, ending, _ in SIGNS}
PICTURES = ("image/png", "image/jpeg", "image/webp", "image/gif")


def sniffed(content: bytes) -> str | None:
    head = content[:HEAD_BYTES]
    return next((kind for kind, _, sign in SIGNS if re.match(sign, head, re.DOTALL)), None)


def damaged(name: str, why: str) -> CortexError:
    return CortexError(f"{name}: {why}.", code="damaged_file", status=422)


def mislabelled(name: str, kind: str | None, wanted: str) -> CortexError:
    known = {None: "of no known format", TEXT: "text", PLAYLIST: "a playlist"}
    found = known.get(kind) or f"in the {ENDINGS[str(kind)].upper()} format"
    message = f"{name}: should be {wanted}, but is {found}."
    return CortexError(message, code="mislabelled_file", status=415)


def picture_type(name: str, content: bytes) -> str:
    kind = sniffed(content)
    if kind not in PICTURES:
        raise mislabelled(name, kind, "a PNG, JPEG, WebP or GIF image")
    if not _is_whole(kind, content):
        raise damaged(name, f"is a damaged or incomplete {ENDINGS[kind].upper()} image")
    return kind


def video_type(name: str, content: bytes) -> str:
    kind = sniffed(content)
    if kind not in ("video/mp4", "video/webm"):
        raise mislabelled(name, kind, "an MP4 or WebM video")
    return kind


def _is_whole(kind: str, content: bytes) -> bool:
    """By its framing alone: no decoder runs in the server."""
    if kind == "image/webp":
        return len(content) >= 8 + int.from_bytes(content[4:8], "little")
    if kind == "image/jpeg":
        return 0 < content.find(b"\xff\xda") < content.rfind(b"\xff\xd9")
    if kind == "image/gif":
        return b"\x00;" in content[-HEAD_BYTES:]
    at = 8
    view = memoryview(content)
    while True:
        end = at + 8 + int.from_bytes(view[at : at + 4])
        if end + 4 > len(content):
            return False
        if zlib.crc32(view[at + 4 : end]) != int.from_bytes(view[end : end + 4]):
            return False
        if content[at + 4 : at + 8] == b"IEND":
            return True
        at = end + 4
