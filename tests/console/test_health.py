from dataclasses import replace

from prometheus_client.parser import text_string_to_metric_families

from proxy_addon.records import WorkerStatus
from tests.support.console import PASSWORD
from tests.support.store import add, event

PROXIED = {"Via": "1.1 figleaf"}


def test_health_covers_every_worker_and_tells_outsiders_little(node, stranger):
    assert stranger.get("/healthz", headers=PROXIED).json() == {"ok": True}
    assert stranger.get("/healthz").json()["workers"] == 2
    node.status = replace(node.status, workers=(*node.status.workers, WorkerStatus(3, False, {})))
    reply = stranger.get("/healthz")
    assert (reply.status_code, reply.json()["problems"]) == (
        503,
        {"workers": "1 of 3 workers are not answering."},
    )
    node.status = replace(node.status, workers=())
    assert stranger.get("/healthz").status_code == 503


def test_metrics_cover_every_worker(store, stranger):
    add(store, event(), event())
    families = text_string_to_metric_families(stranger.get("/metrics").text)
    found = {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}
    assert (found["figleaf_requests_total", "0"], found["figleaf_requests_total", "1"]) == (10, 20)
    assert (found["figleaf_log_events", "blocked"], found[("figleaf_store_up",)]) == (2, 1)


def test_proxy_clients_need_the_password_for_metrics(stranger):
    logins = [None, ("prometheus", "guess"), ("prometheus", PASSWORD)]
    assert [stranger.get("/metrics", headers=PROXIED, auth=one).status_code for one in logins] == [
        401,
        401,
        200,
    ]
