import re
from contextlib import closing
from urllib.parse import urlencode

import pytest

from proxy_addon.masking import page_reference
from proxy_addon.portal.site import Portal, PortalRequest
from proxy_addon.records import Grant
from tests.support.store import CLIENT, add, event, on_both_databases, on_postgres

URL = "https://blocked.example/page?session=abc"
OWN = {"host": "figleaf.internal", "origin": "http://figleaf.internal"}


@pytest.fixture
def portal(database):
    with closing(Portal(database)) as opened:
        yield opened


def call(portal, method, url=URL, headers=OWN, client=CLIENT, **form):
    path, body = f"/ask?page={page_reference(url)}", urlencode(form).encode()
    return portal.handle(
        PortalRequest(method, path, headers, body, client, "default", False, "127.0.0.1:8080")
    )


def token(portal, **how):
    return re.search(rb'name="token" value="(\w+)"', call(portal, "GET", **how).body)[1].decode()


def ask(portal, message="", **how):
    return call(portal, "POST", token=token(portal, **how), message=message, **how)


def notice(portal):
    found = re.search(rb'data-notice="([\w-]+)"', call(portal, "GET").body)
    return found and found[1].decode()


@on_both_databases
def test_the_child_sees_the_answer(store, portal):
    add(store, event(URL), event("https://other.example/"))
    good = token(portal)
    assert [call(portal, "POST", token=good, message="for\r\nhomework\0").status for _ in range(2)] == [
        303
    ] * 2
    (asked,) = store.requests.pending(9)
    assert (asked.message, asked.entry.id, notice(portal)) == ("for homework\ufffd", 1, "pending")

    assert store.requests.answer(asked.id, Grant(0, "allow", "site", "blocked.example"), "a test")
    assert not store.requests.answer(asked.id, None, "a slower test")
    assert notice(portal) == "approved"
    store.grants.undo(1, "a test")
    assert notice(portal) is None

    ask(portal, "x" * 5000)
    (again,) = store.requests.pending(9)
    store.requests.answer(again.id, None, "a test")
    assert (len(again.message), notice(portal)) == (300, "declined")


@pytest.mark.parametrize(
    "forgery",
    [
        {"headers": OWN | {"origin": "http://other.example"}},
        {"headers": OWN | {"origin": "http://figleaf.internal.other.example"}},
        {"headers": OWN | {"origin": "null"}},
        {"headers": {"host": "figleaf.internal"}},
        {"headers": OWN | {"host": "rebound.example:8080"}},
        {"token": ""},
        {"token": "é"},
        {"client": "192.168.1.99"},
        {"url": "https://other.example/"},
    ],
    ids=str,
)
def test_only_the_form_itself_can_ask(store, portal, forgery):
    add(store, event(URL), event(URL, client="192.168.1.99"), event("https://other.example/"))
    assert call(portal, "POST", **{"token": token(portal)} | forgery).status in (403, 404)
    assert store.requests.count_pending() == 0


def test_the_form_cannot_be_framed_or_read_under_another_name(portal):
    headers = call(portal, "GET").headers
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert headers["X-Frame-Options"] == "DENY"
    assert b'name="token"' not in call(portal, "GET", headers={"host": "rebound.example:8080"}).body


@pytest.mark.parametrize(
    "block", [{"client": "192.168.1.99"}, {"time": 1e9}, {"category": "schedule"}], ids=str
)
def test_only_a_recent_block_of_this_device_can_be_asked_for(store, portal, block):
    add(store, event(URL, **block))
    assert ask(portal).status == 404


@on_both_databases
def test_the_rate_limit_holds_across_nodes(store, portal, database):
    pages = [f"https://a.example/{number}" for number in range(6)]
    add(store, *map(event, pages), event(URL, client="10.0.0.2"))
    with closing(Portal(database)) as other:
        statuses = [ask(node, url=url).status for node, url in zip([portal, other] * 3, pages, strict=True)]
    assert statuses == [303] * 5 + [429]
    assert ask(portal, client="10.0.0.2").status == 303


@on_postgres
def test_an_outage_gets_a_kind_page(portal, postgres):
    with postgres.stopped():
        assert notice(portal) == "unavailable"
    assert call(portal, "GET").status == 200
