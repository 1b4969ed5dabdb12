"""The real values behind a run's placeholders. They are sealed beside its log, and go with it.

They are stored only for a tool's form, or if the agent has `reveal` or `agents`. No route or export
shows them. They go when the run is deleted or its user is erased, and with `privateData` as soon as
it ends.
"""

from collections.abc import Mapping
from hashlib import sha256

from shared.llm.conversation import Json
from shared.runs.log import RunRef
from shared.storage.collection import Collection
from shared.storage.documents import Documents
from shared.storage.formats import Format
from shared.storage.sealing import Sealer

FORMAT = Format("masked values")
# So that a document stays within the store's limit. The longest private keys fit.
VALUES_TOGETHER = 100
MAX_VALUE_BYTES = 5000


class MaskedValues:
    def __init__(self, documents: Documents, sealer: Sealer) -> None:
        self._documents = documents
        self._sealer = sealer

    async def add(self, ref: RunRef, values: Mapping[str, str]) -> None:
        """By placeholder. A repeat stores nothing more."""
        records = self._records(ref)
        names = sorted(name for name in values if len(values[name].encode()) <= MAX_VALUE_BYTES)
        for start in range(0, len(names), VALUES_TOGETHER):
            batch = {name: values[name] for name in names[start : start + VALUES_TOGETHER]}
            key = sha256("".join(batch).encode()).hexdigest()[:32]
            await records.put(key, {"sealed": self._sealer.seal(batch, records.partition)})

    async def of(self, ref: RunRef) -> dict[str, str]:
        records = self._records(ref)
        values: dict[str, str] = {}
        async for record in records.values():
            values |= self._sealer.open(record["sealed"], records.partition)
        return values

    async def delete(self, ref: RunRef) -> None:
        await self._records(ref).delete_where(lambda _: True)

    def _records(self, ref: RunRef) -> Collection[Json]:
        return Collection(self._documents, f"{ref.tenant}/masked-values/{ref.id}", FORMAT, Json)
