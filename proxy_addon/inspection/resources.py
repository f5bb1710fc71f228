"""What inspection keeps while configs come and go."""

from collections import Counter
from dataclasses import dataclass, field

from proxy_addon.inspection.limits import MEMORY_BYTES
from proxy_addon.inspection.pool import FairPool, MemoryBudget
from proxy_addon.inspection.shared_table import SharedTable


@dataclass(frozen=True)
class SharedMemory:
    """Made once, before the workers start, and handed to each."""

    scores: SharedTable = field(default_factory=lambda: SharedTable(slots=32768, value_bytes=420))
    marks: SharedTable = field(default_factory=lambda: SharedTable(slots=65536, value_bytes=34))


class Resources:
    def __init__(self, shared: SharedMemory, threads: int) -> None:
        self.scores, self.marks = shared.scores, shared.marks
        self.light = FairPool(threads)
        self.heavy = FairPool(1)  # so that nobody's page waits behind a 50-megapixel photo
        self.memory = MemoryBudget(MEMORY_BYTES)
        self.counters: Counter[str] = Counter()
