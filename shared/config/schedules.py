"""A schedule, in the config or through the API."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, AliasChoices, Field

from shared.config.section import Section
from shared.core.validation import did_you_mean

NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


def _cron(expression: str) -> str:
    try:
        next(CronSim(NAMED.get(expression, expression), datetime.now(UTC)))
    except (CronSimError, StopIteration) as error:
        cause = str(error).lower() or "it never comes"
        raise ValueError(f"should be five fields such as '30 9 * * mon-fri' ({cause})") from None
    return expression


def _time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        fix = did_you_mean(name, available_timezones())
        raise ValueError(f"should be a time zone such as Europe/Paris.{fix}") from None
    return name


class ScheduleConfig(Section):
    """[Runs that start by the clock](../build/schedules.md). Those in the config belong to the
    default tenant. `cortex serve` looks every five seconds, and the Function app every thirty.
    """

    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]
    """Its id in the API and the commands."""
    cron: Annotated[str, Field(max_length=200), AfterValidator(_cron)]
    """Five fields, or `@hourly`, `@daily`, `@weekly`, `@monthly` or `@yearly`. A sixth field in
    front gives seconds.
    """
    timezone: Annotated[str, AfterValidator(_time_zone)] = "UTC"
    """A time that the clocks skip comes right after the change. One that they repeat comes once."""
    input: str = Field(
        min_length=1, max_length=100_000, validation_alias=AliasChoices("input", "request")
    )
    """The message that starts each run. A planned agent asks no questions in it."""
    entity: str | None = None
    """The agent. If this is not set, it is the default one."""
    user: str | None = Field(None, max_length=256)
    """The user whom the runs are for."""
    overlap: Literal["skip", "queue", "replace", "allow"] = "skip"
    """What happens while the last run has not ended. `queue` lets one occurrence wait, and
    `replace` cancels that run.
    """
    missed: Literal["skip", "once", "all"] = "once"
    """What happens to occurrences that are over 150 seconds late. `all` runs them one after
    another. None counts from before the schedule was made, or its timing changed.
    """
    enabled: bool = True
    """If false, the schedule is paused."""

    def times(self, start: float, backwards: bool = False) -> Iterator[float]:
        """The occurrences after `start`, or before it."""
        moment = datetime.fromtimestamp(start, ZoneInfo(self.timezone))
        found = CronSim(NAMED.get(self.cron, self.cron), moment, reverse=backwards)
        return (occurrence.timestamp() for occurrence in found)
