"""Telling others that a run waits or has ended. Each delivery is a small run of its own."""

import asyncio
import logging
import time
from base64 import b64encode
from dataclasses import dataclass
from datetime import UTC, datetime
from hmac import digest

import orjson

from shared.config.webhooks import WebhookConfig, signing_key
from shared.core.addresses import Blocked
from shared.core.principal import Principal
from shared.feature import Feature
from shared.llm.conversation import Json
from shared.runs.entries import Ended, Failure
from shared.runs.kinds import RunKind
from shared.runs.log import RunLog, RunRef
from shared.runs.steps import Attempt
from shared.runs.task import RunTask
from shared.runs.views import run_view
from shared.services import Services

logger = logging.getLogger("cortex.webhooks")
RETRY_SECONDS = (1, 5, 30, 300, 1800, 7200, 21_600, 43_200)
TIMEOUT_SECONDS = 15
"""Limit: Seconds that a webhook's receiver has to answer. The delivery is then tried again."""
MAX_BODY_BYTES = 500_000
"""Limit: Bytes of the run in a webhook's body. A larger one comes without its output, marked
`truncated`.
"""
STEP = "deliver"


@dataclass(slots=True, kw_only=True)
class WebhookTask(RunTask):
    """Its body is sealed with its address, so that none of a run's words outlast the delivery."""

    about: str
    is_guarded: bool


class WebhooksFeature(Feature, RunKind):
    name = "webhook"
    task_type = WebhookTask
    rests_when_deferred = True
    is_exported = False

    def __init__(self, services: Services) -> None:
        self._services = services
        self._runs = services.runs
        self.run_kinds = [self]

    async def run_changed(self, log: RunLog) -> None:
        """May be repeated: the same news for the same address is the same delivery."""
        state = log.state
        is_unreported = log.created.is_internal or log.created.parent
        if is_unreported or (not state.ended and state.waits_only_for("tool_call")):
            return
        hooks = [(hook, False) for hook in self._services.config.webhooks]
        credentials = (
            await self._runs.credentials.get(log.ref) if log.created.has_credentials else {}
        )
        if own := credentials.get("webhook"):
            hooks.append((WebhookConfig.model_validate(own), True))
        for hook, is_callers in hooks:
            if state.status in hook.events:
                address = {"url": hook.url, "secret": hook.secret}
                await self.send(
                    log, f"{hook.url} {is_callers}", address, _event_of(log), is_callers
                )

    async def send(
        self, log: RunLog, receiver: str, address: Json, event: Json, is_guarded: bool
    ) -> None:
        """Once for each receiver and occasion. An `address` has a `secret`, or else `headers`."""
        state = log.state
        occasion = "end" if state.ended else len(state.asked)
        sender = Principal(log.ref.tenant, "service")
        name = f"webhook {log.ref.id} {log.created.at} {occasion} {receiver}"
        subject = {"id": log.ref.id, "user": log.created.user}
        await self._runs.start(
            self._runs.log_for(sender, name),
            self.name,
            sender,
            WebhookTask(about=f"run.{state.status} of {log.ref.id}", is_guarded=is_guarded),
            fingerprint="news",
            credentials=address | {"event": event, "subject": subject},
        )

    async def belongs_to(self, log: RunLog, user: str) -> bool:
        """Until it is delivered, it holds a copy of the run that it tells of."""
        sealed = await self._runs.credentials.get(log.ref)
        if not sealed:
            return False
        subject = sealed.get("subject") or sealed["event"]["data"]  # As version 0.1.0 stored it.
        run = RunRef(log.ref.tenant, subject["id"])
        return subject["user"] == user or await self._services.run_data.is_users(run, user)

    async def work(self, log: RunLog, epoch: int, item: Json) -> None:
        await self._services.steps.perform_when_due(log, epoch, STEP, self._deliver)

    async def _deliver(self, attempt: Attempt) -> None:
        log = attempt.log
        task = log.task_as(WebhookTask)
        address = await self._runs.credentials.get(log.ref)
        may_retry = attempt.deferrals < len(RETRY_SECONDS)
        try:
            problem = await self._post(log.ref.id.replace("run", "msg"), task, address)
        except Blocked as error:
            problem = error.message
            may_retry = False
        if not problem:
            await attempt.end_run(Ended(status="completed"))
        elif may_retry:
            await attempt.defer(RETRY_SECONDS[attempt.deferrals], problem)
        else:
            logger.warning("%s was not delivered: %s", task.about, problem)
            failure = Failure(problem, "webhook_failed", 502)
            await attempt.end_run(Ended(status="failed", error=failure))

    async def _post(self, message_id: str, task: WebhookTask, address: Json) -> str | None:
        """What went wrong, without the URL, which may hold a secret."""
        import httpx2

        from shared.core.guarded_http import guarded_client

        body = orjson.dumps(address["event"])
        headers = {"content-type": "application/json", "webhook-id": message_id}
        headers |= address.get("headers", {})
        if "secret" in address:
            headers |= _signature(address["secret"], message_id, body)
        rules = self._services.address_rules if task.is_guarded else None
        try:
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                guarded_client(rules, timeout=None) as client,
                client.stream("POST", address["url"], content=body, headers=headers) as response,
            ):
                status = response.status_code
                return None if response.is_success else f"It answered with status {status}."
        except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
            return f"It could not be reached ({type(error).__name__})."


def _signature(secret: str, message_id: str, body: bytes) -> dict[str, str]:
    now = str(int(time.time()))
    signed = digest(signing_key(secret), f"{message_id}.{now}.".encode() + body, "sha256")
    return {"webhook-timestamp": now, "webhook-signature": f"v1,{b64encode(signed).decode()}"}


def _event_of(log: RunLog) -> Json:
    view = run_view(log)
    if len(orjson.dumps(view)) > MAX_BODY_BYTES:
        view |= {"output": None, "output_parsed": None, "pending": [], "truncated": True}
        view.pop("edits", None)
    return {
        "type": f"run.{log.state.status}",
        "timestamp": datetime.fromtimestamp(log.state.last_at, UTC).isoformat(),
        "tenant": log.ref.tenant,
        "data": view,
    }
