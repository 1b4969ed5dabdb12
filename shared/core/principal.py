"""Who a request acts as, and whose data it may see.

Everything stored has an owner: the user that its request named, or else the key that made it.
Format 1 gave no owner to what was made without a user, so there the owner is `None`.

Operators reach what has no owner, and so do the keys that version 0.1.0 made and their
replacements. An operator reaches one key's data by giving that key's id as the user.
"""

import re
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any, Literal

from shared.core.errors import Forbidden, InvalidRequest

AGENT_MODEL = "cortex-agent"
DEFAULT_TENANT = "default"
SYSTEM_TENANT = "_system"
MAX_USER_LENGTH = 256
"""Limit: Characters in a user's name. A longer one is refused, as is one that has the form of a
key's id.
"""
TENANT_PATTERN = r"^[a-z0-9][a-z0-9_-]{0,62}$"
KEY_ID = re.compile(r"key_[0-9a-f]{16}")
ROOT_OWNER = "key_" + "0" * 16  # The config's keys are one owner, so they can be changed freely.

Role = Literal["operator", "approver", "service", "user"]


@dataclass(frozen=True, slots=True)
class Principal:
    tenant: str
    role: Role
    user: str | None = None
    key: str | None = None  # The id of a stored key.
    models: tuple[str, ...] | None = None  # Patterns. None allows every model.
    tools: tuple[str, ...] | None = None  # What the entities that it creates may use.
    entities: tuple[str, ...] | None = None  # A token's, which reaches nothing else.
    first_key: str | None = None  # If its key replaced others, the first of them.
    sees_unowned: bool = False  # Its key is as old as the data that has no owner.
    makers: tuple[tuple[str, str], ...] = ()  # Tenants and keys whose budgets it also spends.
    is_person: bool = False  # One person sent it, even if it names no user.
    guardrails: tuple[str, ...] = ()  # Its key's, and in a run its entities'. See `Guardrails`.

    @classmethod
    def of_owner(cls, tenant: str, owner: str | None) -> "Principal":
        """For work that Cortex does on an owner's data, outside any request."""
        if user_of(owner):
            return cls(tenant, "service", owner)
        return cls(tenant, "service", first_key=owner, sees_unowned=owner is None)

    @property
    def owner(self) -> str:
        """Of what this request stores."""
        return self.user or self.key_owner

    @property
    def key_owner(self) -> str:
        """The same for a key and for those that replace it."""
        return self.first_key or self.key or ROOT_OWNER

    @property
    def owners(self) -> tuple[str | None, ...]:
        """Where to look for something that it knows by name, in order."""
        if not self.user and (self.sees_unowned or self.role == "operator"):
            return self.owner, None
        return (self.owner,)

    @property
    def is_one_person(self) -> bool:
        """Otherwise, requests like this one may come from many people."""
        return bool(self.user) or self.is_person

    @property
    def is_root(self) -> bool:
        """An operator of the default tenant manages all the others."""
        return self.role == "operator" and self.tenant == DEFAULT_TENANT

    @property
    def approves_as_operator(self) -> bool:
        return self.role in ("operator", "approver")

    def acting_for(self, user: object) -> "Principal":
        """An operator may also name a key by its id, to reach what that key made for no user."""
        if user in (None, "", self.user):
            return self
        if not isinstance(user, str) or len(user) > MAX_USER_LENGTH:
            message = f"user: should be text of at most {MAX_USER_LENGTH} characters"
            raise InvalidRequest(message, field="user")
        if self.role == "user":
            raise Forbidden("user: this key acts only for its own user", field="user")
        if self.user:
            message = "user: the request names two different users"
            raise InvalidRequest(message, field="user", code="conflicting_users")
        if KEY_ID.fullmatch(user) and self.role != "operator":
            raise Forbidden("user: only an operator may name a key in its place", field="user")
        return replace(self, user=user)

    def in_context(self, context_id: str | None) -> "Principal":
        """For memory and workspaces, where some clients name the user by `contextId`."""
        return self if self.user else self.acting_for(context_id)

    @property
    def as_key(self) -> "Principal":
        """A back end without the user that it acts for. A user is never more than that user."""
        return self if self.role == "user" else replace(self, user=None)

    def may_see(self, owner: str | None) -> bool:
        """A back end could name any user, so it sees theirs. Naming one narrows it to that one."""
        if owner in self.owners:
            return True
        if self.user:
            return False
        return self.approves_as_operator or user_of(owner) is not None

    def may_use_in_run(self, owner: str | None) -> bool:
        """A model gets its user's files and its key's, whoever else's the key may see."""
        return owner in (*self.owners, *self.as_key.owners)

    def has_rights_of(self, earlier: "Principal") -> bool:
        """Whether a key that may have been edited still reaches all that it did."""
        if (self.role, self.user, self.entities) != (earlier.role, earlier.user, earlier.entities):
            return False
        if not set(self.guardrails) <= set(earlier.guardrails):
            return False
        if self.models is None or earlier.models is None:
            return self.models is None
        return set(earlier.models) <= set(self.models)

    def may_use(self, *names: str | None) -> bool:
        patterns = self.models
        return patterns is None or any(fnmatchcase(n, p) for n in names if n for p in patterns)

    def may_run(self, entity: str) -> bool:
        if self.entities is not None:
            return entity in self.entities
        return self.may_use(AGENT_MODEL, f"{AGENT_MODEL}/{entity}")

    def may_see_work(self, owner: str | None, entity: str | None) -> bool:
        return self.may_see(owner) and (self.may_run(entity) if entity else self.entities is None)

    def check_backend(self, what: str) -> None:
        if self.role not in ("operator", "service"):
            whose = "a user's" if self.role == "user" else "an approver's"
            message = f"{what}: takes an operator's or a service's key, not {whose}"
            raise Forbidden(message, field=what)

    def check_not_token(self) -> None:
        if self.entities is not None:
            raise Forbidden("A user's token reaches only its agents, and /v1/files.")

    def check_model(self, name: str, *other_names: str | None) -> None:
        if not self.may_use(name, *other_names):
            message = f"model: this key may not use '{name[:100]}'"
            raise Forbidden(message, field="model", code="model_not_allowed")

    def managing(self, tenant: str | None) -> str:
        """The tenant that an operator's request is about."""
        if self.role != "operator":
            raise Forbidden("Only an operator's key may do this.")
        if tenant not in (None, self.tenant) and not self.is_root:
            raise Forbidden("tenant: this key manages only its own", field="tenant")
        return tenant or self.tenant


def user_of(owner: str | None) -> str | None:
    """The user that an owner is, unless it is a key."""
    return None if owner is None or KEY_ID.fullmatch(owner) else owner


def not_a_key(user: str) -> str:
    """A validator. A user of such a name would own what that key has stored."""
    if KEY_ID.fullmatch(user):
        raise ValueError("cannot have the form of a key's id")
    return user


def upgraded_caller(stored: dict[str, Any]) -> dict[str, Any]:
    """A principal as format 1 stored it. With no key and no user, it was the server's operator."""
    is_operator = stored["role"] == "operator" and not stored["key"]
    return stored | {"sees_unowned": True, "is_person": is_operator}


OPERATOR = Principal(DEFAULT_TENANT, "operator")
LOCAL_OPERATOR = replace(OPERATOR, is_person=True)  # Whoever sits at the server's own machine.
