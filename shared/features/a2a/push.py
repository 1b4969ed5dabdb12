"""Push notifications. A task's addresses are sealed beside its run, and go when that ends."""

from dataclasses import asdict, dataclass

import orjson

from shared.core.errors import InvalidRequest
from shared.features.webhooks.feature import MAX_BODY_BYTES, WebhooksFeature
from shared.llm.conversation import Json
from shared.runs.log import RunLog
from shared.services import Services

PUSH = "a2a_push"  # In the run's credentials: the receivers, by id.
MAX_RECEIVERS = 10
"""Limit: Push configurations of one task. Another is refused."""


@dataclass(frozen=True)
class PushReceiver:
    id: str
    url: str
    base_url: str  # Cortex's own, for links to files.
    token: str = ""
    scheme: str = ""
    credentials: str = ""

    @property
    def headers(self) -> dict[str, str]:
        headers = {"x-a2a-notification-token": self.token} if self.token else {}
        if self.credentials:
            headers["authorization"] = f"{self.scheme} {self.credentials}"
        return headers


@dataclass(frozen=True)
class PushNotifications:
    services: Services

    async def receivers(self, log: RunLog) -> dict[str, PushReceiver]:
        if log.created.is_internal or not log.created.has_credentials:
            return {}
        sealed = await self.services.runs.credentials.get(log.ref)
        return {name: PushReceiver(**fields) for name, fields in sealed.get(PUSH, {}).items()}

    async def add(self, log: RunLog, receiver: PushReceiver) -> None:
        def with_receiver(sealed: Json) -> Json:
            receivers = sealed.get(PUSH, {}) | {receiver.id: asdict(receiver)}
            if len(receivers) > MAX_RECEIVERS:
                raise InvalidRequest(f"A task has at most {MAX_RECEIVERS} push configurations.")
            return sealed | {PUSH: receivers}

        await self.services.runs.credentials.change(log.ref, with_receiver)
        if (await log.refresh()).ended:  # Its end may have been announced a moment ago.
            await self._send(log, receiver)

    async def remove(self, log: RunLog, receiver_id: str) -> None:
        def without_receiver(sealed: Json) -> Json:
            sealed.get(PUSH, {}).pop(receiver_id, None)
            return sealed

        await self.services.runs.credentials.change(log.ref, without_receiver)

    async def notify(self, log: RunLog) -> None:
        for receiver in (await self.receivers(log)).values():
            await self._send(log, receiver)

    async def _send(self, log: RunLog, receiver: PushReceiver) -> None:
        from google.protobuf.json_format import MessageToDict

        from shared.features.a2a.tasks import status_update, task_view

        body = {"task": MessageToDict(task_view(log, receiver.base_url, history_length=0))}
        if len(orjson.dumps(body)) > MAX_BODY_BYTES:
            update = status_update(log)
            update.status.ClearField("message")
            body = {"statusUpdate": MessageToDict(update)}
        address = {"url": receiver.url, "headers": receiver.headers}
        webhooks = self.services.feature(WebhooksFeature)
        await webhooks.send(log, f"a2a {receiver.id} {receiver.url}", address, body, True)
