import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from classifier.training.roc import Roc

scores = st.lists(st.integers(0, 8), min_size=1, max_size=20)


def roc_of(adult, harmless):
    return Roc.from_scores(adult + harmless, [True] * len(adult) + [False] * len(harmless))


@given(scores, scores)
def test_area_agrees_with_scikit_learn(adult, harmless):
    expected = roc_auc_score([1] * len(adult) + [0] * len(harmless), adult + harmless)
    assert roc_of(adult, harmless).area == pytest.approx(expected)


@pytest.mark.parametrize(
    ("adult", "harmless", "rate"),
    [
        pytest.param([2, 3], [0, 1], 0, id="apart"),
        pytest.param([1, 1], [1, 1, 1], 0.5, id="all tied"),
        pytest.param([0], [1], 1, id="reversed"),
        pytest.param([1, 5, 6, 7], [0, 2, 3, 8], 0.25, id="one of four each way"),
        pytest.param([float("inf"), 2], [1], 0, id="a certain verdict"),
    ],
)
def test_equal_error_rate(adult, harmless, rate):
    assert roc_of(adult, harmless).equal_error_rate == pytest.approx(rate)


@pytest.mark.parametrize(("miss_cost", "threshold"), [(0.5, 3), (2, 1)])
def test_dearer_misses_lower_the_threshold(miss_cost, threshold):
    roc = roc_of([1, 3], [0, 2])
    assert roc.thresholds[roc.cheapest_point(miss_cost)] == threshold
