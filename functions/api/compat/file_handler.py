"""`/api/CortexFileHandler`: stored files, in the words of an older service's clients."""

from contextlib import aclosing
from dataclasses import dataclass

from pydantic.alias_generators import to_snake
from starlette.responses import PlainTextResponse, Response

from functions.api.http.call import Call
from functions.api.http.downloads import link_to
from functions.api.http.parameters import (
    number_in,
)
from functions.api.http.policy import Policy
from functions.api.http.responses import (
    JsonResponse,
)
from functions.api.http.routing import CurrentCall, GuardedRouter
from functions.api.http.uploads import is_multipart, uploaded
from shared.core.errors import CortexError, InvalidRequest, NotFound
from shared.core.fairness import computing
from shared.features.media.feature import MediaFeature
from shared.files.hashes import hash_list, lists_for, with_hash
from shared.files.records import StoredFile, in_encoding
from shared.llm.conversation import Json

router = GuardedRouter("File handler", Policy(always_counts=True, allows_any_query=True))
CHUNK_CHARACTERS = 10_000
MAX_NAME = 500
USUAL_MINUTES = 5
LONGEST_MINUTES = 7 * 24 * 60
IMPORTS = ("fetch", "load", "restore")


@dataclass
class FileHandler:
    call: Call
    given: Json

    async def respond(self) -> Response:
        if is_multipart(self.call):
            return await self._upload()
        self.given = await self._body() | self.given
        if self._is_set("setRetention") or self.given.get("operation") == "setRetention":
            return await self._retain()
        if self.call.request.method == "DELETE":
            return await self._delete()
        if self._is_set("clearHash"):
            return await self._forget_hash()
        if self._is_set("checkHash"):
            return JsonResponse(await self._view((await self._by_hash())[0], "is stored"))
        if field := next(filter(self.given.get, IMPORTS), None):
            return await self._import(field)
        if self.given.get("uri"):
            return await self._in_chunks()
        raise InvalidRequest(
            "Send a file, or one of uri, fetch, checkHash, clearHash and setRetention."
        )

    async def _upload(self) -> Response:
        async with uploaded(self.call) as form:
            self.given |= {name: form.text(name) for name in form.fields}
            if not form.files:
                raise InvalidRequest("The form has no file.")
            file = form.file(*form.files)
            view = await self._view(await self._keep(file), "was uploaded")
            form.kept.add(file.id)
        return JsonResponse(view)

    async def _import(self, field: str) -> Response:
        links = self.call.services.links
        caller = self.call.principal
        url = str(self.given[field])
        if own := await links.own(caller, url):
            content = links.files.read(own)
            facts = {"encoding": own.encoding}
            file = await links.files.put(caller, own.name, content, lists=(), facts=facts)
        else:
            file = await links.fetch(caller, url, field, lists=())
        return JsonResponse(await self._view(await self._keep(file), "was imported"))

    async def _keep(self, file: StoredFile) -> StoredFile:
        given = self._text("hash")
        context = self._text("contextId")
        lists = [*lists_for(file, given, context), *self._request_list()]
        facts = file.facts | {"hash": given or file.sha256, "context": context}
        return await self.call.services.files.update(file, lists=lists, facts=facts)

    async def _in_chunks(self) -> Response:
        """Those of audio and video are files, kept under the request's id until that is deleted."""
        from semantic_text_splitter import TextSplitter

        services = self.call.services
        caller = self.call.principal
        if not self._request_list():
            raise InvalidRequest("requestId: is required with uri", field="requestId")
        async with services.links.named(caller, str(self.given["uri"]), "uri") as file:
            if file.mime_type.startswith(("audio/", "video/")):
                parts = await services.feature(MediaFeature).transcriber.split(caller, file)
                return JsonResponse(
                    [{"uri": await self._for_request(p), "offset": at} for p, at in parts]
                )
            text = await services.converter.markdown(in_encoding(file, self.given.get("encoding")))
        if self._is_set("save"):
            name = f"{file.name.rpartition('.')[0] or file.name}.txt"
            saved = await services.files.put(caller, name, text.encode(), lists=())
            return JsonResponse({"url": await self._for_request(saved)})
        return JsonResponse(
            await computing.run(TextSplitter(CHUNK_CHARACTERS, trim=False).chunks, text)
        )

    async def _for_request(self, file: StoredFile) -> str:
        file = await self.call.services.files.update(file, lists=self._request_list())
        return await link_to(self.call.request, file, None)

    async def _retain(self) -> Response:
        files = self.call.services.files
        retention = self._text("retention")
        if retention not in ("temporary", "permanent"):
            raise InvalidRequest("retention: should be temporary or permanent", field="retention")
        expires_at = files.temporary() if retention == "temporary" else None
        file = await files.update((await self._by_hash())[0], expires_at=expires_at)
        return JsonResponse(await self._view(file, f"is {retention}"))

    async def _forget_hash(self) -> Response:
        """The file stays, and so do its links."""
        name = hash_list(str(self._text("hash")), self._text("contextId"))
        for file in await self._by_hash():
            await self.call.services.files.update(file, lists=[n for n in file.lists if n != name])
        return PlainTextResponse("The hash was removed.")

    async def _delete(self) -> Response:
        files = self.call.services.files
        lists = self._request_list()
        if self._text("hash") or not lists:
            found = await self._by_hash()
        else:
            async with aclosing(files.own(self.call.principal, lists[0])) as listed:
                found = [file async for file in listed]
        for file in found:
            await files.delete(file)
        return JsonResponse(
            {"message": f"Files deleted: {len(found)}.", "deleted": [f.name for f in found]}
        )

    async def _by_hash(self) -> list[StoredFile]:
        given = self._text("hash")
        if not given:
            raise InvalidRequest("hash: is required", field="hash")
        files = self.call.services.files
        found = await with_hash(files, self.call.principal, given, self._text("contextId"))
        if not found:
            raise NotFound(f"There is no file with the hash '{given}'.", code="file_not_found")
        return found

    async def _view(self, file: StoredFile, outcome: str) -> Json:
        asked = self._text("shortLivedMinutes") or str(USUAL_MINUTES)
        minutes = number_in(asked, "shortLivedMinutes", 1, LONGEST_MINUTES)
        request = self.call.request
        return {
            "message": f"{file.name} {outcome}.",
            "id": file.id,
            "filename": file.name,
            "hash": file.facts.get("hash", file.sha256),
            "url": await link_to(request, file, None),
            "shortLivedUrl": await link_to(request, file, minutes * 60),
            "expiresInMinutes": minutes,
            "retention": "temporary" if file.expires_at else "permanent",
            "gcs": None,
        }

    async def _body(self) -> Json:
        body = await self.call.json(may_be_empty=True)
        inner = body.get("params")
        return self.call.take_user(inner) if isinstance(inner, dict) else body

    def _request_list(self) -> list[str]:
        name = self._text("requestId")
        return [f"request {name}"] if name else []

    def _text(self, name: str) -> str | None:
        value = self.given.get(name)
        if value in (None, ""):
            return None
        text = str(value)
        if len(text) > MAX_NAME:
            raise InvalidRequest(f"{name}: is over {MAX_NAME} characters", field=name)
        return text

    def _is_set(self, name: str) -> bool:
        return str(self.given.get(name)).lower() in ("true", "1")


