"""The first page: what was blocked, and how Figleaf is doing."""

import bisect
import math
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from flask import Blueprint, render_template, request

from proxy_addon.console.context import console, store
from proxy_addon.console.labels import days_ago
from proxy_addon.store.tallies import DAILY, HOUR

views = Blueprint("overview", __name__)

PERIODS = {1: "Today", 7: "7 days", 30: "30 days"}
SERIES = {"blocked": "Blocked", "blurred": "Blurred", "other": "Withheld, cut off or only logged"}
TOP = 6


@dataclass
class Bar:
    start: float
    end: float
    label: str
    counts: Counter[str] = field(default_factory=Counter)


@views.get("/")
def overview() -> str:
    days = request.args.get("days", 7, type=int)
    days = days if days in PERIODS else 7
    since = days_ago(days - 1)
    bars = _empty_bars(days)
    starts = [bar.start for bar in bars]
    for start, action, total in store().tallies.by_hour(since):
        if action != "bypass":
            bars[bisect.bisect(starts, start) - 1].counts[action if action in SERIES else "other"] += total
    return render_template(
        "overview.html",
        periods=PERIODS,
        series=SERIES,
        days=days,
        since=datetime.fromtimestamp(since).date().isoformat(),
        bars=bars,
        totals=sum((bar.counts for bar in bars), Counter[str]()),
        ceiling=_round_up(max(bar.counts.total() for bar in bars)),
        tops={dimension: store().tallies.top(dimension, since, TOP) for dimension in DAILY},
        bypasses=[grant for grant in store().active_grants(time.time()) if grant.effect == "bypass"],
        status=console().status(),
        problems=console().problems(),
    )


def _empty_bars(days: int) -> list[Bar]:
    if days == 1:
        hours = range(int(days_ago(0)), int(days_ago(-1)), HOUR)
        return [Bar(start, start + HOUR, f"{datetime.fromtimestamp(start):%H:%M}") for start in hours]
    bars = []
    for back in reversed(range(days)):
        day = datetime.fromtimestamp(days_ago(back))
        label = f"{day:%a}" if days == 7 else f"{day.day} {day:%b}"
        bars.append(Bar(day.timestamp(), days_ago(back - 1), label))
    return bars


def _round_up(highest: int) -> int:
    """A top for the chart whose half is a round number too."""
    unit: int = 10 ** max(0, int(math.log10(highest or 1)) - 1)
    return next(step * unit for step in (4, 10, 16, 20, 30, 40, 60, 80, 100) if step * unit >= highest)
