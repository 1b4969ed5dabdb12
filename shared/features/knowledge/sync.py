"""Bringing a base in line with folders, files and URLs. Only the operator's command does this.

It leaves alone what came from anywhere else, and skips hidden files. If a file cannot be read, its
earlier version stays searchable. Citations show a URL without its password, and without a query
that holds a token, a key or a signature.
"""

import asyncio
import hashlib
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from urllib.parse import parse_qsl, urlsplit

from shared.core.attribute_filters import Value
from shared.core.errors import CortexError, Erased, InvalidRequest, Unavailable
from shared.core.principal import Principal
from shared.features.knowledge.contents import MAX_FILES, Findings
from shared.features.knowledge.records import Addition, Base, BaseFile, is_url
from shared.features.knowledge.service import Knowledge
from shared.files.records import StoredFile
from shared.runs.log import RunLog
from shared.services import Services

COPIED_TOGETHER = 8
PURPOSE = "assistants"
HIDDEN = (".", "~$")  # The second begins the lock files of Word and Excel.
LITTER = ("Thumbs.db", "desktop.ini", "__MACOSX")
MAX_NAMED_FAILURES = 2000
CREDENTIAL = re.compile("auth|code|cred|hmac|jwt|key|pass|pwd|secret|session|sig|token", re.I)


@dataclass
class Listing:
    """What the places hold now. A source is a URL, or a path as `source_of` writes it."""

    sources: dict[str, Path | str] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)  # Why, by source.

    def has_lost(self, source: str) -> bool:
        if source in self.sources or any(is_within(source, place) for place in self.unread):
            return False
        return any(_is_listed_under(source, folder) for folder in self.folders)


def source_of(place: str | Path, project: Path | None) -> str:
    """A path within the project is relative to it, so that the project can be moved."""
    if is_url(str(place)):
        return _without_credentials(str(place))
    path = Path(place).absolute()
    path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    if project and path.is_relative_to(project.resolve()):
        path = path.relative_to(project.resolve())
    return _as_text(path.as_posix())


def _without_credentials(url: str) -> str:
    """A source is shown in citations. The digest keeps documents at one path apart."""
    parts = urlsplit(url)
    parts = parts._replace(netloc=parts.netloc.rpartition("@")[2])
    if any(CREDENTIAL.search(name) for name, _ in parse_qsl(parts.query)):
        digest = hashlib.sha256(parts.query.encode()).hexdigest()
        parts = parts._replace(query="", fragment=digest[:12])
    return parts.geturl()


def is_within(source: str, place: str) -> bool:
    if is_url(source) or is_url(place):
        return source == place
    if place == ".":
        return not Path(source).is_absolute()
    return PurePosixPath(source).is_relative_to(place)


def listing_of(places: Sequence[str], project: Path | None) -> Listing:
    """Raises if a path does not exist, as that is more often a slip than a wish to empty a base."""
    listing = Listing()
    for place in places:
        if is_url(place):
            listing.sources[source_of(place, project)] = place
        elif Path(place).is_dir():
            _add_folder(listing, Path(place), source_of(place, project))
        elif Path(place).is_file():
            listing.sources[source_of(place, project)] = Path(place)
        else:
            raise InvalidRequest(f"{place}: is no file, folder or URL.")
    return listing


def _add_folder(listing: Listing, folder: Path, root: str) -> None:
    def source(path: str | Path) -> str:
        return _as_text(PurePosixPath(root, Path(path).relative_to(folder).as_posix()).as_posix())

    def note(error: OSError) -> None:
        listing.unread[source(error.filename)] = f"{error.strerror}."

    listing.folders.append(root)
    for parent, folders, names in os.walk(folder, onerror=note):
        folders[:] = sorted(filter(_is_shown, folders))
        for path in (Path(parent, name) for name in folders):
            if path.is_symlink():
                listing.unread[source(path)] = "is a link to a folder. Name that folder too."
        for path in (Path(parent, name) for name in sorted(filter(_is_shown, names))):
            if path.is_file():
                listing.sources[source(path)] = path
            else:
                listing.unread[source(path)] = "is a broken link, or no regular file."
        if len(listing.sources) > MAX_FILES:
            raise InvalidRequest(f"{folder}: a knowledge base is limited to {MAX_FILES:,} files.")


