"""Format versions of stored documents.

Every document but a counter has its version in `v`, and is upgraded when it is read. One from a
newer Cortex is left alone, with an error that says so.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from shared.core.errors import Unavailable
from shared.storage.documents import Body


@dataclass(frozen=True)
class Format:
    """One kind of document. To change its shape, append the upgrade from the current version."""

    name: str
    upgrades: Sequence[Callable[[Body], Body]] = ()

    @property
    def version(self) -> int:
        return len(self.upgrades) + 1

    def stamp(self, body: Body) -> Body:
        return {"v": self.version, **body}

    def read(self, stored: Body) -> Body:
        body = dict(stored)
        version = body.pop("v")
        if version > self.version:
            # Not a failure of the record: during an upgrade, a newer instance will take it.
            raise Unavailable(
                f"A stored {self.name} has format {version}, and this Cortex reads up to "
                f"{self.version}. Upgrade Cortex."
            )
        for upgrade in self.upgrades[version - 1 :]:
            body = upgrade(body)
        return body


def user_to_owner(body: Body) -> Body:
    """Format 1 knew only users as owners."""
    rest = {name: value for name, value in body.items() if name != "user"}
    return rest | {"owner": body["user"]} if "user" in body else rest
