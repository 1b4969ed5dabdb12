"""`/convert` and `/api/convert`, where two contracts meet: documents to PDF, and to Markdown."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Literal

from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send
from typing_extensions import TypedDict

from functions.api.compat.dialects import TextErrorDialect
from functions.api.http.call import Call
from functions.api.http.downloads import download
from functions.api.http.openapi import RawBody
from functions.api.http.policy import Policy
from functions.api.http.responses import (
    JsonResponse,
)
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.http.uploads import Upload, is_multipart, uploaded
from shared.core.errors import CortexError, InvalidRequest
from shared.files.files import Files
from shared.files.records import TYPES, StoredFile, in_encoding

POLICY = Policy(TextErrorDialect(), always_counts=True, allows_any_query=True)
router = GuardedRouter("Conversion", POLICY)
ACCEPTED = {"application/pdf": "pdf", TYPES["docx"]: "docx", TYPES["md"]: "markdown"}


class DownloadOnce(Response):
    """A download whose file is deleted, however the response ends."""

    def __init__(self, response: Response, files: Files, file: StoredFile) -> None:
        self._response = response
        self._files = files
        self._file = file
        self.status_code = response.status_code
        self.raw_headers = response.raw_headers
        self.background = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._response(scope, receive, send)
        finally:
            with suppress(CortexError):  # It expires anyway.
                await self._files.delete(self._file)


class ConversionRequest(TypedDict, total=False):
    uri: str
    to: Literal["markdown", "pdf", "docx"]
    encoding: str


class ConversionForm(ConversionRequest, total=False):
    file: Upload


BODY = RawBody(ConversionRequest, ConversionForm)


@router.get("/convert", name="convert_uri")
@router.post("/convert", openapi_extra=BODY)
async def convert(call: CurrentCall, uri: str = "", to: str = "", encoding: str = "") -> Response:
    """Convert a document to PDF, or to what `to` or `Accept` names: `markdown`, `pdf` or `docx`.

    Send a multipart `file`, or a `uri` that is a file's id or link, a `data:` URL or a public URL.
    Nothing of the request is kept. Markdown comes in JSON.

    - Text, Markdown, JSON, source code, CSV, TSV, HTML and DOCX convert to all three.
    - XLSX, PPTX and PDF convert to Markdown and PDF.
    - ODT, DOC and RTF convert to PDF and DOCX.
    - ODS, XLS, ODP and PPT convert only to PDF.

    The Markdown says what a reader of the file sees, with its numbering and its number formats.
    Hidden text, sheets, rows and slides are left out. Name the `encoding` of a text file from
    MS-DOS or classic Mac OS, as those are not detected.

    An error is `{error, code}`. The code is `empty_file`, `fetch_failed` or `invalid_request` with
    400, `too_large` with 413, `mislabelled_file` or `unsupported_file` with 415, and
    `converter_missing` with 503. With 422 it is `encrypted_file`, `damaged_file`, `no_text`,
    `unknown_encoding` or `conversion_timeout`.
    """
    return await _convert(call, uri, to, encoding, is_for_markdown=False)


@router.get("/api/convert", name="convert_uri_to_markdown")
@router.post("/api/convert", openapi_extra=BODY)
async def convert_to_markdown(
    call: CurrentCall, uri: str = "", to: str = "", encoding: str = ""
) -> Response:
    """Like `/convert`, but a `uri` gives `{uri, markdown}` unless `to` or `Accept` says otherwise.

    A 400 for such a request is plain text.
    """
    return await _convert(call, uri, to, encoding, is_for_markdown=not is_multipart(call))


async def _convert(
    call: Call, uri: str, asked: str, encoding: str, is_for_markdown: bool
) -> Response:
    services = call.services
    to = _accepted(call) or ("markdown" if is_for_markdown else "pdf")
    try:
        call.principal.check_not_token()
        to = _target(asked or to)
        async with _source(call, uri, encoding) as (file, source, asked_in_body):
            to = _target(asked_in_body or to)
            if to == "markdown":
                markdown = await services.converter.markdown(file)
                return JsonResponse({"uri": source, "markdown": markdown})
            result = await services.converter.converted(call.principal, file, to)
        return DownloadOnce(await download(services, result), services.files, result)
    except CortexError as error:
        if is_for_markdown and to == "markdown" and error.status == 400:
            return PlainTextResponse(error.message, 400, error.headers)
        raise


@asynccontextmanager
async def _source(
    call: Call, uri: str, encoding: str
) -> AsyncIterator[tuple[StoredFile, str | None, object]]:
    """The file, its `uri`, and the body's `to`."""
    if is_multipart(call):
        async with uploaded(call) as form:
            if form.files or not form.text("uri"):
                yield form.file("file"), None, form.text("to")
                return
            body = {name: form.text(name) for name in ("uri", "to", "encoding")}
    else:
        body = await call.json(may_be_empty=True)
    source = uri or body.get("uri")
    if not isinstance(source, str):
        raise InvalidRequest("Send a multipart `file`, or a `uri` in the query or in JSON.")
    async with call.services.links.named(call.principal, source, "uri") as file:
        yield in_encoding(file, encoding or body.get("encoding")), source, body.get("to")


def _accepted(call: Call) -> str | None:
    """Not JSON, which many clients ask for whatever they expect."""
    kinds = call.request.headers.get("accept", "").lower().split(",")
    return next(filter(None, (ACCEPTED.get(k.partition(";")[0].strip()) for k in kinds)), None)


def _target(to: object) -> str:
    if to not in ACCEPTED.values():
        raise InvalidRequest("to: should be markdown, pdf or docx")
    return str(to)
