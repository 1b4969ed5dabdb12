"""Pathways that callers store through GraphQL, and run with `executeWorkspace`.

They belong to the tenant, and cannot read `entityConstants`. A caller that acts for a user reaches
only that `userId`.
"""

from contextlib import suppress
from functools import partial
from hashlib import scrypt, sha256
from hmac import compare_digest
from secrets import token_hex
from typing import Any

import orjson

from shared.config import Config
from shared.config.document import ConfigDocument
from shared.core.errors import ConfigError, Forbidden, InvalidRequest, NotFound
from shared.core.fairness import computing
from shared.core.principal import Principal
from shared.features.pathways.calls import in_parallel
from shared.features.pathways.files import validated
from shared.features.pathways.pathway import Pathway
from shared.features.pathways.run import PathwayRun
from shared.features.pathways.templates import as_json, compiled
from shared.llm.conversation import Json
from shared.llm.routing.router import Router
from shared.storage.collection import Collection, Stored
from shared.storage.documents import Documents
from shared.storage.formats import Format

FORMAT = Format("stored pathway")
MAX_PROMPTS = 50
"""Limit: Prompts in a stored pathway. More are refused."""
MAX_BYTES = 256 * 1024
"""Limit: Bytes of a stored pathway. A larger one is refused."""


class StoredPathways:
    def __init__(self, config: Config, documents: Documents, router: Router) -> None:
        self._publish_key = config.pathway_publish_key
        self._documents = documents
        self._router = router

    async def put(
        self, caller: Principal, name: str, user_id: str, secret: str, key: str, definition: Json
    ) -> None:
        earlier = await self._owned(caller, name, user_id, secret, key)
        if (
            not 0 < len(definition["prompt"]) <= MAX_PROMPTS
            or len(orjson.dumps(definition)) > MAX_BYTES
        ):
            message = (
                f"pathway: should have 1 to {MAX_PROMPTS} prompts, in {MAX_BYTES} bytes at most"
            )
            raise InvalidRequest(message, field="pathway")
        for index, prompt in enumerate(definition["prompt"]):
            for field in ("researchMode", "cortexPathwayName"):
                if prompt.get(field):
                    message = f"pathway.prompt[{index}].{field}: is not supported"
                    raise InvalidRequest(message, field=field)
        await self._checked(caller, definition, definition["prompt"])
        salt = token_hex(16)
        owner = {"salt": salt, "secret": await _hashed(secret, salt)}
        record = {"name": name, "user": user_id, "definition": definition, **owner}
        records = stored_pathways(self._documents, caller.tenant)
        await records.replace(
            _key(caller, name, user_id), record, earlier.etag if earlier else None
        )

    async def delete(
        self, caller: Principal, name: str, user_id: str, secret: str, key: str
    ) -> None:
        if not (stored := await self._owned(caller, name, user_id, secret, key)):
            raise _missing(name)
        await stored_pathways(self._documents, caller.tenant).delete(stored.key, stored.etag)

    def runner(self) -> Pathway:
        required = {"type": "string", "required": True}
        names = {"type": "array", "items": {"type": "string"}}
        return Pathway(
            description="Runs a stored pathway's prompts in order, or those named at once.",
            obj_name="ExecuteWorkspaceResult",
            input_parameters={
                "userId": required,
                "pathwayName": required,
                "promptNames": names,
                "fileHashes": names,
                "chatHistory": [{"role": "", "content": []}],
            },
            execute=self._execute,
            effect="read",
            timeout=300,
        )

    async def _execute(self, run: PathwayRun) -> Any:
        caller, name = run._invocation.caller, run.args["pathwayName"]
        records = stored_pathways(self._documents, caller.tenant)
        stored = await records.get(_key(caller, name, run.args["userId"]))
        if not stored:
            raise _missing(name)
        definition = stored["definition"]
        declared = (definition.get("inputParameters") or {}).items()
        given = {k: v.get("default", v) if isinstance(v, dict) else v for k, v in declared}
        given |= {
            key: run.args[key]
            for key in ("text", "chatHistory", "modelOverride", "fileHashes", "contextId")
        }
        if not (wanted := run.args["promptNames"]):
            whole = await self._checked(caller, definition, definition["prompt"])
            return await run.call(whole, **given)
        known = [prompt["name"] for prompt in definition["prompt"]]
        if unknown := [each for each in wanted if each not in ("*", *known)]:
            listed = ", ".join(known)
            message = f"promptNames: '{name}' has no prompt '{unknown[0]}'. It has {listed}."
            raise InvalidRequest(message, field="promptNames")
        chosen = [p for p in definition["prompt"] if "*" in wanted or p["name"] in wanted]
        pathways = [await self._checked(caller, definition, [prompt]) for prompt in chosen]
        calls = (partial(run.call, pathway, **given) for pathway in pathways)
        results = await in_parallel(calls, run.pathway.max_parallel_chunks)
        return as_json(
            [{"promptName": p["name"], "result": r} for p, r in zip(chosen, results, strict=True)]
        )

    async def _checked(self, caller: Principal, definition: Json, prompts: list[Json]) -> Pathway:
        if definition.get("model") or caller.models is not None:
            self._router.members_for(caller, definition.get("model") or self._router.default_model)
        parameters = definition.get("inputParameters") or {}
        if not isinstance(parameters, dict) or {"model", "modelOverride"} & parameters.keys():
            raise InvalidRequest(
                "pathway.inputParameters: should be an object, without `model`", field="pathway"
            )
        return await computing.run(_built, definition, prompts)  # Parsing a template is slow.

    async def _owned(
        self, caller: Principal, name: str, user_id: str, secret: str, key: str
    ) -> Stored[Json] | None:
        if self._publish_key and not compare_digest(key.encode(), self._publish_key.encode()):
            raise Forbidden("key: is not this server's PATHWAY_PUBLISH_KEY", field="key")
        for field, value in (("name", name), ("userId", user_id), ("secret", secret)):
            if not value:
                raise InvalidRequest(f"{field}: should not be empty", field=field)
        records = stored_pathways(self._documents, caller.tenant)
        if stored := await records.read(_key(caller, name, user_id)):
            owner = stored.value
            if not compare_digest(await _hashed(secret, owner["salt"]), owner["secret"]):
                raise Forbidden(
                    "secret: is not the one that this pathway was stored with", field="secret"
                )
        return stored


