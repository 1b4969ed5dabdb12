"""Making, changing and searching bases."""

from typing import TypeVar

from pydantic import TypeAdapter
from starlette.responses import Response

from functions.api.http.openapi import RawBody
from functions.api.http.parameters import NO_TOKENS, USUAL_PAGE, Order, PageSize
from functions.api.http.policy import policy
from functions.api.http.responses import Deleted, JsonResponse, deleted
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.v1.vector_stores.parameters import (
    ChangeableBase,
    ReadableBase,
    additions_of,
    knowledge_of,
)
from functions.api.v1.vector_stores.replies import (
    POLL_SOON,
    SearchResultPage,
    VectorStoreList,
    VectorStoreView,
    base_view,
    cursor_page,
    hit_view,
    only_page,
)
from functions.api.v1.vector_stores.requests import (
    NewVectorStore,
    NewVectorStoreFile,
    VectorStoreChange,
    VectorStoreSearch,
    chunking_of,
)
from shared.core.attribute_filters import compiled
from shared.core.errors import InvalidRequest
from shared.core.validation import validate
from shared.features.knowledge.bases import check_not_expired
from shared.features.knowledge.feature import KnowledgeFeature
from shared.features.knowledge.records import BASE_ID, Base, Query
from shared.features.knowledge.rewriting import rewritten
from shared.llm.conversation import Json

T = TypeVar("T")
router = GuardedRouter("Vector stores", dependencies=[NO_TOKENS])
NEW = TypeAdapter(NewVectorStore)
CHANGE = TypeAdapter(VectorStoreChange)
USUAL_RESULTS = 10


@router.post(
    "/v1/vector_stores", response_model=VectorStoreView, openapi_extra=RawBody(NewVectorStore)
)
@policy(body_names_user=False)
async def create_vector_store(call: CurrentCall) -> Response:
    """Make a knowledge base. It belongs to the user that the request names, or else to the tenant.

    Only an operator's or a service's key reads or changes the tenant's bases. A key with a list of
    `models` needs `knowledge/<name>` in it, or else a base that it makes is its own. Where two
    bases have one name, agents read the older.
    """
    body = await _body(call, NEW)
    bases = call.services.feature(KnowledgeFeature).bases
    chunking = chunking_of(body.get("chunking_strategy"))
    given = [NewVectorStoreFile(file_id=file_id) for file_id in body.get("file_ids") or ()]
    files = await additions_of(call, given, chunking)
    settings = {"name": ""} | _settings(body)
    base = await bases.create(
        call.principal, description=body.get("description"), chunking=chunking, **settings
    )
    if files:
        call.name_run(await knowledge_of(call).contents.add(call.principal, base, files))
        base = await bases.get(call.principal, base.id)
    await _warn_if_name_is_taken(call, base)
    return JsonResponse(base_view(base))


@router.get("/v1/vector_stores", response_model=VectorStoreList)
async def list_vector_stores(
    call: CurrentCall,
    limit: PageSize = USUAL_PAGE,
    order: Order = "desc",
    after: str | None = None,
    before: str | None = None,
) -> Response:
    """List the knowledge bases that the caller may read."""
    for field, cursor in (("after", after), ("before", before)):
        if cursor and not BASE_ID.fullmatch(cursor):
            raise InvalidRequest(f"{field}: should be the id of a vector store", field=field)
    goes_back = bool(before and not after)
    start, end = (before, None) if goes_back else (after, before)
    oldest_first = (order == "asc") != goes_back
    bases = call.services.feature(KnowledgeFeature).bases
    views: list[Json] = []
    async for base in bases.listed(call.principal, start or None, oldest_first):
        if end and (base.id >= end if oldest_first else base.id <= end):
            break
        views.append(base_view(base))
        if len(views) > limit:
            break
    page = views[:limit]
    return cursor_page(page[::-1] if goes_back else page, len(views) > limit)


@router.get("/v1/vector_stores/{id}", response_model=VectorStoreView)
async def get_vector_store(base: ReadableBase) -> Response:
    """Get a knowledge base. One that has expired has lost its files."""
    return JsonResponse(base_view(base), headers=POLL_SOON)


@router.post(
    "/v1/vector_stores/{id}",
    response_model=VectorStoreView,
    openapi_extra=RawBody(VectorStoreChange),
)
@policy(body_names_user=False)
async def update_vector_store(call: CurrentCall, id: str) -> Response:
    """Change a knowledge base's name, metadata or expiry."""
    body = await _body(call, CHANGE)
    bases = call.services.feature(KnowledgeFeature).bases
    base = await bases.get_to_change(call.principal, id)
    check_not_expired(base)
    base = await bases.update(call.principal, base, **_settings(body))
    await _warn_if_name_is_taken(call, base)
    return JsonResponse(base_view(base))


@router.delete("/v1/vector_stores/{id}", response_model=Deleted)
async def delete_vector_store(call: CurrentCall, base: ChangeableBase) -> Response:
    """Delete a knowledge base. Files that were uploaded to `/v1/files` stay there."""
    await knowledge_of(call).delete(base)
    return deleted("vector_store.deleted", base.id)


@router.post("/v1/vector_stores/{id}/search", response_model=SearchResultPage)
async def search_vector_store(
    call: CurrentCall, base: ReadableBase, body: VectorStoreSearch
) -> Response:
    """Search a knowledge base by words and meaning together."""
    filters = body.get("filters")
    test = None if filters is None else compiled(filters)
    texts = [body["query"]] if isinstance(body["query"], str) else body["query"]
    if body.get("rewrite_query"):
        texts = [await rewritten(call.services, call.principal, text) for text in texts]
    threshold = (body.get("ranking_options") or {}).get("score_threshold", 0)
    query = Query(texts, body.get("max_num_results", USUAL_RESULTS), test, threshold)
    hits = await knowledge_of(call).searcher.search(call.principal, [base], query)
    results = [hit_view(hit) for hit in hits]
    return only_page("vector_store.search_results.page", results, search_query=texts)


async def _body(call: CurrentCall, shape: TypeAdapter[T]) -> T:
    """Here `metadata` is only kept. Elsewhere its `user_id` names the user."""
    fields = dict(await call.whole_json(may_be_empty=True))
    kept = {"metadata": fields.pop("metadata")} if "metadata" in fields else {}
    return validate(shape, call.take_user(fields) | kept)


def _settings(body: VectorStoreChange) -> Json:
    settings: Json = {}
    if "name" in body:
        settings["name"] = body["name"] or ""
    if "metadata" in body:
        settings["metadata"] = body["metadata"] or {}
    if "expires_after" in body:
        expiry = body["expires_after"]
        settings["idle_days"] = expiry["days"] if expiry else None
    return settings


async def _warn_if_name_is_taken(call: CurrentCall, base: Base) -> None:
    bases = call.services.feature(KnowledgeFeature).bases
    first = await bases.named(base.tenant, base.owner, base.name) if base.name else None
    if first and first.id != base.id:
        call.warn([f"The older base {first.id} has this name too, and agents read that one."])
