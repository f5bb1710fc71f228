"""Receiver operating characteristics, and the figures that are read from them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True, eq=False)
class Roc:
    """Point i flags what scores at least thresholds[i]. The first point flags nothing."""

    thresholds: NDArray[np.float64]
    recall: NDArray[np.float64]
    false_alarms: NDArray[np.float64]

    @classmethod
    def from_counts(cls, scores: ArrayLike, positives: ArrayLike, negatives: ArrayLike) -> Self:
        """From how many of each class got each of the ascending `scores`."""
        found, mistaken = (np.append(0, np.cumsum(np.flip(counts))) for counts in (positives, negatives))
        return cls(np.append(np.inf, np.flip(scores)), found / found[-1], mistaken / mistaken[-1])

    @classmethod
    def from_scores(cls, scores: ArrayLike, positive: ArrayLike) -> Self:
        distinct, rank = np.unique(np.asarray(scores, float), return_inverse=True)
        truth = np.asarray(positive, bool)
        return cls.from_counts(distinct, np.bincount(rank, truth), np.bincount(rank, ~truth))

    @property
    def area(self) -> float:
        return float(np.trapezoid(self.recall, self.false_alarms))

    @property
    def equal_error_rate(self) -> float:
        """The rate at which misses and false alarms are equally common."""
        return float(np.interp(1, self.recall + self.false_alarms, self.false_alarms))

    def cheapest_point(self, miss_cost: float) -> int:
        """Where errors cost least, if a false alarm costs 1. It always flags something."""
        return int((miss_cost * (1 - self.recall) + self.false_alarms)[1:].argmin()) + 1

    def recall_at(self, false_alarms: float) -> float:
        return float(np.interp(false_alarms, self.false_alarms, self.recall))
