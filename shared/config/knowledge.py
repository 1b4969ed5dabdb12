"""The limits of a knowledge base, and an entity's `knowledge`."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from shared.config.section import Mistake, Section, comma_list
from shared.core.attribute_filters import compiled
from shared.core.errors import InvalidRequest

MAX_NAME = 256
MAX_BASES = 20
"""Limit: Knowledge bases of one agent. More are refused."""
MAX_CHUNKS = 200_000
"""Limit: Chunks in one knowledge base. A file that would pass it fails."""
MAX_BYTES = 2**30
"""Limit: Bytes of text and vectors in one knowledge base. A file that would pass it fails. An
instance keeps as much in memory, of the bases that it last searched.
"""


@dataclass(frozen=True)
class KnowledgeLimits:
    max_chunks: int = MAX_CHUNKS
    max_size: int = MAX_BYTES


class NamedBase(Section):
    """A knowledge base that an agent reads. A plain string stands for its `base`."""

    base: str = Field(min_length=1, max_length=MAX_NAME)
    """Its name or its id. A name means the tenant's base or, if there is none, the caller's own. An
    id means that base for every caller, even if it is one user's.
    """
    filters: dict[str, Any] | None = None
    """A filter on its files' attributes, in OpenAI's form. The value `$user` stands for the run's
    user.
    """

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        if isinstance(data, dict) and "filters" in data and data["filters"] == {}:
            raise Mistake(("filters",), "is empty. Write a filter, or leave it out")
        return {"base": data} if isinstance(data, str | int) else data

    @model_validator(mode="after")
    def _never_unfiltered_by_accident(self) -> Self:
        if self.model_extra:
            why = "is not a setting, so every file would be searched. Write `filters`"
            raise Mistake((next(iter(self.model_extra)),), why)
        if self.filters:
            try:
                compiled(self.filters)
            except InvalidRequest as error:
                raise Mistake((), error.message) from None
        return self


NamedBases = Annotated[list[NamedBase], BeforeValidator(comma_list), Field(max_length=MAX_BASES)]
