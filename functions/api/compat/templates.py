"""`/api/MogrtHandler`: motion graphics templates, each with its preview."""

import re
from contextlib import aclosing
from datetime import UTC, datetime
from typing import Annotated, Required

from fastapi import Query
from starlette.responses import Response
from typing_extensions import TypedDict

from functions.api.http.call import Call
from functions.api.http.downloads import link_to
from functions.api.http.openapi import RawBody
from functions.api.http.parameters import (
    NO_TOKENS,
)
from functions.api.http.policy import policy
from functions.api.http.responses import (
    JsonResponse,
)
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.http.uploads import Upload, uploaded
from shared.core.errors import InvalidRequest, NotFound
from shared.files.links import USUAL_SECONDS
from shared.files.records import StoredFile
from shared.llm.conversation import Json

router = GuardedRouter("Templates", dependencies=[NO_TOKENS])
BASE = "/api/MogrtHandler"
TEMPLATES = "templates"
# For each field: the endings that it may have, and how such a file begins.
KINDS = {
    "mogrt": {"mogrt": rb"PK"},
    "preview": {"gif": rb"GIF8", "png": rb"\x89PNG", "mp4": rb"....ftyp"},
}


class TemplateForm(TypedDict, total=False):
    mogrt: Required[Upload]
    preview: Required[Upload]
    name: str


@router.post(BASE, openapi_extra=RawBody(form=TemplateForm))
@policy(allows_any_query=True)
async def store_template(call: CurrentCall) -> Response:
    """Store a motion graphics template, `mogrt`, with its `preview` in GIF, PNG or MP4.

    The reply is `{id, name, mogrtFile, previewFile, uploadDate, mogrtUrl, previewUrl}`. The links
    last an hour.
    """
    files = call.services.files
    async with uploaded(call, most_files=2) as form:
        template, preview = [await _checked(call, field, form.file(field)) for field in KINDS]
        await files.update(preview, expires_at=None)
        facts = {"preview": preview.id, "preview_name": preview.name, "name": form.text("name")}
        template = await files.update(template, expires_at=None, lists=[TEMPLATES], facts=facts)
        form.kept |= {template.id, preview.id}
    return JsonResponse(await _view(call, template))


@router.get(BASE)
async def list_templates(
    call: CurrentCall, name: Annotated[str, Query(alias="manifestId")] = "master"
) -> Response:
    """List the templates, or get one by `manifestId`."""
    if name != "master":
        return JsonResponse(await _view(call, await _template(call, name)))
    async with aclosing(call.services.files.listed(call.principal, TEMPLATES)) as templates:
        return JsonResponse([await _view(call, template) async for template in templates])


@router.delete(BASE + "/{id}")
@policy(allows_any_query=True)
async def delete_template(call: CurrentCall, id: str) -> Response:
    """Delete a template and its preview."""
    files = call.services.files
    template = await _template(call, id)
    if preview := await files.find(template.tenant, template.facts["preview"]):
        await files.delete(preview)
    await files.delete(template)
    return JsonResponse({"success": True, "id": template.id})


async def _checked(call: Call, field: str, file: StoredFile) -> StoredFile:
    ending = file.name.rpartition(".")[2].lower()
    start = KINDS[field].get(ending)
    if not start:
        endings = " or ".join(f".{name}" for name in KINDS[field])
        raise InvalidRequest(f"{field}: its name should end in {endings}", field=field)
    async with aclosing(call.services.files.read(file)) as pieces:
        if not re.match(start, await anext(pieces), re.DOTALL):
            raise InvalidRequest(f"{field}: is named .{ending}, and is not one", field=field)
    return file


async def _template(call: Call, name: str) -> StoredFile:
    file = await call.services.files.find(call.principal.tenant, name)
    if not (file and TEMPLATES in file.lists and call.principal.may_see(file.owner)):
        raise NotFound(f"There is no template '{name[:100]}'.", code="template_not_found")
    return file


async def _view(call: Call, template: StoredFile) -> Json:
    preview = await call.services.files.find(template.tenant, template.facts["preview"])
    return {
        "id": template.id,
        "name": template.facts["name"] or template.name.rpartition(".")[0],
        "mogrtFile": template.name,
        "previewFile": template.facts["preview_name"],
        "uploadDate": datetime.fromtimestamp(template.created_at, UTC).isoformat(
            "T", "milliseconds"
        ),
        "mogrtUrl": await link_to(call.request, template, USUAL_SECONDS),
        "previewUrl": preview and await link_to(call.request, preview, USUAL_SECONDS),
    }
