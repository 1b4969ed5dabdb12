"""The `google_calendar` tool.

It uses only the primary calendar, and invites nobody. An event's id follows from the call, so after
a crash Google refuses a second copy. An event from `event_text` has no such id, and its outcome is
then unknown.
"""

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from hashlib import sha256
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from shared.features.google.api import Api, Declined
from shared.features.google.oauth import CALENDAR
from shared.features.google.operations import (
    MAX_RESULTS,
    MOST_RESULTS,
    TEXT,
    GoogleOperation,
    Service,
    one_line,
)
from shared.llm.conversation import Json
from shared.tools.tool import NoAnswer, ToolContext, ToolFailed

DAY = timedelta(days=1)
HOUR = timedelta(hours=1)
AHEAD = timedelta(days=30)
RELATIVE = {"yesterday": -1, "today": 0, "tomorrow": 1}
RESULTS = 8
OPTIONAL = ("location", "description")
DETAILS = ("title", "start", "end", "time_zone", *OPTIONAL)


async def _read(api: Api, arguments: Json, context: ToolContext) -> Json:
    zone = await _zone_for(api, arguments, context)
    first, last = (_moment(arguments, field, zone) for field in ("start", "end"))
    start = _in_time(first, zone) if first else datetime.now(zone)
    if not (last or isinstance(first, datetime)):
        last = first  # One day.
    end = start + AHEAD
    if last:
        end = _in_time(last if isinstance(last, datetime) else last + DAY, zone)
    if end <= start:
        raise ToolFailed("end: should be after start")
    most = int(arguments.get("max_results") or (MAX_RESULTS if last else RESULTS))
    window = {"timeMin": start.isoformat("T", "seconds"), "timeMax": end.isoformat("T", "seconds")}
    events, has_more = await api.listed(
        "",
        CALENDAR,
        "items",
        most,
        **window,
        q=arguments.get("query") or None,
        singleEvents=True,
        orderBy="startTime",
        maxResults=most,
    )
    about = {"time_zone": str(zone), "from": window["timeMin"], "until": window["timeMax"]}
    return about | {"items": [_item(event, zone) for event in events], "has_more": has_more}


async def _recover(api: Api, arguments: Json, context: ToolContext) -> Json:
    if arguments.get("event_text"):
        raise NoAnswer("Google did not say whether the event was made.")
    return await _create(api, arguments, context)


async def _create(api: Api, arguments: Json, context: ToolContext) -> Json:
    """Its id follows from the call, so Google refuses a second copy."""
    zone = await _zone_for(api, arguments, context)
    if text := arguments.get("event_text"):
        made = await api.post("/quickAdd", CALENDAR, None, text=text)
    else:
        start, end = _span(arguments, zone)
        event: Json = {name: arguments[name] for name in OPTIONAL if arguments.get(name)}
        event["id"] = sha256(context.key.encode()).hexdigest()
        event["summary"] = arguments["title"]
        after_end = end if isinstance(end, datetime) else end + DAY
        for name, at in (("start", start), ("end", after_end)):
            timed = {"dateTime": at.isoformat(), "timeZone": str(zone)}
            event[name] = timed if isinstance(at, datetime) else {"date": at.isoformat()}
        try:
            made = await api.post("", CALENDAR, event)
        except Declined as refusal:
            if refusal.status != 409:
                raise
            made = await api.get(f"/{event['id']}", CALENDAR)
    return {"status": "created", "event_id": made["id"], "items": [_item(made, zone)]}


async def _preview(api: Api, arguments: Json, context: ToolContext) -> str:
    heading = f"Add to the calendar of {(await api.accounts.fresh(api.caller)).email}"
    if text := arguments.get("event_text"):
        return f"{heading}, as Google reads it: {text}"
    zone = await _zone_for(api, arguments, context)
    start, end = _span(arguments, zone)
    when = f"{start}, all day" if start == end else f"{start} to {end}, all day"
    if isinstance(start, datetime):
        when = f"{start:%Y-%m-%d %H:%M %z} to {end:%Y-%m-%d %H:%M %z} ({zone})"
    lines = {"Title": arguments["title"], "When": when}
    lines |= {"Where": arguments.get("location"), "Notes": arguments.get("description")}
    return "\n".join([f"{heading}:", *(f"{k}: {v}" for k, v in lines.items() if v)])


def _check_reading(arguments: Json) -> None:
    for field in ("start", "end"):
        _moment(arguments, field, _named_zone(arguments) or UTC)


def _check_event(arguments: Json) -> None:
    if arguments.get("event_text"):
        if field := next(filter(arguments.get, DETAILS), None):
            raise ToolFailed(f"{field}: cannot go with event_text. Give title and start instead")
    elif not (one_line(arguments, "title") and arguments.get("start")):
        raise ToolFailed("title and start: are required, or else event_text")
    else:
        one_line(arguments, "location")
        _span(arguments, _named_zone(arguments) or UTC)


