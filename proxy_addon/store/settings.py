"""Single values and rate limits, inside the caller's transaction."""

import math
import time

from sqlalchemy import Connection, delete, func, insert, select

from proxy_addon.store.errors import TooOften
from proxy_addon.store.tables import attempts, settings


def read(connection: Connection, name: str) -> str | None:
    value: str | None = connection.scalar(select(settings.c.value).where(settings.c.name == name))
    return value


def write(connection: Connection, name: str, value: str | None) -> None:
    connection.execute(delete(settings).where(settings.c.name == name))
    if value is not None:
        connection.execute(insert(settings).values(name=name, value=value))


def count_attempt(connection: Connection, name: str, limit: int, seconds: float) -> float:
    """Returns when this one stops counting. Raises TooOften after `limit` within `seconds`."""
    now = time.time()
    connection.execute(delete(attempts).where(attempts.c.expires <= now))
    query = select(func.count(), func.min(attempts.c.expires)).where(attempts.c.name == name)
    count, first_free = connection.execute(query).one()
    if count >= limit:
        raise TooOften(f"Too many attempts. Try again in {math.ceil((first_free - now) / 60)} min.")
    connection.execute(insert(attempts).values(name=name, expires=now + seconds))
    return now + seconds
