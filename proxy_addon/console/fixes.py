"""What can be done about an event. Only fixes that would change its outcome are offered."""

from dataclasses import dataclass
from typing import Literal

from proxy_addon.console.labels import short_address
from proxy_addon.masking import CUT
from proxy_addon.policy.target import normalise_host
from proxy_addon.portal.pages import FINAL_CATEGORIES
from proxy_addon.store.rows import Entry, host_of


@dataclass(frozen=True, slots=True)
class Fix:
    effect: Literal["allow", "block"]
    scope: Literal["picture", "page", "site"]
    target: str

    @property
    def key(self) -> str:
        return f"{self.effect}-{self.scope}"


def fixes_for(entry: Entry) -> list[Fix]:
    """The narrowest first."""
    event = entry.event
    if event.category in FINAL_CATEGORIES:
        return []
    fixes = [Fix("allow", "picture", event.digest)] if event.digest else []
    # Pictures are judged on allowed pages too, so no wider fix would bring this one back.
    if not (event.kind == "image" and event.category in ("adult-picture", "unchecked")):
        for_its_page = event.kind == "image" and event.category == "adult-text" and event.page
        url = event.page if for_its_page else event.url
        # Browsers often name only the origin of a picture's page.
        is_origin = for_its_page and "/" not in short_address(url)
        if not is_origin and not url.endswith(CUT):
            fixes.append(Fix("allow", "page", url))
        if host := host_of(url):
            fixes.append(Fix("allow", "site", normalise_host(host)))
    if entry.site and event.category != "site-rule":
        shown_on = event.page if event.page and event.kind != "page" else event.url
        fixes.append(Fix("block", "site", normalise_host(host_of(shown_on))))
    return fixes