async def handle(call: CurrentCall) -> Response:
    """Reach stored files as the older file handler's clients do. Failures are plain text.

    The query, the form or the JSON body names the operation.

    - A multipart upload, with an optional `hash`, `contextId` and `requestId`, gives `{id, url,
      shortLivedUrl, hash, filename, retention, message}`. `url` lasts as long as the file.
    - `fetch`, `load` or `restore` with a public URL gives the same for a copy.
    - `checkHash=true` with `hash` gives the same, or 404. `shortLivedMinutes` is 5 by default.
    - `clearHash=true` with `hash` forgets the hash, and keeps the file.
    - `setRetention=true` with `hash` sets `retention` to `temporary`, as it begins, or `permanent`.
    - `uri` with `requestId` gives a document's text in chunks of up to 10,000 characters, or
      `{url}` with `save=true`. Audio and video give `[{uri, offset}]`.
    - `DELETE` with `hash` or `requestId` deletes those files.
    """
    try:
        call.principal.check_not_token()
        return await FileHandler(call, dict(call.request.query_params)).respond()
    except CortexError as error:
        headers = error.headers | {"x-content-type-options": "nosniff"}
        return PlainTextResponse(error.message, error.status, headers)


for _name in ("CortexFileHandler", "MediaFileChunker"):
    for _method in ("GET", "POST", "PUT", "DELETE"):
        _operation = f"{_method.lower()}_{to_snake(_name)}"
        router.add_api_route(f"/api/{_name}", handle, methods=[_method], name=_operation)
