"""A base's files, and batches of them. A batch is the run that reads its files."""

import re
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends
from starlette.responses import Response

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
    FileBatchView,
    FileContentPage,
    VectorStoreFileList,
    VectorStoreFileView,
    batch_view,
    cursor_page,
    file_view,
    only_page,
)
from functions.api.v1.vector_stores.requests import (
    NewAttributes,
    NewFileBatch,
    NewVectorStoreFile,
)
from shared.core.errors import InvalidRequest, NotFound
from shared.features.knowledge.bases import no_such_file
from shared.features.knowledge.records import Base, BaseFile, Status
from shared.features.knowledge.task import IngestionTask
from shared.files.records import FILE_ID
from shared.llm.conversation import Json
from shared.runs.log import RunLog, RunRef

router = GuardedRouter("Vector stores", dependencies=[NO_TOKENS])
FILES = "/v1/vector_stores/{id}/files"
BATCHES = "/v1/vector_stores/{id}/file_batches"
BATCH_ID = re.compile(r"vsfb_([0-9a-f]{32})")


@dataclass(frozen=True)
class Paging:
    limit: int
    order: Order
    after: str | None
    before: str | None
    status: Status | None


async def _paging(
    limit: PageSize = USUAL_PAGE,
    order: Order = "desc",
    after: str | None = None,
    before: str | None = None,
    filter: Status | None = None,
) -> Paging:
    return Paging(limit, order, after, before, filter)


AskedPage = Annotated[Paging, Depends(_paging)]


@router.post(FILES, response_model=VectorStoreFileView)
async def add_vector_store_file(
    call: CurrentCall, base: ChangeableBase, body: NewVectorStoreFile
) -> Response:
    """Add a stored file to a knowledge base. It is read in the background."""
    base, _ = await _add(call, base, [body])
    return JsonResponse(file_view(base, await _file(call, base, body["file_id"])))


@router.get(FILES, response_model=VectorStoreFileList)
async def list_vector_store_files(
    call: CurrentCall, base: ReadableBase, paging: AskedPage
) -> Response:
    """List the files of a knowledge base."""
    catalog = await knowledge_of(call).catalogs.of(base)
    return await _page(call, base, list(catalog.files.values()), paging)


@router.get(FILES + "/{file}", response_model=VectorStoreFileView)
async def get_vector_store_file(call: CurrentCall, base: ReadableBase, file: str) -> Response:
    """Get a file's status in a knowledge base."""
    return JsonResponse(file_view(base, await _file(call, base, file)), headers=POLL_SOON)


@router.post(FILES + "/{file}", response_model=VectorStoreFileView)
async def update_vector_store_file(
    call: CurrentCall, base: ChangeableBase, file: str, body: NewAttributes
) -> Response:
    """Replace a file's attributes."""
    changed = await knowledge_of(call).contents.set_attributes(base, file, body["attributes"] or {})
    return JsonResponse(file_view(base, changed))


@router.delete(FILES + "/{file}", response_model=Deleted)
async def remove_vector_store_file(call: CurrentCall, base: ChangeableBase, file: str) -> Response:
    """Take a file out of a knowledge base. Passages that a run has found stay with that run."""
    await _file(call, base, file)
    await knowledge_of(call).contents.remove(base, [file])
    return deleted("vector_store.file.deleted", file)


@router.get(FILES + "/{file}/content", response_model=FileContentPage)
async def get_vector_store_file_content(
    call: CurrentCall, base: ReadableBase, file: str
) -> Response:
    """Get a file's whole text, as Markdown."""
    await _file(call, base, file)
    stored = await call.services.files.find(base.tenant, file)
    if not stored:
        raise no_such_file(file)
    document = await knowledge_of(call).reader.read(stored)
    return only_page("vector_store.file_content.page", [{"type": "text", "text": document.text}])


@router.post(BATCHES, response_model=FileBatchView)
async def create_file_batch(
    call: CurrentCall, base: ChangeableBase, body: NewFileBatch
) -> Response:
    """Add several stored files to a knowledge base."""
    base, log = await _add(call, base, _files_in(body))
    files = (await knowledge_of(call).catalogs.of(base)).of_run(log.ref.id)
    return JsonResponse(batch_view(base, log.ref.id, log.created.at, files))


@router.get(BATCHES + "/{batch}", response_model=FileBatchView)
async def get_file_batch(call: CurrentCall, base: ReadableBase, batch: str) -> Response:
    """Get the progress of a batch of files."""
    view, _ = await _batch(call, base, batch)
    return JsonResponse(view, headers=POLL_SOON)