def _span(arguments: Json, zone: tzinfo) -> tuple[date, date]:
    """For whole days, the end is the last of them."""
    start, end = (_instant(arguments, field, zone) for field in ("start", "end"))
    assert start
    end = end or (start + HOUR if isinstance(start, datetime) else start)
    if type(start) is not type(end):
        raise ToolFailed("end: should be written in the same form as start")
    if end < start or (end == start and isinstance(start, datetime)):
        raise ToolFailed("end: should be after start")
    if isinstance(start, datetime) and isinstance(end, datetime):
        return start.astimezone(zone), end.astimezone(zone)
    return start, end


def _instant(arguments: Json, field: str, zone: tzinfo) -> date | None:
    """In UTC, where an hour is an hour."""
    at = _moment(arguments, field, None)
    if not isinstance(at, datetime):
        return at
    instant = _in_time(at, zone).astimezone(UTC)
    if not at.tzinfo and instant.astimezone(zone).replace(tzinfo=None) != at:
        raise ToolFailed(f"{field}: does not exist in {zone}, where the clocks go forward then")
    return instant


def _moment(arguments: Json, field: str, zone: tzinfo | None) -> date | None:
    """A day is named by a word only with a `zone`: an approval may come on another day."""
    if not (text := (arguments.get(field) or "").strip()):
        return None
    if zone and text.lower() in RELATIVE:
        return datetime.now(zone).date() + RELATIVE[text.lower()] * DAY
    try:
        at = (date if len(text) <= len("2030-01-31") else datetime).fromisoformat(text)
        if 1900 < at.year < 9000:
            return at
    except ValueError:
        pass
    raise ToolFailed(f"{field}: should be like 2030-01-31 or 2030-01-31T09:30")


def _in_time(at: date, zone: tzinfo) -> datetime:
    at = at if isinstance(at, datetime) else datetime.combine(at, time())
    return at.replace(tzinfo=at.tzinfo or zone)


def _named_zone(arguments: Json) -> ZoneInfo | None:
    try:
        name = arguments.get("time_zone")
        return ZoneInfo(name) if name else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ToolFailed("time_zone: should be a name such as Europe/Berlin") from None


async def _zone_for(api: Api, arguments: Json, context: ToolContext) -> tzinfo:
    """The calendar's own comes with a list: its settings would take another scope."""
    if zone := _named_zone(arguments) or _named_zone({"time_zone": context.time_zone}):
        return zone
    calendar = await api.get("", CALENDAR, maxResults=1)
    return _named_zone({"time_zone": calendar.get("timeZone")}) or UTC


def _item(event: Json, zone: tzinfo) -> Json:
    if is_all_day := "date" in event["start"]:
        start = event["start"]["date"]
        end = str(date.fromisoformat(event["end"]["date"]) - DAY)
        when = f"{start}, all day" if end <= start else f"{start} to {end}, all day"
    else:
        times = [
            datetime.fromisoformat(event[side]["dateTime"]).astimezone(zone)
            for side in ("start", "end")
        ]
        start, end = (at.isoformat("T", "minutes") for at in times)
        day = "" if times[0].date() == times[1].date() else f"{times[1].date()} "
        when = f"{times[0]:%Y-%m-%d %H:%M} to {day}{times[1]:%H:%M %Z}"
    return {
        "id": event["id"],
        "title": event.get("summary") or "(no title)",
        "url": event.get("htmlLink"),
        "snippet": ", ".join(filter(None, (when, event.get("location")))),
        "start": start,
        "end": end,
        "all_day": is_all_day,
        "notes": event.get("description", ""),
    }


CREATE = GoogleOperation(
    _create,
    takes=("event_text", *DETAILS),
    check=_check_event,
    effect="write",
    preview=_preview,
    recover=_recover,
)
SERVICE = Service(
    "google_calendar",
    "Google Calendar",
    "https://www.googleapis.com/calendar/v3/calendars/primary/events",
    "The user's Google Calendar. `read` lists events: those of one day if start is a day, from "
    "start to end, or else the next 30 days'. `create` adds one, from title and start, once the "
    "user has approved it.",
    {
        "start": TEXT
        | {
            "description": "2030-01-31 for a whole day, or 2030-01-31T09:30. To read, also "
            "today or tomorrow."
        },
        "end": TEXT
        | {"description": "Likewise; a day is included. Default for a new event: an hour."},
        "time_zone": TEXT | {"description": "Such as Europe/Berlin. Default: the calendar's."},
        "query": TEXT | {"description": "Words that an event must hold."},
        "max_results": MOST_RESULTS,
        **dict.fromkeys(("title", "location", "description"), TEXT),
        "event_text": TEXT | {"description": "A whole new event in words, in place of the rest."},
    },
    {
        "read": GoogleOperation(_read, ("start", "end", "time_zone"), check=_check_reading),
        "create": CREATE,
        "write": CREATE,
    },
    lambda arguments: "create" if {"title", "event_text"} & arguments.keys() else "read",
)
