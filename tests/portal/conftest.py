from tests.support.postgres import postgres  # noqa: F401
from tests.support.store import database, store  # noqa: F401
