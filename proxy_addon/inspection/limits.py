"""How much inspection will take on. docs/limits.md gives these to users."""

from classifier.errors import FigleafError, LimitExceeded

MEGABYTE = 1024 * 1024

MAX_TEXT_BYTES = 32 * MEGABYTE  # of one page, or of what a stream holds back, decompressed
MAX_RATIO = 200  # how much larger than as sent text past that size may be
SAMPLE_BYTES = 8 * MEGABYTE  # of a plain-text download, which is then streamed
MAX_CODINGS = 4
MAX_EMBEDDED_PICTURES = 2000
MAX_NESTING = 4  # documents inside data: URIs inside documents

LIGHT_BYTES = 2 * MEGABYTE  # larger bodies queue for memory, and for a thread of their own
INLINE_BYTES = 512 * 1024  # smaller text is judged on the spot: a thread would cost more
MEMORY_BYTES = 128 * MEGABYTE  # for all the large bodies in one worker

QUEUE_SECONDS = 20
INSPECTION_SECONDS = 30
PICTURE_SECONDS = 300  # for one picture to arrive


class Overloaded(FigleafError):
    """Inspection could not start, or could not finish, in time."""


def too_large(what: str, limit: int) -> LimitExceeded:
    return LimitExceeded(f"{what} is over the limit of {limit // MEGABYTE} MB")
