"""What the store raises. Apart, so that it can be caught without importing SQLAlchemy."""

from classifier.errors import FigleafError


class StoreError(FigleafError):
    """The database cannot be opened, read or written just now."""


class TooOften(FigleafError):
    """A rate limit was reached."""
