"""The pages that a browser gets in place of a site."""

from typing import Literal

from proxy_addon.masking import page_reference
from proxy_addon.portal.languages import choose_language
from proxy_addon.portal.rendering import Reply, render
from proxy_addon.records import PORTAL_HOST, Category

__all__ = ["Reply", "block_page", "error_page"]

# No grant lifts these, so there is nothing to ask for.
FINAL_CATEGORIES = ("schedule", "network", "bypass")


def block_page(category: Category, url: str, accept_language: str, *, detail: str = "") -> Reply:
    """No part of `url` is shown or linked: even a host name may hold the words that were matched."""
    ask = None if category in FINAL_CATEGORIES else f"http://{PORTAL_HOST}/ask?page={page_reference(url)}"
    language = choose_language(accept_language)
    return _frameable(
        render("blocked.html", 403, language=language, category=category, detail=detail, ask=ask)
    )


def error_page(
    problem: Literal["unreachable", "certificate", "login"], host: str, accept_language: str, detail: str = ""
) -> Reply:
    status = 407 if problem == "login" else 502
    language = choose_language(accept_language)
    reply = render("error.html", status, language=language, problem=problem, host=host, detail=detail)
    if problem == "login":
        reply.headers["Proxy-Authenticate"] = 'Basic realm="Figleaf", charset="UTF-8"'
    return _frameable(reply)


def _frameable(reply: Reply) -> Reply:
    """A blocked frame should say who blocked it, too. These pages hold no form."""
    del reply.headers["X-Frame-Options"]
    policy = reply.headers["Content-Security-Policy"]
    reply.headers["Content-Security-Policy"] = policy.removesuffix("; frame-ancestors 'none'")
    return reply
