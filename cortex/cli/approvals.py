"""`cortex approvals`. It talks to a running Cortex, so an approver's key is all that it needs."""

import json
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

from typer import Argument, Option

from cortex.cli.group import CommandGroup
from cortex.cli.offline import printable
from cortex.cli.options import AsJson, ConfigFile
from shared.core.errors import InvalidRequest
from shared.core.json_text import has_too_long_number, valid_json
from shared.llm.conversation import Json

if TYPE_CHECKING:
    from cortex.cli.client import ApiClient

approvals = CommandGroup(
    "List and answer a running Cortex's approvals. The key comes from CORTEX_API_KEY."
)
RunId = Annotated[str, Argument(help="The run's id.")]
PendingId = Annotated[str, Argument(help="The approval's id.")]
Url = Annotated[
    str | None, Option(envvar="CORTEX_URL", help="Default: CORTEX_URL, or this machine's.")
]
Reason = Annotated[str, Option(help="Kept with the answer. A denial's goes to the model.")]
Arguments = Annotated[str | None, Option(help="A JSON object, in place of all the model's.")]
SECONDS = 60


@approvals.command("list")
def list_approvals(url: Url = None, as_json: AsJson = False, config: ConfigFile = None) -> None:
    """List the calls that wait for approval, oldest first, with their exact arguments."""
    with _connected(url, config) as client:
        listed = client.send("GET", "/v1/pending", params={"kind": "approval"})
    waiting = listed["data"]
    if as_json:
        print(json.dumps(waiting))
        return
    for call in waiting:
        whose = f" for {call['user']}" if call["user"] else ""
        arguments = json.dumps(call["arguments"], ensure_ascii=False)
        print(printable(f"{call['run']} {call['id']}  {call['tool']}{whose}: {arguments}"))
        if call.get("defaults"):
            print(printable(f"  By default: {call['defaults_text']}"))
        if call.get("preview"):
            print(printable(call["preview"]))
    if not waiting:
        print(f"Nothing waits for approval in the tenant '{listed['tenant']}'.")
        print("For another tenant, set CORTEX_API_KEY to an approver's key of that tenant.")


@approvals.command()
def approve(
    run: RunId,
    pending: PendingId,
    reason: Reason = "",
    arguments: Arguments = None,
    url: Url = None,
    config: ConfigFile = None,
) -> None:
    """Let a call be made."""
    answer: Json = {"approved": True, "reason": reason}
    if arguments is not None:
        answer["arguments"] = valid_json(arguments)
        if not isinstance(answer["arguments"], dict):
            raise InvalidRequest("""--arguments: should be a JSON object, such as '{"cents": 5}'""")
        if has_too_long_number(arguments):
            raise InvalidRequest("--arguments: has a number that is too long. Send it as text.")
    with _connected(url, config) as client:
        client.send("POST", _path(run, pending), answer)
    print("Approved.")


@approvals.command()
def deny(
    run: RunId, pending: PendingId, reason: Reason = "", url: Url = None, config: ConfigFile = None
) -> None:
    """Refuse a call."""
    with _connected(url, config) as client:
        client.send("POST", _path(run, pending), {"approved": False, "reason": reason})
    print("Denied.")


def _path(run: str, pending: str) -> str:
    return f"/v1/runs/{quote(run, safe='')}/pending/{quote(pending, safe='')}"


def _connected(url: str | None, file: Path | None) -> AbstractContextManager["ApiClient"]:
    from cortex.cli.client import connected, server_and_key

    return connected(*server_and_key(url, file), None, SECONDS)
