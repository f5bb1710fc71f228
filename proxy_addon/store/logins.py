"""The console's password, its one-time links and its sessions. Only hashes of them are stored."""

import hmac
import secrets
import time
import unicodedata
from contextlib import suppress
from ipaddress import ip_address, ip_network

from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError
from sqlalchemy import Connection, delete, insert, select, update

from classifier.errors import FigleafError
from proxy_addon.masking import fingerprint
from proxy_addon.store import settings, tables
from proxy_addon.store.database import Database
from proxy_addon.store.errors import StoreError
from proxy_addon.store.tables import attempts, sessions

MIN_PASSWORD = 8
MAX_PASSWORD = 1000
LINK_SECONDS = 24 * 3600
IDLE_SECONDS = 30 * 60  # short, since the child may use the same browser
SESSION_SECONDS = 12 * 3600
# (tries, seconds). The second limit holds even for somebody who keeps changing address.
PER_DEVICE = (5, 5 * 60)
IN_ALL = (50, 60 * 60)

_hasher = PasswordHasher()


class Logins:
    def __init__(self, database: Database) -> None:
        self._database = database

    def has_password(self) -> bool:
        return self._setting("password") is not None

    def sign(self, text: str) -> str:
        """A tag for `text` that only this store's nodes can make."""
        key = self._setting("signing-key")
        assert key
        return hmac.new(key.encode(), text.encode(errors="replace"), "sha256").hexdigest()

    def set_password(self, password: str, *, link: str | None = None) -> None:
        """Ends every session, link and lock-out. With `link`, only if that is still good."""
        if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
            raise FigleafError(f"The password needs from {MIN_PASSWORD} to {MAX_PASSWORD} characters.")
        hashed = _hasher.hash(_encoded(password))
        with self._database.writing() as connection:
            if link is not None and not _link_is_good(connection, link):
                raise FigleafError("This link has been used or has expired.")
            settings.write(connection, "password", hashed)
            connection.execute(delete(tables.settings).where(tables.settings.c.name.startswith("link ")))
            connection.execute(delete(sessions))
            connection.execute(delete(attempts).where(attempts.c.name.startswith("login")))

    def new_link(self) -> str:
        """A token that sets the password once."""
        token = secrets.token_urlsafe(24)
        with self._database.writing() as connection:
            settings.write(connection, f"link {_digest(token)}", repr(time.time() + LINK_SECONDS))
        return token

    def link_is_good(self, token: str) -> bool:
        with self._database.reading() as connection:
            return _link_is_good(connection, token)

    def check_password(self, password: str, address: str) -> bool:
        """Raises TooOften. The try is counted first, so that many at once gain nothing."""
        names = (f"login {_device(address)}", "login")
        with self._database.writing() as connection:
            settings.count_attempt(connection, names[0], *PER_DEVICE)
            mine = settings.count_attempt(connection, names[1], *IN_ALL)
            hashed = settings.read(connection, "password")
        try:
            if hashed is None or not _hasher.verify(hashed, _encoded(password)):
                return False
        except VerifyMismatchError:
            return False
        with self._database.writing() as connection:
            this_try = (attempts.c.name == names[1]) & (attempts.c.expires == mine)
            connection.execute(delete(attempts).where((attempts.c.name == names[0]) | this_try))
        return True

    def start_session(self) -> str:
        token, now = secrets.token_urlsafe(32), time.time()
        with self._database.writing() as connection:
            connection.execute(delete(sessions).where(sessions.c.seen < now - IDLE_SECONDS))
            connection.execute(insert(sessions).values(digest=_digest(token), created=now, seen=now))
        return token

    def resume_session(self, token: str, *, active: bool = True) -> bool:
        """Whether the session is still good. Only an `active` use postpones its end."""
        now, this = time.time(), sessions.c.digest == _digest(token)
        query = select(sessions.c.seen).where(this, sessions.c.created > now - SESSION_SECONDS)
        with self._database.reading() as connection:
            idle = now - (connection.scalar(query) or 0)
        if active and 60 < idle < IDLE_SECONDS:
            # A log that cannot be written can still be read.
            with suppress(StoreError), self._database.writing() as connection:
                connection.execute(update(sessions).where(this).values(seen=now))
        return bool(idle < IDLE_SECONDS)

    def end_session(self, token: str) -> None:
        with self._database.writing() as connection:
            connection.execute(delete(sessions).where(sessions.c.digest == _digest(token)))

    def _setting(self, name: str) -> str | None:
        with self._database.reading() as connection:
            return settings.read(connection, name)


def _link_is_good(connection: Connection, token: str) -> bool:
    return float(settings.read(connection, f"link {_digest(token)}") or 0) > time.time()


def _digest(token: str) -> str:
    return fingerprint(token, 64)


def _encoded(password: str) -> bytes:
    """A terminal and a phone may compose the same accented letter differently."""
    return unicodedata.normalize("NFKC", password).encode(errors="replace")


def _device(address: str) -> str:
    """One machine has all of 127/8 to choose from, or a whole IPv6 network."""
    parsed = ip_address(address)
    if parsed.is_loopback:
        return "loopback"
    return address if parsed.version == 4 else str(ip_network((int(parsed) >> 64 << 64, 64)))
