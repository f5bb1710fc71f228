"""What inspection makes of one body."""

import logging
from dataclasses import dataclass, field

from classifier.errors import FigleafError
from classifier.verdict import Verdict
from proxy_addon.records import Action, Category, Kind

logger = logging.getLogger(__name__)

CLEAN = Verdict(flagged=False, score=0.0)


@dataclass(frozen=True, slots=True)
class Finding:
    """One reason to block or change something. Each becomes a line of the log."""

    action: Action
    category: Category
    kind: Kind
    verdict: Verdict
    title: str = ""
    digest: str = ""
    preview: bytes = b""

    @classmethod
    def because(cls, reason: str, action: Action, category: Category, kind: Kind) -> "Finding":
        return cls(action, category, kind, Verdict(flagged=True, score=0.0, reasons=(reason,)))

    @classmethod
    def unchecked(cls, error: Exception, kind: Kind) -> "Finding":
        if isinstance(error, FigleafError):
            return cls.because(str(error), "withheld", "unchecked", kind)
        logger.error("inspection failed", exc_info=error)
        return cls.because(f"inspection failed: {type(error).__name__}", "withheld", "unchecked", kind)


@dataclass(slots=True)
class Decision:
    verdict: Verdict = CLEAN  # the classifier's own, on the body as a whole
    refusal: Finding | None = None  # nothing of the body may be shown
    findings: list[Finding] = field(default_factory=list)  # it may, with these changes
    replacement: bytes | None = None  # None: the original bytes
    media_type: str | None = None  # the replacement's, if it differs
