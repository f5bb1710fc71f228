"""What every classifier answers."""

from dataclasses import dataclass, field
from typing import Literal

type Strictness = Literal["lenient", "standard", "strict"]


@dataclass(frozen=True, slots=True)
class Measure:
    """One stage's score, beside the threshold that it was held to."""

    name: str
    score: float
    threshold: float | None = None


@dataclass(frozen=True, slots=True)
class Verdict:
    flagged: bool
    score: float
    reasons: tuple[str, ...] = ()
    measures: tuple[Measure, ...] = ()
    terms: dict[str, float] = field(default_factory=dict)  # points that each matched term added
