"""The form on which a child asks for a blocked page.

A web page cannot send it. A browser names the sender of every POST in Origin, also on plain HTTP, where
Sec-Fetch-* is absent; the form holds a token that other origins cannot read; and it cannot be framed.
It names no address either, only a block that is already in the log for the same device.
"""

import hmac
import re
import time
from urllib.parse import parse_qsl

from proxy_addon.masking import text_masker
from proxy_addon.portal.languages import choose_language
from proxy_addon.portal.pages import FINAL_CATEGORIES
from proxy_addon.portal.rendering import PORTAL_ORIGINS, PortalRequest, Reply, render
from proxy_addon.records import PORTAL_HOST
from proxy_addon.store.errors import StoreError, TooOften
from proxy_addon.store.filters import Filter
from proxy_addon.store.requests import MAX_MESSAGE
from proxy_addon.store.store import LazyStore

MAX_BODY = 8192
MAX_BLOCK_AGE = 24 * 3600

_PATH = re.compile(r"/ask\?page=([0-9a-f]{16})")


class AskForm:
    def __init__(self, database: str | None) -> None:
        self._store = LazyStore(database)

    def handle(self, request: PortalRequest) -> Reply:
        found = _PATH.fullmatch(request.path)
        # Under any other name, such as one that its owner points at the proxy, a page could read the token.
        host = request.headers.get("host", PORTAL_HOST).lower().partition(":")[0]
        if not found or host != PORTAL_HOST:
            return _page(request, "notice.html", 404, notice="stale")
        try:
            return (self._send if request.method == "POST" else self._show)(request, found[1])
        except TooOften:
            return _page(request, "notice.html", 429, notice="too-many")
        except StoreError:
            return _page(request, "notice.html", 503, notice="unavailable")

    def close(self) -> None:
        self._store.close()

    def _show(self, request: PortalRequest, page: str) -> Reply:
        if standing := self._store().requests.standing(request.client, page):
            return _page(request, "notice.html", 200, notice=standing.answer)
        token = self._token(request, page)
        return _page(request, "ask.html", 200, page=page, token=token, max_message=MAX_MESSAGE)

    def _send(self, request: PortalRequest, page: str) -> Reply:
        form = dict(parse_qsl(request.body[:MAX_BODY].decode(errors="replace")))
        if request.headers.get("origin") not in PORTAL_ORIGINS or not hmac.compare_digest(
            form.get("token", "").encode(), self._token(request, page).encode()
        ):
            return _page(request, "notice.html", 403, notice="stale")
        wanted = Filter(client=request.client, reference=page, since=time.time() - MAX_BLOCK_AGE)
        blocks = self._store().log.find(wanted)
        entry = next((entry for entry in blocks if entry.event.category not in FINAL_CATEGORIES), None)
        if entry is None:
            return _page(request, "notice.html", 404, notice="stale")
        message = text_masker()(" ".join(form.get("message", "").split()))
        self._store().requests.add(entry, page, message)
        return Reply(303, {"Location": request.path, "Cache-Control": "no-store"}, b"")

    def _token(self, request: PortalRequest, page: str) -> str:
        return self._store().logins.sign(f"ask {request.client} {page}")


def _page(request: PortalRequest, template: str, status: int, **values: object) -> Reply:
    language = choose_language(request.headers.get("accept-language", ""))
    return render(template, status, language=language, **values)
