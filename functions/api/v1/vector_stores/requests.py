"""The bodies that the routes take."""

from typing import Annotated, Any, Literal, NotRequired, Required

from pydantic import AfterValidator, Field, with_config
from typing_extensions import TypedDict

from shared.config.knowledge import MAX_NAME
from shared.core.errors import InvalidRequest
from shared.core.validation import CLOSED
from shared.features.knowledge.records import BASE_ID, Chunking

MAX_BATCH = 2000
"""Limit: Files that one request adds to a knowledge base. More are refused."""


def _is_no_id(name: str) -> str:
    if BASE_ID.fullmatch(name):
        raise ValueError("cannot have the form of an id")
    return name


Name = Annotated[str, Field(max_length=MAX_NAME), AfterValidator(_is_no_id)]
Key = Annotated[str, Field(max_length=64)]
Text = Annotated[str, Field(max_length=512)]
Whole = Annotated[int, Field(ge=-(2**63), lt=2**63)]
Metadata = Annotated[dict[Key, Text], Field(max_length=16)]
Attributes = Annotated[dict[Key, Text | bool | Whole | float], Field(max_length=16)]
FileIds = Annotated[list[str], Field(max_length=MAX_BATCH)]
QueryText = Annotated[str, Field(max_length=4096, pattern=r"\S")]


@with_config(CLOSED)
class StaticChunking(TypedDict):
    max_chunk_size_tokens: Annotated[int, Field(ge=100, le=4096)]
    chunk_overlap_tokens: Annotated[int, Field(ge=0)]


@with_config(CLOSED)
class ChunkingStrategy(TypedDict):
    """With `auto`, a chunk ends at a heading or a page, and has up to 1,600 bytes.

    A table of up to 8,000 bytes stays whole, and a larger one repeats its header in each chunk.
    """

    type: Literal["auto", "static"]
    static: NotRequired[StaticChunking]


@with_config(CLOSED)
class ExpiresAfter(TypedDict):
    anchor: Literal["last_active_at"]
    days: Annotated[int, Field(ge=1, le=365)]


@with_config(CLOSED)
class VectorStoreChange(TypedDict, total=False):
    name: Name | None
    metadata: Metadata | None
    expires_after: ExpiresAfter | None


@with_config(CLOSED)
class NewVectorStore(VectorStoreChange, total=False):
    description: Annotated[str, Field(max_length=2000)] | None
    file_ids: FileIds | None
    chunking_strategy: ChunkingStrategy | None


@with_config(CLOSED)
class NewVectorStoreFile(TypedDict, total=False):
    file_id: Required[str]
    attributes: Attributes | None
    chunking_strategy: ChunkingStrategy | None


@with_config(CLOSED)
class NewFileBatch(TypedDict, total=False):
    file_ids: FileIds
    attributes: Attributes | None
    chunking_strategy: ChunkingStrategy | None
    files: Annotated[list[NewVectorStoreFile], Field(max_length=MAX_BATCH)]


@with_config(CLOSED)
class NewAttributes(TypedDict):
    attributes: Attributes | None


@with_config(CLOSED)
class RankingOptions(TypedDict, total=False):
    ranker: Literal["none", "auto", "default-2024-11-15"]
    """Every ranker gives the same order."""
    score_threshold: Annotated[float, Field(ge=0, le=1)]


@with_config(CLOSED)
class VectorStoreSearch(TypedDict, total=False):
    query: Required[QueryText | Annotated[list[QueryText], Field(min_length=1, max_length=10)]]
    filters: dict[str, Any] | None
    """A filter on files' attributes. A file that lacks its key passes only `ne` and `nin`."""
    max_num_results: Annotated[int, Field(ge=1, le=50)]
    ranking_options: RankingOptions | None
    rewrite_query: bool
    """Whether the default model rewords the query first."""


def chunking_of(
    strategy: ChunkingStrategy | None, usual: Chunking | None = None
) -> Chunking | None:
    if not strategy:
        return usual
    field = "chunking_strategy.static"
    static = strategy.get("static")
    if bool(static) != (strategy["type"] == "static"):
        raise InvalidRequest(f"{field}: goes with the type `static`, and no other", field=field)
    if not static:
        return None
    if static["chunk_overlap_tokens"] * 2 > static["max_chunk_size_tokens"]:
        field += ".chunk_overlap_tokens"
        message = f"{field}: should be at most half of max_chunk_size_tokens"
        raise InvalidRequest(message, field=field)
    return Chunking(**static)