def _is_shown(name: str) -> bool:
    return not name.startswith(HIDDEN) and name not in LITTER


def _is_listed_under(source: str, folder: str) -> bool:
    """A hidden file is in a base only if it was named by itself."""
    if not is_within(source, folder):
        return False
    return all(map(_is_shown, PurePosixPath(source).relative_to(folder).parts))


def _as_text(path: str) -> str:
    """A file's name may be any bytes."""
    return os.fsencode(path).decode(errors="backslashreplace")


@dataclass(frozen=True)
class Sync:
    services: Services
    knowledge: Knowledge
    caller: Principal
    base: Base
    attributes: dict[str, Value] | None = None  # None keeps those that each file has.

    async def start(self, listing: Listing, progress: Callable[[int, int], None]) -> RunLog:
        """Copy what is new into the store, and begin the run that reads it."""
        versions = (await self.knowledge.catalogs.of(self.base)).versions
        additions: list[Addition] = []
        outdated: list[str] = []
        unread = dict(listing.unread)
        unchanged = 0

        async def examine(source: str) -> None:
            nonlocal unchanged
            known = versions.get(source, [])
            try:
                current = await self._current(source, listing.sources[source], known)
            except (Erased, Unavailable):
                raise
            except CortexError as error:
                unread[source] = error.message.partition(": ")[2] or error.message
                return
            except OSError as error:
                unread[source] = f"{error.strerror}."
                return
            outdated.extend(old.id for old in known if old.id != current.id and not old.segment)
            if isinstance(current, BaseFile):
                unchanged += 1
                return
            attributes = self.attributes
            if attributes is None and known:
                attributes = known[-1].attributes
            additions.append(Addition(current, attributes, self.base.chunking, source))

        sources = list(listing.sources)
        for start in range(0, len(sources), COPIED_TOGETHER):
            await asyncio.gather(*map(examine, sources[start : start + COPIED_TOGETHER]))
            progress(min(start + COPIED_TOGETHER, len(sources)), len(sources))
        gone = [
            old.id for source in versions if listing.has_lost(source) for old in versions[source]
        ]
        failures = [f"{source}: {why}" for source, why in sorted(unread.items())]
        findings = Findings(unchanged, gone, outdated, failures[:MAX_NAMED_FAILURES])
        additions.sort(key=lambda addition: addition.source or "")
        return await self.knowledge.contents.add(self.caller, self.base, additions, findings)

    async def _current(
        self, source: str, place: Path | str, known: list[BaseFile]
    ) -> BaseFile | StoredFile:
        """The base's own entry if that is up to date, or else a stored copy to add."""
        files = self.services.files
        fetched = None
        if isinstance(place, Path):
            files.check_size(await asyncio.to_thread(os.path.getsize, place), place.name)
            digest = await asyncio.to_thread(_digest_of, place)
        else:
            fetched = await self.services.links.fetch(self.caller, place, "url", purpose=PURPOSE)
            digest = fetched.sha256
        same = next((file for file in known if file.sha256 == digest), None)
        if same and fetched:
            await files.delete(fetched)
            fetched = None
        if same and same.status == "completed" and self.attributes in (None, same.attributes):
            return same
        if same:
            return await files.get(self.caller, same.id)
        if fetched:
            return fetched
        assert isinstance(place, Path)
        key = f"knowledge {self.base.id} {source} {digest}"  # A repeat finds the first copy.
        return await files.put(self.caller, _as_text(place.name), place, purpose=PURPOSE, key=key)


def _digest_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
