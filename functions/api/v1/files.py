"""`/v1/files`, as OpenAI's clients expect it, and links that need no key."""

import time
from contextlib import aclosing
from typing import Annotated, Required

from fastapi import Depends, Query
from pydantic import Field, with_config
from starlette.responses import Response
from typing_extensions import TypedDict

from functions.api.http.downloads import download, link_to
from functions.api.http.openapi import ANY_BYTES, RawBody, replies_with
from functions.api.http.parameters import (
    Order,
    number_in,
)
from functions.api.http.policy import policy
from functions.api.http.responses import (
    Deleted,
    JsonResponse,
    deleted,
)
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.http.uploads import MultipartForm, Upload, uploaded
from functions.api.v1.replies import FileList, FileView, LinkView
from shared.agents.fields import FIELDS
from shared.core.errors import Forbidden, InvalidRequest
from shared.core.principal import user_of
from shared.core.validation import CLOSED, validate
from shared.files.hashes import lists_for
from shared.files.links import SHARED, USUAL_SECONDS
from shared.files.records import StoredFile, thread_list
from shared.llm.conversation import Json

router = GuardedRouter("Files")
PURPOSES = ("assistants", "batch", "fine-tune", "vision", "user_data", "evals")
LONGEST_SECONDS = 30 * 86_400
"""Limit: Seconds of a file's `expires_after`. More are refused."""
LONGEST_LINK_SECONDS = 7 * 86_400
"""Limit: Seconds that a link to a file lasts. A longer `expires_in` is refused."""


@with_config(CLOSED)
class NewLink(TypedDict, total=False):
    expires_in: Annotated[int, Field(ge=1, le=LONGEST_LINK_SECONDS)]
    """In seconds. The default is an hour."""


class FileForm(TypedDict, total=False):
    file: Required[Upload]
    purpose: str
    thread: str
    """The file is deleted with its owner's thread of this name."""


async def _visible_file(call: CurrentCall, id: str) -> StoredFile:
    return await call.services.files.get(call.principal, id)


NamedFile = Annotated[StoredFile, Depends(_visible_file)]


@router.post("/v1/files", response_model=FileView, openapi_extra=RawBody(form=FileForm))
async def upload_file(call: CurrentCall, encoding: str | None = None) -> Response:
    """Store a file, as OpenAI's clients do. It is kept until deleted, unless it has
    `expires_after`.

    It belongs to the user that the request names. What a back end uploads for no user, it may use
    for any. An empty file is refused. `encoding` names that of a text file, in the query or the
    form. It holds wherever the file is attached.
    """
    async with uploaded(call) as form:
        file = form.file("file")
        purpose = form.text("purpose") or "user_data"
        if purpose not in PURPOSES:
            raise InvalidRequest(
                f"purpose: should be one of {', '.join(PURPOSES)}", field="purpose"
            )
        lists = lists_for(file)
        if thread := form.text("thread"):
            validate(FIELDS, {"thread": thread})
            lists.append(thread_list(thread))
        changes = {"purpose": purpose, "expires_at": _expiry(form, file), "lists": lists}
        call.name_in_header("x-cortex-dropped", [n for n in form.fields if n != "encoding"])
        file = await call.services.files.update(file, **changes)
        form.kept.add(file.id)
    return JsonResponse(_view(file))


@router.get("/v1/files", response_model=FileList)
async def list_files(
    call: CurrentCall,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
    after: str | None = None,
    order: Order = "desc",
    purpose: str | None = None,
) -> Response:
    """List files. `after` may be a file that was deleted in the last hour."""
    views: list[Json] = []
    files = call.services.files.listed(call.principal, after=after, oldest_first=order == "asc")
    async with aclosing(files):
        async for file in files:
            if purpose in (None, file.purpose):
                views.append(_view(file))
            if len(views) > limit:
                break
    data = views[:limit]
    ends = {"first_id": data[0]["id"], "last_id": data[-1]["id"]} if data else {}
    return JsonResponse({"object": "list", "data": data, "has_more": len(views) > limit, **ends})


@router.get("/v1/files/{id}", response_model=FileView)
async def get_file(file: NamedFile) -> Response:
    """Get what is known of a file."""
    return JsonResponse(_view(file))


@router.get("/v1/files/{id}/content", **replies_with(ANY_BYTES))
async def get_file_content(call: CurrentCall, file: NamedFile) -> Response:
    """Download a file. One `Range` is served, and several get the whole file.

    Only pictures, audio and video are served inline.
    """
    return await download(call.services, file, call.request)


@router.post("/v1/files/{id}/links", status_code=201, response_model=LinkView)
async def create_link(call: CurrentCall, file: NamedFile, body: NewLink | None = None) -> Response:
    """Make a link to a file that needs no key."""
    seconds = (body or {}).get("expires_in", USUAL_SECONDS)
    url = await link_to(call.request, file, seconds)
    return JsonResponse({"url": url, "expires_at": int(time.time() + seconds)}, 201)


@router.delete("/v1/files/{id}", response_model=Deleted)
async def delete_file(call: CurrentCall, file: NamedFile) -> Response:
    """Delete a file. This also takes it out of every knowledge base."""
    if not call.principal.may_see(file.owner):
        raise Forbidden("The file is no user's. Delete it without naming one.")
    await call.services.files.delete(file)
    return deleted("file", file.id)


@router.get(SHARED + "/{token}/{name}", **replies_with(ANY_BYTES))
@policy(is_public=True, allows_any_query=True)
async def follow_link(call: CurrentCall, token: str, name: str) -> Response:
    """Download a file by a link."""
    file = await call.services.links.opened(token)
    response = await download(call.services, file, call.request)
    response.headers["referrer-policy"] = "no-referrer"
    return response


def _expiry(form: MultipartForm, file: StoredFile) -> float | None:
    """It takes the fields that it knows out of the form."""
    anchor, seconds = (form.text(f"expires_after[{name}]") for name in ("anchor", "seconds"))
    for name in ("purpose", "thread", "expires_after[anchor]", "expires_after[seconds]"):
        form.fields.pop(name, None)
    if anchor not in (None, "created_at"):
        raise InvalidRequest("expires_after.anchor: should be created_at", field="expires_after")
    if not (anchor or seconds):
        return None
    return file.created_at + number_in(seconds or "", "expires_after.seconds", 1, LONGEST_SECONDS)


def _view(file: StoredFile) -> Json:
    return {
        "id": file.id,
        "object": "file",
        "bytes": file.size,
        "created_at": int(file.created_at),
        "expires_at": file.expires_at and int(file.expires_at),
        "filename": file.name,
        "purpose": file.purpose,
        "status": "processed",
        "mime_type": file.mime_type,
        "sha256": file.sha256,
        "user": user_of(file.owner),
    }
