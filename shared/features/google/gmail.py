"""The `google_gmail` tool. Mail leaves only as a draft that a person has seen.

A draft that was saved again after it was shown is not sent. Sending uses a draft up, so after a
crash a draft that is gone is looked for in the sent mail, and one that is still there is sent.
"""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime
from email.headerregistry import Address
from functools import partial

from shared.config.integrations import GoogleConfig
from shared.features.google import mail
from shared.features.google.api import Api, Declined, segment
from shared.features.google.oauth import READ_MAIL, WRITE_MAIL
from shared.features.google.operations import MOST_RESULTS, TEXT, GoogleOperation, Service, one_line
from shared.llm.conversation import Json
from shared.tools.tool import NoAnswer, ToolContext, ToolFailed

INBOX = "in:inbox category:primary"
WEB = "https://mail.google.com/mail/#"
RESULTS = 5
RECENTLY_SENT = 10
AT_ONCE = 5
LISTED_CHARACTERS = 1500
SNIPPET_CHARACTERS = 200
RECIPIENTS = ("To", "Cc", "Bcc")


async def _search(api: Api, arguments: Json, _: ToolContext) -> Json:
    most = int(arguments.get("max_results") or RESULTS)
    query = arguments.get("query") or INBOX
    found, has_more = await api.listed(
        "/messages", READ_MAIL, "messages", most, q=query, maxResults=most
    )
    items = [await _item(api, m, LISTED_CHARACTERS) for m in await _whole(api, found)]
    newest = {"thread_id": items[0]["thread_id"]} if items else {}
    return newest | {"items": items, "has_more": has_more}


async def _read(only_last: bool, api: Api, arguments: Json, _: ToolContext) -> Json:
    messages = await _thread(api, arguments)
    items = [await _item(api, message) for message in (messages[-1:] if only_last else messages)]
    return {
        "thread_id": items[0]["thread_id"],
        "items": items,
        "has_more": len(messages) > len(items),
    }


async def _draft_new(api: Api, arguments: Json, _: ToolContext) -> Json:
    to, subject = _check_new(api.accounts.oauth.config, arguments)
    return await _draft(api, to, subject, arguments["body"], None)


async def _draft_reply(api: Api, arguments: Json, _: ToolContext) -> Json:
    last = (await _thread(api, arguments))[-1]
    names = ("To",) if "SENT" in last.get("labelIds", ()) else ("Reply-To", "From")
    to = mail.senders(last, names)
    mail.check_recipients(to, api.accounts.oauth.config.allowed_recipient_domains)
    subject = mail.header(last, "Subject")
    subject = subject if subject.lower().startswith("re:") else f"Re: {subject}"
    return await _draft(api, to, subject, arguments["body"], last)


async def _draft(
    api: Api, to: Sequence[Address], subject: str, body: str, answered: Json | None
) -> Json:
    message = {"raw": mail.composed(to, subject, body, answered)}
    message |= {"threadId": answered["threadId"]} if answered else {}
    draft = await api.post("/drafts", WRITE_MAIL, {"message": message})
    snippet = f"Draft to {', '.join(map(str, to))}: {body[:LISTED_CHARACTERS]}"
    item = {"title": subject, "url": f"{WEB}drafts/{draft['message']['id']}", "snippet": snippet}
    ids = {"draft_id": draft["id"], "thread_id": draft["message"]["threadId"]}
    return {"status": "drafted, and not sent", **ids, "items": [item]}


async def _preview(api: Api, arguments: Json, _: ToolContext) -> str:
    if not (message := await _drafted(api, arguments)):
        raise ToolFailed("There is no such draft. It may have been sent already.")
    if allowed := api.accounts.oauth.config.allowed_recipient_domains:
        for name in (*RECIPIENTS, *(f"Resent-{name}" for name in RECIPIENTS)):
            for text in filter(None, mail.raw_headers(message, name)):
                mail.check_recipients(mail.addresses(name, text), allowed)
    # Each save gives a draft's message a new id, so this covers what is not shown too.
    sender = mail.header(message, "From") or (await api.accounts.fresh(api.caller)).email
    return f"Send this mail from {sender} (version {message['id']}):\n{await _shown(api, message)}"


async def _send(api: Api, arguments: Json, context: ToolContext) -> Json:
    if await _preview(api, arguments, context) != context.approved:
        raise ToolFailed("The mail was not sent: the draft has changed since it was approved.")
    return _sent(await api.post("/drafts/send", WRITE_MAIL, {"id": arguments["draft_id"]}), context)


async def _recover(api: Api, arguments: Json, context: ToolContext) -> Json:
    """Sending uses a draft up. One that is still there, well after the request, was not sent."""
    try:
        if await _drafted(api, arguments):
            await asyncio.sleep(api.accounts.oauth.config.timeout_seconds)
            if await _drafted(api, arguments):
                return await _send(api, arguments, context)
        found, _ = await api.listed("/messages", READ_MAIL, "messages", RECENTLY_SENT, q="in:sent")
        for message in await _whole(api, found):
            if await _shown(api, message) == str(context.approved).partition("\n")[2]:
                return _sent(message, context)
    except ToolFailed as error:
        raise NoAnswer(str(error)) from None
    raise NoAnswer("The draft is gone, and is not among the mail that was sent last.")


