"""Tables, paragraphs and links."""

import re
from collections.abc import Iterable, Sequence


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Without the columns that are empty, and nothing at all if it has no rows."""
    rows = list(rows)
    if not rows:
        return ""
    used = [place for place in range(len(head)) if any(row[place] for row in rows)]
    lines = [[_cell(row[place]) for place in used] for row in (head, *rows)]
    lines.insert(1, ["---"] * len(used))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(text: str) -> str:
    return one_line(text).replace("|", "\\|")


def one_line(text: str | None) -> str:
    return " ".join((text or "").split())


def anchor(heading: str) -> str:
    """As GitHub makes them."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
