"""Whom a script's session is for."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Principal:
    """Whom a session is for."""

    principal_id: str
    principal_type: Literal["user", "system", "agent"] = "user"
    delegation_chain: list[str] = field(default_factory=list)
    """The ids of those who delegated, from whoever began it."""

    @classmethod
    def from_user_id(cls, user_id: str) -> "Principal":
        """A person."""
        return cls(user_id)

    @classmethod
    def system(cls, name: str) -> "Principal":
        """A program that acts on its own."""
        return cls(f"system:{name}", "system")

    @classmethod
    def agent(cls, name: str, delegated_by: "Principal") -> "Principal":
        """An agent that acts for another principal. Its session belongs to whoever began the
        chain.
        """
        return cls(
            f"agent:{name}", "agent", [*delegated_by.delegation_chain, delegated_by.principal_id]
        )

    @property
    def user(self) -> str:
        """An agent's work is that of whoever began it, so delegating confirms nothing twice."""
        return next(iter(self.delegation_chain), self.principal_id)
