from tests.support.postgres import postgres  # noqa: F401
from tests.support.store import database, quick_hashes, store  # noqa: F401
