import numpy as np
import pytest

from classifier.image.geometry.segments import Ribbon, find_segments, merge
from classifier.image.geometry.symmetries import find_edges, find_symmetries
from tests.support.figures import draw

Y, X = np.mgrid[:192, :128]
BAR = (abs(X - 64) < 12) & (abs(Y - 96) < 50)
EVEN = np.full(BAR.shape, 200, np.float32)


def segments_of(outline, intensity=EVEN, skin=None):
    symmetries = find_symmetries(find_edges(EVEN, outline), outline)
    return find_segments(symmetries, intensity, outline if skin is None else skin)


@pytest.mark.parametrize("turn", [0, 17, 45, 90, 133, 178])
@pytest.mark.parametrize("width", [10, 20, 36])
def test_a_bar_is_one_segment_of_its_own_size(turn, width):
    (segment,) = segments_of(draw([((64, 61), (64, 131), width)], turn=turn)[..., 0] > 107)
    assert segment.width == pytest.approx(width, abs=2)
    assert segment.length == pytest.approx(70, abs=12)
    assert abs((segment.start + segment.end) / 2 - (64 + 96j)) < 4
    assert abs((segment.direction / np.exp(1j * np.radians(turn))).real) < 0.05


@pytest.mark.parametrize(
    ("arguments", "count"),
    [
        pytest.param((BAR,), 1, id="bar"),
        pytest.param((BAR, EVEN - 6 * abs(X - 64)), 1, id="shaded like a cylinder"),
        pytest.param((BAR, EVEN - 60 * (Y // 4 % 2)), 0, id="banded"),
        pytest.param((BAR, EVEN, BAR & (X < 64)), 0, id="half skin"),
        pytest.param((np.hypot(X - 64, Y - 96) < 30,), 0, id="disc"),
        pytest.param(((abs(X - 64) < (Y - 60) * 0.6) & (Y < 140),), 0, id="triangle"),
        pytest.param(((abs(X - 64) < 5) & (abs(Y - 96) < 85),), 0, id="too slender"),
    ],
)
def test_what_counts_as_a_segment(arguments, count):
    assert len(segments_of(*arguments)) == count


@pytest.mark.parametrize(
    ("other", "lengths"),
    [
        pytest.param(Ribbon(46, 70, 11), [70], id="past a gap"),
        pytest.param(Ribbon(-5, -30, 10), [70], id="behind and reversed"),
        pytest.param(Ribbon(60, 90, 10), [40, 30], id="far"),
        pytest.param(Ribbon(46, 70, 20), [40, 24], id="wider"),
        pytest.param(Ribbon(10j, 30 + 10j, 10), [40, 30], id="alongside"),
        pytest.param(Ribbon(42, 66 + 18j, 10), [40, 30], id="bent"),
    ],
)
def test_merging(other, lengths):
    assert [each.length for each in merge([Ribbon(0, 40, 10), other])] == pytest.approx(lengths)