@router.post(BATCHES + "/{batch}/cancel", response_model=FileBatchView)
@policy(only_stops=True)
async def cancel_file_batch(call: CurrentCall, base: ChangeableBase, batch: str) -> Response:
    """Stop reading a batch of files. Those that have been read stay in the base."""
    view, _ = await _batch(call, base, batch)
    runs = call.services.runs
    log = runs.log(RunRef(base.tenant, view["run_id"]))
    if (await log.refresh()).created:
        await runs.cancel(log)
    view, _ = await _batch(call, await knowledge_of(call).bases.get(call.principal, base.id), batch)
    return JsonResponse(view)


@router.get(BATCHES + "/{batch}/files", response_model=VectorStoreFileList)
async def list_file_batch_files(
    call: CurrentCall, base: ReadableBase, batch: str, paging: AskedPage
) -> Response:
    """List the files of a batch."""
    _, files = await _batch(call, base, batch)
    return await _page(call, base, files, paging)


async def _add(
    call: CurrentCall, base: Base, given: list[NewVectorStoreFile]
) -> tuple[Base, RunLog]:
    knowledge = knowledge_of(call)
    additions = await additions_of(call, given, base.chunking)
    log = await knowledge.contents.add(call.principal, base, additions)
    call.name_run(log)
    return await knowledge.bases.get(call.principal, base.id), log


async def _file(call: CurrentCall, base: Base, file_id: str) -> BaseFile:
    file = (await knowledge_of(call).catalogs.of(base)).files.get(file_id)
    if not file:
        raise no_such_file(file_id)
    return file


async def _batch(call: CurrentCall, base: Base, batch_id: str) -> tuple[Json, list[BaseFile]]:
    """It lasts as long as its run, or any of its files."""
    if found := BATCH_ID.fullmatch(batch_id):
        run = f"run_{found[1]}"
        files = (await knowledge_of(call).catalogs.of(base)).of_run(run)
        created = await call.services.runs.log(RunRef(base.tenant, run)).first_entry()
        if created and isinstance(created.task, IngestionTask) and created.task.base == base.id:
            return batch_view(base, run, created.at, files), files
        if files:
            return batch_view(base, run, files[-1].created_at, files), files
    raise NotFound(f"The knowledge base has no batch '{batch_id[:100]}'.", code="batch_not_found")


def _files_in(body: NewFileBatch) -> list[NewVectorStoreFile]:
    if bool(body.get("files")) == bool(body.get("file_ids")):
        raise InvalidRequest("file_ids: give either this or `files`, not empty", field="file_ids")
    # What is given for all holds for each file that does not give its own.
    usual: Json = {name: body.get(name) for name in ("attributes", "chunking_strategy")}
    files = body.get("files") or [{"file_id": file_id} for file_id in body["file_ids"]]
    return [
        {
            "file_id": file["file_id"],
            "attributes": file.get("attributes", usual["attributes"]),
            "chunking_strategy": file.get("chunking_strategy", usual["chunking_strategy"]),
        }
        for file in files
    ]


async def _page(call: CurrentCall, base: Base, files: list[BaseFile], paging: Paging) -> Response:
    files = [file for file in files if paging.status in (None, file.status)]
    earlier, later = paging.after, paging.before
    if paging.order == "desc":
        earlier, later = later, earlier
    if earlier:
        start = await _place_of(call, base, earlier)
        files = [file for file in files if (file.created_at, file.id) > start]
    if later:
        end = await _place_of(call, base, later)
        files = [file for file in files if (file.created_at, file.id) < end]
    files.sort(key=lambda file: (file.created_at, file.id), reverse=paging.order == "desc")
    goes_back = paging.before and not paging.after
    shown = files[-paging.limit :] if goes_back else files[: paging.limit]
    return cursor_page([file_view(base, file) for file in shown], len(files) > paging.limit)


async def _place_of(call: CurrentCall, base: Base, file_id: str) -> tuple[float, str]:
    """A client that deletes as it pages asks for what follows a file that is gone."""
    knowledge = knowledge_of(call)
    if file := (await knowledge.catalogs.of(base)).files.get(file_id):
        return file.created_at, file_id
    uses = knowledge.bases.tables.uses(base.tenant)
    use = await uses.get(f"{file_id}/{base.id}") if FILE_ID.fullmatch(file_id) else None
    if not use:
        raise no_such_file(file_id)
    return use["at"], file_id
