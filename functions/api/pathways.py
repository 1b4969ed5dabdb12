"""What GraphQL and REST both do with a pathway."""

from functions.api.call import Call
from shared.llm.conversation import Json
from shared.pathways.envelope import Envelope
from shared.runs.entries import Created, PathwayTask


def is_async(task: PathwayTask, defaults: Json) -> bool:
    return any(task.arguments.get(name, defaults.get(name) is True) for name in ("async", "stream"))


async def start_job(call: Call, task: PathwayTask, given: Json, field: str = "") -> Envelope:
    """The envelope's result is the request's id. `field` tells one request's jobs apart."""
    await call.services.accounts.ledger.check_budgets(call.principal)
    key, fingerprint = call.idempotency({"pathway": task.pathway, "arguments": given})
    created = Created(workflow="pathway", caller=call.principal, task=task, fingerprint=fingerprint)
    log = await call.create_run(created, key and key + field)
    first = log.created.task  # An earlier request's, if this one repeats it.
    assert isinstance(first, PathwayTask)
    return Envelope(log.ref.request_id, context_id=first.arguments["contextId"])
