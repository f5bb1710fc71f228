"""The log's pages: the list, one event, the export, and deletion."""

from flask import Blueprint, Response, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from proxy_addon.console.context import console, store
from proxy_addon.console.export import csv_pieces
from proxy_addon.console.fixes import fixes_for
from proxy_addon.store.filters import Filter, parse_moment
from proxy_addon.store.log import MAX_ID
from proxy_addon.store.rows import Entry

views = Blueprint("log", __name__)

FIELDS = ("search", "client", "profile", "action", "category", "site", "since", "until")
PERIODS = {"1h": "Last hour", "24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days"}


@views.get("/log")
def log() -> str:
    profiles = console().status().profiles
    return _render("log.html", periods=PERIODS, profiles=profiles, settings=console().config().log)


@views.get("/log/rows")
def rows() -> ResponseReturnValue:
    """For the live list: nothing, unless an event has come since the one that the page has `seen`."""
    if store().log.newest_id() == request.args.get("seen", type=int):
        return "", 204
    return _render("rows.html")


@views.get("/log.csv")
def export() -> Response:
    pieces = csv_pieces(store().log.find(_wanted()))
    headers = {"Content-Disposition": 'attachment; filename="figleaf-log.csv"'}
    return Response(pieces, mimetype="text/csv", headers=headers)


@views.post("/log/delete")
def delete_all() -> ResponseReturnValue:
    store().log.delete()
    return redirect(url_for(".log"), 303)


@views.get("/events/<id:number>")
def event(number: int) -> str:
    entry = find_entry(number)
    return render_template("event.html", entry=entry, event=entry.event, fixes=fixes_for(entry))


@views.post("/events/<id:number>/delete")
def delete(number: int) -> ResponseReturnValue:
    store().log.delete_one(number)
    return redirect(url_for(".log"), 303)


def find_entry(number: int) -> Entry:
    return store().log.get(number) or abort(404, "That event is no longer in the log.")


def _chosen() -> dict[str, str]:
    return {name: value for name in (*FIELDS, "unfold") if (value := request.args.get(name, "").strip())}


def _wanted() -> Filter:
    texts = {name: _chosen().get(name, "") for name in FIELDS}
    since, until = parse_moment(texts.pop("since")), parse_moment(texts.pop("until"))
    return Filter(**texts, since=since, until=until)


def _render(template: str, **values: object) -> str:
    before = min(request.args.get("before", MAX_ID, type=int), MAX_ID)
    seen = store().log.newest_id()
    page = store().log.page(_wanted(), before=before, fold="unfold" not in _chosen())
    return render_template(template, page=page, chosen=_chosen(), seen=seen, live=before == MAX_ID, **values)
