"""Schedules, from the config and through the API. Each occurrence starts one run, or is skipped.

A schedule's cursor is one document. An instance moves it to an occurrence by ETag, and then starts
a run whose id follows from that occurrence.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from shared.agents.entities import Entity
from shared.agents.requests import AgentRequest
from shared.config.diagnosis import keys_of, read_section
from shared.config.schedules import ScheduleConfig
from shared.core.errors import Conflict, CortexError, NotFound, RateLimited, Unavailable
from shared.core.isolation import isolated
from shared.core.principal import LOCAL_OPERATOR, SYSTEM_TENANT, Principal, upgraded_caller, user_of
from shared.feature import Feature, SweepJob
from shared.llm.conversation import Json, ModelRequest, text_message
from shared.runs.log import RunLog, RunRef
from shared.services import Services
from shared.storage.collection import Collection
from shared.storage.documents import AlreadyExists, Stale, scan_all
from shared.storage.due_queue import DueQueue
from shared.storage.formats import Format
from shared.users.personal_data import Exported

logger = logging.getLogger("cortex.schedules")
FORMAT = Format("schedule", [lambda body: body | {"caller": upgraded_caller(body["caller"])}])
CURSOR_FORMAT = Format("schedule cursor")
CURSORS = f"{SYSTEM_TENANT}/schedules"
MISSED_AFTER_SECONDS = 150  # The Function app's timer looks twice a minute.
TICK_SECONDS = 5
MOST_AT_ONCE = 20
MOST_SCHEDULES = 500
"""Limit: Schedules that a tenant adds through the API or the commands. More are refused."""
TIMING = {"cron", "timezone", "overlap", "missed", "enabled"}


@dataclass(frozen=True)
class Schedule:
    settings: ScheduleConfig
    caller: Principal
    is_stored: Annotated[bool, Field(exclude=True)] = True

    @property
    def key(self) -> str:
        return f"{self.caller.tenant}/{self.settings.name}"


@dataclass
class Cursor:
    """How far a schedule has got. Whoever moves it on to an occurrence has decided that it runs."""

    timing: list[object]  # If this changes, nothing before then was missed.
    next_at: float | None
    starting: float | None = None
    last_run: str | None = None
    last_error: str | None = None
    is_queued: bool = False
    touched_at: float = 0

    def is_due(self, now: float) -> bool:
        return bool(self.starting or (self.next_at and self.next_at <= now))


class SchedulesFeature(Feature):
    formats = (FORMAT.name, CURSOR_FORMAT.name)
    places = ("schedules",)

    def __init__(self, services: Services) -> None:
        self._documents = services.store.documents
        self._keys = services.accounts.keys
        self._starter = services.agents.starter
        self._cursors = Collection(self._documents, CURSORS, CURSOR_FORMAT, Cursor)
        own = (
            Schedule(s, LOCAL_OPERATOR.acting_for(s.user), is_stored=False)
            for s in services.config.schedules
        )
        self._configured = {schedule.key: schedule for schedule in own}
        self._creating = defaultdict[str, asyncio.Lock](asyncio.Lock)
        seconds = min(TICK_SECONDS, services.sweep_seconds)
        self.sweep_jobs = [SweepJob("Starting scheduled runs", self.tick, seconds)]
        self.personal_data = [self]

    async def all(self, caller: Principal) -> list[Schedule]:
        caller.check_backend("schedules")
        stored = [schedule async for schedule in self._stored(caller.tenant).values()]
        own = [s for s in self._configured.values() if s.caller.tenant == caller.tenant]
        found = [*own, *(schedule for schedule in stored if schedule.key not in self._configured)]
        return [schedule for schedule in found if _is_visible(caller, schedule)]

    async def get(self, caller: Principal, name: str) -> Schedule:
        caller.check_backend("schedules")
        return _visible(caller, name, await self._find(f"{caller.tenant}/{name[:100]}"))

    async def create(self, caller: Principal, fields: Json) -> Schedule:
        caller.check_backend("schedules")
        schedule = await self._checked(caller, fields)
        async with self._creating[caller.tenant]:
            if await self._count(caller.tenant) >= MOST_SCHEDULES:
                raise _too_many()
            if await self._find(schedule.key):
                raise _taken(schedule)
            # The cursor is also the index, so it comes first.
            await self._cursors.put(schedule.key, _fresh(schedule))
            try:
                await self._stored(caller.tenant).create(schedule.settings.name, schedule)
            except AlreadyExists:
                raise _taken(schedule) from None
            finally:
                await self._align_cursor(schedule.key)
            if await self._count(caller.tenant) > MOST_SCHEDULES:  # Another instance made one too.
                await self._remove(schedule)
                raise _too_many()
        return schedule

    async def update(self, caller: Principal, name: str, fields: Json) -> Schedule:
        self._check_changeable(caller, name)
        names = keys_of(ScheduleConfig)
        given = {names.get(key, key) for key in fields}

        async def edit(old: Schedule) -> Schedule:
            _visible(caller, name, old)
            schedule = await self._checked(caller, old.settings.model_dump(exclude=given) | fields)
            if schedule.key != old.key:
                raise Conflict("name: cannot be changed", field="name")
            is_keys = not (user_of(old.caller.user) or schedule.caller.user)
            if given <= TIMING:  # An operator who pauses it must not take it out of its budget.
                schedule = replace(schedule, caller=old.caller)
            elif is_keys and old.caller.owner != caller.owner:  # It stays the key's own.
                schedule = replace(schedule, caller=caller.acting_for(old.caller.owner))
            return schedule

        stored = await self._stored(caller.tenant).change(name[:100], edit)
        if not stored:
            raise _missing(name)
        await self._align_cursor(stored.value.key)
        return stored.value

    async def delete(self, caller: Principal, name: str) -> None:
        self._check_changeable(caller, name)
        await self._remove(await self.get(caller, name))

    async def delete_for_entity(self, tenant: str, entity: Entity) -> None:
        """Or they would start runs of the next entity with that id."""
        everyone = Principal(tenant, "operator")
        for schedule in await self._made_through_api(everyone):
            if schedule.settings.entity == entity.id:
                with suppress(NotFound):
                    await self.delete(everyone, schedule.settings.name)

    async def export(self, tenant: str, user: str) -> AsyncIterator[Exported]:
        if own := await self._made_through_api(Principal.of_owner(tenant, user)):
            yield Exported("schedules.json", [await self.view(each) for each in own])

    async def erase(self, tenant: str, user: str) -> None:
        owner = Principal.of_owner(tenant, user)
        for schedule in await self._made_through_api(owner):
            with suppress(NotFound):
                await self.delete(owner, schedule.settings.name)

    async def view(self, schedule: Schedule) -> Json:
        cursor = await self._cursors.get(schedule.key) or _fresh(schedule)
        return {
            "id": schedule.settings.name,
            "object": "schedule",
            "source": "api" if schedule.is_stored else "config",
            **schedule.settings.model_dump(include=set(ScheduleConfig.model_fields)),
            "next_at": cursor.next_at,
            "last_run": cursor.last_run,
            "last_error": cursor.last_error,
        }

    async def tick(self) -> None:
        """Any number of instances may do this at once."""
        now = time.time()
        cursors = DueQueue(self._cursors).entries()
        due = {entry.key: entry async for entry in cursors if entry.value.is_due(now)}
        for key in dict.fromkeys([*self._configured, *due]):
            with isolated(f"The schedule {key}"):
                if schedule := await self._find(key):
                    for _ in range(MOST_AT_ONCE):
                        if not await self._step(schedule):
                            break
                elif now > due[key].value.touched_at + MISSED_AFTER_SECONDS:
                    await self._cursors.delete(key, due[key].etag)

    async def _made_through_api(self, caller: Principal) -> list[Schedule]:
        return [schedule for schedule in await self.all(caller) if schedule.is_stored]

    async def _count(self, tenant: str) -> int:
        stored = [d.id async for d in scan_all(self._documents, self._stored(tenant).partition)]
        configured = [
            s.settings.name for s in self._configured.values() if s.caller.tenant == tenant
        ]
        return len({*stored, *configured})

    async def _remove(self, schedule: Schedule) -> None:
        await self._stored(schedule.caller.tenant).delete(schedule.settings.name)
        await self._cursors.delete(schedule.key)
        await self._align_cursor(schedule.key)  # A new schedule may have taken the name.

    async def _align_cursor(self, key: str) -> None:
        """Give the cursor the timing of what is stored now, whichever request stored it."""
        while schedule := await self._find(key):
            if not await self._step(schedule, may_start=False):
                return

    async def _step(self, schedule: Schedule, may_start: bool = True) -> bool:
        """Move the cursor once. Whether there may be more to do."""
        stored = await self._cursors.read(schedule.key)
        cursor = stored.value if stored else None
        fresh = _fresh(schedule)
        if not cursor or (cursor.timing != fresh.timing and not cursor.starting):
            moved: Cursor | None = replace(fresh, last_run=cursor.last_run if cursor else None)
        elif not may_start:
            return False
        elif cursor.starting:
            moved = await self._start(schedule, cursor)
        else:
            moved = await self._choose(schedule, cursor)
        if not moved or moved == cursor:
            return False
        with suppress(Stale):
            await self._cursors.replace(schedule.key, moved, stored.etag if stored else None)
        return True

    async def _choose(self, schedule: Schedule, cursor: Cursor) -> Cursor | None:
        settings = schedule.settings
        now = time.time()
        at = cursor.next_at
        if not at or at > now:
            return None
        # One that has waited its turn in a queue was not missed.
        if at < now - MISSED_AFTER_SECONDS and settings.missed != "all" and not cursor.is_queued:
            last_missed = next(settings.times(now - MISSED_AFTER_SECONDS, backwards=True), at)
            if settings.missed == "skip":
                return _past(schedule, cursor, max(at, last_missed))
            at = max(at, next(settings.times(now, backwards=True), at))
        if settings.overlap != "allow" and await self._run_at_work(schedule, cursor):
            is_catching_up = settings.missed == "all" and at < now - MISSED_AFTER_SECONDS
            if settings.overlap == "queue" or is_catching_up:
                return replace(cursor, is_queued=settings.overlap == "queue", next_at=at)
            if settings.overlap == "skip":
                return _past(schedule, cursor, at)
        if cursor.is_queued and settings.missed != "all":  # At most one waits.
            at = max(at, next(settings.times(now, backwards=True), at))
        return replace(_past(schedule, cursor, at), starting=at)

    async def _start(self, schedule: Schedule, cursor: Cursor) -> Cursor:
        """The run's id follows from the occurrence, so repeating this starts no second one."""
        settings = schedule.settings
        caller = schedule.caller
        runs = self._starter.runs
        log = runs.log_for(caller, f"schedule {settings.name} {cursor.starting}")
        try:
            if caller.key:  # With the rights that it has now.
                caller = (await self._keys.successor(caller.key)).acting_for(caller.user)
                caller = replace(caller, is_person=schedule.caller.is_person)
                caller.check_backend("schedules")
            is_replacing = settings.overlap == "replace"
            if is_replacing and (last := await self._run_at_work(schedule, cursor)):
                await runs.cancel(last)
            request = ModelRequest("", [text_message(settings.input)])
            asked = AgentRequest(caller, request, settings.entity, "entity", is_rpc=True)
            await self._starter.start(asked, log, "schedule")
        except CortexError as error:
            if error.code == Unavailable.code:
                raise
            if error.code in ("session_limit", RateLimited.code) and settings.enabled:  # It waits.
                return replace(cursor, last_error=error.message)
            logger.warning("The schedule %s could not start its run: %s", schedule.key, error)
            return replace(cursor, starting=None, last_error=error.message)
        return replace(cursor, starting=None, last_run=log.ref.id, last_error=None)

    async def _run_at_work(self, schedule: Schedule, cursor: Cursor) -> RunLog | None:
        """The schedule's last run, unless that has ended."""
        if not cursor.last_run:
            return None
        log = self._starter.runs.log(RunRef(schedule.caller.tenant, cursor.last_run))
        state = await log.refresh()
        return log if state.created and not state.ended else None

    async def _checked(self, caller: Principal, fields: Json) -> Schedule:
        settings = read_section(ScheduleConfig, fields)
        entities = self._starter.entities
        caller = caller.acting_for(settings.user)
        entity = await entities.get(caller, settings.entity or await entities.default_for(caller))
        if entity.is_planned:
            self._starter.admission.checked(settings.input)
        return Schedule(
            settings.model_copy(update={"entity": entity.id, "user": user_of(caller.user)}), caller
        )

    def _check_changeable(self, caller: Principal, name: str) -> None:
        caller.check_backend("schedules")
        if configured := self._configured.get(f"{caller.tenant}/{name}"):
            _visible(caller, name, configured)
            raise Conflict(f"'{name}' comes from the server's config, so is changed there.")

    async def _find(self, key: str) -> Schedule | None:
        if key in self._configured:
            return self._configured[key]
        tenant, _, name = key.partition("/")
        return await self._stored(tenant).get(name)

    def _stored(self, tenant: str) -> Collection[Schedule]:
        return Collection(self._documents, f"{tenant}/schedules", FORMAT, Schedule)


def _visible(caller: Principal, name: str, schedule: Schedule | None) -> Schedule:
    if not (schedule and _is_visible(caller, schedule)):
        raise _missing(name)
    return schedule


def _is_visible(caller: Principal, schedule: Schedule) -> bool:
    return caller.may_see_work(schedule.caller.owner, schedule.settings.entity)


def _fresh(schedule: Schedule) -> Cursor:
    settings = schedule.settings
    timing: list[object] = [settings.cron, settings.timezone, settings.enabled]
    return _past(schedule, Cursor(timing, None), time.time())


def _past(schedule: Schedule, cursor: Cursor, moment: float) -> Cursor:
    coming = next(schedule.settings.times(moment), None) if schedule.settings.enabled else None
    return replace(cursor, next_at=coming, is_queued=False, touched_at=time.time())


def _missing(name: str) -> NotFound:
    return NotFound(f"There is no schedule '{name[:100]}'.", code="schedule_not_found")


def _taken(schedule: Schedule) -> Conflict:
    return Conflict(f"name: there is already a schedule '{schedule.settings.name}'", field="name")


def _too_many() -> Conflict:
    return Conflict(f"A tenant is limited to {MOST_SCHEDULES} schedules.")