def _built(definition: Json, prompts: list[Json]) -> Pathway:
    """From named fields only, so a caller can set nothing else."""
    data = {
        "name": "stored",
        "prompt": [_step(prompt, is_first=not n) for n, prompt in enumerate(prompts)],
        **{key: definition.get(key) for key in ("systemPrompt", "model", "enableCache")},
    }
    try:
        pathway = validated(data, ConfigDocument("pathway", data))
    except ConfigError as error:
        raise InvalidRequest(error.message, field="pathway") from None
    pathway._is_callers = True
    return pathway


def _step(prompt: Json, is_first: bool) -> Json:
    """A prompt that does not place its input gets it first: the text, or the last step's result."""
    template = prompt["prompt"]
    given = "text" if is_first else "previousResult"
    with suppress(ValueError):  # A template's mistake is reported with its place.
        if not {"text", "previousResult"} & compiled(template).variables:
            template = f"{{{{#if {given}}}}}{{{{{given}}}}}\n\n{{{{/if}}}}{template}"
    return {
        "name": prompt["name"],
        "files": prompt.get("files") or [],
        "messages": ["{{chatHistory}}", {"role": "user", "content": template}],
    }


def stored_pathways(documents: Documents, tenant: str) -> Collection[Json]:
    return Collection(documents, f"{tenant}/stored-pathways", FORMAT, Json)


def _key(caller: Principal, name: str, user_id: str) -> str:
    if not caller.may_see(user_id):
        raise _missing(name)
    return sha256(orjson.dumps([user_id, name])).hexdigest()


def _missing(name: str) -> NotFound:
    return NotFound(
        f"There is no stored pathway '{name[:100]}' of that userId.", code="pathway_not_found"
    )


async def _hashed(secret: str, salt: str) -> str:
    hashing = partial(scrypt, secret.encode(), salt=salt.encode(), n=2**14, r=8, p=1)
    return (await computing.run(hashing)).hex()
