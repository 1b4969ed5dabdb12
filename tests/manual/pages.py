"""The manual's pages, and the examples in them."""

import re
from dataclasses import dataclass

from markdown_it import MarkdownIt

from tests.support.processes import ROOT

DOCS = ROOT / "docs"
GENERATED = sorted(DOCS.glob("reference/*.md"))
WRITTEN = [ROOT / "README.md", *sorted(set(DOCS.rglob("*.md")) - set(GENERATED))]
ONLY_SHOWN = ("text", "mermaid")
FILE_NAME = re.compile(r"(?:#|//|<!--) ([\w./-]*\.\w+)(?: -->)?\n")


@dataclass
class Block:
    language: str
    code: str
    file: str | None  # The name in its first line's comment.


def path_of(page):
    return ROOT / "README.md" if page == "README" else DOCS / f"{page}.md"


def name_of(path):
    return "README" if path.parent == ROOT else path.relative_to(DOCS).with_suffix("").as_posix()


def blocks(page):
    """Those that a reader would save or run."""
    found = []
    for token in MarkdownIt().parse(path_of(page).read_text()):
        if token.type != "fence" or token.info in ONLY_SHOWN:
            continue
        named = FILE_NAME.match(token.content)
        code = token.content
        if named and token.info == "json":
            code = code[named.end() :]  # JSON has no comments.
        found.append(Block(token.info, code, named[1] if named else None))
    return found


def commands(code):
    """The commands of a shell block. Lines that go on with one are indented."""
    return [command.strip() for command in re.split(r"\n(?=\S)", code) if command[0] != "#"]
