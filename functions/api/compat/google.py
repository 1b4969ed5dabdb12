"""Connecting a user's Google account."""

from datetime import UTC, datetime
from hashlib import sha256
from hmac import compare_digest
from html import escape
from typing import Annotated, Required
from urllib.parse import urlencode

from fastapi import Depends
from pydantic import Field, with_config
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from typing_extensions import TypedDict

from functions.api.compat.dialects import THREAD_CHAT
from functions.api.http.call import Call
from functions.api.http.openapi import replies_with
from functions.api.http.origins import public_url
from functions.api.http.policy import policy
from functions.api.http.responses import (
    JsonResponse,
)
from functions.api.http.routing import CurrentCall, GuardedRouter
from shared.core.errors import CortexError, Forbidden, InvalidRequest
from shared.core.validation import STRICT
from shared.features.google.accounts import check_personal
from shared.features.google.consent import CONSENT_SECONDS, Consent
from shared.features.google.feature import GoogleFeature

router = GuardedRouter("Google", THREAD_CHAT)
BASE = "/v1/agent/integrations/google"
PRIVATE = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
NOTHING_ELSE = "default-src 'none'; frame-ancestors 'none'"
QUESTION = """<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width">
<title>Connect your Google account?</title>
<h1>Are you {user}?</h1>
<p>Whoever signs in as <strong>{user}</strong> will be able to use your mail, calendar and Drive.
If that is not you, or someone sent you this link, close this page.</p>
<p><a href="{link}">That is me. Connect my account.</a></p>
"""
Short = Annotated[str, Field(min_length=1, max_length=4096)]


@with_config(STRICT)
class GoogleConnection(TypedDict, total=False):
    code: Required[Short]
    """The code that Google gave your page."""
    code_verifier: Short | None
    """The PKCE verifier, if you began the consent yourself."""
    state: Short | None
    """The state, if Cortex began it."""


async def _usable_google(call: CurrentCall) -> GoogleFeature:
    google = call.services.feature(GoogleFeature)
    google.check_on()
    if not await call.services.agents.entities.all(call.principal):
        raise Forbidden("Only agents use a Google account, and this key may use none.")
    return google


UsableGoogle = Annotated[GoogleFeature, Depends(_usable_google)]


@router.post(f"{BASE}/authorize")
async def begin_google_consent(call: CurrentCall, google: UsableGoogle) -> Response:
    """Get the `url` of Google's consent page for this user, and its `state`. The link works once.

    If a user's token began the consent, the same browser must finish it. A page on another site
    should therefore use its own redirect URI and `connect`. If a back end's key began it, the
    person who follows the link must confirm that they are that user.
    """
    caller = call.principal
    check_personal(caller)
    url, state, consent = await google.consents.begin(caller, _redirect_uri(call))
    answer = {"provider": "google", "url": url, "state": state, "expires_in": CONSENT_SECONDS}
    response = JsonResponse(answer, headers=PRIVATE)
    is_secure = consent.redirect_uri.startswith("https:")
    response.set_cookie(
        _cookie(state), consent.browser, CONSENT_SECONDS, secure=is_secure, httponly=True
    )
    return response


@router.get(f"{BASE}/callback", **replies_with("text/plain", "text/html"))
@policy(is_public=True, allows_any_query=True)
async def finish_google_consent(call: CurrentCall, state: str = "", code: str = "") -> Response:
    """Google sends the browser here, with no key. The state says whose consent it is."""
    google = call.services.feature(GoogleFeature)
    request = call.request
    try:
        google.check_on()
        consent = await google.consents.find(state)
        # A user could pass the link on, and be given the mail of whoever followed it.
        shown = request.cookies.get(_cookie(state), "")
        is_same_browser = compare_digest(shown.encode(), consent.browser.encode())
        if code and not is_same_browser and _should_ask(request, consent):
            return _question(request, consent)
        await google.consents.take(state)
        if not code:
            raise InvalidRequest("Google was not connected, as the consent was declined.")
        if consent.role == "user" and not is_same_browser:
            raise Forbidden("Google was not connected: another browser began this consent.")
        account = await google.consents.finish(consent, code)
    except CortexError as error:
        return PlainTextResponse(error.message, error.status, PRIVATE)
    whose = f" for {consent.user}" if consent.user else ""
    text = f"{account.email or 'The account'} is connected{whose}. You can close this page."
    return PlainTextResponse(text, headers=PRIVATE)


@router.post(f"{BASE}/connect")
async def connect_google(
    call: CurrentCall, google: UsableGoogle, body: GoogleConnection
) -> Response:
    """Finish a consent whose redirect went to your own page."""
    caller = call.principal
    check_personal(caller)
    if state := body.get("state"):
        consent = await google.consents.take(state, caller)
        account = await google.consents.finish(consent, body["code"])
    else:
        verifier = body.get("code_verifier")
        account = await google.accounts.connect(caller, body["code"], verifier, _redirect_uri(call))
    return JsonResponse(
        {
            "provider": "google",
            "provider_account_id": account.google_id,
            "user_id": caller.user,
            "status": "active",
            "scopes": account.scopes,
            "expires_at": datetime.fromtimestamp(account.expires_at, UTC).isoformat(),
        }
    )


@router.get(f"{BASE}/status")
async def get_google_status(call: CurrentCall, google: UsableGoogle) -> Response:
    """Whether the user is `connected`, with the `scopes` and the `email`."""
    caller = call.principal
    account = await google.accounts.of(caller) if caller.is_one_person else None
    live = account if account and not account.is_revoked else None
    about = {"connected": bool(live), "scopes": live.scopes if live else []}
    return JsonResponse({"provider": "google", **about} | ({"email": live.email} if live else {}))


@router.post(f"{BASE}/disconnect")
@policy(only_stops=True)
async def disconnect_google(call: CurrentCall, google: UsableGoogle) -> Response:
    """Revoke the user's grant and delete it. If Google cannot be reached, nothing changes."""
    caller = call.principal
    return JsonResponse(
        {"provider": "google", "disconnected": await google.accounts.disconnect(caller)}
    )


def _should_ask(request: Request, consent: Consent) -> bool:
    """A back end's consent has no browser of its own, so the person who arrives is asked.

    Google sends only `code` and `state`, so whoever passed the link on cannot add `confirmed`.
    """
    is_person = "text/html" in request.headers.get("accept", "")
    return consent.role != "user" and is_person and "confirmed" not in request.query_params


def _question(request: Request, consent: Consent) -> Response:
    given = {name: request.query_params[name] for name in ("code", "state")}
    link = f"?{urlencode(given | {'confirmed': 'yes'})}"
    page = QUESTION.format(user=escape(consent.user or "the operator"), link=escape(link))
    return HTMLResponse(page, headers=PRIVATE | {"content-security-policy": NOTHING_ELSE})


def _redirect_uri(call: Call) -> str:
    config = call.services.config
    return config.google.redirect_uri or f"{public_url(call.request, config)}{BASE}/callback"


def _cookie(state: str) -> str:
    return f"cortex-consent-{sha256(state.encode()).hexdigest()[:12]}"
