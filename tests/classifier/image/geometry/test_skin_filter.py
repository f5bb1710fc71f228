from dataclasses import replace

import numpy as np
import pytest

from classifier.image.geometry import skin_filter
from classifier.image.geometry.skin_filter import colour_of, find_skin, fit_window, fitted_limits
from tests.support.figures import SKIN


def patch(colour):
    picture = np.full((192, 128, 3), colour, np.uint8)
    picture[20, 20] = 0
    return picture


def skin_of(picture, **changes):
    return find_skin(colour_of(picture), replace(fitted_limits(), **changes))


def test_log_opponent_values_follow_the_paper():
    values = skin_filter.log_opponent(np.array([99, 9, 0], np.uint8), 0.0)
    assert values == pytest.approx((105, 105, -157.5), abs=1e-3)


@pytest.mark.parametrize(
    ("colour", "is_skin"),
    [
        pytest.param((250, 222, 200), True, id="pale"),
        pytest.param((180, 124, 88), True, id="brown"),
        pytest.param((62, 40, 30), True, id="dark"),
        pytest.param((128, 128, 128), False, id="grey"),
        pytest.param((230, 20, 20), False, id="red"),
        pytest.param((220, 210, 90), False, id="yellow"),
        pytest.param((90, 140, 220), False, id="sky"),
    ],
)
def test_colours(colour, is_skin):
    assert skin_of(patch(colour)).coverage == pytest.approx(float(is_skin), abs=0.01)


def test_zero_response_is_removed_and_a_black_frame_does_not_hide_it():
    hazy = patch((62, 40, 30)) + 150
    hazy[:5] = 0
    assert colour_of(hazy).saturation[90, 60] == pytest.approx(
        colour_of(patch((62, 40, 30))).saturation[90, 60]
    )


def test_rough_skin_colour_is_not_skin():
    shade = np.random.default_rng(0).uniform(0.1, 1, (192, 128, 1))
    rough = (patch(SKIN) * shade).astype(np.uint8)
    assert skin_of(rough).coverage < 0.05
    assert skin_of(rough, texture=255).coverage > 0.95


@pytest.mark.parametrize(
    ("colour", "filled"),
    [pytest.param((235, 240, 245), True, id="highlight"), pytest.param((20, 90, 220), False, id="blue")],
)
def test_expansion_takes_in_nearly_right_colours_only(colour, filled):
    picture = patch(SKIN)
    picture[60:120, 60:63] = colour
    assert skin_of(picture).mask[90, 61] == filled
    assert not skin_of(picture, expansion_radius=0).mask[90, 61]


@pytest.mark.parametrize(
    ("shape", "fitted"),
    [((600, 400), (192, 128)), ((400, 600), (128, 192)), ((32, 32), (128, 128)), ((1, 5000), (1, 192))],
)
def test_window(shape, fitted):
    assert fit_window(np.zeros((*shape, 3), np.uint8)).shape[:2] == fitted
