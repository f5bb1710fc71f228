"""The error tree. Each message is one line that names the cause, fit to show to a user."""


class FigleafError(Exception):
    """Something that the user can understand and often mend."""


class Unreadable(FigleafError):
    """Content that is damaged, or in a form that we cannot decode."""


class LimitExceeded(FigleafError):
    """Content past a stated limit."""