def _sent(message: Json, context: ToolContext) -> Json:
    headers = str(context.approved).partition("\n\n")[0].splitlines()[1:]
    item = {
        "title": "Sent mail",
        "url": f"{WEB}sent/{message['threadId']}",
        "snippet": "; ".join(headers),
    }
    return {
        "status": "sent",
        "message_id": message["id"],
        "thread_id": message["threadId"],
        "items": [item],
    }


def _check_new(config: GoogleConfig, arguments: Json) -> tuple[list[Address], str]:
    subject = one_line(arguments, "subject")
    to = mail.addresses("to", one_line(arguments, "to"))
    mail.check_recipients(to, config.allowed_recipient_domains)
    return to, subject


async def _find(api: Api, path: str, scope: str) -> Json | None:
    try:
        return await api.get(path, scope, format="full")
    except Declined as refusal:
        if refusal.status != 404:
            raise
    return None


async def _drafted(api: Api, arguments: Json) -> Json | None:
    draft = await _find(api, f"/drafts/{segment(arguments['draft_id'])}", WRITE_MAIL)
    # Gmail may go on answering for a draft that has been sent.
    return draft["message"] if draft and "DRAFT" in draft["message"].get("labelIds", ()) else None


async def _thread(api: Api, arguments: Json) -> list[Json]:
    thread = await api.get(f"/threads/{segment(arguments['thread_id'])}", READ_MAIL, format="full")
    messages = [m for m in thread.get("messages", ()) if "DRAFT" not in m.get("labelIds", ())]
    if not messages:
        raise ToolFailed("The thread holds only drafts.")
    return messages


async def _whole(api: Api, listed: list[Json]) -> list[Json]:
    turns = asyncio.Semaphore(AT_ONCE)

    async def read(message: Json) -> Json | None:
        async with turns:  # It may have just been deleted.
            return await _find(api, f"/messages/{message['id']}", READ_MAIL)

    return [message for message in await asyncio.gather(*map(read, listed)) if message]


async def _text(api: Api, message: Json) -> str:
    texts = []
    for part in mail.text_parts(message["payload"]):
        body = part.get("body", {})
        if "attachmentId" in body:  # A long text is kept apart.
            path = f"/messages/{message['id']}/attachments/{body['attachmentId']}"
            body = await api.get(path, READ_MAIL)
        texts.append(mail.text_of(part, body.get("data", "")))
    return "\n\n".join(filter(None, texts))


async def _shown(api: Api, message: Json) -> str:
    fields = {name: mail.header(message, name) for name in (*RECIPIENTS, "Subject")}
    fields["Attached"] = ", ".join(mail.attachments(message["payload"]))
    lines = (f"{name}: {value}" for name, value in fields.items() if value)
    return "\n".join([*lines, "", await _text(api, message)])


async def _item(api: Api, message: Json, most: int | None = None) -> Json:
    text = await _text(api, message)
    sender = mail.header(message, "From")
    if most and len(text) > most:
        text = f"{text[:most]}\n[This is its start. `read_thread` gives all of it.]"
    at = datetime.fromtimestamp(int(message.get("internalDate", 0)) / 1000, UTC)
    return {
        "thread_id": message["threadId"],
        "title": mail.header(message, "Subject") or "(no subject)",
        "url": f"{WEB}all/{message['threadId']}",
        "snippet": f"From {sender}: {' '.join(text[:SNIPPET_CHARACTERS].split())}",
        "from": sender,
        "to": mail.header(message, "To"),
        "date": at.isoformat("T", "minutes"),
        "text": text,
        "labels": message.get("labelIds", []),
        "attachments": mail.attachments(message["payload"]),
    }


def service(config: GoogleConfig) -> Service:
    search = GoogleOperation(_search)
    thread = ("thread_id",)
    return Service(
        "google_gmail",
        "Gmail",
        "https://gmail.googleapis.com/gmail/v1/users/me",
        "The user's Gmail. `search` gives the newest mail that matches a query, with its text, and "
        "the thread_id of the first. `read_thread` reads a thread, and `read_message` its last "
        "mail. `draft_new` (to, subject, body) and `draft_reply` (thread_id, body) save a draft "
        "and give its draft_id. `send` sends a draft, once the user has approved it.",
        {
            "query": TEXT | {"description": "As in Gmail: from:ann is:unread. Default: the inbox."},
            "max_results": MOST_RESULTS,
            **dict.fromkeys(("thread_id", "to", "subject", "body", "draft_id"), TEXT),
        },
        {
            "search": search,
            "read": search,
            "read_thread": GoogleOperation(partial(_read, False), needs=thread),
            "read_message": GoogleOperation(partial(_read, True), needs=thread),
            "draft_new": GoogleOperation(
                _draft_new, ("subject",), ("to", "body"), partial(_check_new, config), "write"
            ),
            "draft_reply": GoogleOperation(_draft_reply, needs=(*thread, "body"), effect="write"),
            "send": GoogleOperation(
                _send, needs=("draft_id",), effect="write", preview=_preview, recover=_recover
            ),
        },
        lambda arguments: "read_thread" if arguments.get("thread_id") else "search",
    )
